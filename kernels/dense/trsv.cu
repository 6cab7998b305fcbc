/* Triangular solves of a stack with few columns, with a block for each column. */
#include "kernels/dense/team.cuh"

namespace
{

constexpr int THREADS = 512;
constexpr int64_t LONGEST = 2048, MOST_COLUMNS = 8;

/* Every kind of system is solved as a lower triangle, by transposing it or reversing its indices.
 */
template <typename T>
struct lower_triangle {
    const T *data;
    int64_t down, across;
    bool conjugates;

    __device__ T operator()(int row, int column) const
    {
        T element = data[row * down + column * across];

        return conjugates ? conjugate(element) : element;
    }
};

/* The first warp solves for the rows of a diagonal block, which start at x. */
template <typename T>
__device__ void solve_block(tile<T> block, T *x, int rows, bool unit_diagonal)
{
    int lane = static_cast<int>(threadIdx.x), row = min(lane, rows - 1);
    T own = x[row], reciprocal = unit_diagonal ? T(1) : T(1) / block(row, row);

    for (int k = 0; k < rows; k++) {
        T known = from_lane(unit_diagonal ? own : own * reciprocal, k);

        own = lane == k ? known : lane > k ? own - block(row, k) * known : own;
    }
    __syncwarp(); /* the spare lanes have read the last row */
    if (lane < rows)
        x[lane] = own;
}

template <typename T>
__global__ void __launch_bounds__(THREADS)
    substitute(const __grid_constant__ tensor matrices, triangle kind,
               const __grid_constant__ tensor sides)
{
    int n = static_cast<int>(sides.shape[1]), own = static_cast<int>(threadIdx.x),
        lane = own % WARP;
    int threads = static_cast<int>(blockDim.x), step = kind.upper != kind.adjoint ? -1 : 1;
    int64_t matrix = blockIdx.x / sides.shape[2], last = step < 0 ? n - 1 : 0,
            leading = matrices.stride[2];
    lower_triangle<T> a = {
        static_cast<const T *>(matrices.data) + matrix * matrices.stride[0] + last * (leading + 1),
        step * (kind.adjoint ? leading : 1), step * (kind.adjoint ? 1 : leading), kind.adjoint};
    T *home = static_cast<T *>(sides.data) + matrix * sides.stride[0] +
              blockIdx.x % sides.shape[2] * sides.stride[2] + last;
    T *x = dynamic_shared<T>();
    tile<T> block = {x + n, WARP + 1};

    for (int i = own; i < n; i += threads)
        x[i] = home[i * step];
    __syncthreads();
    for (int first = 0; first < n; first += WARP) {
        int rows = min(WARP, n - first);

        for (int line = own / WARP; line < rows; line += threads / WARP) {
            int row = kind.adjoint ? line : lane, column = kind.adjoint ? lane : line;
            T sum = T(0);

            if (row >= column && row < rows)
                block(row, column) = a(first + row, first + column);
            if (!kind.adjoint)
                continue;
                /* Rows are contiguous here, so each takes all its known terms now. */
#pragma unroll 8
            for (int j = lane; j < first; j += WARP)
                sum = sum + a(first + line, j) * x[j];
            sum = sum_lanes(sum, WARP);
            if (lane == 0)
                x[first + line] = x[first + line] - sum;
        }
        __syncthreads();
        if (own < WARP)
            solve_block(block, x + first, rows, kind.unit_diagonal);
        __syncthreads();
        /* Otherwise columns are, and these go into all later rows. */
        for (int row = first + WARP + own; row < n && !kind.adjoint; row += threads) {
            T sum = T(0);

#pragma unroll 16
            for (int j = first; j < first + WARP; j++)
                sum = sum + a(row, j) * x[j];
            x[row] = x[row] - sum;
        }
    }
    for (int i = own; i < n; i += threads)
        home[i * step] = x[i];
}

int64_t shared_bytes(const tensor *x)
{
    return (x->shape[1] + tile_elements(WARP, WARP)) * dtype_size(x->dtype);
}

} // namespace

bool kernel_takes_trsv(const launch *where, const tensor *x)
{
    /* One block is slower than the whole device, so it pays only with others beside it. */
    return x->shape[1] > WARP && x->shape[1] <= min_i64(LONGEST, THREADS / 2 * x->shape[0]) &&
           x->shape[2] <= MOST_COLUMNS && x->shape[0] * x->shape[2] < where->max_blocks &&
           shared_bytes(x) <= where->max_shared_bytes;
}

cudaError_t kernel_trsv(const launch *where, const tensor *a, triangle kind, const tensor *x)
{
    return dispatch_number(a->dtype, [&](auto tag) {
        return launch_shared(where, x->shape[0] * x->shape[2],
                             max(WARP, power_of_two_from(2 * x->shape[1], THREADS)),
                             static_cast<int>(shared_bytes(x)), substitute<decltype(tag)>, *a, kind,
                             *x);
    });
}
