/* LU with a warp for each matrix, whose divisions are right even at the ends of the type's range.
 */
#include "kernels/common.cuh"

#include <cuda/std/complex>

namespace
{

/* Returns the first row from k on that is largest in the column, by |re| + |im| as in LAPACK. */
template <typename T>
__device__ int choose_pivot(const T *column, int k, int n, int lane)
{
    decltype(cuda::std::real(T{})) largest = 0;
    int pivot = k;

    for (int row = k + lane; row < n; row += WARP) {
        auto size = fabs(cuda::std::real(column[row])) + fabs(cuda::std::imag(column[row]));

        if (size > largest) {
            largest = size;
            pivot = row;
        }
    }
    warp_find_largest(&largest, &pivot, WARP);
    return pivot;
}

/* This replaces cuda::std's complex division, which loses the digits of a subnormal dividend. */
template <typename T>
__device__ T divide(T a, T b)
{
    if constexpr (std::is_floating_point_v<T>) {
        return a / b;
    } else {
        scalar quotient = scalar_divide({a.real(), a.imag()}, {b.real(), b.imag()});

        return T(quotient.re, quotient.im);
    }
}

template <typename T>
__device__ void factor_one(T *a, int32_t *swaps, int m, int n, int64_t leading, int lane)
{
    for (int k = 0; k < min(m, n); k++) {
        int pivot = choose_pivot(a + k * leading, k, m, lane);

        if (lane == 0)
            swaps[k] = pivot + 1;
        __syncwarp();
        for (int column = lane; column < n; column += WARP) {
            T displaced = a[column * leading + k];

            a[column * leading + k] = a[column * leading + pivot];
            a[column * leading + pivot] = displaced;
        }
        __syncwarp();
        for (int row = k + 1 + lane; row < m && a[k * leading + k] != T(0); row += WARP) {
            T multiplier = divide(a[k * leading + row], a[k * leading + k]);

            a[k * leading + row] = multiplier;
            for (int column = k + 1; column < n; column++)
                a[column * leading + row] -= multiplier * a[column * leading + k];
        }
        __syncwarp();
    }
}

template <typename T>
__global__ void factor(T *matrices, int32_t *swaps, int64_t batch, int m, int n, int64_t leading)
{
    int lane = static_cast<int>(threadIdx.x) % WARP;

    for (int64_t i = first_item() / WARP; i < batch; i += item_stride() / WARP)
        factor_one(matrices + i * m * n, swaps + i * min(m, n), m, n, leading, lane);
}

} // namespace

cudaError_t kernel_getrf(const launch *where, const tensor *a, int32_t *swaps)
{
    auto run = [&](auto tag) {
        using T = decltype(tag);
        return launch_over(where, a->shape[0] * WARP, factor<T>, static_cast<T *>(a->data), swaps,
                           a->shape[0], static_cast<int>(a->shape[1]),
                           static_cast<int>(a->shape[2]), max_i64(a->stride[2], a->shape[1]));
    };

    return dispatch(a->dtype, [&](auto tag) {
        using T = decltype(tag);
        if constexpr (is_complex<T>)
            return run(cuda::std::complex<decltype(T::x)>{});
        else if constexpr (std::is_floating_point_v<T>)
            return run(tag);
        else
            return cudaErrorInvalidValue;
    });
}
