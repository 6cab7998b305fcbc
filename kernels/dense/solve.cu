/* Factors small matrices, solves with them and computes their condition, with a team for each. */
#include "kernels/dense/block_system.cuh"

namespace
{

template <typename T, bool IS_BLOCK>
__device__ void write_factors(const small_system<T, IS_BLOCK> &f, const small_solve &s)
{
    T *out = static_cast<T *>(s.out.data);
    int n = f.n;

    for (int column = f.own.lane; column < n; column += f.own.lanes) {
        T pivot = f.a(column, column);

        if (s.gives == SMALL_PIVOTS)
            out[f.own.matrix * n + column] = column == 0 && f.is_odd ? -pivot : pivot;
        for (int row = 0; row < n && s.gives != SMALL_PIVOTS; row++)
            out[(f.own.matrix * n + row) * n + column] =
                (s.gives == SMALL_LOWER ? row >= column : row <= column) ? f.a(row, column) : T(0);
    }
}

template <typename T, typename System>
__global__ void __maxnreg__(System::REGISTERS)
    solve_systems(team_layout layout, const __grid_constant__ small_solve s,
                  unsigned long long *least)
{
    team<T> own(layout);

    if (!own.has_work)
        return;

    const int64_t *stride = s.a.stride + s.a.rank - 2;
    longlong2 at = offsets_at(s.batch, own.matrix);
    System f(own, static_cast<int>(s.a.shape[s.a.rank - 1]), s.part);

    own.load(f.a, static_cast<const T *>(s.a.data) + at.x, f.n, f.n, stride[s.transposed],
             stride[!s.transposed]);
    if (s.part != PART_ALL)
        f.complete((s.part == PART_UPPER) != s.transposed);

    real_of<T> norm = f.norm();

    if (s.part == PART_ALL || s.part == PART_HERMITIAN)
        f.factor();
    f.check_factors(norm);
    if (s.gives != SMALL_SOLUTION)
        write_factors(f, s);

    double inverse_norm = f.solve_columns(right_sides<T>(s, f.n, own.matrix, at.y));
    double rcond = s.check ? 1 / (norm * inverse_norm) : 1;
    /* Non-negative doubles sort as their bits do, so an integer minimum finds the least. */
    auto bits = static_cast<unsigned long long>(
        __double_as_longlong(f.is_valid && rcond > 0 ? fmin(rcond, 1.0) : 0));

    if ((own.lane == 0 || !f.is_valid) && bits < *static_cast<volatile unsigned long long *>(least))
        atomicMin(least, bits);
}

/* The size alone decides between a warp and a block, so all routes give the same factors. */
template <typename T>
team_layout layout_for(const launch *where, int64_t count, int64_t n, bool solves)
{
    if (n <= LARGEST_SMALL_SOLVE)
        return plan_systems<T>(where, count, n, solves);
    return n <= LARGEST_BLOCK_SOLVE ? plan_block_systems<T>(where, count, n) : team_layout{};
}

template <typename T>
team_layout layout_of(const launch *where, const small_solve *s)
{
    return layout_for<T>(where, s->batch.count, tensor_rows(&s->a),
                         s->check || s->gives == SMALL_SOLUTION);
}

/* Factors by LU if there is a `perm`, and else by Cholesky's method. */
template <typename T, typename System>
__global__ void __maxnreg__(System::REGISTERS)
    factor_in_place(team_layout layout, T *matrices, int n, int64_t *perm, int32_t *info)
{
    team<T> own(layout);

    if (!own.has_work)
        return;

    System f(own, n, perm ? PART_ALL : PART_HERMITIAN);
    T *a = matrices + own.matrix * n * n;
    bool failed = false;

    own.load(f.a, a, n, n, 1, n);
    f.factor();
    for (int row = own.lane; row < n; row += own.lanes) {
        for (int column = 0; column < (perm ? n : row + 1); column++)
            a[column * n + row] = f.a(row, column);
        if (perm)
            perm[own.matrix * n + row] = f.origins[row];
        failed |= !(real_part(f.a(row, row)) > 0);
    }
    if (info)
        info[own.matrix] = f.over_team(failed, larger<real_of<T>>) > 0;
}

} // namespace

bool kernel_takes_small_solve(const launch *where, const small_solve *s)
{
    return dispatch_number(s->a.dtype,
                           [&](auto tag) { return layout_of<decltype(tag)>(where, s).lanes > 0; });
}

cudaError_t kernel_small_solve(const launch *where, const small_solve *s, void *rcond)
{
    return dispatch_number(s->a.dtype, [&](auto tag) {
        using T = decltype(tag);
        team_layout layout = layout_of<T>(where, s);

        return launch_teams<T>(where, layout,
                               layout.lanes > WARP ? solve_systems<T, block_system<T>>
                                                   : solve_systems<T, small_system<T>>,
                               *s, static_cast<unsigned long long *>(rcond));
    });
}

bool kernel_takes_small_factor(const launch *where, const tensor *a)
{
    return a->shape[1] == a->shape[2] && dispatch_number(a->dtype, [&](auto tag) {
               return layout_for<decltype(tag)>(where, a->shape[0], a->shape[1], false).lanes > 0;
           });
}

cudaError_t kernel_small_factor(const launch *where, const tensor *a, int64_t *perm, int32_t *info)
{
    return dispatch_number(a->dtype, [&](auto tag) {
        using T = decltype(tag);
        team_layout layout = layout_for<T>(where, a->shape[0], a->shape[1], false);

        return launch_teams<T>(where, layout,
                               layout.lanes > WARP ? factor_in_place<T, block_system<T>>
                                                   : factor_in_place<T, small_system<T>>,
                               static_cast<T *>(a->data), static_cast<int>(a->shape[1]), perm,
                               info);
    });
}
