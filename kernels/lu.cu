/*
 * LU of many small complex matrices, a warp for each. cuBLAS's batched routine is silently wrong
 * for complex elements that are so small that their squares underflow.
 */
#include "kernels/common.cuh"

#include <cuda/std/complex>

namespace
{

/* The first row from k on whose element in column k is largest, by |re| + |im| as in LAPACK. */
template <typename T>
__device__ int choose_pivot(const T *column, int k, int n, int lane)
{
    typename T::value_type largest = 0;
    int pivot = k;

    for (int row = k + lane; row < n; row += WARP) {
        auto size = fabs(column[row].real()) + fabs(column[row].imag());

        if (size > largest) {
            largest = size;
            pivot = row;
        }
    }
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        auto other_size = __shfl_xor_sync(WHOLE_WARP, largest, distance);
        int other = __shfl_xor_sync(WHOLE_WARP, pivot, distance);

        if (other_size > largest || (other_size == largest && other < pivot)) {
            largest = other_size;
            pivot = other;
        }
    }
    return pivot;
}

template <typename T>
__global__ void factor(T *matrices, int32_t *swaps, int64_t batch, int n)
{
    int lane = static_cast<int>(threadIdx.x) % WARP;

    for (int64_t i = first_item() / WARP; i < batch; i += item_stride() / WARP) {
        T *a = matrices + i * n * n;

        for (int k = 0; k < n; k++) {
            int pivot = choose_pivot(a + k * n, k, n, lane);

            if (lane == 0)
                swaps[i * n + k] = pivot + 1;
            __syncwarp();
            for (int column = lane; column < n; column += WARP) {
                T displaced = a[column * n + k];

                a[column * n + k] = a[column * n + pivot];
                a[column * n + pivot] = displaced;
            }
            __syncwarp();
            for (int row = k + 1 + lane; row < n && a[k * n + k] != T(0); row += WARP) {
                T multiplier = a[k * n + row] /= a[k * n + k];

                for (int column = k + 1; column < n; column++)
                    a[column * n + row] -= multiplier * a[column * n + k];
            }
            __syncwarp();
        }
    }
}

template <typename Real>
cudaError_t launch_factor(const launch *where, const tensor *a, int32_t *swaps)
{
    using T = cuda::std::complex<Real>;

    return launch_over(where, a->shape[0] * WARP, factor<T>, static_cast<T *>(a->data), swaps,
                       a->shape[0], static_cast<int>(a->shape[1]));
}

} // namespace

cudaError_t kernel_complex_getrf(const launch *where, const tensor *a, int32_t *swaps)
{
    return a->dtype == DTYPE_COMPLEX64 ? launch_factor<float>(where, a, swaps)
                                       : launch_factor<double>(where, a, swaps);
}
