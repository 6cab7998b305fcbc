/*
 * The SVD and the Hermitian eigenproblem of small matrices, by the two-sided Jacobi method. In each
 * round the indices form pairs, and rotations of rows and columns make each pair's 2×2 block
 * diagonal. The vectors are products of rotations, and so orthonormal whatever the rank.
 */
#include "kernels/dense/team.cuh"

namespace
{

constexpr int MOST_SWEEPS = 50, LARGEST = 128;

/* The unitary [[c, s], [-s̄, c]]. It keeps 1 - c, since rounding c to 1 would lengthen vectors. */
template <typename T>
struct rotation {
    T sine;
    real_of<T> versine;

    /* Multiplies the row [x, y] by it. */
    __device__ void apply(T &x, T &y) const
    {
        T first = x - (x * versine + y * conjugate(sine));

        y = y + (x * sine - y * versine);
        x = first;
    }

    /* Multiplies the column [x, y] by its adjoint. */
    __device__ void apply_adjoint(T &x, T &y) const
    {
        rotation{conjugate(sine), versine}.apply(x, y);
    }
};

/* Makes [[first, off], [conj(off), last]] diagonal, by the smaller angle, and updates the two. */
template <typename T, typename R>
__device__ rotation<T> diagonalise(R &first, T off, R &last)
{
    R size = modulus(off), half = (last - first) / 2;

    if (size == 0)
        return {T(0), 0};

    /* The squares of a Gram matrix's elements could underflow. */
    R tangent = size / (half + copysign(hypot(half, size), half));
    R cosine = rsqrt(1 + tangent * tangent), sine = tangent * cosine;

    first -= tangent * size;
    last += tangent * size;
    return {phase(off) * sine, sine * sine / (1 + cosine)};
}

/* Returns the rotation whose first column is parallel to [x, y], which is not 0. */
template <typename T>
__device__ rotation<T> towards(T x, T y)
{
    real_of<T> length = sqrt(squared(x) + squared(y)), cosine = modulus(x) / length;
    T sine = -(phase(x) * conjugate(y)) / length;

    return {sine, squared(sine) / (1 + cosine)};
}

template <typename T>
struct rotations {
    rotation<T> left, right;
};

/* Makes the block of a pair diagonal. Returns false, and changes nothing, if it is so already. */
template <typename T>
__device__ bool solve_block(tile<T> m, int2 pair, bool is_hermitian, rotations<T> *found)
{
    using R = real_of<T>;
    T &a = m(pair.x, pair.x), &d = m(pair.y, pair.y), b = m(pair.x, pair.y), c = m(pair.y, pair.x);

    if (is_hermitian)
        b = c = (b + conjugate(c)) / R(2);

    R off = fmax(size_of(b), size_of(c));

    *found = {{T(0), 0}, {T(0), 0}};
    /* The matrix's norm is near 1. */
    if (off <= epsilon<R> * epsilon<R> ||
        off * off <= epsilon<R> * epsilon<R> * size_of(a) * size_of(d))
        return false;
    if (is_hermitian) {
        R first = real_part(a), last = real_part(d);

        found->left = found->right = diagonalise(first, b, last);
        a = first;
        d = last;
    } else {
        /* One rotation makes the columns orthogonal, and the other turns the longer onto its axis.
         */
        R first = squared(a) + squared(c), last = squared(b) + squared(d);
        T top = a, bottom = d;

        found->right = diagonalise(first, conjugate(a) * b + conjugate(c) * d, last);
        found->right.apply(top, b);
        found->right.apply(c, bottom);
        found->left = first >= last ? towards(top, c) : towards(conjugate(bottom), -conjugate(b));
        found->left.apply_adjoint(top, c);
        found->left.apply_adjoint(b, bottom);
        a = top;
        d = bottom;
    }
    m(pair.x, pair.y) = m(pair.y, pair.x) = T(0);
    return true;
}

/* Pairs an even number of indices as a round-robin tournament does. */
__device__ int2 pair_in(int round, int number, int count)
{
    int first = round + number, second = round - number;

    first -= first >= count - 1 ? count - 1 : 0;
    second += second < 0 ? count - 1 : 0;
    return {first, number == 0 ? count - 1 : second};
}

template <typename T>
struct decomposition {
    team<T> own;
    int n, even; /* an odd matrix gets a row and a column of zeros */
    bool is_hermitian, has_u, has_v;
    tile<T> a, u, v;
    rotations<T> *of_pairs;

    __device__ static void rotate_columns(tile<T> m, int2 rows, int2 columns, rotation<T> right,
                                          const rotation<T> *left = nullptr)
    {
        T top[] = {m(rows.x, columns.x), m(rows.x, columns.y)};
        T bottom[] = {m(rows.y, columns.x), m(rows.y, columns.y)};

        right.apply(top[0], top[1]);
        right.apply(bottom[0], bottom[1]);
        for (int i = 0; i < 2 && left; i++)
            left->apply_adjoint(top[i], bottom[i]);
        m(rows.x, columns.x) = top[0];
        m(rows.x, columns.y) = top[1];
        m(rows.y, columns.x) = bottom[0];
        m(rows.y, columns.y) = bottom[1];
    }

    /* A lane keeps to one pair of rows. Returns whether its own pair needed rotating. */
    __device__ bool run_round(int round, int width) const
    {
        int pairs = even / 2, number = own.lane & (width - 1);
        int2 rows = pair_in(round, number, even);
        bool rotated = own.lane < pairs && solve_block(a, rows, is_hermitian, &of_pairs[number]);

        own.sync();
        if (number < pairs) {
            rotation<T> left = of_pairs[number].left;

            for (int other = own.lane / width; other < pairs; other += own.lanes / width) {
                int2 columns = pair_in(round, other, even);
                rotations<T> theirs = of_pairs[other];

                if (other != number)
                    rotate_columns(a, rows, columns, theirs.right, &left);
                if (has_v)
                    rotate_columns(v, {number, number + pairs}, columns, theirs.right);
                if (has_u)
                    rotate_columns(u, {number, number + pairs}, columns, theirs.left);
            }
        }
        own.sync();
        return rotated;
    }

    /* Looks at this lane's share of the diagonal. A NaN there would have no place in the order. */
    __device__ bool has_nan() const
    {
        bool found = false;

        for (int i = own.lane; i < n; i += own.lanes)
            found |= isnan(size_of(a(i, i)));
        return found;
    }

    /* Returns whether all the matrices that keep in step with this one have converged. */
    __device__ bool iterate() const
    {
        int width = power_of_two_from(even / 2, LARGEST);

        for (int sweep = 0; sweep < MOST_SWEEPS; sweep++) {
            bool rotated = false;

            for (int round = 0; round < even - 1; round++)
                rotated |= run_round(round, width);
            if (!own.any_in_step(rotated))
                return !own.any_in_step(has_nan());
        }
        return false;
    }

    __device__ real_of<T> value(int i) const
    {
        return is_hermitian ? real_part(a(i, i)) : modulus(a(i, i));
    }

    /* Writes the values in their order, and the vectors in the same. */
    __device__ void write(real_of<T> *values, T *left, T *right) const
    {
        int *order = reinterpret_cast<int *>(of_pairs);

        own.sync();
        for (int i = own.lane; i < n; i += own.lanes) {
            real_of<T> sign = is_hermitian ? 1 : -1, key = sign * value(i);
            int rank = 0;

            for (int j = 0; j < n; j++)
                rank += sign * value(j) < key || (sign * value(j) == key && j < i);
            order[rank] = i;
            values[rank] = value(i);
        }
        own.sync();
        own.for_each(n, has_v ? n : 0, [&](int row, int column) {
            int i = order[column];

            if (has_u)
                left[column * n + row] = u(row, i) * phase(a(i, i));
            right[column * n + row] = has_u ? conjugate(v(column, order[row])) : v(row, i);
        });
    }
};

struct operands {
    void *a, *values, *left, *right;
    int32_t *info;
    int n;
    bool is_hermitian;
};

template <typename T>
__global__ void __launch_bounds__(LARGEST_TEAM) decompose(team_layout layout, operands s)
{
    int n = s.n, even = n + n % 2;
    decomposition<T> d = {team<T>(layout),   n, even, s.is_hermitian, s.left != nullptr,
                          s.right != nullptr};
    int64_t start = d.own.matrix * n * n;
    const T *a = static_cast<const T *>(s.a) + start;

    if (!d.own.has_work)
        return;
    d.of_pairs = reinterpret_cast<rotations<T> *>(d.own.take(2 * even));
    d.a = d.own.take_tile(even, even);
    d.v = d.own.take_tile(even, d.has_v ? even : 0);
    d.u = d.own.take_tile(even, d.has_u ? even : 0);
    d.own.for_each(even, even, [&](int row, int column) {
        bool is_mirrored = s.is_hermitian && row < column;

        d.a(row, column) = max(row, column) == n ? T(0)
                           : is_mirrored         ? conjugate(a[row * n + column])
                                                 : a[column * n + row];
        if (d.has_v)
            d.v(row, column) = T(row == column);
        if (d.has_u)
            d.u(row, column) = T(row == column);
    });

    bool converged = d.iterate();

    s.info[d.own.matrix] = !converged;
    if (converged)
        d.write(static_cast<real_of<T> *>(s.values) + d.own.matrix * n,
                static_cast<T *>(s.left) + start, static_cast<T *>(s.right) + start);
}

template <typename T>
team_layout layout_of(const launch *where, const spectral *s)
{
    int64_t even = s->a.shape[1] + s->a.shape[1] % 2;
    int tiles = 1 + (s->left.data != nullptr) + (s->right.data != nullptr);
    int width = power_of_two_from(even / 2, LARGEST);

    return plan_teams<T>(where, s->a.shape[0], width, min(width * width, LARGEST_TEAM),
                         [=](int) { return 2 * even + tiles * tile_elements(even, even); });
}

} // namespace

bool kernel_takes_jacobi(const launch *where, const spectral *s)
{
    return s->a.shape[1] <= LARGEST && dispatch_number(s->a.dtype, [&](auto tag) {
               return layout_of<decltype(tag)>(where, s).lanes > 0;
           });
}

cudaError_t kernel_jacobi(const launch *where, const spectral *s, bool is_hermitian)
{
    operands own = {s->a.data,
                    s->values.data,
                    s->left.data,
                    s->right.data,
                    static_cast<int32_t *>(s->info.data),
                    static_cast<int>(s->a.shape[1]),
                    is_hermitian};

    return dispatch_number(s->a.dtype, [&](auto tag) {
        using T = decltype(tag);

        return launch_teams<T>(where, layout_of<T>(where, s), decompose<T>, own);
    });
}
