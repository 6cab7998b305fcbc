/* A small square matrix that a team factors in shared memory, and then solves with. */
#pragma once

#include "kernels/dense/team.cuh"

/* If the factors grow more than this, the general solver redoes the work and decides on warning. */
constexpr int MOST_GROWTH = 64;

/* One system's columns to solve for: the `given` ones of b, and then any of the identity. */
template <typename T>
struct right_sides {
    const T *data;
    const int64_t *stride;
    T *out; /* has the solutions of the first `written` */
    int given, written, count;
    bool has_lower, has_upper; /* the triangles of the factors */

    __device__ right_sides(const small_solve &s, int n, int64_t matrix, int64_t offset)
        : data(static_cast<const T *>(s.b.data) + offset), stride(s.b.stride + max(s.b.rank - 2, 0))
    {
        bool is_triangle = s.part == PART_LOWER || s.part == PART_UPPER;
        bool is_upper = (s.part == PART_UPPER) != s.transposed;

        given = s.b.data ? static_cast<int>(s.b.shape[s.b.rank - 1]) : 0;
        written = s.gives != SMALL_SOLUTION ? 0 : s.b.data ? given : n;
        count = s.check ? given + n : written;
        out = static_cast<T *>(s.out.data) + matrix * n * written;
        has_lower = !is_triangle || !is_upper;
        has_upper = !is_triangle || is_upper;
    }

    __device__ T operator()(int row, int column) const
    {
        return data[row * stride[0] + column * stride[1]];
    }
};

/* With IS_BLOCK this is only the base of block_system, which factors and solves in its own way. */
template <typename T, bool IS_BLOCK = false>
struct small_system {
    using R = real_of<T>;

    /* With more for each thread, a multiprocessor would hold fewer systems. */
    static constexpr int REGISTERS = IS_BLOCK ? 128 : sizeof(T) > 8 ? 80 : 64;

    team<T> own;
    int n;
    part read;
    tile<T> a;
    T *solution;  /* each lane's own vector, whose elements are `own.lanes` apart */
    int *origins; /* each row's index before pivoting */
    R *of_warp;   /* for over_team */
    bool is_odd = false, is_valid = true;

    __device__ small_system(team<T> lanes, int rows, part kind) : own(lanes), n(rows), read(kind)
    {
        a = own.take_tile(n, n);
        origins = reinterpret_cast<int *>(own.take(n));
        of_warp = reinterpret_cast<R *>(own.take(IS_BLOCK ? WARP : 0));
        solution = own.memory + own.lane;
        for (int row = own.lane; row < n; row += own.lanes)
            origins[row] = row;
    }

    /* Gives each lane the values of all combined. It also waits for their work on the matrix. */
    template <typename Combine>
    __device__ R over_team(R value, Combine combine) const
    {
        __syncwarp();
        value = reduce_lanes(value, IS_BLOCK ? WARP : own.lanes, combine);
        if constexpr (IS_BLOCK) {
            __syncthreads();
            if (own.lane % WARP == 0)
                of_warp[own.lane / WARP] = value;
            __syncthreads();
            value = reduce_lanes(of_warp[own.lane % (own.lanes / WARP)], own.lanes / WARP, combine);
        }
        return value;
    }

    /* Overwrites the triangle that is not read. What require_triangle might refuse is in doubt. */
    __device__ void complete(bool reads_upper)
    {
        R unread = 0, least = INFINITY;
        bool has_read = false;

        for (int i = own.lane; i < n; i += own.lanes) {
            for (int j = 0; j < i; j++) {
                T kept = reads_upper ? a(j, i) : a(i, j), &other = reads_upper ? a(i, j) : a(j, i);

                has_read |= size_of(kept) > 0;
                unread += size_of(other);
                other = read == PART_HERMITIAN ? conjugate(kept) : T(0);
            }
            if (read == PART_HERMITIAN)
                a(i, i) = real_part(a(i, i));
            least = fmin(least, modulus(a(i, i)));
        }
        least = over_team(least, [](R x, R y) { return fmin(x, y); });
        unread = over_team(unread, [](R x, R y) { return x + y; });
        is_valid = over_team(has_read, larger<R>) > 0 || !(unread > 2 * epsilon<R> * least);
    }

    __device__ R norm() const
    {
        R largest = 0;

        for (int column = own.lane; column < n; column += own.lanes) {
            R sum = 0;

            for (int row = 0; row < n; row++)
                sum += modulus(a(row, column));
            largest = larger(sum, largest);
        }
        return over_team(largest, larger<R>);
    }

    __device__ void swap_in_pivot(int k)
    {
        R largest = -1;
        int chosen = k;

        for (int row = k + own.lane; row < n; row += own.lanes)
            if (size_of(a(row, k)) > largest) {
                largest = size_of(a(row, k));
                chosen = row;
            }
        warp_find_largest(&largest, &chosen, own.lanes);
        __syncwarp();
        for (int column = own.lane; column < n; column += own.lanes)
            exchange(a(k, column), a(chosen, column));
        if (own.lane == 0)
            exchange(origins[k], origins[chosen]);
        is_odd ^= chosen != k;
        __syncwarp();
    }

    __device__ void factor_lu()
    {
        for (int k = 0; k < n - 1; k++) {
            swap_in_pivot(k);
            for (int row = k + 1 + own.lane; row < n; row += own.lanes)
                eliminate_row(a, row, k, n, divide_by_pivot(a, row, k));
            __syncwarp();
        }
    }

    /* Leaves l in the lower triangle and lᴴ in the upper. A pivot that is not positive gives NaN.
     */
    __device__ void factor_cholesky() const
    {
        for (int k = 0; k < n; k++) {
            R root = sqrt(real_part(a(k, k)));

            __syncwarp();
            for (int row = k + own.lane; row < n; row += own.lanes) {
                a(row, k) = row == k ? T(root) : a(row, k) / root;
                a(k, row) = conjugate(a(row, k));
            }
            __syncwarp();
            for (int row = k + 1 + own.lane; row < n; row += own.lanes)
                eliminate_row(a, row, k, row + 1, a(row, k));
            __syncwarp();
        }
    }

    __device__ void factor()
    {
        if (read == PART_ALL)
            factor_lu();
        else
            factor_cholesky();
    }

    __device__ void check_factors(R norm)
    {
        is_valid &= isfinite(norm * MOST_GROWTH);
        for (int column = own.lane; column < n; column += own.lanes) {
            is_valid &= isfinite(1 / size_of(a(column, column)));
            for (int row = 0; row <= column && read == PART_ALL; row++)
                is_valid &= size_of(a(row, column)) <= MOST_GROWTH * norm;
        }
    }

    __device__ T &x(int row) const
    {
        return solution[row * own.lanes];
    }

    __device__ T remainder(int row, int first, int end) const
    {
        T sum = x(row);

#pragma unroll 4
        for (int j = first; j < end; j++)
            sum = sum - a(row, j) * x(j);
        return sum;
    }

    /* Solves for this lane's vector, and returns the solution's 1-norm. */
    __device__ R substitute(bool has_lower, bool has_upper) const
    {
        R norm = 0;

        for (int row = 0; row < n && has_lower; row++)
            x(row) =
                read == PART_ALL ? remainder(row, 0, row) : remainder(row, 0, row) / a(row, row);
        for (int row = n - 1; row >= 0; row--) {
            if (has_upper)
                x(row) = remainder(row, row + 1, n) / a(row, row);
            norm += modulus(x(row));
        }
        return norm;
    }

    /* Each lane solves for a column at a time. Returns the inverse's norm, if that is among them.
     */
    __device__ R solve_columns(const right_sides<T> &b)
    {
        R inverse_norm = 0;

        for (int column = own.lane; column < b.count; column += own.lanes) {
#pragma unroll 4
            for (int row = 0; row < n; row++)
                x(row) = column < b.given ? b(origins[row], column)
                                          : T(origins[row] == column - b.given);

            R norm = substitute(b.has_lower, b.has_upper);

            is_valid &= isfinite(norm);
            inverse_norm = column < b.given ? inverse_norm : larger(norm, inverse_norm);
            for (int row = 0; row < n && column < b.written; row++)
                b.out[row * b.written + column] = x(row);
        }
        return over_team(inverse_norm, larger<R>);
    }
};

/* Without `solves`, the system has no room for solutions. */
template <typename T>
team_layout plan_systems(const launch *where, int64_t count, int64_t n, bool solves)
{
    return plan_teams<T>(where, count, power_of_two_from(n, WARP), WARP,
                         [=](int lanes) { return tile_elements(n, n) + n + solves * n * lanes; });
}
