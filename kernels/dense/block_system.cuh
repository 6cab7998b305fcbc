/*
 * A small_system that is too large for a warp, and has a whole block. Each warp works on columns of
 * its own, with a row in each lane, or several rows that are WARP apart.
 */
#pragma once

#include "kernels/dense/system.cuh"

template <typename T>
struct block_system : small_system<T, true> {
    using base = small_system<T, true>;
    using R = real_of<T>;
    using base::a;
    using base::n;
    using base::origins;
    using base::own;
    using base::read;

    static constexpr int ROWS = LARGEST_BLOCK_SOLVE / WARP; /* of each lane */
    static constexpr int SIDES = sizeof(T) > 8 ? 2 : 4;     /* that a warp solves for together */

    int lane, warp, warps;
    int *pivots;    /* the row that each step has chosen */
    T *reciprocals; /* of the diagonal */

    __device__ block_system(team<T> lanes, int rows, part kind)
        : base(lanes, rows, kind), lane(own.lane % WARP), warp(own.lane / WARP),
          warps(own.lanes / WARP)
    {
        reciprocals = own.take(n);
        pivots = reinterpret_cast<int *>(own.take(n));
    }

    /* A warp holds the rows of a column from `first` on. Beyond the last they are 0. */
    __device__ __forceinline__ void read_column(T (&held)[ROWS], int first, int column) const
    {
#pragma unroll
        for (int i = 0, row = first + lane; i < ROWS; i++, row += WARP)
            held[i] = row < n ? a(row, column) : T(0);
    }

    __device__ __forceinline__ void write_column(const T (&held)[ROWS], int first, int column) const
    {
#pragma unroll
        for (int i = 0, row = first + lane; i < ROWS; i++, row += WARP)
            if (row < n)
                a(row, column) = held[i];
    }

    /* One warp turns column k, which it holds from row k on, into its part of l. */
    __device__ __forceinline__ void finish_column(T (&held)[ROWS], int k) const
    {
        R largest = -1;
        int chosen = k;

        write_column(held, k, k);
#pragma unroll
        for (int i = 0, row = k + lane; i < ROWS; i++, row += WARP)
            if (row < n && size_of(held[i]) > largest) {
                largest = size_of(held[i]);
                chosen = row;
            }
        warp_find_largest(&largest, &chosen, WARP);
        chosen = read == PART_ALL ? chosen : k;
        __syncwarp();

        T top = a(k, k), pivot = read == PART_ALL ? a(chosen, k) : T(sqrt(real_part(top)));
        T reciprocal = size_of(pivot) == 0 ? T(0) : T(1) / pivot;

        /* The correction makes a quotient exact if it can be, as it is for two equal rows. */
#pragma unroll
        for (int i = 0, row = k + lane; i < ROWS; i++, row += WARP) {
            T element = row == chosen ? top : held[i], quotient = element * reciprocal;

            held[i] = row == k ? pivot : quotient + (element - quotient * pivot) * reciprocal;
        }
        __syncwarp();
        write_column(held, k, k);
        if (lane == 0)
            pivots[k] = chosen;
    }

    /* The warp that has the next column finishes it at once, so a step needs only one barrier. */
    __device__ void factor()
    {
        T held[ROWS], multipliers[ROWS];

        if (warp == 0) {
            read_column(held, 0, 0);
            finish_column(held, 0);
        }
        __syncthreads();
        for (int k = 0; k < n - 1; k++) {
            int chosen = pivots[k], swapped = warp + lane * warps;
            int column = k + 1 + ((warp - k - 1) & (warps - 1));
            auto update = [&] {
                T known = read == PART_ALL ? a(k, column) : conjugate(a(column, k));

                read_column(held, k + 1, column);
#pragma unroll
                for (int i = 0; i < ROWS; i++)
                    held[i] = held[i] - multipliers[i] * known;
            };

            read_column(multipliers, k + 1, k);
            if (chosen != k && swapped < n && swapped != k)
                exchange(a(k, swapped), a(chosen, swapped));
            if (own.lane == own.lanes - 1)
                exchange(origins[k], origins[chosen]);
            this->is_odd ^= chosen != k;
            __syncwarp();
            if (column == k + 1) {
                update();
                finish_column(held, column);
                column += warps;
            }
            for (; column < n; column += warps) {
                update();
                write_column(held, k + 1, column);
            }
            __syncthreads();
        }
        if (read == PART_HERMITIAN)
            own.for_each(n, n, [&](int row, int column) {
                if (row < column)
                    a(row, column) = conjugate(a(column, row));
            });
    }

    /* Takes the unknowns of row k, in the lanes' rows number `at`, out of the rows on one side. */
    template <bool IS_LOWER>
    __device__ __forceinline__ void eliminate(T (&x)[ROWS][SIDES], int at, int k) const
    {
        T known[SIDES];

#pragma unroll
        for (int j = 0; j < SIDES; j++)
            known[j] = from_lane(x[at][j], k);
#pragma unroll
        for (int i = IS_LOWER ? at : 0; i <= (IS_LOWER ? ROWS - 1 : at); i++) {
            int row = lane + i * WARP;
            bool has = IS_LOWER ? row < n && (i > at || row > k) : i < at || row < k;
            T weight = has ? a(row, k) : T(0);

#pragma unroll
            for (int j = 0; j < SIDES; j++)
                x[i][j] = x[i][j] - weight * known[j];
        }
    }

    /*
     * Solves for a warp's vectors with one triangle, whose columns have been divided by their
     * pivots. With the lower one, the vectors are zero above the row `first`.
     */
    template <bool IS_LOWER>
    __device__ __forceinline__ void substitute(T (&x)[ROWS][SIDES], int first) const
    {
#pragma unroll
        for (int turn = 0; turn < ROWS; turn++) {
            int at = IS_LOWER ? turn : ROWS - 1 - turn;
            int low = max(first, at * WARP), high = min(n, (at + 1) * WARP) - 1;

#pragma unroll 2
            for (int step = 0; step <= high - low; step++)
                eliminate<IS_LOWER>(x, at, IS_LOWER ? low + step : high - step);
        }
#pragma unroll
        for (int i = 0, row = lane; i < ROWS; i++, row += WARP)
#pragma unroll
            for (int j = 0; j < SIDES; j++)
                if (row < n && !(IS_LOWER && read == PART_ALL))
                    x[i][j] = x[i][j] * reciprocals[row];
    }

    /* Divides each column by its pivot, but for the pivot itself and LU's l, which has ones. */
    __device__ void scale_columns()
    {
        __syncthreads();
        for (int column = warp; column < n; column += warps) {
            T reciprocal = T(1) / a(column, column);

            if (lane == 0)
                reciprocals[column] = reciprocal;
            for (int row = lane; row < (read == PART_ALL ? column : n); row += WARP) {
                if (row == column)
                    continue;

                T element = a(row, column);

                a(row, column) = element * reciprocal;
                /* An element that counts in its own row must not underflow. */
                this->is_valid &=
                    size_of(a(row, column)) >= least_size<R> ||
                    size_of(element) <= epsilon<R> * epsilon<R> * size_of(a(row, row));
            }
        }
        __syncthreads();
    }

    /* The identity's columns are taken in the order of their ones, after pivoting. */
    __device__ R solve_columns(const right_sides<T> &b)
    {
        R inverse_norm = 0;

        scale_columns();
        for (int first = warp * SIDES; first < b.count; first += warps * SIDES) {
            T x[ROWS][SIDES];

#pragma unroll
            for (int i = 0, row = lane; i < ROWS; i++, row += WARP)
#pragma unroll
                for (int j = 0; j < SIDES; j++)
                    x[i][j] = row >= n              ? T(0)
                              : first + j < b.given ? b(origins[row], first + j)
                                                    : T(row == first + j - b.given);
            if (b.has_lower)
                substitute<true>(x, first - b.given);
            if (b.has_upper)
                substitute<false>(x, 0);
#pragma unroll
            for (int j = 0; j < SIDES; j++) {
                int side = min(first + j, b.count - 1);
                int column = side < b.given ? side : b.given + origins[side - b.given];
                R norm = 0;

                if (first + j >= b.count)
                    break;
#pragma unroll
                for (int i = 0, row = lane; i < ROWS; i++, row += WARP) {
                    norm += modulus(x[i][j]);
                    if (row < n && column < b.written)
                        b.out[row * b.written + column] = x[i][j];
                }
                norm = sum_lanes(norm, WARP);
                this->is_valid &= isfinite(norm);
                inverse_norm = side < b.given ? inverse_norm : larger(norm, inverse_norm);
            }
        }
        return this->over_team(inverse_norm, larger<R>);
    }
};

/* A multiprocessor that has room for few systems gives each more warps. */
template <typename T>
team_layout plan_block_systems(const launch *where, int64_t count, int64_t n)
{
    int64_t elements = tile_elements(n, n) + 3 * n + WARP;
    bool are_few = count <= where->multiprocessors ||
                   2 * elements * int64_t{sizeof(T)} > where->max_shared_bytes;
    int lanes = are_few ? LARGEST_TEAM : LARGEST_TEAM / 2;

    return plan_teams<T>(where, count, lanes, lanes, [=](int) { return elements; });
}
