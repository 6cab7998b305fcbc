/* The strided copy, which does transposes and broadcasts. */
#include "kernels/common.cuh"

#include "kernels/array/offsets.cuh"

namespace
{

constexpr int TILE = WARP;

/* A thread keeps this many loads in flight. */
constexpr int DEPTH = 4;

template <typename T, typename Index>
__global__ void move_elements(const __grid_constant__ walk path, T *to, const T *from)
{
    auto count = Index(path.count);
    auto offset = [&](int operand, Index i) {
        return path.contiguous >> operand & 1 ? i : strided_offset<1>(path, path.rank, operand, i);
    };

    for (int64_t start = int64_t{blockIdx.x} * DEPTH * BLOCK; start < count;
         start += DEPTH * item_stride()) {
        Index first = Index(start) + Index(threadIdx.x);
        T values[DEPTH];

#pragma unroll
        for (int j = 0; j < DEPTH; j++)
            values[j] = from[offset(1, min(first + j * BLOCK, count - 1))];
#pragma unroll
        for (int j = 0; j < DEPTH; j++)
            if (first + j * BLOCK < count)
                to[offset(0, first + j * BLOCK)] = values[j];
    }
}

template <typename T>
cudaError_t launch_elements(const launch *where, walk path, T *to, const T *from)
{
    walk_prepare(&path);
    return launch_each(where, divide_up(path.count, DEPTH),
                       walk_is_narrow(&path) ? move_elements<T, int> : move_elements<T, int64_t>,
                       path, to, from);
}

/*
 * The source is contiguous along `outer` and the target along `inner`. A block takes a square
 * through shared memory, so that both the reads and the writes coalesce.
 */
template <typename T>
__global__ void move_tiles(const __grid_constant__ walk path, walk_axis outer, walk_axis inner,
                           T *to, const T *from)
{
    __shared__ T tile[TILE][TILE + 1]; /* the odd width spreads a column over the banks */
    int64_t across = (inner.length + TILE - 1) / TILE;
    int64_t per_plane = across * ((outer.length + TILE - 1) / TILE);
    int lane = static_cast<int>(threadIdx.x) % TILE;
    int first_line = static_cast<int>(threadIdx.x) / TILE;

    for (int64_t i = blockIdx.x; i < path.count * per_plane; i += gridDim.x) {
        longlong2 base = offsets_at(path, i / per_plane);
        int64_t top = i % per_plane / across * TILE;
        int64_t left = i % per_plane % across * TILE;

        for (int line = first_line; line < TILE; line += BLOCK / TILE)
            if (left + line < inner.length && top + lane < outer.length)
                tile[line][lane] = from[base.y + (left + line) * inner.stride[1] + top + lane];
        __syncthreads();
        for (int line = first_line; line < TILE; line += BLOCK / TILE)
            if (top + line < outer.length && left + lane < inner.length)
                to[base.x + (top + line) * outer.stride[0] + (left + lane) * inner.stride[0]] =
                    tile[lane][line];
        __syncthreads();
    }
}

template <typename T>
cudaError_t move(const launch *where, walk path, T *to, const T *from)
{
    int last = path.rank - 1;
    int crossing = walk_contiguous_axis(&path, 1);

    if (path.rank == 1 && path.stride[0][0] == 1 && path.stride[1][0] == 1)
        return cudaMemcpyAsync(to, from, path.count * sizeof(T), cudaMemcpyDefault, where->stream);
    if (path.rank == 2 && path.stride[0][1] == 1 && path.stride[1][1] == 1 &&
        path.shape[1] * sizeof(T) >= KIB && path.stride[1][0] >= path.shape[1] &&
        max_i64(path.stride[0][0], path.stride[1][0]) * sizeof(T) <= INT32_MAX)
        return cudaMemcpy2DAsync(to, path.stride[0][0] * sizeof(T), from,
                                 path.stride[1][0] * sizeof(T), path.shape[1] * sizeof(T),
                                 path.shape[0], cudaMemcpyDefault, where->stream);
    /* A short axis that the source has innermost goes there, so that the source is read only once.
     */
    if (crossing >= 0 && path.shape[crossing] < TILE / 2 &&
        path.shape[crossing] < path.shape[last]) {
        walk_axis along = walk_take(&path, crossing);

        walk_append(&path, along);
        return launch_elements(where, path, to, from);
    }
    if (crossing < 0 || path.shape[last] < TILE / 2)
        return launch_elements(where, path, to, from);

    walk_axis inner = walk_take(&path, last);
    walk_axis outer = walk_take(&path, crossing);
    int64_t tiles = path.count * divide_up(inner.length, TILE) * divide_up(outer.length, TILE);

    return launch_over(where, tiles * BLOCK, move_tiles<T>, path, outer, inner, to, from);
}

} // namespace

cudaError_t kernels_check_device(void)
{
    cudaFuncAttributes attributes;

    return cudaFuncGetAttributes(&attributes, move_elements<uint8_t, int>);
}

cudaError_t kernel_copy(const launch *where, const tensor *to, const tensor *from)
{
    walk path = walk_by_memory(to, from);
    int64_t size = dtype_size(to->dtype);
    void *const data[] = {to->data, from->data};

    while (walk_pair_elements(&path, size, data, 0))
        size *= 2;
    return dispatch_size(size, [&](auto tag) {
        using T = decltype(tag);
        return move(where, path, static_cast<T *>(to->data), static_cast<const T *>(from->data));
    });
}
