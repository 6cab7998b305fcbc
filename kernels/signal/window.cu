/* Sliding windows of any shape, and the passes that mark and repair an FFT's outputs. */
#include "kernels/common.cuh"

#include "core/elements/window.h"

namespace
{

__global__ void write_windows(const __grid_constant__ window s)
{
    for (int64_t i = first_item(); i < s.count; i += item_stride())
        window_write(&s, s.first + i);
}

/* Along one axis, the taps of a window that lie within a range. See taps_within. */
struct narrow_taps {
    int corner = 0, first = 0, end = 1;

    narrow_taps() = default;

    __device__ narrow_taps(const conv_axis &axis, int output, int low, int high)
    {
        int dilation = static_cast<int>(axis.dilation);
        auto taps_before = [&](int place) {
            return min(static_cast<int>(axis.kernel),
                       dilation == 1 ? max(place - corner, 0)
                                     : max(place - corner + dilation - 1, 0) / dilation);
        };

        corner = output * static_cast<int>(axis.stride) - static_cast<int>(axis.before);
        first = taps_before(low);
        end = taps_before(high);
    }
};

/* The same as write_windows, for one type and kind, and with 32-bit indices within a plane. */
template <typename T, window_kind KIND>
__global__ void write_narrow_windows(const __grid_constant__ window s)
{
    constexpr int DEPTH = 4;
    auto at = static_cast<unsigned>(s.first + first_item());
    double count = 1;

    if (first_item() >= s.count)
        return;

    auto next_axis = [&](const conv_axis &axis) {
        if (axis.input == 1 && axis.output == 1 && axis.kernel == 1 && axis.before == 0)
            return narrow_taps();

        auto length = static_cast<unsigned>(axis.output);
        unsigned rest = length == 1 ? at : at / length;
        int output = static_cast<int>(at - rest * length), input = static_cast<int>(axis.input);
        narrow_taps taps(axis, output, 0, input), counted = taps;

        if (KIND == WINDOW_MEAN && s.kind == WINDOW_PADDED_MEAN)
            counted = {axis, output, -static_cast<int>(axis.before),
                       input + static_cast<int>(axis.after)};
        count *= counted.end - counted.first;
        at = rest;
        return taps;
    };
    narrow_taps across = next_axis(s.axis[2]), down = next_axis(s.axis[1]),
                deep = next_axis(s.axis[0]);
    sources source = KIND == WINDOW_WEIGHTED ? window_sources(&s, at) : sources{at, 0};
    int width = static_cast<int>(s.axis[2].input), height = static_cast<int>(s.axis[1].input);
    int step = static_cast<int>(s.axis[2].dilation), turn = s.flips ? -1 : 1;
    const T *x = static_cast<const T *>(s.x.data) +
                 source.plane * s.axis[0].input * height * width + across.corner;
    const T *w = static_cast<const T *>(s.w.data) + window_tap(&s, source.kernel, 0);
    scalar result = {KIND == WINDOW_MAX ? -INFINITY : 0, 0};

    for (int i = deep.first; i < deep.end; i++)
        for (int j = down.first; j < down.end; j++) {
            const T *line = x + ((deep.corner + i * static_cast<int>(s.axis[0].dilation)) * height +
                                 down.corner + j * static_cast<int>(s.axis[1].dilation)) *
                                    width;
            const T *weights = w + turn * (i * s.axis[1].kernel + j) * s.axis[2].kernel;

            for (int k = across.first; k < across.end; k += DEPTH) {
                T values[DEPTH];

#pragma unroll
                for (int d = 0; d < DEPTH; d++)
                    values[d] = line[min(k + d, across.end - 1) * step];
#pragma unroll
                for (int d = 0; d < DEPTH; d++) {
                    scalar term = widened(values[d]);

                    if (k + d >= across.end)
                        break;
                    if (KIND == WINDOW_WEIGHTED)
                        term = scalar_multiply(term, widened(weights[turn * (k + d)]));
                    else if (sizeof(T) == sizeof(double))
                        term.im = term.re * SUM_SHRINK;
                    result = window_merge(KIND, result, term);
                }
            }
        }
    if (KIND == WINDOW_MEAN)
        result.re =
            sizeof(T) == sizeof(double) ? sum_over(result.re, result.im, count) : result.re / count;
    scalar_store(dtype_of<T>, s.y.data, s.first + first_item(), result);
}

bool has_narrow_indices(const window *s)
{
    int64_t plane = 1, reach = 0;

    for (const conv_axis &axis : s->axis) {
        plane *= axis.input;
        reach = max_i64(reach, axis.input + axis.before + axis.after + axis.stride +
                                   axis.kernel * axis.dilation);
    }
    return max_i64(max_i64(plane, 2 * reach), tensor_count(&s->y)) <= INT32_MAX;
}

cudaError_t launch_narrow_windows(const launch *where, const window *s)
{
    return dispatch(s->y.dtype, [&](auto tag) {
        using T = decltype(tag);
        if constexpr (is_real<T>)
            return launch_each(where, s->count,
                               s->kind == WINDOW_WEIGHTED ? write_narrow_windows<T, WINDOW_WEIGHTED>
                               : s->kind == WINDOW_MAX    ? write_narrow_windows<T, WINDOW_MAX>
                                                          : write_narrow_windows<T, WINDOW_MEAN>,
                               *s);
        else if constexpr (is_complex<T>)
            return launch_each(where, s->count, write_narrow_windows<T, WINDOW_WEIGHTED>, *s);
        else
            return launch_over(where, s->count, write_windows, *s);
    });
}

/* The whole block computes one output, so that no single thread has to sum a vast window. */
__device__ void write_together(const window &s, int64_t at)
{
    __shared__ scalar results[BLOCK];
    extent covered = window_extent(&s, at);
    int own = static_cast<int>(threadIdx.x), along = 1;

    while (along < BLOCK && along < covered.taps[2].end - covered.taps[2].first)
        along *= 2;
    results[own] = window_share(&s, &covered, {own / along, BLOCK / along}, {own % along, along});
    for (int half = BLOCK / 2; half > 0; half /= 2) {
        __syncthreads();
        if (own < half)
            results[own] = window_merge(s.kind, results[own], results[own + half]);
    }
    if (own == 0)
        window_finish(&s, &covered, at, results[0]);
    __syncthreads();
}

__global__ void write_large_windows(const __grid_constant__ window s)
{
    for (int64_t at = s.first + blockIdx.x; at < s.first + s.count; at += gridDim.x)
        write_together(s, at);
}

/* Outputs to repair come in runs, so adjacent ones go to different blocks. A thread tests one. */
__global__ void repair_windows(const __grid_constant__ window s)
{
    __shared__ bool wanted[BLOCK];

    for (int64_t first = blockIdx.x; first < s.count; first += item_stride()) {
        int64_t own = first + int64_t{threadIdx.x} * gridDim.x;

        wanted[threadIdx.x] = own < s.count && window_is_wanted(&s, s.first + own);
        if (!__syncthreads_or(wanted[threadIdx.x]))
            continue;
        for (int64_t i = 0; i < BLOCK; i++)
            if (wanted[i])
                write_together(s, s.first + first + i * gridDim.x);
        __syncthreads();
    }
}

constexpr int LOADS_IN_FLIGHT = 8, MARKED_BY_A_BLOCK = 6 * LOADS_IN_FLIGHT * BLOCK;

#if __CUDA_ARCH__ >= 800
constexpr int RESIDENT_BLOCKS = 6;
#else
constexpr int RESIDENT_BLOCKS = 4; /* Turing's multiprocessors hold 1,024 threads */
#endif

__device__ __noinline__ void mark_doubtful(const window *s, int64_t at, double least)
{
    if (window_mark_doubtful(s, at, least))
        atomicAdd(reinterpret_cast<unsigned long long *>(s->inaccurate), 1);
}

/*
 * Each block takes part of one plane. It first gathers its few doubtful outputs, so that the second
 * test runs on whole warps. T is the type of the outputs.
 */
template <typename T>
__global__ void __launch_bounds__(BLOCK, RESIDENT_BLOCKS)
    mark_windows(const __grid_constant__ window s, int64_t plane_outputs, int64_t shares)
{
    __shared__ uint16_t doubtful[MARKED_BY_A_BLOCK];
    __shared__ int count;
    int own = static_cast<int>(threadIdx.x);

    for (int64_t share = blockIdx.x; share < s.count / plane_outputs * shares; share += gridDim.x) {
        int64_t plane = share / shares, skipped = (share - plane * shares) * MARKED_BY_A_BLOCK;
        int64_t first = plane * plane_outputs + skipped;
        int length = static_cast<int>(min(plane_outputs - skipped, int64_t{MARKED_BY_A_BLOCK}));
        const T *y = static_cast<const T *>(s.y.data) + first;
        double least = noise_floor(&s.noise, plane);

        if (own == 0)
            count = 0;
        __syncthreads();
        for (int start = own; start < length; start += LOADS_IN_FLIGHT * BLOCK) {
            T outputs[LOADS_IN_FLIGHT];

#pragma unroll
            for (int i = 0; i < LOADS_IN_FLIGHT; i++)
                outputs[i] = y[min(start + i * BLOCK, length - 1)];
#pragma unroll
            for (int i = 0; i < LOADS_IN_FLIGHT; i++)
                if (start + i * BLOCK < length && is_doubtful(widened(outputs[i]), least))
                    doubtful[atomicAdd(&count, 1)] = static_cast<uint16_t>(start + i * BLOCK);
        }
        __syncthreads();
        for (int i = own; i < count; i += BLOCK)
            mark_doubtful(&s, first + doubtful[i], least);
        __syncthreads();
    }
}

cudaError_t mark(const launch *where, const window *s)
{
    int64_t outputs = window_plane_outputs(s), shares = divide_up(outputs, MARKED_BY_A_BLOCK);

    return dispatch(s->y.dtype, [&](auto tag) {
        using T = decltype(tag);
        if constexpr (std::is_integral_v<T>)
            return cudaErrorInvalidValue;
        else
            return launch_each(where, s->count / outputs * shares * BLOCK, mark_windows<T>, *s,
                               outputs, shares);
    });
}

} // namespace

cudaError_t kernel_window(const launch *where, const window *s)
{
    int64_t taps = 1;

    if (s->pass == PASS_MARK)
        return mark(where, s);
    if (s->pass == PASS_REPAIR)
        return launch_over(where, s->count * BLOCK, repair_windows, *s);
    for (const conv_axis &axis : s->axis)
        taps *= min_i64(axis.kernel, axis.input);
    if (taps >= 8 * BLOCK)
        return launch_over(where, s->count * BLOCK, write_large_windows, *s);
    return has_narrow_indices(s) ? launch_narrow_windows(where, s)
                                 : launch_over(where, s->count, write_windows, *s);
}
