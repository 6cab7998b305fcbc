/* Kernels that look at matrices: searching, 1-norms, and the probes of a condition estimate. */
#include "kernels/common.cuh"

namespace
{

/* A stack of strided matrices, of which only `part` is read. */
struct matrices {
    elements values;
    walk batch;
    int64_t rows, columns, down, across;
    part read;
};

matrices matrices_of(const tensor *t, part read)
{
    tensor a = *t;

    while (a.rank < 2)
        a = tensor_with_axis(&a, 0);
    return {elements_of(&a),
            walk_over(a.rank - 2, &a, nullptr, nullptr),
            tensor_rows(&a),
            tensor_columns(&a),
            a.stride[a.rank - 2],
            a.stride[a.rank - 1],
            read};
}

/* An element of the matrix at `base`: 0 where it is not read. */
__device__ double2 load_part(const matrices &a, int64_t base, int64_t row, int64_t column)
{
    if (a.read != PART_ALL && (a.read == PART_UPPER ? row > column : row < column))
        return {0, 0};

    double2 value = load(a.values, base + row * a.down + column * a.across);

    return {value.x, a.read == PART_HERMITIAN && row == column ? 0 : value.y};
}

__device__ double magnitude(double2 value)
{
    return value.y == 0 ? fabs(value.x) : hypot(value.x, value.y);
}

/* `first` starts with all bits set, which reads as -1 if nothing lowers it. */
__global__ void find_first(const __grid_constant__ matrices a, element_test test,
                           unsigned long long *first)
{
    for (int64_t i = first_item(); i < a.batch.count * a.rows * a.columns; i += item_stride()) {
        int64_t line = i / a.columns;
        int64_t matrix = line / a.rows;
        double2 value = load_part(a, offsets_at(a.batch, matrix).x, line - matrix * a.rows,
                                  i - line * a.columns);

        if (test == IS_NON_FINITE ? !isfinite(value.x) || !isfinite(value.y)
                                  : (value.x == 0 && value.y == 0) == (test == IS_ZERO)) {
            atomicMin(first, static_cast<unsigned long long>(i));
            return;
        }
    }
}

/* The common search, at the memory's speed: a packed tensor, whose elements have `parts` numbers.
 */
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

/*
 * `lanes` threads, a power of two up to a warp, sum one column. The bits of a double that is not
 * negative order as an integer does, with NaN highest, so an integer maximum gives the norm.
 */
__global__ void largest_column_sum(const __grid_constant__ matrices a, int lanes,
                                   unsigned long long *norms)
{
    int64_t items = a.batch.count * a.columns * lanes;
    int64_t whole_warps = (items + WARP - 1) / WARP * WARP;

    for (int64_t i = first_item(); i < whole_warps; i += item_stride()) {
        int64_t matrix = i / lanes / a.columns;
        int64_t column = i / lanes % a.columns;
        int64_t base = offsets_at(a.batch, matrix).x;
        double sum = 0;

        for (int64_t row = i % lanes; row < a.rows && i < items; row += lanes)
            sum += magnitude(a.read == PART_HERMITIAN && row < column
                                 ? load_part(a, base, column, row)
                                 : load_part(a, base, row, column));
        for (int distance = lanes / 2; distance > 0; distance /= 2)
            sum += __shfl_down_sync(WHOLE_WARP, sum, distance);
        if (i < items && i % lanes == 0)
            atomicMax(&norms[matrix], static_cast<unsigned long long>(__double_as_longlong(sum)));
    }
}

__global__ void write_probe(elements x, int64_t count, int64_t n, int64_t columns, probe kind,
                            const double *norms)
{
    for (int64_t at = first_item(); at < count; at += item_stride()) {
        int64_t row = at % n;
        int64_t column = at / n;
        double scale = sqrt(norms[column / columns]);
        double2 value = {1, 0};

        if (kind == PROBE_IDENTITY) {
            value.x = row == column % columns;
        } else if (kind == PROBE_UNIFORM) {
            value.x = 1 / double(n);
        } else if (kind == PROBE_ALTERNATING) {
            value.x = (row % 2 ? -2 : 2) * (1 + double(row) / double(n - 1)) / (3 * double(n));
        } else {
            double2 present = load(x, at);
            double size = magnitude(present);

            if (size > 0)
                value = {present.x / size, present.y / size};
        }
        store(x, at, {value.x * scale, value.y * scale});
    }
}

/* A block takes one column. */
__global__ void write_peak(elements x, int64_t count, int64_t n, int64_t columns,
                           const double *norms)
{
    __shared__ double sizes[BLOCK];
    __shared__ int64_t places[BLOCK];
    unsigned own = threadIdx.x;

    for (int64_t column = blockIdx.x; column < count / n; column += gridDim.x) {
        sizes[own] = 0;
        places[own] = 0;
        for (int64_t row = own; row < n; row += BLOCK) {
            double size = magnitude(load(x, column * n + row));

            if (size > sizes[own]) {
                sizes[own] = size;
                places[own] = row;
            }
        }
        for (unsigned half = BLOCK / 2; half > 0; half /= 2) {
            unsigned other = own + half;

            __syncthreads();
            if (own < half && (sizes[other] > sizes[own] ||
                               (sizes[other] == sizes[own] && places[other] < places[own]))) {
                sizes[own] = sizes[other];
                places[own] = places[other];
            }
        }
        __syncthreads();
        for (int64_t row = own; row < n; row += BLOCK)
            store(x, column * n + row, {row == places[0] ? sqrt(norms[column / columns]) : 0, 0});
        __syncthreads();
    }
}

} // namespace

cudaError_t kernel_find(const launch *where, const tensor *x, part read, element_test test,
                        int64_t *index)
{
    cudaError_t error = cudaMemsetAsync(index, 0xff, sizeof *index, where->stream);

    if (error != cudaSuccess)
        return error;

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
    return launch_over(where, tensor_count(x), find_first, matrices_of(x, read), test, first);
}

cudaError_t kernel_norm1(const launch *where, const tensor *norms, const tensor *t, part read)
{
    matrices a = matrices_of(t, read);
    cudaError_t error = cudaMemsetAsync(norms->data, 0, tensor_bytes(norms), where->stream);
    int lanes = 1;

    if (error != cudaSuccess)
        return error;
    while (lanes < WARP && 8 * lanes < a.rows)
        lanes *= 2;
    return launch_over(where, a.batch.count * a.columns * lanes, largest_column_sum, a, lanes,
                       static_cast<unsigned long long *>(norms->data));
}

cudaError_t kernel_probe(const launch *where, const tensor *x, probe kind, const tensor *norms)
{
    const auto *scales = static_cast<const double *>(norms->data);
    int64_t count = tensor_count(x);
    int64_t n = x->shape[1];

    if (kind == PROBE_PEAK)
        return launch_over(where, count / n * BLOCK, write_peak, elements_of(x), count, n,
                           x->shape[2], scales);
    return launch_over(where, count, write_probe, elements_of(x), count, n, x->shape[2], kind,
                       scales);
}
