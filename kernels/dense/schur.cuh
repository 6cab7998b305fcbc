/*
 * The Schur form of a small matrix, by balancing, reduction to Hessenberg form and Francis's QR
 * iteration. A real matrix keeps a 2×2 block for each conjugate pair. The team is one lane or a
 * whole warp, since the work depends on the data; every lane finds each scalar for itself.
 */
#pragma once

#include "kernels/dense/reflector.cuh"
#include "kernels/dense/team.cuh"

template <typename T>
struct schur {
    using R = real_of<T>;
    using C = complex<R>;
    static constexpr bool IS_REAL = std::is_same_v<T, R>;

    team<T> own;
    int n;
    int z_rows;   /* n if vectors are wanted, and else 0 */
    tile<T> h, z; /* the matrix is z·h·z⁻¹ throughout, and its norm is near 1 */

    /* Calls visit(m, row) for each row of h before `end`, and for each row of z. */
    template <typename Visit>
    __device__ void for_rows(int end, Visit visit) const
    {
        for (int i = own.lane; i < end + z_rows; i += own.lanes)
            visit(i < end ? h : z, i < end ? i : i - end);
        own.sync();
    }

    __device__ void swap_indices(int i, int j) const
    {
        own.sync();
        for (int column = own.lane; column < n; column += own.lanes)
            exchange(h(i, column), h(j, column));
        own.sync();
        for_rows(n, [&](tile<T> m, int row) { exchange(m(row, i), m(row, j)); });
    }

    /* Sums the sizes off the diagonal in row i and in column i, within a range. */
    __device__ C sizes_beside(int i, int2 range) const
    {
        C sums = {0, 0};

        for (int j = range.x + own.lane; j < range.y; j += own.lanes)
            sums = j == i ? sums : sums + C{size_of(h(i, j)), size_of(h(j, i))};
        return sum_lanes(sums, own.lanes);
    }

    /* Moves out the eigenvalues that zeros isolate, which are then exact. Returns what is left. */
    __device__ int2 isolate() const
    {
        int2 range = {0, n};

        for (int i = n - 1; i >= range.x; i--) {
            C sums = sizes_beside(i, range);

            if (sums.re == 0 || sums.im == 0) {
                swap_indices(i, sums.re == 0 ? --range.y : range.x++);
                i = range.y;
            }
        }
        return range;
    }

    /* Scales by powers of two until each row is about as large as its column. */
    __device__ void balance(int2 range) const
    {
        constexpr R MOST = sizeof(R) == 4 ? 0x1p8 : 0x1p32;
        constexpr int MOST_SWEEPS = 16;
        bool changed = true;

        for (int sweep = 0; sweep < MOST_SWEEPS && changed; sweep++) {
            changed = false;
            for (int i = range.x; i < range.y; i++) {
                C sums = sizes_beside(i, range);
                R row = sums.re + size_of(h(i, i)), column = sums.im + size_of(h(i, i)), f = 1;

                while (4 * column * f * f <= row && f < MOST)
                    f *= 2;
                while (column * f * f >= 4 * row && f > 1 / MOST)
                    f /= 2;
                if (f == 1)
                    continue;
                changed = true;
                own.sync();
                for (int j = own.lane; j < n; j += own.lanes)
                    h(i, j) = h(i, j) * (1 / f);
                own.sync();
                for_rows(n, [&](tile<T> m, int j) { m(j, i) = m(j, i) * f; });
            }
        }
    }

    /*
     * Reflects `count` rows from k on, in the columns from `first` on, and then the same columns in
     * the rows before `end`. v(j) is the reflector's vector, for j from 1.
     */
    template <typename Vector>
    __device__ void reflect(int k, int count, int first, int end, T tau, Vector v) const
    {
        own.sync();
        for (int column = first + own.lane; column < n; column += own.lanes) {
            T dot = h(k, column);

            for (int j = 1; j < count; j++)
                dot = dot + conjugate(v(j)) * h(k + j, column);
            dot = dot * conjugate(tau);
            h(k, column) = h(k, column) - dot;
            for (int j = 1; j < count; j++)
                h(k + j, column) = h(k + j, column) - v(j) * dot;
        }
        own.sync();
        for_rows(end, [&](tile<T> m, int row) {
            T dot = m(row, k);

            for (int j = 1; j < count; j++)
                dot = dot + m(row, k + j) * v(j);
            dot = dot * tau;
            m(row, k) = m(row, k) - dot;
            for (int j = 1; j < count; j++)
                m(row, k + j) = m(row, k + j) - dot * conjugate(v(j));
        });
    }

    /* Writes `head` below the diagonal of a column, and zeros in the next rows before `end`. */
    __device__ void clear_below(int column, int end, T head) const
    {
        for (int row = column + 1 + own.lane; row < end; row += own.lanes)
            h(row, column) = row == column + 1 ? head : T(0);
        own.sync();
    }

    __device__ void reduce(int2 range) const
    {
        for (int k = range.x + 1; k < range.y - 1; k++) {
            R size = 0, rest = 0;

            for (int row = k + own.lane; row < range.y; row += own.lanes)
                size += size_of(h(row, k - 1));
            size = fmax(sum_lanes(size, own.lanes), least_size<R>);
            for (int row = k + 1 + own.lane; row < range.y; row += own.lanes)
                rest += squared(h(row, k - 1) / size);

            reflector<T> r(h(k, k - 1) / size, sum_lanes(rest, own.lanes));
            R scale = 1 / size;

            reflect(k, range.y - k, k, range.y, r.tau,
                    [&](int j) { return h(k + j, k - 1) * scale * r.shrink; });
            clear_below(k - 1, range.y, r.beta * size);
        }
    }

    /* Applies the reflector of [x, y, w] at k, without w if `count` is 2. Returns what x becomes.
     */
    __device__ T reflect_short(int k, int count, int end, T x, T y, T w) const
    {
        R size = fmax(size_of(x) + size_of(y) + size_of(w), least_size<R>), scale = 1 / size;
        reflector<T> r(x * scale, squared(y * scale) + squared(w * scale));
        T second = y * scale * r.shrink, third = w * scale * r.shrink;

        reflect(k, count, k, end, r.tau, [=](int j) { return j == 1 ? second : third; });
        return r.beta * size;
    }

    /* One QR step on rows [low, high], with the eigenvalues of [[a, b], [c, d]] as its shifts. */
    __device__ void sweep(int low, int high, T a, T b, T c, T d) const
    {
        T head = h(low, low), below = h(low + 1, low), beside = h(low, low + 1);
        R scale = 1 / (size_of(head - a) + size_of(head - d) + size_of(below) + size_of(c));
        T x = (head - a) * scale * (head - d) - b * (c * scale) + beside * (below * scale);
        T y = below * scale * (h(low + 1, low + 1) - a + (head - d));
        T w = below * scale * h(low + 2, low + 1);

        for (int k = low; k < high; k++) {
            int count = min(3, high + 1 - k);

            if (k > low) {
                x = h(k, k - 1);
                y = h(k + 1, k - 1);
                w = count == 3 ? h(k + 2, k - 1) : T(0);
            }
            x = reflect_short(k, count, min(k + 4, high + 1), x, y, w);
            if (k > low)
                clear_below(k - 1, k + count, x);
        }
    }

    /* The eigenvalues of the block at k are its last diagonal element plus `shift`, and another. */
    struct block {
        C shift;
        bool is_pair;
    };

    __device__ block block_at(int k) const
    {
        T half = (h(k, k) - h(k + 1, k + 1)) / R(2), b = h(k, k + 1), c = h(k + 1, k);
        R size = fmax(size_of(half) + sqrt(size_of(b)) * sqrt(size_of(c)), least_size<R>);
        C root = square_root(C(half / size * (half / size) + b / size * (c / size))) * size;
        bool agrees = real_part(conjugate(root) * C(half)) >= 0;

        return {agrees ? C(half) + root : C(half) - root, IS_REAL && root.im != 0};
    }

    /* Makes the 2×2 block at k triangular, unless it has a conjugate pair. */
    __device__ void split(int k) const
    {
        block found = block_at(k);
        T shift, b = h(k, k + 1), c = h(k + 1, k), d = h(k + 1, k + 1);

        if (found.is_pair)
            return;
        if constexpr (IS_REAL)
            shift = found.shift.re;
        else
            shift = found.shift;
        reflect_short(k, 2, k + 2, shift, c, T(0));
        if (own.lane == 0) {
            h(k, k) = d + shift;
            h(k + 1, k + 1) = size_of(shift) > 0 ? d - b / shift * c : d;
        }
        clear_below(k, k + 2, T(0));
    }

    /* Finds where the block that ends at `high` starts, and makes the element before that 0. */
    __device__ int block_start(int high) const
    {
        int low = 0;

        for (int k = high - own.lane; k > low; k -= own.lanes) {
            R beside = size_of(h(k, k)) + size_of(h(k - 1, k - 1));

            if (beside == 0)
                beside =
                    (k < high ? size_of(h(k + 1, k)) : 0) + (k > 1 ? size_of(h(k - 1, k - 2)) : 0);
            if (size_of(h(k, k - 1)) <= fmax(epsilon<R> * beside, least_size<R>))
                low = k;
        }
        low = reduce_lanes(low, own.lanes, [](int a, int b) { return max(a, b); });
        own.sync();
        if (low > 0)
            clear_below(low - 1, low + 1, T(0));
        return low;
    }

    /* Returns whether the iteration converged. */
    __device__ bool compute() const
    {
        constexpr int MOST_STEPS = 100, STEPS_PER_ODD_SHIFT = 10;
        int2 range = isolate();

        balance(range);
        reduce(range);
        for (int high = n - 1, steps = 0; high > 0;) {
            int low = block_start(high);
            T d = h(high, high), c = h(high, high - 1);
            R odd = high > 1 ? size_of(c) + size_of(h(high - 1, high - 2)) : 0;

            if (low == high - 1)
                split(low);
            if (low >= high - 1) {
                high = low - 1;
                steps = 0;
            } else if (++steps > MOST_STEPS) {
                return false;
            } else if (steps % STEPS_PER_ODD_SHIFT == 0) { /* this breaks a cycle */
                sweep(low, high, d + T(R(0.7) * odd), T(R(-0.4) * odd), T(odd),
                      d + T(R(0.7) * odd));
            } else {
                sweep(low, high, h(high - 1, high - 1), h(high - 1, high), c, d);
            }
        }
        return true;
    }

    __device__ bool starts_pair(int k) const
    {
        return IS_REAL && k >= 0 && k < n - 1 && size_of(h(k + 1, k)) > 0;
    }

    /* Of a conjugate pair, the first has the positive imaginary part. */
    __device__ C eigenvalue(int k) const
    {
        int start = starts_pair(k) ? k : k - 1;

        if (!starts_pair(start))
            return C(h(k, k));

        C value = C(h(start + 1, start + 1)) + block_at(start).shift;

        return {value.re, start == k ? fabs(value.im) : -fabs(value.im)};
    }
};
