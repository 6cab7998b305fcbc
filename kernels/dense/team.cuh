/*
 * A team is a power of two of adjacent lanes, up to a warp, that works on one small matrix in
 * shared memory. The teams of a warp keep in step: whatever involves other lanes must be reached by
 * all.
 */
#pragma once

#include "kernels/dense/number.cuh"

struct team_layout {
    int64_t count; /* of matrices */
    int lanes;
    int elements; /* of shared memory for each team */
};

/* A column-major matrix. With an odd `leading`, neither rows nor columns have bank conflicts. */
template <typename T>
struct tile {
    T *data;
    int leading;

    __device__ T &operator()(int row, int column) const
    {
        return data[column * leading + row];
    }
};

__host__ __device__ inline int tile_elements(int64_t rows, int64_t columns)
{
    return static_cast<int>((rows | 1) * columns);
}

template <typename T>
struct team {
    int lane, lanes;
    int64_t matrix;
    bool has_work; /* otherwise its whole warp has none; the rest of the last warp repeats work */
    T *memory;

    __device__ explicit team(team_layout layout)
    {
        lanes = layout.lanes;
        lane = static_cast<int>(threadIdx.x) & (lanes - 1);
        matrix = min(first_item() >> (__ffs(lanes) - 1), layout.count - 1);
        has_work = first_item() / WARP * WARP < layout.count * lanes;
        memory = dynamic_shared<T>() + (threadIdx.x >> (__ffs(lanes) - 1)) * layout.elements;
    }

    /* These hand out the team's shared memory in order. */
    __device__ T *take(int elements)
    {
        memory += elements;
        return memory - elements;
    }

    __device__ tile<T> take_tile(int rows, int columns)
    {
        return {take(tile_elements(rows, columns)), rows | 1};
    }

    /* Gives every lane the team's values combined. */
    template <typename V, typename Combine>
    __device__ V reduce(V value, Combine combine) const
    {
        for (int distance = lanes / 2; distance > 0; distance /= 2)
            value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
        return value;
    }

    template <typename V>
    __device__ V sum(V value) const
    {
        if constexpr (std::is_arithmetic_v<V>)
            return reduce(value, [](V a, V b) { return a + b; });
        else
            return {sum(value.re), sum(value.im)};
    }

    __device__ bool any(bool value) const
    {
        return reduce(int{value}, [](int a, int b) { return a | b; });
    }

    /* Copies a matrix with any strides into a tile, reading along its memory. */
    __device__ void load(tile<T> to, const T *from, int rows, int columns, int64_t down,
                         int64_t across) const
    {
        bool by_columns = llabs(down) < llabs(across);
        int lines = by_columns ? columns : rows, length = by_columns ? rows : columns;

        for (int i = lane; i < length; i += lanes)
#pragma unroll 8
            for (int line = 0; line < lines; line++) {
                int row = by_columns ? i : line, column = by_columns ? line : i;

                to(row, column) = from[row * down + column * across];
            }
        __syncwarp();
    }
};

/* Returns the larger, or NaN if either is. */
template <typename R>
__device__ R larger(R a, R b)
{
    return a > b || isnan(a) ? a : b;
}

/*
 * Lays out teams for `count` matrices that can each keep `width` lanes busy. `elements(lanes)` is a
 * team's need for shared memory. The layout has no lanes if the device cannot meet that.
 */
template <typename T, typename Elements>
team_layout plan_teams(const launch *where, int64_t count, int64_t width, Elements elements)
{
    for (int lanes = 1; lanes <= WARP; lanes *= 2) {
        /* An odd multiple of `lanes` puts the teams of a warp in different banks. */
        int64_t own = (divide_up(elements(lanes), lanes) | 1) * lanes;
        bool fits = own * (WARP / lanes) * int64_t{sizeof(T)} <= where->max_shared_bytes;
        bool has_idle_warps = count * lanes < int64_t{WARP} * where->multiprocessors;

        if (fits && count * lanes / WARP < where->max_blocks &&
            (lanes == WARP || (lanes >= width && !has_idle_warps)))
            return {count, lanes, static_cast<int>(own)};
    }
    return {};
}

/* The kernel's first parameter is the layout. */
template <typename T, typename... Params, typename... Args>
cudaError_t launch_teams(const launch *where, team_layout layout,
                         void (*kernel)(team_layout, Params...), Args... args)
{
    constexpr int SMALL_BYTES = 6 << 10;
    int warp_bytes = WARP / layout.lanes * layout.elements * static_cast<int>(sizeof(T));
    int64_t warps = divide_up(layout.count * layout.lanes, WARP);
    /* A multiprocessor holds few blocks, so warps that need little memory share one. */
    int together = warp_bytes <= SMALL_BYTES && warps > 4 * where->multiprocessors ? 4 : 1;

    return launch_shared(where, divide_up(warps, together), together * WARP, together * warp_bytes,
                         kernel, layout, args...);
}
