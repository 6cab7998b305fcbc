/*
 * Multiplies one pair of small real matrices. This launches faster than cuBLAS, and starts all of
 * its loads at once, which matters when the operands are in host memory.
 */
#include "kernels/common.cuh"

namespace
{

constexpr int TILE = 16, LONGEST = 64;
static_assert(TILE * TILE == BLOCK);

template <typename T>
struct matrix {
    T *data;
    int64_t row_stride, column_stride;
    int rows, columns;

    explicit matrix(const tensor &t)
        : data(static_cast<T *>(t.data)), row_stride(t.stride[1]), column_stride(t.stride[2]),
          rows(static_cast<int>(t.shape[1])), columns(static_cast<int>(t.shape[2]))
    {
    }

    __device__ bool has(int row, int column) const
    {
        return row < rows && column < columns;
    }

    __device__ T &at(int row, int column) const
    {
        return data[row * row_stride + column * column_stride];
    }
};

template <typename T>
__global__ void multiply(matrix<T> a, matrix<T> b, matrix<T> c, T alpha, T beta)
{
    __shared__ T left[TILE][LONGEST + 1], right[LONGEST][TILE];
    int i = static_cast<int>(threadIdx.x) / TILE, row = static_cast<int>(blockIdx.y) * TILE + i;
    int j = static_cast<int>(threadIdx.x) % TILE, column = static_cast<int>(blockIdx.x) * TILE + j;
    T before = beta != 0 && c.has(row, column) ? c.at(row, column) : 0, sum = 0;

    T of_a[LONGEST / TILE], of_b[LONGEST / TILE];

#pragma unroll
    for (int k = 0; k < LONGEST; k += TILE) {
        of_a[k / TILE] = a.has(row, k + j) ? a.at(row, k + j) : 0;
        of_b[k / TILE] = b.has(k + i, column) ? b.at(k + i, column) : 0;
    }
    __syncwarp(); /* this keeps the compiler from waiting for some loads before starting the rest */
#pragma unroll
    for (int k = 0; k < LONGEST; k += TILE) {
        left[i][k + j] = of_a[k / TILE];
        right[k + i][j] = of_b[k / TILE];
    }
    __syncthreads();
    for (int k = 0; k < a.columns; k++)
        sum += left[i][k] * right[k][j];
    if (c.has(row, column))
        c.at(row, column) = beta != 0 ? alpha * sum + beta * before : alpha * sum;
}

template <typename T>
cudaError_t launch_tiles(const launch *where, const gemm *g)
{
    dim3 tiles(divide_up(g->c.shape[2], TILE), divide_up(g->c.shape[1], TILE));

    return launch_kernel(where, tiles, BLOCK, 0, multiply<T>, matrix<T>(g->a), matrix<T>(g->b),
                         matrix<T>(g->c), T(g->alpha.re), T(g->beta.re));
}

} // namespace

bool kernel_takes_gemm(const gemm *g)
{
    return (g->a.dtype == DTYPE_FLOAT32 || g->a.dtype == DTYPE_FLOAT64) && g->c.shape[0] == 1 &&
           max_i64(g->a.shape[2], max_i64(g->c.shape[1], g->c.shape[2])) <= LONGEST;
}

cudaError_t kernel_gemm(const launch *where, const gemm *g)
{
    return g->a.dtype == DTYPE_FLOAT32 ? launch_tiles<float>(where, g)
                                       : launch_tiles<double>(where, g);
}
