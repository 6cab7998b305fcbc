/* Many tiny products, or one with a tiny side, for which cuBLAS's tiles would be nearly empty. */
#include "kernels/dense/number.cuh"

namespace
{

template <typename T>
struct stack {
    T *data;
    int64_t batch, down, across;

    explicit stack(const tensor &t)
        : data(static_cast<T *>(t.data)), batch(t.stride[0]), down(t.stride[1]), across(t.stride[2])
    {
    }
};

struct product {
    unsigned count, m, n;
    int k;
    bool conjugate_a, conjugate_b;
    scalar alpha, beta;
};

template <typename Sum>
__device__ Sum narrowed(scalar x)
{
    if constexpr (std::is_floating_point_v<Sum>)
        return static_cast<Sum>(x.re);
    else
        return Sum(x.re, x.im);
}

/* Each thread computes one element. The cache serves the operands that it shares with others. */
template <typename T, typename Sum, typename Out>
__global__ void multiply_elements(product p, stack<T> a, stack<T> b, stack<Out> c)
{
    constexpr int DEPTH = 4;
    auto i = static_cast<unsigned>(first_item());

    if (i >= p.count)
        return;

    unsigned line = i / p.n, column = i - line * p.n, matrix = line / p.m,
             row = line - matrix * p.m;
    const T *left = a.data + matrix * a.batch + row * a.down;
    const T *right = b.data + matrix * b.batch + column * b.across;
    Out &out = c.data[matrix * c.batch + row * c.down + column * c.across];
    Sum sum = Sum(0);

    for (int k = 0; k < p.k; k += DEPTH, left += DEPTH * a.across, right += DEPTH * b.down) {
        Sum x[DEPTH] = {}, y[DEPTH] = {};

#pragma unroll
        for (int j = 0; j < DEPTH; j++)
            if (k + j < p.k) {
                x[j] = Sum(left[j * a.across]);
                y[j] = Sum(right[j * b.down]);
            }
#pragma unroll
        for (int j = 0; j < DEPTH; j++)
            sum = sum + (p.conjugate_a ? conjugate(x[j]) : x[j]) *
                            (p.conjugate_b ? conjugate(y[j]) : y[j]);
    }
    sum = p.alpha.im == 0 ? sum * narrowed<real_of<Sum>>(p.alpha) : sum * narrowed<Sum>(p.alpha);
    out = Out(p.beta.re == 0 && p.beta.im == 0 ? sum : sum + Sum(out) * narrowed<Sum>(p.beta));
}

template <typename T, typename Sum, typename Out>
cudaError_t launch_elements(const launch *where, const gemm *g)
{
    product p = {static_cast<unsigned>(tensor_count(&g->c)),
                 static_cast<unsigned>(g->c.shape[1]),
                 static_cast<unsigned>(g->c.shape[2]),
                 static_cast<int>(g->a.shape[2]),
                 g->conjugate_a,
                 g->conjugate_b,
                 g->alpha,
                 g->beta};

    return launch_each(where, p.count, multiply_elements<T, Sum, Out>, p, stack<T>(g->a),
                       stack<T>(g->b), stack<Out>(g->c));
}

template <typename T>
cudaError_t launch_halves(const launch *where, const gemm *g)
{
    return (g->c.dtype == DTYPE_FLOAT32 ? launch_elements<T, float, float>
                                        : launch_elements<T, float, T>)(where, g);
}

} // namespace

bool kernel_takes_products(const gemm *g)
{
    constexpr int64_t MOST_TERMS = 2048, LONGEST_SUM = 64, THIN = 4;
    int64_t m = g->c.shape[1], n = g->c.shape[2], k = g->a.shape[2];

    return tensor_count(&g->c) <= INT32_MAX && k <= LONGEST_SUM &&
           (m * n * k <= MOST_TERMS || (min_i64(m, n) <= THIN && k <= THIN));
}

cudaError_t kernel_products(const launch *where, const gemm *g)
{
    if (dtype_is_half(g->a.dtype))
        return (g->a.dtype == DTYPE_FLOAT16 ? launch_halves<__half>
                                            : launch_halves<__nv_bfloat16>)(where, g);
    return dispatch_number(g->a.dtype, [&](auto tag) {
        using T = decltype(tag);

        return launch_elements<T, T, T>(where, g);
    });
}
