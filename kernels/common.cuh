/* All kernels share this launch geometry, dispatch on types and indexing. There is no state. */
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <type_traits>

#include "kernels/kernels.h"

extern "C" {
#include "core/util.h"
}

constexpr int BLOCK = 256;
constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = 0xffffffffU;

/* The arguments are converted to the parameters' types, as in a call. */
template <typename... Params>
cudaError_t launch_kernel(const launch *where, dim3 blocks, int threads, size_t shared_bytes,
                          void (*kernel)(Params...), std::decay_t<Params>... args)
{
    void *arguments[] = {&args...};

    return kernel_launch(where, reinterpret_cast<const void *>(kernel), blocks, threads,
                         shared_bytes, arguments);
}

/* Launches a kernel that loops over `items`, with up to four times the blocks that fit. */
template <typename... Params, typename... Args>
cudaError_t launch_over(const launch *where, int64_t items, void (*kernel)(Params...), Args... args)
{
    int64_t resident = int64_t{where->multiprocessors} * where->threads_per_multiprocessor / BLOCK;
    auto blocks = static_cast<unsigned>(min_i64(divide_up(items, BLOCK), 4 * resident));

    return launch_kernel(where, blocks, BLOCK, 0, kernel, args...);
}

/* Launches as many blocks as `items` need, since short blocks keep the device evenly loaded. */
template <typename... Params, typename... Args>
cudaError_t launch_each(const launch *where, int64_t items, void (*kernel)(Params...), Args... args)
{
    auto blocks = static_cast<unsigned>(min_i64(divide_up(items, BLOCK), where->max_blocks));

    return launch_kernel(where, blocks, BLOCK, 0, kernel, args...);
}

/* Launches blocks of any size, whose dynamic shared memory may be all that the device allows. */
template <typename... Params, typename... Args>
cudaError_t launch_shared(const launch *where, int64_t blocks, int threads, int bytes,
                          void (*kernel)(Params...), Args... args)
{
    constexpr int ALLOWED_BY_DEFAULT = 48 << 10;
    cudaError_t error =
        bytes <= ALLOWED_BY_DEFAULT
            ? cudaSuccess
            : cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   where->max_shared_bytes);

    return error != cudaSuccess ? error
                                : launch_kernel(where, static_cast<unsigned>(blocks), threads,
                                                bytes, kernel, args...);
}

template <typename T>
__device__ T *dynamic_shared()
{
    extern __shared__ uint4 shared_words[];

    return reinterpret_cast<T *>(shared_words);
}

template <typename T>
__device__ void exchange(T &a, T &b)
{
    T first = a;

    a = b;
    b = first;
}

/* Calls `body` with a value of the C++ type that holds one element of `type`. */
#pragma nv_exec_check_disable
template <typename Body>
__host__ __device__ auto dispatch(dtype type, Body body)
{
    switch (type) {
    case DTYPE_BOOL:
    case DTYPE_UINT8:
        return body(uint8_t{});
    case DTYPE_UINT16:
        return body(uint16_t{});
    case DTYPE_UINT32:
        return body(uint32_t{});
    case DTYPE_UINT64:
        return body(uint64_t{});
    case DTYPE_INT8:
        return body(int8_t{});
    case DTYPE_INT16:
        return body(int16_t{});
    case DTYPE_INT32:
        return body(int32_t{});
    case DTYPE_INT64:
        return body(int64_t{});
    case DTYPE_FLOAT16:
        return body(__half{});
    case DTYPE_BFLOAT16:
        return body(__nv_bfloat16{});
    case DTYPE_FLOAT32:
        return body(float{});
    case DTYPE_FLOAT64:
        return body(double{});
    case DTYPE_COMPLEX64:
        return body(float2{});
    default:
        return body(double2{});
    }
}

template <typename T>
constexpr bool is_complex = std::is_same_v<T, float2> || std::is_same_v<T, double2>;

template <typename T>
constexpr bool is_half = std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>;

template <typename T>
constexpr bool is_real = is_half<T> || std::is_floating_point_v<T>;

/* This is for the floating types only. */
template <typename T>
constexpr dtype dtype_of = std::is_same_v<T, __half>          ? DTYPE_FLOAT16
                           : std::is_same_v<T, __nv_bfloat16> ? DTYPE_BFLOAT16
                           : std::is_same_v<T, float>         ? DTYPE_FLOAT32
                           : std::is_same_v<T, double>        ? DTYPE_FLOAT64
                           : std::is_same_v<T, float2>        ? DTYPE_COMPLEX64
                                                              : DTYPE_COMPLEX128;

template <typename T>
__device__ double to_double(T value)
{
    if constexpr (is_half<T>)
        return static_cast<float>(value);
    else
        return value;
}

template <typename T>
__device__ scalar widened(T value)
{
    if constexpr (is_complex<T>)
        return {value.x, value.y};
    else
        return {to_double(value), 0};
}

/* Gives each of `width` adjacent lanes, up to a warp, their values combined. */
template <typename V, typename Combine>
__device__ V reduce_lanes(V value, int width, Combine combine)
{
    for (int distance = width / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    return value;
}

__host__ __device__ inline int power_of_two_from(int64_t least, int most)
{
    int power = 1;

    while (power < least && power < most)
        power *= 2;
    return power;
}

/* Gives every lane in each group of `lanes` the largest value, with the least index that has it. */
template <typename T>
__device__ void warp_find_largest(T *value, int *index, int lanes)
{
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
        T other_value = __shfl_xor_sync(WHOLE_WARP, *value, distance);
        int other = __shfl_xor_sync(WHOLE_WARP, *index, distance);

        if (other_value > *value || (other_value == *value && other < *index)) {
            *value = other_value;
            *index = other;
        }
    }
}

/* An unsigned type of T's size. Copies need only the size, so such types share their kernels. */
template <typename T>
using bits_of = std::conditional_t<
    sizeof(T) == 1, uint8_t,
    std::conditional_t<sizeof(T) == 2, uint16_t,
                       std::conditional_t<sizeof(T) == 4, uint32_t,
                                          std::conditional_t<sizeof(T) == 8, uint64_t, uint4>>>>;

/* Calls `body` with a value of the one of those that has `size` bytes. */
template <typename Body>
auto dispatch_size(int64_t size, Body body)
{
    return size == 1   ? body(uint8_t{})
           : size == 2 ? body(uint16_t{})
           : size == 4 ? body(uint32_t{})
           : size == 8 ? body(uint64_t{})
                       : body(uint4{});
}

__device__ inline int64_t first_item()
{
    return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

__device__ inline int64_t item_stride()
{
    return int64_t{gridDim.x} * blockDim.x;
}

/* Returns the offsets of a walk's first two operands at step `index`. */
__device__ inline longlong2 offsets_at(const walk &path, int64_t index)
{
    longlong2 offsets = {0, 0};

    for (int axis = path.rank - 1; axis >= 0; axis--) {
        int64_t rest = axis ? index / path.shape[axis] : 0;
        int64_t position = index - rest * path.shape[axis];

        offsets.x += position * path.stride[0][axis];
        offsets.y += position * path.stride[1][axis];
        index = rest;
    }
    return offsets;
}
