/*
 * The steps of a blocked LU of a whole stack at once. A block factors each matrix's panel in shared
 * memory, and then a warp brings each of its other columns up to date.
 */
#include "kernels/dense/team.cuh"

namespace
{

constexpr int NARROWEST = 8;

/* What a panel's row swaps come to, for one of its steps. Rows count from the panel's first. */
struct moves {
    int source;      /* of the step's own row */
    int pivot;       /* the row that the step chose */
    int replacement; /* the source of that row */
};

/* Each thread keeps to its own rows. All threads get the first row from k on that is largest. */
template <typename T>
__device__ int choose_pivot(const team<T> &own, tile<T> a, int k, int rows, real_of<T> *sizes,
                            int *choices)
{
    real_of<T> largest = -1;
    int chosen = k, lane = own.lane % WARP;

    for (int row = own.lane; row < rows; row += own.lanes)
        if (row >= k && size_of(a(row, k)) > largest) {
            largest = size_of(a(row, k));
            chosen = row;
        }
    warp_find_largest(&largest, &chosen, WARP);
    if (lane == 0) {
        sizes[own.lane / WARP] = largest;
        choices[own.lane / WARP] = chosen;
    }
    own.sync();
    largest = sizes[lane & (own.lanes / WARP - 1)];
    chosen = choices[lane & (own.lanes / WARP - 1)];
    warp_find_largest(&largest, &chosen, own.lanes / WARP);
    return chosen;
}

template <typename T>
__global__ void __launch_bounds__(LARGEST_TEAM)
    factor_panel(team_layout layout, const __grid_constant__ panel p)
{
    team<T> own(layout);
    int m = static_cast<int>(p.a.shape[1]), rows = m - p.first;
    tile<T> home = {
        static_cast<T *>(p.a.data) + own.matrix * p.a.stride[0] + int64_t{p.first} * (m + 1), m};
    moves *made = reinterpret_cast<moves *>(p.moves) + own.matrix * WARP;

    if (!own.has_work)
        return;

    tile<T> a = own.take_tile(rows, p.width);
    auto *sizes = reinterpret_cast<real_of<T> *>(own.take(WARP));
    int *choices = reinterpret_cast<int *>(own.take(WARP)),
        *origins = reinterpret_cast<int *>(own.memory);
    int pivot = 0; /* of the step that has this lane's number */

    for (int row = own.lane; row < rows; row += own.lanes)
        origins[row] = row;
    own.for_each(rows, p.width, [&](int row, int column) { a(row, column) = home(row, column); });
    for (int k = 0; k < p.width; k++) {
        int chosen = choose_pivot(own, a, k, rows, sizes, choices);

        if (own.lane < p.width)
            exchange(a(k, own.lane), a(chosen, own.lane));
        if (own.lane == k) {
            exchange(origins[k], origins[chosen]);
            pivot = chosen;
        }
        own.sync();
        for (int row = own.lane; row < rows; row += own.lanes)
            if (row > k)
                eliminate_row(a, row, k, p.width, divide_by_pivot(a, row, k));
    }
    own.sync();
    own.for_each(rows, p.width, [&](int row, int column) { home(row, column) = a(row, column); });
    if (own.lane < p.width)
        made[own.lane] = {origins[own.lane], pivot, origins[pivot]};
}

/* Returns the new element of the lane's row of the panel, for the caller to store. */
template <typename T>
__device__ T swap_rows(T *column, moves own, int width, int lane)
{
    T top = column[own.source], lower = column[own.replacement];

    __syncwarp();
    if (lane < width && own.pivot >= width)
        column[own.pivot] = lower;
    return top;
}

/* A warp swaps a column's rows, and if it is after the panel, solves for its part of u. */
template <typename T>
__global__ void update_columns(const __grid_constant__ panel p)
{
    int64_t m = p.a.shape[1], others = p.a.shape[2] - p.width + 1; /* the permutation is one too */
    int lane = static_cast<int>(threadIdx.x) % WARP, row = min(lane, p.width - 1);

    for (int64_t i = first_item() / WARP; i < p.a.shape[0] * others; i += item_stride() / WARP) {
        int64_t matrix = i / others, column = i - matrix * others;
        moves own = reinterpret_cast<const moves *>(p.moves)[matrix * WARP + row];
        T *a = static_cast<T *>(p.a.data) + matrix * p.a.stride[0] + p.first;

        if (column == others - 1) {
            int64_t *perm = p.perm + matrix * m + p.first,
                    top = swap_rows(perm, own, p.width, lane);

            if (lane < p.width)
                perm[lane] = top;
            continue;
        }
        column += column < p.first ? 0 : p.width;

        T top = swap_rows(a + column * m, own, p.width, lane);

#pragma unroll 8
        for (int k = 0; k < (column < p.first ? 0 : p.width); k++) {
            T multiplier = a[(p.first + k) * m + row], known = from_lane(top, k);

            top = lane > k ? top - multiplier * known : top;
        }
        if (lane < p.width)
            a[column * m + lane] = top;
    }
}

int64_t panel_bytes(const tensor *a, int64_t rows, int64_t width)
{
    int64_t size = dtype_size(a->dtype);

    return (tile_elements(rows, width) + 2 * WARP + divide_up(rows * sizeof(int), size)) * size;
}

} // namespace

int kernel_panel_width(const launch *where, const tensor *a, int64_t first)
{
    int width = WARP;

    while (width >= NARROWEST &&
           panel_bytes(a, a->shape[1] - first, width) > where->max_shared_bytes)
        width -= NARROWEST;
    return a->shape[0] < where->max_blocks ? width : 0;
}

cudaError_t kernel_panel(const launch *where, const panel *p)
{
    static_assert(sizeof(moves) * WARP == PANEL_MOVES * sizeof(int));
    int64_t batch = p->a.shape[0], rows = p->a.shape[1] - p->first;

    return dispatch_number(p->a.dtype, [&](auto tag) {
        using T = decltype(tag);
        team_layout layout = {batch, max(WARP, power_of_two_from(rows, LARGEST_TEAM)),
                              static_cast<int>(panel_bytes(&p->a, rows, p->width) / sizeof(T))};
        cudaError_t error = launch_teams<T>(where, layout, factor_panel<T>, *p);

        return error != cudaSuccess
                   ? error
                   : launch_each(where, batch * (p->a.shape[2] - p->width + 1) * WARP,
                                 update_columns<T>, *p);
    });
}
