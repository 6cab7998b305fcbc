/* softmax along packed rows. A row is read once if it fits in registers, and otherwise twice. */
#include "kernels/common.cuh"

namespace
{

constexpr int MOST_THREADS = 1024, HELD_BYTES = 64;

/* Returns exp(x - peak). Except for half types, it makes up for the difference's rounding. */
template <typename T, typename R>
__device__ R shifted_exp(R x, R peak)
{
    R difference = x - peak, taken = difference - x;
    R power = is_half<T> ? __expf(static_cast<float>(difference)) : exp(difference);
    R lost = (x - (difference - taken)) - (peak + taken);

    return !is_half<T> && power > 0 ? fma(power, lost, power) : power;
}

/* Gives each of a row's threads their values combined. Above a warp, they are the whole block. */
template <typename V, typename Combine>
__device__ V combine_row(V value, int width, Combine combine)
{
    __shared__ V of_warps[MOST_THREADS / WARP];

    value = reduce_lanes(value, min(width, WARP), combine);
    if (width <= WARP)
        return value;
    if (threadIdx.x % WARP == 0)
        of_warps[threadIdx.x / WARP] = value;
    __syncthreads();
    return reduce_lanes(of_warps[threadIdx.x & (width / WARP - 1)], width / WARP, combine);
}

/* The elements of a row that a thread holds: every `width`th from some first one on. */
template <typename T, int HELD>
struct share {
    using R = std::conditional_t<is_half<T>, float, T>;
    using Sum = std::conditional_t<is_half<T>, float, double>;

    R held[HELD];

    /* Returns the largest. That leaves out a NaN, which spoils its row through the sum. */
    __device__ R load(const T *in, int left, int width)
    {
        R peak = -INFINITY;

#pragma unroll
        for (int j = 0; j < HELD; j++) {
            held[j] = j * width < left ? R(in[j * width]) : R(-INFINITY);
            peak = fmax(peak, held[j]);
        }
        return peak;
    }

    /* Returns the sum of the powers. */
    __device__ Sum exponentiate(R peak)
    {
        Sum sum = 0;

#pragma unroll
        for (int j = 0; j < HELD; j++)
            sum += held[j] = shifted_exp<T>(held[j], peak);
        return sum;
    }

    __device__ void store(T *out, int left, int width, R scale) const
    {
#pragma unroll
        for (int j = 0; j < HELD; j++)
            if (j * width < left)
                out[j * width] = T(held[j] * scale);
    }
};

template <typename R>
__device__ R row_peak(R own, int width)
{
    return combine_row(own, width, [](R a, R b) { return fmax(a, b); });
}

__device__ double row_scale(double sum, int width)
{
    return 1 / combine_row(sum, width, [](double a, double b) { return a + b; });
}

template <typename T, int HELD>
__global__ void __launch_bounds__(MOST_THREADS)
    normalise_rows(T *out, const T *in, int64_t rows, int n, int width)
{
    int lane = static_cast<int>(threadIdx.x) & (width - 1);
    int64_t row = first_item() >> (__ffs(width) - 1), start = row * n + lane;
    int left = row < rows ? n - lane : 0;
    share<T, HELD> own;
    auto peak = row_peak(own.load(in + start, left, width), width);

    own.store(out + start, left, width, row_scale(own.exponentiate(peak), width));
}

/* A block takes a row. Each thread first sums its powers below its own peak so far. */
template <typename T, int HELD>
__global__ void __launch_bounds__(MOST_THREADS) normalise_long_rows(T *out, const T *in, int n)
{
    using R = typename share<T, HELD>::R;
    using Sum = typename share<T, HELD>::Sum;
    int64_t start = int64_t{blockIdx.x} * n;
    share<T, HELD> own;
    R own_peak = -INFINITY;
    double sum = 0;

    for (int first = static_cast<int>(threadIdx.x); first < n; first += HELD * MOST_THREADS) {
        R found = own.load(in + start + first, n - first, MOST_THREADS);

        if (found > own_peak) {
            sum *= shifted_exp<T, Sum>(own_peak, found);
            own_peak = found;
        }
        sum += own.exponentiate(own_peak > -INFINITY ? own_peak : 0);
    }

    R peak = row_peak(own_peak, MOST_THREADS);
    auto scale = R(row_scale(sum * shifted_exp<T, Sum>(own_peak, peak), MOST_THREADS));

    for (int first = static_cast<int>(threadIdx.x); first < n; first += HELD * MOST_THREADS) {
        own.load(in + start + first, n - first, MOST_THREADS);
        own.exponentiate(peak);
        own.store(out + start + first, n - first, MOST_THREADS, scale);
    }
}

template <typename T>
cudaError_t launch_rows(const launch *where, T *out, const T *in, int64_t rows, int n)
{
    constexpr int HELD = HELD_BYTES / sizeof(typename share<T, 1>::R), FEW = 4;
    /* For very short rows a thread holds few elements, so that its loads are near the others'. */
    bool is_short = n <= FEW * WARP / 2;
    int width = power_of_two_from(divide_up(n, is_short ? FEW : HELD), MOST_THREADS);
    int threads = width > WARP ? width : BLOCK;

    if (n > HELD * MOST_THREADS)
        return launch_shared(where, rows, MOST_THREADS, 0,
                             normalise_long_rows<T, HELD_BYTES / sizeof(T)>, out, in, n);
    return launch_shared(where, divide_up(rows * width, threads), threads, 0,
                         is_short ? normalise_rows<T, FEW> : normalise_rows<T, HELD>, out, in, rows,
                         n, width);
}

} // namespace

bool kernel_takes_softmax(const launch *where, const tensor *x)
{
    /* A block takes a row, so a few very long ones would leave most of the device idle. */
    constexpr int64_t LONG = 1 << 16, ROWS_PER_LONG = 4;

    return x->shape[0] < where->max_blocks && x->shape[1] < INT32_MAX / 2 &&
           (x->shape[1] <= LONG * (1 + x->shape[0] / ROWS_PER_LONG) ||
            x->shape[0] >= where->multiprocessors);
}

cudaError_t kernel_softmax(const launch *where, const tensor *out, const tensor *x)
{
    return dispatch(x->dtype, [&](auto tag) {
        using T = decltype(tag);

        if constexpr (is_real<T>)
            return launch_rows(where, static_cast<T *>(out->data), static_cast<const T *>(x->data),
                               x->shape[0], static_cast<int>(x->shape[1]));
        else
            return cudaErrorInvalidValue;
    });
}
