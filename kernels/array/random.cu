/* Random numbers. Unlike the kernel for all rules, these scramble the seed once for each thread. */
#include "kernels/common.cuh"

#include "core/elements/generate.h"

namespace
{

__global__ void draw_elements(const __grid_constant__ generator g)
{
    uint64_t seed = seed_of(&g);

    for (int64_t i = first_item(); i < g.count; i += item_stride())
        element_store(&g.out, i, draw_element(&g, seed, i));
}

template <int COUNT>
__device__ float polynomial(const float (&terms)[COUNT], float x)
{
    float sum = terms[0];

#pragma unroll
    for (int i = 1; i < COUNT; i++)
        sum = fmaf(sum, x, terms[i]);
    return sum;
}

/* The library's functions spend a third of their work on arguments that these never get. */

/* Returns sin(2πt) for |t| ≤ 1/4, by its Taylor series. The last term mends 2π's rounding. */
__device__ float sine_of_turn(float t)
{
    constexpr float TERMS[] = {3.81995258F, -15.0946426F, 42.0586939F,    -76.7058598F,
                               81.6052493F, -41.3417022F, -1.74845553e-7F};

    return fmaf(t, static_cast<float>(2 * M_PI), t * polynomial(TERMS, t * t));
}

/* Returns log(x) + small for a normal x. The terms fit (log(1 + f) - f) / f² for |f| ≤ 1/3. */
__device__ float logarithm(float x, float small)
{
    constexpr float TERMS[] = {-0.129985332F, 0.139867067F,  -0.121543013F,
                               0.140052006F,  -0.166834369F, 0.200104684F,
                               -0.249996796F, 0.333332151F,  -0.5F};
    constexpr int TWO_THIRDS = 0x3f2aaaab, UNIT = 1 << 23; /* in a float's bits */
    int exponent = (__float_as_int(x) - TWO_THIRDS) & -UNIT;
    float f = __int_as_float(__float_as_int(x) - exponent) - 1;

    return fmaf(static_cast<float>(exponent), static_cast<float>(M_LN2 / UNIT),
                f + fmaf(polynomial(TERMS, f), f * f, small));
}

/* Takes one step of Newton's method from the hardware's estimate. */
__device__ float square_root(float x)
{
    float reciprocal = rsqrtf(fmaxf(x, 0x1p-100F)), root = x * reciprocal;

    return fmaf(fmaf(-root, root, x), reciprocal / 2, root);
}

/*
 * This is draw_normal in single precision, to a few units in the last place. It takes fractions of
 * 2^64, and does the subtractions that cancel before it rounds them.
 */
__device__ float normal_from(int64_t for_radius, int64_t for_angle)
{
    constexpr int64_t KEPT = ~int64_t{0x7ff}, QUARTER = int64_t{1} << 62;
    float u = static_cast<float>(for_radius & KEPT) * 0x1p-64F; /* less 1, from a half on */
    float rest = u < 0 ? -u : 1 - u;
    float radius = square_root(-2 * logarithm(rest, u < 0 ? 0 : (1 - rest) - u));
    float from_root = static_cast<float>((for_angle & KEPT & INT64_MAX) - QUARTER) * 0x1p-64F;

    return (for_angle < 0 ? radius : -radius) * sine_of_turn(from_root);
}

template <typename T>
__global__ void draw_narrow_normals(const __grid_constant__ generator g)
{
    uint64_t state = sequence_at(seed_of(&g), 2 * first_item());
    uint64_t stride = 2 * item_stride() * SEQUENCE_STEP;
    T *out = static_cast<T *>(g.out.data) + first_item();

#pragma unroll 4
    for (int64_t left = (g.count - first_item() + item_stride() - 1) / item_stride(); left > 0;
         left--, state += stride, out += item_stride())
        *out = T(normal_from(static_cast<int64_t>(scramble(state)),
                             static_cast<int64_t>(scramble(state + SEQUENCE_STEP))));
}

} // namespace

cudaError_t kernel_random(const launch *where, const generator *g)
{
    return dispatch(g->out.dtype, [&](auto tag) {
        if constexpr (is_real<decltype(tag)> && sizeof tag <= sizeof(float))
            if (g->rule == GENERATE_NORMAL)
                return launch_over(where, g->count, draw_narrow_normals<decltype(tag)>, *g);
        return launch_over(where, g->count, draw_elements, *g);
    });
}
