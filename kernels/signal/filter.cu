/* Direct convolution of real signals along their last axis, a stretch at a time through shared
 * memory. */
#include "kernels/common.cuh"

#include "core/elements/window.h"

namespace
{

/* A thread computes this many adjacent outputs. It is odd, so the threads' loads have no conflicts.
 */
constexpr int RUN = 9;

/* Sums go in pieces of this many taps, so that the rounding error does not grow with all of them.
 */
constexpr int PIECE = 5 * RUN;

constexpr int64_t MOST_TAPS = 512, FEWEST_OUTPUTS = 2 * WARP;

/* Adds up to PIECE taps. Each value that it loads serves RUN outputs. */
template <typename Sum>
__device__ void add_piece(Sum (&totals)[RUN], const Sum *line, const Sum *taps, int count)
{
    Sum inputs[RUN], sums[RUN] = {};

#pragma unroll
    for (int i = 0; i < RUN - 1; i++)
        inputs[i] = line[i];
    for (int first = 0; first < count; first += RUN)
#pragma unroll
        for (int step = 0; step < RUN; step++)
            if (first + step < count) {
                Sum tap = taps[first + step];

                inputs[(step + RUN - 1) % RUN] = line[first + step + RUN - 1];
#pragma unroll
                for (int r = 0; r < RUN; r++)
                    sums[r] += tap * inputs[(step + r) % RUN];
            }
#pragma unroll
    for (int r = 0; r < RUN; r++)
        totals[r] += sums[r];
}

template <typename T>
__global__ void __launch_bounds__(BLOCK)
    filter_lines(const __grid_constant__ window s, unsigned stretches)
{
    using Sum = std::conditional_t<is_half<T>, float, T>;
    const conv_axis &axis = s.axis[2];
    int own = static_cast<int>(threadIdx.x), threads = static_cast<int>(blockDim.x);
    int count = static_cast<int>(axis.kernel), length = threads * RUN + count - 1;
    auto lines = static_cast<unsigned>(s.axis[0].output * s.axis[1].output);
    unsigned number = blockIdx.x / stretches;
    int64_t first = int64_t{blockIdx.x - number * stretches} * threads * RUN,
            low = axis.before - first;
    sources source = window_sources(&s, number / lines);
    const T *x = static_cast<const T *>(s.x.data) +
                 (source.plane * lines + number % lines) * axis.input - low;
    T *y = static_cast<T *>(s.y.data) + number * axis.output + first;
    /* This range of the stretch lies within the signal. */
    int begin = static_cast<int>(max(low, int64_t{0})),
        end = static_cast<int>(min(low + axis.input, int64_t{length}));
    int outputs = static_cast<int>(min(axis.output - first, int64_t{threads} * RUN));
    Sum *line = dynamic_shared<Sum>(), *taps = line + length, sums[RUN] = {};
    bool is_spoilt = false;

#pragma unroll
    for (int r = 0, i = own; r < RUN; r++, i += threads)
        line[i] = i >= begin && i < end ? Sum(x[i]) : 0;
    for (int i = own, at = own + RUN * threads; i < count; i += threads, at += threads) {
        if (at < length)
            line[at] = at >= begin && at < end ? Sum(x[at]) : 0;
        taps[i] = Sum(static_cast<const T *>(s.w.data)[window_tap(&s, source.kernel, i)]);
        is_spoilt |= !isfinite(taps[i]);
    }
    /* The padding's zeros are not terms, so they must not be multiplied by an infinite weight. */
    if (__syncthreads_or(is_spoilt)) {
        for (int i = own; i < outputs; i += threads) {
            Sum sum = 0;

            for (int at = max(i, begin); at < min(i + count, end); at++)
                sum += taps[at - i] * line[at];
            y[i] = T(sum);
        }
        return;
    }
    for (int tap = 0; tap < count && own * RUN < outputs; tap += PIECE)
        add_piece(sums, line + own * RUN + tap, taps + tap, min(PIECE, count - tap));
    __syncthreads();
#pragma unroll
    for (int r = 0; r < RUN; r++)
        line[own * RUN + r] = sums[r];
    __syncthreads();
    for (int i = own; i < outputs; i += threads)
        y[i] = T(line[i]);
}

} // namespace

bool kernel_takes_lines(const window *s)
{
    return s->kind == WINDOW_WEIGHTED && s->pass == PASS_WRITE && !dtype_is_complex(s->y.dtype) &&
           s->axis[0].kernel * s->axis[1].kernel == 1 && s->axis[2].kernel <= MOST_TAPS &&
           s->axis[2].output >= FEWEST_OUTPUTS && tensor_count(&s->y) / FEWEST_OUTPUTS <= INT32_MAX;
}

cudaError_t kernel_filter_lines(const launch *where, const window *s)
{
    int64_t outputs = s->axis[2].output, stretches = divide_up(outputs, BLOCK * RUN);
    int64_t threads = divide_up(outputs, stretches * WARP * RUN) * WARP;
    int64_t bytes = (threads * RUN + 2 * s->axis[2].kernel) * dtype_size(dtype_widened(s->y.dtype));

    return dispatch(s->y.dtype, [&](auto tag) {
        if constexpr (is_real<decltype(tag)>)
            return launch_shared(where, tensor_count(&s->y) / outputs * stretches,
                                 static_cast<int>(threads), static_cast<int>(bytes),
                                 filter_lines<decltype(tag)>, *s, static_cast<unsigned>(stretches));
        else
            return cudaErrorInvalidValue;
    });
}
