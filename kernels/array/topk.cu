/*
 * topk by radix selection, with a block for each row. A long row is first cut into groups. Its best
 * k lie in the k groups whose own best are best, so only those are searched.
 */
#include "kernels/common.cuh"

#include "core/elements/order.h"

namespace
{

constexpr int RADIX = 256, MOST_THREADS = 1024;

/* Each thread has this many loads in flight. */
constexpr int DEPTH = 8;

constexpr int64_t SHORTEST_GROUP = 64, LONGEST_GROUP = 4096;

/* Ranking this many elements outright is quicker than selecting among them. */
constexpr int LONGEST_RANKED = 64;

struct grouping {
    int shift;     /* a group has 2^shift elements */
    int64_t count; /* in a row; 0 if rows are searched whole */
    int64_t searched;
};

grouping grouping_of(int64_t n, int64_t k)
{
    int64_t length = SHORTEST_GROUP;

    while (length < LONGEST_GROUP && 2 * length * length <= n / k)
        length *= 2;
    if (n / k < 8 * length)
        return {0, 0, n};
    return {__builtin_ctzll(length), divide_up(n, length),
            max_i64(divide_up(n, length), k * length)};
}

/* With the format's fields narrowed, the compiler finds the key in T's own width. */
template <typename T>
__device__ T key_of(const key_format &format, T bits)
{
    key_format narrow = {sizeof(T),          sizeof(T) == 1 && format.is_bool,
                         T(~T{0}),           T(format.sign),
                         T(format.infinity), T(format.reversal)};

    return static_cast<T>(key_of_bits(&narrow, bits));
}

/* Writes each group's least key. `lanes` adjacent threads share a group. */
template <typename T>
__global__ void find_leaders(const __grid_constant__ sort t, key_format format, grouping groups,
                             int lanes, T *leaders)
{
    int64_t n = t.x.shape[1], count = t.x.shape[0] * groups.count;
    int lane = static_cast<int>(threadIdx.x) % lanes, lane_bits = __ffs(lanes) - 1;

    for (int64_t i = first_item(); i / WARP * WARP < count * lanes; i += item_stride()) {
        int64_t group = min(i >> lane_bits, count - 1), row = group / groups.count;
        int64_t start = (group - row * groups.count) << groups.shift;
        const T *x = static_cast<const T *>(t.x.data) + row * n + start;
        int last = static_cast<int>(min(n - start, int64_t{1} << groups.shift)) - 1;
        std::common_type_t<T, unsigned> least = T(~T{0});

        for (int first = lane; first <= last; first += DEPTH * lanes) {
            T bits[DEPTH];

#pragma unroll
            for (int j = 0; j < DEPTH; j++)
                bits[j] = x[min(first + j * lanes, last)];
#pragma unroll
            for (int j = 0; j < DEPTH; j++)
                least = min(least, decltype(least){key_of(format, bits[j])});
        }
        for (int distance = lanes / 2; distance > 0; distance /= 2)
            least = min(least, __shfl_xor_sync(WHOLE_WARP, least, distance));
        if (lane == 0)
            leaders[group] = static_cast<T>(least);
    }
}

/* Each warp visits its own stretch of the keys in order. All its lanes call `visit` together. */
template <typename Load, typename Visit>
__device__ void visit_keys(int count, Load load, Visit visit)
{
    int warps = static_cast<int>(blockDim.x) / WARP, own = static_cast<int>(threadIdx.x);
    int stretch = (count + warps * WARP - 1) / (warps * WARP) * WARP;
    int end = min(count, (own / WARP + 1) * stretch);

    for (int first = own / WARP * stretch; first < end; first += DEPTH * WARP) {
        decltype(load(0)) keys[DEPTH];

#pragma unroll
        for (int j = 0; j < DEPTH; j++)
            keys[j] = load(min(first + j * WARP + own % WARP, end - 1));
#pragma unroll
        for (int j = 0; j < DEPTH; j++)
            if (first + j * WARP < end)
                visit(first + j * WARP + own % WARP, keys[j], first + j * WARP + own % WARP < end);
    }
}

__device__ int sum_of_earlier_lanes(int value)
{
    int sum = value;

    for (int distance = 1; distance < WARP; distance *= 2) {
        int earlier = __shfl_up_sync(WHOLE_WARP, sum, distance);

        sum += static_cast<int>(threadIdx.x) % WARP >= distance ? earlier : 0;
    }
    return sum - value;
}

/* The k least keys are those whose bits under `mask` are below `prefix`, and `ties` that equal it.
 */
template <typename T>
struct threshold {
    T prefix, mask;
    int ties;
};

template <typename T, typename Load>
__device__ threshold<T> find_threshold(int count, int k, Load load)
{
    __shared__ int bins[RADIX], digit, below, equal;
    threshold<T> found = {0, 0, k};

    for (int shift = 8 * sizeof(T) - 8; shift >= 0; shift -= 8) {
        for (unsigned i = threadIdx.x; i < RADIX; i += blockDim.x)
            bins[i] = 0;
        __syncthreads();
        visit_keys(count, load, [&](int, T key, bool is_real) {
            if (is_real && (key & found.mask) == found.prefix)
                atomicAdd(&bins[key >> shift & (RADIX - 1)], 1);
        });
        __syncthreads();
        if (threadIdx.x < WARP) {
            int first = static_cast<int>(threadIdx.x) * (RADIX / WARP), sum = 0;

            for (int i = first; i < first + RADIX / WARP; i++)
                sum += bins[i];
            sum = sum_of_earlier_lanes(sum);
            for (int i = first; i < first + RADIX / WARP; sum += bins[i++])
                if (sum < found.ties && found.ties <= sum + bins[i]) {
                    digit = i;
                    below = sum;
                    equal = bins[i];
                }
        }
        __syncthreads();
        found = {T(found.prefix | T(digit) << shift), T(found.mask | T(RADIX - 1) << shift),
                 found.ties - below};
        if (equal == found.ties)
            break;
    }
    return found;
}

/* Calls `keep(i, position)` for the k least keys, numbered in order of position. Ties go first. */
template <typename T, typename Load, typename Keep>
__device__ void select_least(int count, int k, Load load, Keep keep)
{
    __shared__ int2 of_warps[MOST_THREADS / WARP];
    threshold<T> limit = find_threshold<T>(count, k, load);
    unsigned warp = threadIdx.x / WARP, earlier_lanes = (1U << threadIdx.x % WARP) - 1;
    int below = 0, equal = 0;
    auto walk = [&](bool keeps) {
        visit_keys(count, load, [&](int position, T key, bool is_real) {
            bool is_below = is_real && (key & limit.mask) < limit.prefix;
            bool is_equal = is_real && (key & limit.mask) == limit.prefix;
            unsigned belows = __ballot_sync(WHOLE_WARP, is_below);
            unsigned equals = __ballot_sync(WHOLE_WARP, is_equal);
            int tie = equal + __popc(equals & earlier_lanes);

            if (keeps && (is_below || (is_equal && tie < limit.ties)))
                keep(below + __popc(belows & earlier_lanes) + min(tie, limit.ties), position);
            below += __popc(belows);
            equal += __popc(equals);
        });
    };

    if (blockDim.x > WARP) {
        walk(false);
        if (earlier_lanes == 0)
            of_warps[warp] = {below, equal};
        __syncthreads();
        below = equal = 0;
        for (unsigned i = 0; i < warp; i++) {
            below += of_warps[i].x;
            equal += of_warps[i].y;
        }
    }
    walk(true);
    __syncthreads();
}

/* Writes the first k of `count` candidates, which are in order of index, to their ranks. */
template <typename T, typename Index>
__device__ void write_ranked(const sort &t, const key_format &format, int64_t row, int count,
                             Index index_of)
{
    __shared__ T keys[MOST_RANKED_BY_TOPK];
    const T *x = static_cast<const T *>(t.x.data) + row * t.x.shape[1];
    int64_t k = t.values.shape[1];

    for (int i = static_cast<int>(threadIdx.x); i < count; i += static_cast<int>(blockDim.x))
        keys[i] = key_of(format, x[index_of(i)]);
    __syncthreads();
    for (int i = static_cast<int>(threadIdx.x); i < count; i += static_cast<int>(blockDim.x)) {
        int rank = 0;

        for (int j = 0; j < count; j++)
            rank += keys[j] < keys[i] || (keys[j] == keys[i] && j < i);
        if (rank < k) {
            static_cast<T *>(t.values.data)[row * k + rank] = x[index_of(i)];
            static_cast<int64_t *>(t.indices.data)[row * k + rank] = index_of(i);
        }
    }
    __syncthreads();
}

template <typename T>
__global__ void __launch_bounds__(MOST_THREADS)
    select_in_rows(const __grid_constant__ sort t, key_format format, grouping groups,
                   const T *leaders, int *chosen_groups)
{
    __shared__ int kept[MOST_RANKED_BY_TOPK];
    int64_t n = t.x.shape[1], length = int64_t{1} << groups.shift;
    int k = static_cast<int>(t.values.shape[1]);

    for (int64_t row = blockIdx.x; row < t.x.shape[0]; row += gridDim.x) {
        const T *x = static_cast<const T *>(t.x.data) + row * n;
        int *chosen = chosen_groups + row * k, count = static_cast<int>(n);
        auto index_at = [&](int position) -> int64_t {
            return groups.count
                       ? chosen[position >> groups.shift] * length + (position & (length - 1))
                       : position;
        };

        if (n <= LONGEST_RANKED) {
            write_ranked<T>(t, format, row, count, [](int i) { return i; });
            continue;
        }
        if (groups.count) {
            select_least<T>(
                static_cast<int>(groups.count), k,
                [&](int group) { return leaders[row * groups.count + group]; },
                [&](int i, int group) { chosen[i] = group; });
            count = static_cast<int>((k - 1) * length + min(length, n - chosen[k - 1] * length));
        }
        select_least<T>(
            count, k, [&](int position) { return key_of(format, x[index_at(position)]); },
            [&](int i, int position) {
                if (k <= MOST_RANKED_BY_TOPK) {
                    kept[i] = position;
                } else {
                    static_cast<T *>(t.values.data)[row * k + i] = x[index_at(position)];
                    static_cast<int64_t *>(t.indices.data)[row * k + i] = index_at(position);
                }
            });
        if (k <= MOST_RANKED_BY_TOPK)
            write_ranked<T>(t, format, row, k, [&](int i) { return index_at(kept[i]); });
    }
}

int64_t chosen_bytes(const sort *t)
{
    return dtype_aligned(tensor_count(&t->values) * int64_t{sizeof(int)});
}

template <typename T>
cudaError_t select(const launch *where, const sort *t, char *workspace)
{
    int64_t rows = t->x.shape[0];
    grouping groups = grouping_of(t->x.shape[1], t->values.shape[1]);
    key_format format = key_format_of(t->x.dtype, t->descending);
    T *leaders = groups.count ? reinterpret_cast<T *>(workspace + chosen_bytes(t)) : nullptr;
    int lanes = static_cast<int>(min_i64(WARP, (int64_t{1} << groups.shift) / DEPTH));
    /* While rows are few, each gets more threads than it can keep quite busy. */
    int64_t per_thread = rows < where->multiprocessors ? DEPTH / 2 : 2 * DEPTH;
    int threads = WARP;

    while (threads < MOST_THREADS && threads * per_thread < groups.searched)
        threads *= 2;

    cudaError_t error = groups.count
                            ? launch_each(where, rows * groups.count * lanes, find_leaders<T>, *t,
                                          format, groups, lanes, leaders)
                            : cudaSuccess;

    if (error != cudaSuccess)
        return error;
    return launch_shared(where, min_i64(rows, where->max_blocks), threads, 0, select_in_rows<T>, *t,
                         format, groups, leaders, reinterpret_cast<int *>(workspace));
}

} // namespace

bool kernel_takes_topk(const sort *t)
{
    /* One block selects among elements about as fast as the whole device sorts this many times
     * more. */
    constexpr int64_t SORTED_PER_SEARCHED = 12, ALWAYS_SEARCHED = 1 << 16;
    int64_t n = t->x.shape[1], k = t->values.shape[1], searched = grouping_of(n, k).searched;

    return searched < INT32_MAX / 2 && (k <= MOST_RANKED_BY_TOPK || 2 * k < n) &&
           (searched <= ALWAYS_SEARCHED || searched * SORTED_PER_SEARCHED < tensor_count(&t->x));
}

int64_t kernel_topk_bytes(const sort *t)
{
    int64_t groups = t->x.shape[0] * grouping_of(t->x.shape[1], t->values.shape[1]).count;

    return groups ? chosen_bytes(t) + groups * dtype_size(t->x.dtype) : 0;
}

cudaError_t kernel_topk(const launch *where, const sort *t, void *workspace)
{
    int64_t size = dtype_size(t->x.dtype);

    return (size == 1   ? select<uint8_t>
            : size == 2 ? select<uint16_t>
            : size == 4 ? select<uint32_t>
                        : select<uint64_t>)(where, t, static_cast<char *>(workspace));
}
