/* Direct convolution of real images, a tile at a time through shared memory. */
#include "kernels/formula.cuh"

#include "core/formula_slide.h"

namespace
{

/* A thread has ROWS outputs, one under the other, in each of COLUMNS columns a warp apart. */
constexpr int ROWS = 8, COLUMNS = 2;
constexpr int TILE_HEIGHT = BLOCK / WARP * ROWS, TILE_WIDTH = WARP * COLUMNS;
constexpr int64_t MOST_SHARED_BYTES = 48 * KIB; /* what every device gives without being asked */

template <typename T>
using sum_of = std::conditional_t<is_half<T>, float, T>;

int64_t shared_bytes(const slide *s)
{
    int64_t height = s->axis[1].kernel, width = s->axis[2].kernel;

    return ((TILE_HEIGHT + height - 1) * (TILE_WIDTH + width - 1) + height * width) *
           dtype_size(dtype_widened(s->y.dtype));
}

/* Going down a column of the kernel, each value that is loaded serves ROWS outputs in turn. */
template <typename Sum>
__device__ void add_column(Sum (&sums)[ROWS][COLUMNS], const Sum *tile, int pitch, const Sum *taps,
                           int height)
{
    Sum window[ROWS][COLUMNS];

#pragma unroll
    for (int i = 0; i < (ROWS - 1) * COLUMNS; i++)
        window[i / COLUMNS][i % COLUMNS] = tile[i / COLUMNS * pitch + i % COLUMNS * WARP];
    for (int top = 0; top < height; top += ROWS)
#pragma unroll
        for (int step = 0; step < ROWS; step++) {
            if (top + step >= height)
                return;

            Sum tap = taps[top + step];

#pragma unroll
            for (int c = 0; c < COLUMNS; c++) {
                window[(step + ROWS - 1) % ROWS][c] =
                    tile[(top + step + ROWS - 1) * pitch + c * WARP];
#pragma unroll
                for (int r = 0; r < ROWS; r++)
                    sums[r][c] += tap * window[(step + r) % ROWS][c];
            }
        }
}

__device__ __noinline__ void write_by_formula(const slide *s, int64_t at)
{
    slide_write(s, at);
}

template <typename T>
__global__ void __launch_bounds__(BLOCK, 4)
    convolve_tiles(const __grid_constant__ slide s, int64_t first_tile)
{
    using Sum = sum_of<T>;
    extern __shared__ double2 memory[];
    const conv_axis &down = s.axis[1], &across = s.axis[2];
    int height = static_cast<int>(down.kernel), width = static_cast<int>(across.kernel);
    int pitch = TILE_WIDTH + width - 1, lines = TILE_HEIGHT + height - 1;
    int lane = static_cast<int>(threadIdx.x) % WARP, warp = static_cast<int>(threadIdx.x) / WARP;
    Sum *tile = reinterpret_cast<Sum *>(memory), *taps = tile + pitch * lines;

    int64_t per_row = (across.output + TILE_WIDTH - 1) / TILE_WIDTH;
    int64_t per_column = (down.output + TILE_HEIGHT - 1) / TILE_HEIGHT;
    int64_t band = (first_tile + blockIdx.x) / per_row, plane = band / per_column;
    int64_t top = (band - plane * per_column) * TILE_HEIGHT;
    int64_t left = (first_tile + blockIdx.x - band * per_row) * TILE_WIDTH;
    const T *x = static_cast<const T *>(s.x.data) + plane * down.input * across.input;
    bool finite = true;

    for (int i = static_cast<int>(threadIdx.x); i < height * width; i += BLOCK) {
        taps[i] = Sum(static_cast<const T *>(s.w.data)[i % height * width + i / height]);
        finite &= isfinite(taps[i]);
    }
    for (int column = lane; column < pitch; column += WARP) {
        int64_t j = left + column - across.before;

#pragma unroll 9
        for (int line = warp; line < lines; line += BLOCK / WARP) {
            int64_t i = top + line - down.before;
            bool inside = i >= 0 && i < down.input && j >= 0 && j < across.input;

            tile[line * pitch + column] = inside ? Sum(x[i * across.input + j]) : Sum(0);
        }
    }
    /* The zeros round the image stand for nothing, and must not meet an infinite weight. */
    finite = __syncthreads_and(finite);

    Sum sums[ROWS][COLUMNS] = {};

    for (int column = 0; column < width; column++)
        add_column(sums, tile + warp * ROWS * pitch + lane + column, pitch, taps + column * height,
                   height);
    top += warp * ROWS;
    left += lane;

    int64_t corner = (plane * down.output + top) * across.output + left;

    if (!finite) {
        for (int i = 0; i < ROWS * COLUMNS; i++)
            if (top + i / COLUMNS < down.output && left + i % COLUMNS * WARP < across.output)
                write_by_formula(&s, corner + i / COLUMNS * across.output + i % COLUMNS * WARP);
        return;
    }
#pragma unroll
    for (int i = 0; i < ROWS * COLUMNS; i++)
        if (top + i / COLUMNS < down.output && left + i % COLUMNS * WARP < across.output)
            static_cast<T *>(s.y.data)[corner + i / COLUMNS * across.output + i % COLUMNS * WARP] =
                T(sums[i / COLUMNS][i % COLUMNS]);
}

} // namespace

bool kernel_takes_tiles(const slide *s)
{
    return s->kind == SLIDE_WEIGHTED && !dtype_is_complex(s->y.dtype) && s->axis[0].kernel == 1 &&
           s->axis[1].output >= ROWS && s->axis[2].output >= WARP / 2 &&
           shared_bytes(s) <= MOST_SHARED_BYTES;
}

cudaError_t kernel_convolve_tiles(const launch *where, const slide *s)
{
    int64_t rows = s->axis[1].output, columns = s->axis[2].output;
    int64_t tiles = tensor_count(&s->y) / rows / columns * divide_up(rows, TILE_HEIGHT) *
                    divide_up(columns, TILE_WIDTH);

    return dispatch(s->y.dtype, [&](auto tag) {
        using T = decltype(tag);
        if constexpr (is_real<T>)
            for (int64_t first = 0; first < tiles; first += where->max_blocks)
                convolve_tiles<T>
                    <<<static_cast<unsigned>(min_i64(tiles - first, where->max_blocks)), BLOCK,
                       shared_bytes(s), where->stream>>>(*s, first);
        return cudaGetLastError();
    });
}
