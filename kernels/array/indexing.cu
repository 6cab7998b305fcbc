/* Gathering and scattering by index, and listing nonzero elements. */
#include "kernels/common.cuh"

#include "core/elements/indexing.h"
#include "kernels/array/offsets.cuh"

namespace
{

/* A thread keeps this many loads in flight, since each depends on an index. */
constexpr int DEPTH = 4;

template <typename Index>
struct places {
    Index of[INDEXING_OPERANDS];
};

template <typename Index>
__device__ __forceinline__ places<Index> places_at(const walk &path, Index index)
{
    places<Index> at = {};

#pragma unroll 1
    for (int axis = path.rank - 1; axis >= 0; axis--) {
        Index rest = axis ? quotient(path, axis, index) : 0;
        Index position = index - rest * Index(path.shape[axis]);

#pragma unroll
        for (int i = 0; i < INDEXING_OPERANDS; i++)
            at.of[i] += position * Index(path.stride[i][axis]);
        index = rest;
    }
    return at;
}

/* A block takes DEPTH·BLOCK steps. Steps past the end repeat the last, and store nothing. */
template <typename Bits, typename Index>
__global__ void gather_elements(const __grid_constant__ indexing g, int64_t *failed)
{
    for (int64_t first = int64_t{blockIdx.x} * DEPTH * BLOCK + threadIdx.x; first < g.walk.count;
         first += item_stride() * DEPTH) {
        places<Index> at[DEPTH];
        int64_t indices[DEPTH];
        Bits values[DEPTH] = {};

#pragma unroll
        for (int j = 0; j < DEPTH; j++) {
            at[j] = places_at(g.walk, min(Index(first) + j * BLOCK, Index(g.walk.count - 1)));
            indices[j] = index_load(&g, at[j].of[INDEXING_INDICES]);
        }
#pragma unroll
        for (int j = 0; j < DEPTH; j++) {
            int64_t index = index_checked(&g, indices[j]);
            bool falls_back = indices[j] < 0 && g.data[INDEXING_OTHERWISE];
            const Bits *from = falls_back ? static_cast<const Bits *>(g.data[INDEXING_OTHERWISE]) +
                                                at[j].of[INDEXING_OTHERWISE]
                                          : static_cast<const Bits *>(g.data[INDEXING_INDEXED]) +
                                                at[j].of[INDEXING_INDEXED] + index * g.stride;

            if (falls_back || index >= 0)
                values[j] = *from;
            else
                *failed = 1;
        }
#pragma unroll
        for (int j = 0; j < DEPTH; j++)
            if (first + j * BLOCK < g.walk.count)
                static_cast<Bits *>(g.data[INDEXING_VALUES])[at[j].of[INDEXING_VALUES]] = values[j];
    }
}

__device__ void combine_reals(double *target, scatter_mode mode, double x)
{
    if (mode == SCATTER_ADD) {
        atomicAdd(target, x);
        return;
    }
    /* A stale value only costs another try, since the target moves in one direction. */
    for (long long seen = __double_as_longlong(*target);
         scatter_replaces(mode, x, __longlong_as_double(seen));) {
        long long expected = seen;

        seen = static_cast<long long>(atomicCAS(reinterpret_cast<unsigned long long *>(target),
                                                expected, __double_as_longlong(x)));
        if (seen == expected)
            return;
    }
}

template <typename T>
__device__ void keep_extreme(void *target, int64_t offset, scatter_mode mode, int64_t x)
{
    if (mode == SCATTER_MIN)
        atomicMin(static_cast<T *>(target) + offset, static_cast<T>(x));
    else
        atomicMax(static_cast<T *>(target) + offset, static_cast<T>(x));
}

__global__ void scatter_elements(const __grid_constant__ indexing s, scatter_mode mode,
                                 int64_t size, int64_t *failed)
{
    void *target = s.data[INDEXING_INDEXED];

    for (int64_t i = first_item(); i < s.walk.count; i += item_stride()) {
        auto at = places_at(s.walk, i);
        union element x = {i};

        if (mode != SCATTER_POSITION)
            x = element_decode(s.dtype, s.data[INDEXING_VALUES], at.of[INDEXING_VALUES]);

        int64_t index = index_checked(&s, index_load(&s, at.of[INDEXING_INDICES]));
        int64_t to = at.of[INDEXING_INDEXED] + index * s.stride;

        if (index < 0) {
            *failed = 1;
        } else if (mode == SCATTER_STORE) {
            scatter_store(&s, size, to, at.of[INDEXING_VALUES]);
        } else if (s.dtype >= DTYPE_COMPLEX64) {
            atomicAdd(static_cast<double *>(target) + 2 * to, x.as_double_pair.re);
            atomicAdd(static_cast<double *>(target) + 2 * to + 1, x.as_double_pair.im);
        } else if (s.dtype >= DTYPE_FIRST_COMPUTING) {
            combine_reals(static_cast<double *>(target) + to, mode,
                          s.dtype == DTYPE_FLOAT64 ? x.as_double : x.as_float);
        } else if (mode == SCATTER_ADD) {
            atomicAdd(static_cast<unsigned long long *>(target) + to, x.as_int64_t);
        } else if (mode == SCATTER_POSITION && s.dtype == DTYPE_INT32) {
            keep_extreme<int>(target, to, mode, x.as_int64_t);
        } else if (s.dtype == DTYPE_UINT64) {
            keep_extreme<unsigned long long>(target, to, mode, x.as_int64_t);
        } else {
            keep_extreme<long long>(target, to, mode, x.as_int64_t);
        }
    }
}

constexpr int LARGEST_BLOCK = 1024;

/*
 * Many sums into a small target would queue for its elements, so each block has a copy of its own.
 * A warp takes 32 lines of values that share their index, and each lane looks one line up.
 */
template <typename Sum, typename Value>
__global__ void __launch_bounds__(LARGEST_BLOCK)
    scatter_sums(const __grid_constant__ indexing s, walk_axis line, int extent, int64_t *failed)
{
    constexpr int LINES = 8;     /* whose loads are in flight together */
    const Sum nothing = -Sum{0}; /* adding +0.0 would change a -0.0 */
    Sum *sums = dynamic_shared<Sum>();
    int lane = static_cast<int>(threadIdx.x) % WARP, length = static_cast<int>(line.length);
    auto term_at = [&](int64_t offset) -> Sum {
        if constexpr (!std::is_void_v<Value>)
            return static_cast<const Value *>(s.data[INDEXING_VALUES])[offset];
        else if constexpr (std::is_same_v<Sum, double>)
            return element_decode(s.dtype, s.data[INDEXING_VALUES], offset).as_float;
        else
            return element_decode(s.dtype, s.data[INDEXING_VALUES], offset).as_int64_t;
    };

    for (int i = static_cast<int>(threadIdx.x); i < extent; i += LARGEST_BLOCK)
        sums[i] = nothing;
    __syncthreads();
    for (int64_t own = first_item(); own - lane < s.walk.count; own += item_stride()) {
        auto at = places_at(s.walk, min(own, s.walk.count - 1));
        int64_t index = index_checked(&s, index_load(&s, at.of[INDEXING_INDICES]));
        int target = index < 0 || own >= s.walk.count
                         ? -1
                         : static_cast<int>(at.of[INDEXING_INDEXED] + index * s.stride);

        if (index < 0)
            *failed = 1;
        if (length == 1 && target >= 0)
            atomicAdd(&sums[target], term_at(at.of[INDEXING_VALUES]));
        for (int first = 0; first < length && length > 1; first += WARP) {
            int position = min(first + lane, length - 1);
            int64_t from = position * line.stride[INDEXING_VALUES];
            int to = position * static_cast<int>(line.stride[INDEXING_INDEXED]);

            for (int source = 0; source < WARP; source += LINES) {
                Sum terms[LINES];

#pragma unroll
                for (int j = 0; j < LINES; j++)
                    terms[j] =
                        term_at(__shfl_sync(WHOLE_WARP, at.of[INDEXING_VALUES], source + j) + from);
#pragma unroll
                for (int j = 0; j < LINES; j++)
                    if (int start = __shfl_sync(WHOLE_WARP, target, source + j);
                        start >= 0 && first + lane < length)
                        atomicAdd(&sums[start + to], terms[j]);
            }
        }
    }
    __syncthreads();
    for (int i = static_cast<int>(threadIdx.x); i < extent; i += LARGEST_BLOCK)
        atomicAdd(static_cast<Sum *>(s.data[INDEXING_INDEXED]) + i, sums[i]);
}

/* Returns the elements of the target, or 0 unless it fits and has far more terms than that. */
int crowded_extent(const launch *where, const indexing &s)
{
    int64_t extent = 1 + (s.length - 1) * s.stride;

    for (int axis = 0; axis < s.walk.rank; axis++)
        extent += (s.walk.shape[axis] - 1) * s.walk.stride[INDEXING_INDEXED][axis];
    if (s.length == 0 || extent > where->max_shared_bytes / int64_t{sizeof(double)} ||
        s.walk.count / where->multiprocessors < max_i64(4 * extent, LARGEST_BLOCK))
        return 0;
    return static_cast<int>(extent);
}

cudaError_t launch_sums(const launch *where, indexing s, int extent, int64_t *failed)
{
    constexpr int64_t SHORTEST_LINE = 8;
    int last = s.walk.rank - 1;
    bool has_lines = last > 0 && s.walk.stride[INDEXING_INDICES][last] == 0 &&
                     s.walk.stride[INDEXING_INDEXED][last] != 0 &&
                     s.walk.shape[last] >= SHORTEST_LINE;
    walk_axis line = walk_take(&s.walk, has_lines ? last : -1);

    walk_prepare(&s.walk);
    return launch_shared(where, where->multiprocessors, LARGEST_BLOCK,
                         extent * static_cast<int>(sizeof(double)),
                         s.dtype == DTYPE_FLOAT32      ? scatter_sums<double, float>
                         : s.dtype == DTYPE_FLOAT64    ? scatter_sums<double, double>
                         : dtype_is_computing(s.dtype) ? scatter_sums<double, void>
                                                       : scatter_sums<unsigned long long, void>,
                         s, line, extent, failed);
}

/* A warp takes a tile. */
__global__ void list_nonzero(const __grid_constant__ nonzero n, int64_t count)
{
    constexpr int IN_FLIGHT = 16;
    const auto *mask = static_cast<const uint8_t *>(n.mask.data);
    int lane = static_cast<int>(threadIdx.x) % WARP;

    for (int64_t tile = first_item() / WARP; tile * NONZERO_TILE < count;
         tile += item_stride() / WARP) {
        int64_t row = n.out.data && tile > 0 ? n.counts[tile - 1] : 0, start = tile * NONZERO_TILE;
        int length = static_cast<int>(min(count - start, int64_t{NONZERO_TILE}));

        for (int first = 0; first < length; first += IN_FLIGHT * WARP) {
            uint8_t flags[IN_FLIGHT];

#pragma unroll
            for (int j = 0; j < IN_FLIGHT; j++)
                flags[j] =
                    first + j * WARP + lane < length ? mask[start + first + j * WARP + lane] : 0;
#pragma unroll
            for (int j = 0; j < IN_FLIGHT; j++) {
                unsigned found = __ballot_sync(WHOLE_WARP, flags[j]);

                if (n.out.data && flags[j])
                    nonzero_write(&n, row + __popc(found & ((1U << lane) - 1)),
                                  start + first + j * WARP + lane);
                row += __popc(found);
            }
        }
        if (!n.out.data && lane == 0)
            n.counts[tile] = row;
    }
}

} // namespace

cudaError_t kernel_gather(const launch *where, const indexing *given, int64_t *failed)
{
    indexing g = *given;
    int64_t size = dtype_size(g.dtype);

    /* Whole lines are gathered in larger pieces. */
    for (; g.stride % 2 == 0 && walk_pair_elements(&g.walk, size, g.data, 1U << INDEXING_INDICES);
         size *= 2)
        g.stride /= 2;
    walk_prepare(&g.walk);
    return dispatch_size(size, [&](auto tag) {
        return launch_each(where, divide_up(g.walk.count, DEPTH),
                           walk_is_narrow(&g.walk) ? gather_elements<decltype(tag), int>
                                                   : gather_elements<decltype(tag), int64_t>,
                           g, failed);
    });
}

cudaError_t kernel_scatter(const launch *where, const indexing *given, scatter_mode mode,
                           int64_t *failed)
{
    indexing s = *given;
    int extent = mode == SCATTER_ADD && !dtype_is_complex(s.dtype) ? crowded_extent(where, s) : 0;

    if (extent > 0)
        return launch_sums(where, s, extent, failed);
    walk_prepare(&s.walk);
    return launch_each(where, s.walk.count, scatter_elements, s, mode, int64_t{dtype_size(s.dtype)},
                       failed);
}

cudaError_t kernel_nonzero(const launch *where, const nonzero *n)
{
    int64_t count = tensor_count(&n->mask);

    return launch_each(where, divide_up(count, NONZERO_TILE) * WARP, list_nonzero, *n, count);
}
