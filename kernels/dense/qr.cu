/* QR with a team for each matrix. cuSOLVER has no batched way to form q. */
#include "kernels/dense/reflector.cuh"
#include "kernels/dense/team.cuh"

namespace
{

struct shape {
    int m, n;
    int columns; /* of q, or 0 */
    int width;   /* the lanes that share a column; each keeps to its own rows and columns */
    bool is_in_shared;
};

template <typename T>
struct factoring {
    team<T> own;
    shape size;
    tile<T> a;
    reflector<T> *reflectors; /* a keeps their vectors unscaled */

    __device__ int first_row_from(int row) const
    {
        return row + ((own.lane - row) & (size.width - 1));
    }

    /* Multiplies the columns between k and `end` by I - tau·v·vᴴ, for the vector in column k. */
    __device__ void reflect(int k, int end, T tau, T shrink) const
    {
        int groups = own.lanes / size.width, first = first_row_from(k + 1);
        bool has_head = first_row_from(k) == k;

        for (int start = (k + 1) / groups * groups; start < end; start += groups) {
            int column = start + own.lane / size.width;
            int rows = column > k && column < end ? size.m : 0;
            T dot = T(0);

#pragma unroll 4
            for (int row = first; row < rows; row += size.width)
                dot = dot + conjugate(a(row, k)) * a(row, column);
            dot = dot * conjugate(shrink) + (has_head && rows ? a(k, column) : T(0));
            dot = tau * sum_lanes(dot, size.width);
            if (has_head && rows)
                a(k, column) = a(k, column) - dot;
            dot = dot * shrink;
            update_in_batches(
                first, rows, size.width, [&](int row) { return a(row, column) - a(row, k) * dot; },
                [&](int row) -> T & { return a(row, column); });
        }
        own.sync();
    }

    __device__ void factor() const
    {
        for (int k = 0; k < size.n; k++) {
            real_of<T> rest = 0;

#pragma unroll 4
            for (int row = first_row_from(k + 1); row < size.m; row += size.width)
                rest += squared(a(row, k));

            reflector<T> h(a(k, k), sum_lanes(rest, size.width));

            if (own.lane == 0)
                reflectors[k] = h;
            reflect(k, size.n, conjugate(h.tau), h.shrink);
        }
    }

    /* Replaces the reflectors' vectors, from the last to the first, with the columns of q. */
    __device__ void expand() const
    {
        own.for_each(size.m, size.columns - size.n, [&](int row, int column) {
            a(row, size.n + column) = T(row == size.n + column);
        });
        for (int k = size.n - 1; k >= 0; k--) {
            reflector<T> h = reflectors[k];
            T factor = -(h.tau * h.shrink);

            reflect(k, size.columns, h.tau, h.shrink);
            for (int row = own.lane; row < size.m; row += own.lanes)
                a(row, k) = row < k ? T(0) : row == k ? T(1) - h.tau : a(row, k) * factor;
            own.sync();
        }
    }
};

template <typename T>
__global__ void __launch_bounds__(LARGEST_TEAM)
    factor_matrices(team_layout layout, shape size, T *matrices, T *qs)
{
    factoring<T> f = {team<T>(layout), size};
    tile<T> a = {matrices + f.own.matrix * size.m * size.n, size.m};
    tile<T> q = {qs + f.own.matrix * size.m * size.columns, size.m};

    if (!f.own.has_work)
        return;
    f.reflectors = reinterpret_cast<reflector<T> *>(f.own.take(3 * size.n));
    f.a = size.is_in_shared ? f.own.take_tile(size.m, size.n) : qs ? q : a;
    if (f.a.data != a.data)
        f.own.for_each(size.m, size.n,
                       [&](int row, int column) { f.a(row, column) = a(row, column); });
    f.factor();
    f.own.for_each(size.n, size.n, [&](int row, int column) {
        if (row <= column)
            a(row, column) = row == column ? f.reflectors[row].beta : f.a(row, column);
    });
    if (qs)
        f.expand();
    if (qs && size.is_in_shared)
        f.own.for_each(size.m, size.columns,
                       [&](int row, int column) { q(row, column) = f.a(row, column); });
}

template <typename T>
cudaError_t launch_factoring(const launch *where, const tensor *a, const tensor *q)
{
    int64_t m = a->shape[1], n = a->shape[2], columns = q ? q->shape[2] : n;
    int across = power_of_two_from(columns, LARGEST_TEAM), down = power_of_two_from(m / 4, WARP);
    team_layout layout =
        plan_teams<T>(where, a->shape[0], min(across, WARP), min(across * down, LARGEST_TEAM),
                      [=](int) { return 3 * n + tile_elements(m, columns); });
    shape size = {static_cast<int>(m), static_cast<int>(n), q ? static_cast<int>(columns) : 0,
                  max(1, layout.lanes / across), layout.lanes > 0};

    if (!size.is_in_shared) {
        layout = {a->shape[0], min(across * WARP, LARGEST_TEAM), static_cast<int>(3 * n)};
        size.width = WARP;
    }
    return launch_teams<T>(where, layout, factor_matrices<T>, size, static_cast<T *>(a->data),
                           static_cast<T *>(q ? q->data : nullptr));
}

} // namespace

bool kernel_takes_qr(const launch *where, const tensor *a, const tensor *q)
{
    /* A team works through this much of a matrix in the time of a call to cuSOLVER. */
    constexpr double BYTES = 0x1p22, ROWS = 512, MOST_COLUMNS = 512;
    auto together = static_cast<double>(min_i64(a->shape[0], where->multiprocessors));
    auto m = static_cast<double>(a->shape[1]), n = static_cast<double>(a->shape[2]);

    return a->shape[0] < where->max_blocks && m <= ROWS * together && n <= MOST_COLUMNS &&
           m * n * static_cast<double>((q ? q : a)->shape[2] * dtype_size(a->dtype)) <=
               BYTES * together;
}

cudaError_t kernel_qr(const launch *where, const tensor *a, const tensor *q)
{
    return dispatch_number(a->dtype,
                           [&](auto tag) { return launch_factoring<decltype(tag)>(where, a, q); });
}
