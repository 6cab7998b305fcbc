/*
 * A team is a power of two of adjacent threads that works on one small matrix in shared memory. A
 * team of more than a warp is a whole block. Smaller teams keep in step with the others of their
 * warp: whatever involves other lanes must be reached by all of them.
 */
#pragma once

#include "kernels/dense/number.cuh"

constexpr int LARGEST_TEAM = 512;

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

inline int64_t tile_elements(int64_t rows, int64_t columns)
{
    return (rows | 1) * columns;
}

template <typename V>
__device__ V sum_lanes(V value, int width)
{
    if constexpr (std::is_arithmetic_v<V>)
        return reduce_lanes(value, width, [](V a, V b) { return a + b; });
    else
        return {sum_lanes(value.re, width), sum_lanes(value.im, width)};
}

template <typename V>
__device__ V from_lane(V value, int lane)
{
    if constexpr (std::is_arithmetic_v<V>)
        return __shfl_sync(WHOLE_WARP, value, lane);
    else
        return {from_lane(value.re, lane), from_lane(value.im, lane)};
}

__device__ inline bool any_lane(bool value, int width)
{
    return reduce_lanes(int{value}, width, [](int a, int b) { return a | b; });
}

/* Returns the larger, or NaN if either is. */
template <typename R>
__device__ R larger(R a, R b)
{
    return a > b || isnan(a) ? a : b;
}

/*
 * Sets place(i) = value(i) for every `step`th i in a range. Several values are found before any is
 * stored, since the compiler cannot tell that no store changes the next one's operands.
 */
template <typename Value, typename Place>
__device__ void update_in_batches(int i, int end, int step, Value value, Place place)
{
    constexpr int DEPTH = 4;

    for (; i + (DEPTH - 1) * step < end; i += DEPTH * step) {
        decltype(value(i)) found[DEPTH];

#pragma unroll
        for (int j = 0; j < DEPTH; j++)
            found[j] = value(i + j * step);
#pragma unroll
        for (int j = 0; j < DEPTH; j++)
            place(i + j * step) = found[j];
    }
#pragma unroll 1
    for (; i < end; i += step)
        place(i) = value(i);
}

/* Replaces a(row, k) with LU's multiplier, and returns that. Below a zero pivot it is 0. */
template <typename T>
__device__ T divide_by_pivot(tile<T> a, int row, int k)
{
    return a(row, k) = size_of(a(k, k)) == 0 ? T(0) : a(row, k) / a(k, k);
}

/* Subtracts a multiple of row k from a row, in the columns between k and `end`. */
template <typename T>
__device__ void eliminate_row(tile<T> a, int row, int k, int end, T multiplier)
{
    update_in_batches(
        k + 1, end, 1, [&](int column) { return a(row, column) - multiplier * a(k, column); },
        [&](int column) -> T & { return a(row, column); });
}

template <typename T>
struct team {
    int lane, lanes;
    int64_t matrix;
    bool has_work; /* otherwise its whole warp has none; the rest of the last warp repeats work */
    bool keeps_step = true; /* a team of one lane may clear this, and go its own way */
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
        return {take((rows | 1) * columns), rows | 1};
    }

    __device__ void sync() const
    {
        if (lanes > WARP)
            __syncthreads();
        else if (keeps_step)
            __syncwarp();
    }

    /* Returns whether a value is true in any of the threads that keep in step with this one. */
    __device__ bool any_in_step(bool value) const
    {
        return lanes > WARP ? __syncthreads_or(value) : __any_sync(WHOLE_WARP, value);
    }

    /* Calls visit(row, column) in column-major order, and then waits for the team. */
    template <typename Visit>
    __device__ void for_each(int rows, int columns, Visit visit) const
    {
#pragma unroll 4
        for (int i = lane; i < rows * columns; i += lanes) {
            int column = static_cast<int>(static_cast<unsigned>(i) / rows);

            visit(i - column * rows, column);
        }
        sync();
    }

    /* Copies a matrix with any strides into a tile, reading along its memory. */
    __device__ void load(tile<T> to, const T *from, int rows, int columns, int64_t down,
                         int64_t across) const
    {
        bool by_rows = llabs(across) < llabs(down);

        for_each(by_rows ? columns : rows, by_rows ? rows : columns, [&](int i, int j) {
            int row = by_rows ? j : i, column = by_rows ? i : j;

            to(row, column) = from[row * down + column * across];
        });
    }
};

/*
 * Lays out teams of `least` to `most` lanes for `count` matrices. `elements(lanes)` is a team's
 * need for shared memory. The layout has no lanes if the device cannot meet that.
 */
template <typename T, typename Elements>
team_layout plan_teams(const launch *where, int64_t count, int least, int most, Elements elements)
{
    /* A multiprocessor wants this many threads, which then cannot have more bytes each. */
    constexpr int64_t BUSY_THREADS = 256, BYTES_PER_LANE = 256;

    for (int lanes = least; lanes <= most; lanes *= 2) {
        /* An odd multiple of `lanes` puts the teams of a warp in different banks. */
        int64_t own =
            lanes < WARP ? (divide_up(elements(lanes), lanes) | 1) * lanes : elements(lanes);
        int64_t bytes = own * int64_t{sizeof(T)};
        bool is_enough = count * lanes >= BUSY_THREADS * where->multiprocessors &&
                         bytes <= BYTES_PER_LANE * lanes;

        if ((is_enough || lanes == most) && count < where->max_blocks &&
            bytes * divide_up(WARP, lanes) <= where->max_shared_bytes)
            return {count, lanes, static_cast<int>(own)};
    }
    return {};
}

/* The kernel's first parameter is the layout. */
template <typename T, typename... Params, typename... Args>
cudaError_t launch_teams(const launch *where, team_layout layout,
                         void (*kernel)(team_layout, Params...), Args... args)
{
    constexpr int SMALL_BYTES = 6 << 10, WARPS_TOGETHER = 4;
    int threads = max(layout.lanes, WARP), bytes = layout.elements * static_cast<int>(sizeof(T));

    /* A multiprocessor holds few blocks, so warps that need little memory share one. */
    if (threads == WARP && WARP / layout.lanes * bytes <= SMALL_BYTES &&
        layout.count * layout.lanes > WARPS_TOGETHER * WARP * where->multiprocessors)
        threads *= WARPS_TOGETHER;
    return launch_shared(where, divide_up(layout.count * layout.lanes, threads), threads,
                         threads / layout.lanes * bytes, kernel, layout, args...);
}
