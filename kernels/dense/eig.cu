/* Eigenvalues and eigenvectors of small general matrices, from their Schur forms. */
#include "kernels/dense/schur.cuh"

namespace
{

/* A vector is rejected if its residual's 1-norm is over this times n·ε, the matrix's and its own.
 */
constexpr int MOST_ERROR = 8;

/* The eigenvector that one lane is finding. */
template <typename T>
struct eigenvector {
    using R = real_of<T>;
    using C = complex<R>;

    const schur<T> &form;
    C *memory; /* the team's lanes take turns in this */
    C value;
    int end; /* in the Schur form, the elements from here on are 0 */

    __device__ C &x(int row) const
    {
        return memory[row * form.own.lanes + form.own.lane];
    }

    __device__ C shifted(int row, int column) const
    {
        return row == column ? C(form.h(row, column)) - value : C(form.h(row, column));
    }

    __device__ C remainder(int row, int first) const
    {
        C sum = R(0);

        for (int j = first; j < end; j++)
            sum = sum - x(j) * form.h(row, j);
        return sum;
    }

    /* An equal eigenvalue is moved by a rounding error, as in LAPACK. */
    __device__ C nonzero(C pivot) const
    {
        R least = fmax(epsilon<R> * size_of(value), least_size<R>);

        return size_of(pivot) < least ? C(least) : pivot;
    }

    /* Solves for the rows k and k + 1, which hold a conjugate pair. */
    __device__ void solve_pair(int k) const
    {
        int top = size_of(shifted(k, k)) >= size_of(shifted(k + 1, k)) ? k : k + 1;
        int bottom = 2 * k + 1 - top;
        C pivot = nonzero(shifted(top, k)), factor = shifted(bottom, k) / pivot;
        C known = remainder(top, k + 2);

        x(k + 1) = (remainder(bottom, k + 2) - factor * known) /
                   nonzero(shifted(bottom, k + 1) - factor * shifted(top, k + 1));
        x(k) = (known - shifted(top, k + 1) * x(k + 1)) / pivot;
    }

    __device__ void substitute(int k)
    {
        end = k + 1 + form.starts_pair(k);
        x(k) = R(1);
        if (form.starts_pair(k)) {
            x(k) = -shifted(k + 1, k + 1);
            x(k + 1) = shifted(k + 1, k);
        }
        for (int row = k;;) {
            R size = size_of(x(row)) + (row + 1 < end ? size_of(x(row + 1)) : 0);

            for (int j = row; j < end && (size > 1 || row == k); j++)
                x(j) = x(j) / size;
            if (row == 0)
                return;
            row -= 1 + form.starts_pair(row - 2);
            if (form.starts_pair(row))
                solve_pair(row);
            else
                x(row) = remainder(row, row + 1) / nonzero(shifted(row, row));
        }
    }

    /* A real matrix has the two parts of a pair's vector in adjacent columns. */
    __device__ void store(T *column, int row, C element) const
    {
        if constexpr (schur<T>::IS_REAL) {
            column[row] = element.re;
            if (value.im != 0)
                column[form.n + row] = element.im;
        } else {
            column[row] = element;
        }
    }

    __device__ C stored(const T *column, int row) const
    {
        if constexpr (schur<T>::IS_REAL)
            return {column[row], value.im != 0 ? column[form.n + row] : 0};
        else
            return column[row];
    }

    /* Writes the original matrix's vector, of length 1, and leaves it in x too. */
    __device__ void write(T *column) const
    {
        R largest = 0, squares = 0;

        for (int row = 0; row < form.n; row++) {
            C sum = R(0);

            for (int j = 0; j < end; j++)
                sum = sum + x(j) * form.z(row, j);
            store(column, row, sum);
            largest = fmax(largest, size_of(sum));
        }
        for (int row = 0; row < form.n; row++) {
            x(row) = stored(column, row) / largest;
            squares += squared(x(row));
        }
        for (int row = 0; row < form.n; row++) {
            x(row) = x(row) / sqrt(squares);
            store(column, row, x(row));
        }
    }

    /* Balancing can spoil the vectors of a nearly triangular matrix, so each is checked. */
    __device__ bool fits(const T *a, R norm) const
    {
        R error = 0;

        for (int row = 0; row < form.n; row++) {
            C sum = -(x(row) * value);

            for (int j = 0; j < form.n; j++)
                sum = sum + x(j) * a[j * form.n + row];
            error += size_of(sum);
        }
        return error <= MOST_ERROR * R(form.n + 1) * epsilon<R> * norm;
    }
};

template <typename T>
__device__ real_of<T> norm_of(const schur<T> &form)
{
    real_of<T> largest = 0;

    for (int column = form.own.lane; column < form.n; column += form.own.lanes) {
        real_of<T> sum = 0;

        for (int row = 0; row < form.n; row++)
            sum += size_of(form.h(row, column));
        largest = fmax(largest, sum);
    }
    return reduce_lanes(largest, form.own.lanes, larger<real_of<T>>);
}

template <typename T>
__global__ void decompose(team_layout layout, int n, const T *matrices, complex<real_of<T>> *values,
                          T *vectors, int32_t *info)
{
    using C = complex<real_of<T>>;
    schur<T> form = {team<T>(layout), n, vectors ? n : 0};
    team<T> &own = form.own;
    const T *a = matrices + own.matrix * n * n;

    if (first_item() >= layout.count * layout.lanes)
        return;
    own.keeps_step = own.lanes > 1;
    form.h = own.take_tile(n, n);
    form.z = own.take_tile(n, form.z_rows);
    own.take(reinterpret_cast<uintptr_t>(own.memory) % sizeof(C) != 0);
    own.for_each(n, n, [&](int row, int column) {
        form.h(row, column) = a[column * n + row];
        if (vectors)
            form.z(row, column) = T(row == column);
    });

    real_of<T> norm = norm_of(form);
    bool failed = !form.compute();

    for (int k = own.lane; k < n; k += own.lanes) {
        eigenvector<T> v = {form, reinterpret_cast<C *>(own.memory), form.eigenvalue(k)};

        values[own.matrix * n + k] = v.value;
        if (!vectors || failed || form.starts_pair(k - 1))
            continue;
        v.substitute(k);
        v.write(vectors + (own.matrix * n + k) * n);
        failed |= !v.fits(a, norm);
    }
    info[own.matrix] = any_lane(failed, own.lanes);
}

template <typename T>
team_layout layout_of(const launch *where, const spectral *s)
{
    /* From so many tiny matrices for each multiprocessor on, a lane each beats a warp each. */
    constexpr int64_t TINY = 8, MANY = 128, PARTS = sizeof(complex<real_of<T>>) / sizeof(T);
    int64_t n = s->a.shape[1], count = s->a.shape[0];
    auto with = [&](int lanes) {
        return plan_teams<T>(where, count, lanes, lanes, [&](int) {
            return s->right.data ? 2 * tile_elements(n, n) + PARTS * n * lanes + 1
                                 : tile_elements(n, n);
        });
    };

    return n <= TINY && count >= MANY * where->multiprocessors && with(1).lanes ? with(1)
                                                                                : with(WARP);
}

} // namespace

bool kernel_takes_eig(const launch *where, const spectral *s)
{
    return dispatch_number(s->a.dtype,
                           [&](auto tag) { return layout_of<decltype(tag)>(where, s).lanes > 0; });
}

cudaError_t kernel_eig(const launch *where, const spectral *s)
{
    return dispatch_number(s->a.dtype, [&](auto tag) {
        using T = decltype(tag);

        return launch_teams<T>(
            where, layout_of<T>(where, s), decompose<T>, static_cast<int>(s->a.shape[1]),
            static_cast<const T *>(s->a.data), static_cast<complex<real_of<T>> *>(s->values.data),
            static_cast<T *>(s->right.data), static_cast<int32_t *>(s->info.data));
    });
}
