/* These kernels search matrices, take their 1-norms, and write a condition estimate's probes. */
#include "kernels/common.cuh"

#include "core/elements/convert.h"
#include "core/elements/inspect.h"

namespace
{

/* `first` starts with all bits set, which reads as -1 if no element passes the test. */
__global__ void find_first(const __grid_constant__ inspected a, element_test test,
                           unsigned long long *first)
{
    for (int64_t i = first_item(); i < a.batch.count * a.rows * a.columns; i += item_stride()) {
        int64_t line = i / a.columns;
        int64_t matrix = line / a.rows;
        scalar value = inspected_load(&a, offsets_at(a.batch, matrix).x, line - matrix * a.rows,
                                      i - line * a.columns);

        if (element_passes(test, a.values.dtype, value)) {
            atomicMin(first, static_cast<unsigned long long>(i));
            return;
        }
    }
}

__global__ void find_lost(const __grid_constant__ tensor x, const __grid_constant__ walk path,
                          conversion how, unsigned long long *first)
{
    for (int64_t i = first_item(); i < path.count; i += item_stride())
        if (element_is_lost(&x, offsets_at(path, i).x, how)) {
            atomicMin(first, static_cast<unsigned long long>(i));
            return;
        }
}

/* Does the commonest search at memory speed. The tensor is packed, `parts` numbers per element. */
template <typename T>
__global__ void find_non_finite(const T *numbers, int64_t count, int parts,
                                unsigned long long *first)
{
    int64_t found = count;

#pragma unroll 8
    for (int64_t i = first_item(); i < count; i += item_stride())
        found = isfinite(numbers[i]) ? found : min(found, i);
    if (found < count)
        atomicMin(first, static_cast<unsigned long long>(found / parts));
}

/* Sums every `step`th modulus of a line, from `first` up to `end`. */
template <typename T>
__device__ double sum_moduli(const T *line, int64_t stride, int64_t first, int64_t end, int step)
{
    double sum = 0;

#pragma unroll 4
    for (int64_t i = first; i < end; i += step)
        sum += scalar_abs(widened(line[i * stride]));
    return sum;
}

/*
 * A group of `lanes` threads, a power of two up to a warp, sums one column. Non-negative doubles
 * sort as their bits do, with NaN highest, so an integer maximum finds the norm.
 */
template <typename T>
__global__ void largest_column_sum(const __grid_constant__ inspected a, int lanes,
                                   unsigned long long *norms)
{
    int64_t count = a.batch.count * a.columns;
    int lane = static_cast<int>(threadIdx.x) & (lanes - 1);
    bool is_hermitian = a.part == PART_HERMITIAN;

    for (int64_t i = first_item(); i / WARP * WARP < count * lanes; i += item_stride()) {
        int64_t own = min(i >> (__ffs(lanes) - 1), count - 1), matrix = own / a.columns;
        int64_t column = own - matrix * a.columns;
        const T *data = static_cast<const T *>(a.values.data) + offsets_at(a.batch, matrix).x;
        int64_t first = a.part == PART_LOWER ? column : is_hermitian ? column + 1 : 0;
        int64_t end = a.part == PART_UPPER ? min(column + 1, a.rows) : a.rows;
        double sum = sum_moduli(data + column * a.across, a.down, first + lane, end, lanes);

        if (is_hermitian)
            sum += sum_moduli(data + column * a.down, a.across, lane, column, lanes) +
                   (lane == 0 ? fabs(widened(data[column * (a.down + a.across)]).re) : 0);
        sum = reduce_lanes(sum, lanes, [](double x, double y) { return x + y; });
        if (lane == 0)
            atomicMax(&norms[matrix], static_cast<unsigned long long>(__double_as_longlong(sum)));
    }
}

__global__ void write_probe(const __grid_constant__ tensor x, int64_t count, probe kind,
                            const double *norms)
{
    int64_t n = x.shape[1];

    for (int64_t at = first_item(); at < count; at += item_stride())
        probe_write(&x, kind, norms, at / n, at % n, 0);
}

/* Writes PROBE_PEAK. Each block takes one column. */
__global__ void write_peak(const __grid_constant__ tensor x, int64_t count, const double *norms)
{
    __shared__ double sizes[BLOCK];
    __shared__ int64_t peaks[BLOCK];
    unsigned own = threadIdx.x;
    int64_t n = x.shape[1];

    for (int64_t column = blockIdx.x; column < count / n; column += gridDim.x) {
        sizes[own] = 0;
        peaks[own] = 0;
        for (int64_t row = own; row < n; row += BLOCK) {
            double size = scalar_abs(element_load(&x, column * n + row));

            if (size > sizes[own]) {
                sizes[own] = size;
                peaks[own] = row;
            }
        }
        for (unsigned half = BLOCK / 2; half > 0; half /= 2) {
            unsigned other = own + half;

            __syncthreads();
            if (own < half && (sizes[other] > sizes[own] ||
                               (sizes[other] == sizes[own] && peaks[other] < peaks[own]))) {
                sizes[own] = sizes[other];
                peaks[own] = peaks[other];
            }
        }
        __syncthreads();
        for (int64_t row = own; row < n; row += BLOCK)
            probe_write(&x, PROBE_PEAK, norms, column, row, peaks[0]);
        __syncthreads();
    }
}

} // namespace

cudaError_t kernel_find(const launch *where, const tensor *x, part read, element_test test,
                        int64_t *index)
{
    auto *first = reinterpret_cast<unsigned long long *>(index);
    int parts = 1 + dtype_is_complex(x->dtype);
    int64_t count = tensor_count(x) * parts;

    if (test == IS_NON_FINITE && read == PART_ALL && tensor_is_packed(x, ORDER_C)) {
        if (dtype_real(x->dtype) == DTYPE_FLOAT32)
            return launch_over(where, count, find_non_finite<float>,
                               static_cast<const float *>(x->data), count, parts, first);
        if (dtype_real(x->dtype) == DTYPE_FLOAT64)
            return launch_over(where, count, find_non_finite<double>,
                               static_cast<const double *>(x->data), count, parts, first);
    }
    return launch_over(where, tensor_count(x), find_first, inspected_of(x, read), test, first);
}

cudaError_t kernel_find_lost(const launch *where, const tensor *x, conversion how, int64_t *index)
{
    return launch_over(where, tensor_count(x), find_lost, *x,
                       walk_over(x->rank, x, nullptr, nullptr), how,
                       reinterpret_cast<unsigned long long *>(index));
}

cudaError_t kernel_norm1(const launch *where, const tensor *norms, const tensor *t, part read)
{
    inspected a = inspected_of(t, read);
    cudaError_t error = cudaMemsetAsync(norms->data, 0, tensor_bytes(norms), where->stream);
    int lanes = 1;

    if (error != cudaSuccess)
        return error;
    /* Where rows are contiguous, adjacent threads take adjacent columns if there are enough. */
    while (lanes < WARP && 8 * lanes < a.rows &&
           (llabs(a.down) <= llabs(a.across) ||
            a.batch.count * a.columns * lanes < BLOCK * where->multiprocessors))
        lanes *= 2;
    return dispatch(t->dtype, [&](auto tag) {
        if constexpr (std::is_integral_v<decltype(tag)>)
            return cudaErrorInvalidValue;
        else
            return launch_over(where, a.batch.count * a.columns * lanes,
                               largest_column_sum<decltype(tag)>, a, lanes,
                               static_cast<unsigned long long *>(norms->data));
    });
}

cudaError_t kernel_probe(const launch *where, const tensor *x, probe kind, const tensor *norms)
{
    const auto *scales = static_cast<const double *>(norms->data);
    int64_t count = tensor_count(x);

    if (kind == PROBE_PEAK)
        return launch_over(where, count / x->shape[1] * BLOCK, write_peak, *x, count, scales);
    return launch_over(where, count, write_probe, *x, count, kind, scales);
}
