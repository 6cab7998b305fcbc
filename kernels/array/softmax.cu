/* softmax along packed rows. A row that fits in its threads' registers is read only once. */
#include "kernels/common.cuh"

namespace
{

constexpr int MOST_THREADS = 1024, HELD_BYTES = 64;

/* Returns exp(x - peak), and unless a half type would lose that, makes up for the difference's
 * rounding. */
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

template <typename T, typename R, int HELD>
__global__ void __launch_bounds__(MOST_THREADS)
    normalise_rows(T *out, const T *in, int64_t rows, int n, int width)
{
    int64_t row = first_item() >> (__ffs(width) - 1), start = min(row, rows - 1) * n;
    int lane = static_cast<int>(threadIdx.x) & (width - 1), chunk = HELD * width;
    int end = row < rows ? n : 0;

    in += start;
    out += start;

    R held[HELD], peak = -INFINITY;
    double sum = 0;
    auto load = [&](int first) {
#pragma unroll
        for (int j = 0; j < HELD; j++)
            held[j] = first + j * width < end ? R(in[first + j * width]) : R(-INFINITY);
    };
    auto exponentiate = [&](int first) {
        if (n > chunk)
            load(first);
#pragma unroll
        for (int j = 0; j < HELD; j++)
            held[j] = shifted_exp<T>(held[j], peak);
    };

    for (int first = lane; first < end; first += chunk) {
        load(first);
#pragma unroll
        for (int j = 0; j < HELD; j++)
            peak = fmax(peak, held[j]); /* a NaN spoils its row through the sum */
    }
    peak = combine_row(peak, width, [](R a, R b) { return fmax(a, b); });
    for (int first = lane; first < end; first += chunk) {
        std::conditional_t<is_half<T>, float, double> part = 0;

        exponentiate(first);
#pragma unroll
        for (int j = 0; j < HELD; j++)
            part += held[j];
        sum += part;
    }

    R scale = R(1 / combine_row(sum, width, [](double a, double b) { return a + b; }));

    for (int first = lane; first < end; first += chunk) {
        if (n > chunk)
            exponentiate(first);
#pragma unroll
        for (int j = 0; j < HELD; j++)
            if (first + j * width < end)
                out[first + j * width] = T(held[j] * scale);
    }
}

template <typename T>
cudaError_t launch_rows(const launch *where, const tensor *out, const tensor *in)
{
    using R = std::conditional_t<is_half<T>, float, T>;
    constexpr int HELD = HELD_BYTES / sizeof(R), FEW = 4;
    int64_t rows = in->shape[0], n = in->shape[1];
    /* Very short rows hold few elements in a thread, so that its loads stay close to the others'.
     */
    bool is_short = n <= FEW * WARP / 2;
    int width = power_of_two_from(divide_up(n, is_short ? FEW : HELD), MOST_THREADS);
    int threads = width > WARP ? width : BLOCK;

    return launch_shared(where, divide_up(rows * width, threads), threads, 0,
                         is_short ? normalise_rows<T, R, FEW> : normalise_rows<T, R, HELD>,
                         static_cast<T *>(out->data), static_cast<const T *>(in->data), rows,
                         static_cast<int>(n), width);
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
        if constexpr (is_real<decltype(tag)>)
            return launch_rows<decltype(tag)>(where, out, x);
        else
            return cudaErrorInvalidValue;
    });
}
