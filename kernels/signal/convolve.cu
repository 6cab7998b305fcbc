/* Direct convolution of real images and volumes, a tile at a time through shared memory. */
#include "kernels/common.cuh"

#include "core/elements/window.h"

#include <cuda_pipeline.h>

namespace
{

/* A thread computes ROWS outputs, one below the other, in each of COLUMNS columns a warp apart. */
constexpr int ROWS = 8, COLUMNS = 2;
constexpr int TILE_HEIGHT = BLOCK / WARP * ROWS, TILE_WIDTH = WARP * COLUMNS;
constexpr int64_t MOST_TAPS = 1024;             /* of a kernel with several layers */
constexpr int64_t MOST_SHARED_BYTES = 48 * KIB; /* every device allows this without opting in */

template <typename T>
using sum_of = std::conditional_t<is_half<T>, float, T>;

int64_t shared_bytes(const window *s)
{
    int64_t height = s->axis[1].kernel, width = s->axis[2].kernel;

    return ((TILE_HEIGHT + height - 1) * (TILE_WIDTH + width - 1) + height * width) *
           dtype_size(dtype_widened(s->y.dtype));
}

/* Adds the terms of one column of the kernel. Each value that it loads serves ROWS outputs. */
template <typename Sum>
__device__ void add_column(Sum (&sums)[ROWS][COLUMNS], const Sum *tile, int pitch, const Sum *taps,
                           int height)
{
    Sum inputs[ROWS][COLUMNS];

#pragma unroll
    for (int i = 0; i < (ROWS - 1) * COLUMNS; i++)
        inputs[i / COLUMNS][i % COLUMNS] = tile[i / COLUMNS * pitch + i % COLUMNS * WARP];
    for (int top = 0; top < height; top += ROWS)
#pragma unroll
        for (int step = 0; step < ROWS; step++) {
            if (top + step >= height)
                return;

            Sum tap = taps[top + step];

#pragma unroll
            for (int c = 0; c < COLUMNS; c++) {
                inputs[(step + ROWS - 1) % ROWS][c] =
                    tile[(top + step + ROWS - 1) * pitch + c * WARP];
#pragma unroll
                for (int r = 0; r < ROWS; r++)
                    sums[r][c] += tap * inputs[(step + r) % ROWS][c];
            }
        }
}

/* Sums the window at `corner` of the tile, but only over the given ranges of rows and columns. */
template <typename Sum>
__device__ Sum sum_inside(const Sum *tile, int pitch, const Sum *taps, int2 size, int2 corner,
                          int2 rows, int2 columns)
{
    Sum sum = 0;

#pragma unroll 1
    for (int j = max(corner.y, columns.x); j < min(corner.y + size.y, columns.y); j++)
#pragma unroll 1
        for (int i = max(corner.x, rows.x); i < min(corner.x + size.x, rows.y); i++)
            sum += taps[(j - corner.y) * size.x + i - corner.x] * tile[i * pitch + j];
    return sum;
}

struct tiling {
    unsigned down, across;
};

/* Returns the range of a tile's `length` indices along one axis that lie within the image. */
__device__ int2 range_inside(const conv_axis &axis, int64_t first_output, int length)
{
    int64_t low = axis.before - first_output;

    return {static_cast<int>(min(max(low, int64_t{0}), int64_t{length})),
            static_cast<int>(min(max(low + axis.input, int64_t{0}), int64_t{length}))};
}

/* Copies that need no conversion bypass the registers, so that all are in flight at once. */
template <typename T>
__device__ void fetch(sum_of<T> *to, const T *from, bool inside)
{
    if constexpr (is_half<T>)
        *to = inside ? float(*from) : 0;
    else if (inside)
        __pipeline_memcpy_async(to, from, sizeof(T));
    else
        *to = 0;
}

/* A block's part of an image, with its halo, and one layer of the kernel by columns. */
template <typename T>
struct staged {
    sum_of<T> *tile, *taps;
    int height, width, pitch, lines;
    int2 rows, columns; /* those that lie within the image */

    /* `x` is the tile's corner. Returns whether all the taps are finite. */
    __device__ bool load(const window &s, const T *x, int64_t kernel, int layer) const
    {
        constexpr int WARPS = BLOCK / WARP;
        int lane = static_cast<int>(threadIdx.x) % WARP,
            warp = static_cast<int>(threadIdx.x) / WARP;
        bool finite = true;

        for (int column = lane; column < pitch; column += WARP) {
            int end = column >= columns.x && column < columns.y ? rows.y : 0;
            const T *from = x + warp * s.axis[2].input + column;
            sum_of<T> *to = tile + warp * pitch + column;

#pragma unroll 4
            for (int line = warp; line < lines; line += WARPS) {
                fetch(to, from, line >= rows.x && line < end);
                from += WARPS * s.axis[2].input;
                to += WARPS * pitch;
            }
        }
        __pipeline_commit();
        for (int i = static_cast<int>(threadIdx.x); i < height * width; i += BLOCK) {
            taps[i] = sum_of<T>(static_cast<const T *>(s.w.data)[window_tap(
                &s, kernel, (layer * height + i % height) * width + i / height)]);
            finite &= isfinite(taps[i]);
        }
        __pipeline_wait_prior(0);
        return __syncthreads_and(finite);
    }
};

/* Each layer of a plane of y is an image. Unless IS_GENERAL, there is one kernel, of one layer. */
template <typename T, bool IS_GENERAL>
__global__ void __launch_bounds__(BLOCK, sizeof(T) == 8 ? 2 : 4)
    convolve_tiles(const __grid_constant__ window s, tiling tiles)
{
    using Sum = sum_of<T>;
    const conv_axis &deep = s.axis[0], &down = s.axis[1], &across = s.axis[2];
    int height = static_cast<int>(down.kernel), width = static_cast<int>(across.kernel);
    int pitch = TILE_WIDTH + width - 1, lines = TILE_HEIGHT + height - 1;
    int lane = static_cast<int>(threadIdx.x) % WARP, warp = static_cast<int>(threadIdx.x) / WARP;
    unsigned band = blockIdx.x / tiles.across, image = band / tiles.down;
    int64_t top = int64_t{band - image * tiles.down} * TILE_HEIGHT;
    int64_t left = int64_t{blockIdx.x - band * tiles.across} * TILE_WIDTH;
    staged<T> part = {dynamic_shared<Sum>(),
                      dynamic_shared<Sum>() + pitch * lines,
                      height,
                      width,
                      pitch,
                      lines,
                      range_inside(down, top, lines),
                      range_inside(across, left, pitch)};
    auto depth = static_cast<unsigned>(deep.output);
    sources source = IS_GENERAL ? window_sources(&s, image / depth) : sources{0, 0};
    int2 layers =
        IS_GENERAL ? range_inside(deep, image % depth, static_cast<int>(deep.kernel)) : int2{0, 1};
    int64_t nearest = IS_GENERAL ? source.plane * deep.input + image % depth - deep.before : image;
    Sum sums[ROWS][COLUMNS] = {};

    for (int layer = layers.x; layer < layers.y; layer++) {
        const T *x = static_cast<const T *>(s.x.data) + (left - across.before) +
                     ((nearest + layer) * down.input + top - down.before) * across.input;

        if (layer > layers.x)
            __syncthreads();
        if (part.load(s, x, source.kernel, layer)) {
            for (int column = 0; column < width; column++)
                add_column(sums, part.tile + warp * ROWS * pitch + lane + column, pitch,
                           part.taps + column * height, height);
            continue;
        }
        /* The padding's zeros are not terms, so they must not be multiplied by an infinite weight.
         */
#pragma unroll
        for (int i = 0; i < ROWS * COLUMNS; i++)
            sums[i / COLUMNS][i % COLUMNS] += sum_inside(
                part.tile, pitch, part.taps, {height, width},
                {warp * ROWS + i / COLUMNS, lane + i % COLUMNS * WARP}, part.rows, part.columns);
    }
    top += warp * ROWS;
    left += lane;

    int rows_left = static_cast<int>(min(down.output - top, int64_t{ROWS}));
    int columns_left = static_cast<int>(min(across.output - left, int64_t{TILE_WIDTH}));
    T *y = static_cast<T *>(s.y.data) + (image * down.output + top) * across.output + left;

#pragma unroll
    for (int r = 0; r < ROWS; r++, y += across.output)
#pragma unroll
        for (int c = 0; c < COLUMNS; c++)
            if (r < rows_left && c * WARP < columns_left)
                y[c * WARP] = T(sums[r][c]);
}

/* Signals that share one kernel are the rows of one image. */
window as_images(window s)
{
    int64_t signals = tensor_count(&s.y) / s.axis[2].output;

    if (s.bank_axes == 0 && s.axis[0].kernel * s.axis[1].kernel == 1) {
        s.axis[0] = {1, 1, 1, 1, 1, 0, 0};
        s.axis[1] = {signals, 1, signals, 1, 1, 0, 0};
    }
    return s;
}

} // namespace

bool kernel_takes_tiles(const window *given)
{
    window images = as_images(*given), *s = &images;

    return s->kind == WINDOW_WEIGHTED && s->pass == PASS_WRITE && !dtype_is_complex(s->y.dtype) &&
           s->axis[0].kernel <= max_i64(1, MOST_TAPS / s->axis[1].kernel / s->axis[2].kernel) &&
           s->axis[1].output >= ROWS && s->axis[2].output >= WARP / 2 &&
           shared_bytes(s) <= MOST_SHARED_BYTES &&
           tensor_count(&s->y) / (ROWS * WARP / 2) <= INT32_MAX;
}

cudaError_t kernel_convolve_tiles(const launch *where, const window *given)
{
    window images = as_images(*given), *s = &images;
    int64_t rows = s->axis[1].output, columns = s->axis[2].output;
    tiling tiles = {static_cast<unsigned>(divide_up(rows, TILE_HEIGHT)),
                    static_cast<unsigned>(divide_up(columns, TILE_WIDTH))};
    auto blocks =
        static_cast<unsigned>(tensor_count(&s->y) / rows / columns) * tiles.down * tiles.across;

    return dispatch(s->y.dtype, [&](auto tag) {
        using T = decltype(tag);
        if constexpr (is_real<T>) {
            auto kernel = s->bank_axes || s->axis[0].kernel > 1 ? convolve_tiles<T, true>
                                                                : convolve_tiles<T, false>;

            kernel<<<blocks, BLOCK, shared_bytes(s), where->stream>>>(*s, tiles);
        }
        return cudaGetLastError();
    });
}
