/* Stable sorts. A short row is sorted within a block, and longer ones by CUB's radix sort. */
#include "kernels/common.cuh"

#include "core/elements/order.h"

#include <cub/block/block_radix_sort.cuh>
#include <cub/device/device_radix_sort.cuh>

namespace
{

constexpr int LONGEST_COUNTED = 64, LONGEST_IN_BLOCK = 4096;

/* From this length on, sorting the rows one by one keeps the device busy. */
constexpr int64_t SHORTEST_ALONE = 1 << 21;

/* Gives the row that starts at `start` its element `index` at the place `rank`. */
__device__ void place(const sort &s, int size, int64_t start, int64_t rank, int64_t index)
{
    if (s.indices.data)
        static_cast<int64_t *>(s.indices.data)[start + rank] = index;
    if (s.values.data)
        bits_store(size, s.values.data, start + rank, bits_load(size, s.x.data, start + index));
}

/* A block takes several rows. An element's rank is the number of those that come before it. */
template <typename Word>
__global__ void sort_by_counting(const __grid_constant__ sort s, key_format format)
{
    __shared__ Word keys[BLOCK];
    int n = static_cast<int>(s.x.shape[1]), rows = BLOCK / n;
    int own = static_cast<int>(threadIdx.x) % n, first = static_cast<int>(threadIdx.x) - own;

    for (int64_t row = int64_t{blockIdx.x} * rows; row < s.x.shape[0];
         row += int64_t{gridDim.x} * rows) {
        bool is_active = first < rows * n && row * n + first < s.x.shape[0] * n;
        Word key =
            is_active ? static_cast<Word>(key_at(&format, s.x.data, row * n + threadIdx.x)) : 0;
        int rank = 0;

        keys[threadIdx.x] = key;
        __syncthreads();
        for (int i = 0; i < n && is_active; i++)
            rank += keys[first + i] < key || (keys[first + i] == key && i < own);
        if (is_active)
            place(s, format.size, row * n + first, rank, own);
        __syncthreads();
    }
}

template <typename Word, int THREADS, int ITEMS>
__global__ void __launch_bounds__(THREADS)
    sort_in_block(const __grid_constant__ sort s, key_format format)
{
    using sorter = cub::BlockRadixSort<Word, THREADS, ITEMS, uint16_t>;
    __shared__ typename sorter::TempStorage storage;
    int n = static_cast<int>(s.x.shape[1]), own = static_cast<int>(threadIdx.x);

    for (int64_t start = int64_t{blockIdx.x} * n; start < s.x.shape[0] * n;
         start += int64_t{gridDim.x} * n) {
        Word keys[ITEMS];
        uint16_t indices[ITEMS];

#pragma unroll
        for (int i = 0; i < ITEMS; i++) {
            indices[i] = static_cast<uint16_t>(own * ITEMS + i);
            keys[i] = static_cast<Word>(
                indices[i] < n ? key_at(&format, s.x.data, start + indices[i]) : ~0ULL);
        }
        sorter(storage).SortBlockedToStriped(keys, indices, 0, 8 * format.size);
#pragma unroll
        for (int i = 0; i < ITEMS; i++)
            if (i * THREADS + own < n)
                place(s, format.size, start, i * THREADS + own, indices[i]);
        __syncthreads();
    }
}

template <typename Word>
cudaError_t sort_short_rows(const launch *where, const sort *s, key_format format)
{
    int64_t n = s->x.shape[1], rows = s->x.shape[0];
    auto blocks = static_cast<unsigned>(min_i64(rows, where->max_blocks));

    if (n <= LONGEST_COUNTED)
        return launch_each(where, divide_up(rows, BLOCK / n) * BLOCK, sort_by_counting<Word>, *s,
                           format);
    if (n <= 256)
        sort_in_block<Word, 32, 8><<<blocks, 32, 0, where->stream>>>(*s, format);
    else if (n <= 1024)
        sort_in_block<Word, 128, 8><<<blocks, 128, 0, where->stream>>>(*s, format);
    else
        sort_in_block<Word, 512, 8><<<blocks, 512, 0, where->stream>>>(*s, format);
    return cudaGetLastError();
}

/* Each element's companion is its own bits if only values are wanted, and else its index. */
template <typename Word>
__global__ void make_pairs(const void *x, key_format format, int64_t count, bool carries_bits,
                           Word *keys, Word *companions)
{
    constexpr int DEPTH = 4;

    for (int64_t first = first_item(); first < count; first += DEPTH * item_stride()) {
        uint64_t bits[DEPTH];

#pragma unroll
        for (int j = 0; j < DEPTH; j++)
            bits[j] = bits_load(format.size, x, min(first + j * item_stride(), count - 1));
#pragma unroll
        for (int j = 0; j < DEPTH; j++) {
            int64_t i = first + j * item_stride();

            if (i < count) {
                keys[i] = static_cast<Word>(key_of_bits(&format, bits[j]));
                companions[i] = static_cast<Word>(carries_bits ? bits[j] : i);
            }
        }
    }
}

template <typename Word>
__global__ void number_rows(const Word *indices, Word length, int64_t count, Word *rows)
{
    for (int64_t i = first_item(); i < count; i += item_stride())
        rows[i] = indices[i] / length;
}

template <typename Word>
__global__ void place_sorted(const __grid_constant__ sort s, int size, const Word *indices,
                             int64_t count)
{
    auto length = static_cast<Word>(s.x.shape[1]);

#pragma unroll 4
    for (int64_t i = first_item(); i < count; i += item_stride()) {
        int64_t start = s.x.shape[0] == 1 ? 0 : static_cast<Word>(i) / length * length;

        place(s, size, start, i - start, static_cast<int64_t>(indices[i]) - start);
    }
}

/* A workspace that is handed out in order. With no memory, it only counts what would be. */
struct workspace {
    char *memory;
    size_t used;

    template <typename T>
    T *take(size_t count)
    {
        size_t first = used;

        used += (count * sizeof(T) + 255) / 256 * 256;
        return memory ? reinterpret_cast<T *>(memory + first) : nullptr;
    }
};

/* Runs one of CUB's algorithms, which are first asked how much memory they need. */
template <typename Algorithm>
cudaError_t run_cub(workspace *space, Algorithm algorithm)
{
    size_t bytes = 0;
    cudaError_t error = algorithm(nullptr, bytes);
    char *memory = space->take<char>(bytes);

    return error == cudaSuccess && memory ? algorithm(memory, bytes) : error;
}

/* Sorts all the elements together, and then, if there are several rows, by their rows. */
template <typename Word>
cudaError_t sort_pairs(const launch *where, const sort *s, key_format format, workspace *space)
{
    int64_t count = tensor_count(&s->x), rows = s->x.shape[0];
    bool carries_bits = rows == 1 && !s->indices.data && format.size == sizeof(Word);
    cub::DoubleBuffer<Word> keys(space->take<Word>(count), space->take<Word>(count));
    /* After an even number of passes, the companions are back where they started. */
    Word *home = carries_bits ? static_cast<Word *>(s->values.data) : space->take<Word>(count);
    cub::DoubleBuffer<Word> companions(home, space->take<Word>(count));
    auto by_low_bits = [&](int bits) {
        return run_cub(space, [&](void *memory, size_t &bytes) {
            return cub::DeviceRadixSort::SortPairs(memory, bytes, keys, companions, count, 0, bits,
                                                   where->stream);
        });
    };
    bool runs = space->memory;
    cudaError_t error = runs ? launch_over(where, divide_up(count, 4), make_pairs<Word>, s->x.data,
                                           format, count, carries_bits, keys.Current(), home)
                             : cudaSuccess;

    if (error == cudaSuccess)
        error = by_low_bits(8 * format.size);
    if (error == cudaSuccess && rows > 1 && runs)
        error = launch_over(where, count, number_rows<Word>, companions.Current(),
                            static_cast<Word>(s->x.shape[1]), count, keys.Current());
    if (error == cudaSuccess && rows > 1)
        error = by_low_bits(64 - __builtin_clzll(rows - 1));
    if (error != cudaSuccess || !runs)
        return error;
    if (!carries_bits)
        return launch_over(where, count, place_sorted<Word>, *s, format.size, companions.Current(),
                           count);
    return companions.Current() == home
               ? cudaSuccess
               : cudaMemcpyAsync(home, companions.Current(), count * sizeof(Word),
                                 cudaMemcpyDeviceToDevice, where->stream);
}

/* CUB puts the NaNs that have a minus sign first. If there are any, this copies them to the end. */
template <typename T>
__global__ void rotate_nans(const T *sorted, int64_t count, T *rotated, int64_t *nans)
{
    int64_t low = 0;

    for (int64_t high = isnan(*sorted) ? count : 0; low < high;) {
        int64_t middle = low + (high - low) / 2;

        if (isnan(sorted[middle]) && signbit(sorted[middle]))
            low = middle + 1;
        else
            high = middle;
    }
    if (first_item() == 0)
        *nans = low;
    for (int64_t i = first_item(); i < count && low > 0; i += item_stride())
        rotated[i] = sorted[i < count - low ? i + low : i + low - count];
}

template <typename T>
__global__ void copy_back(T *sorted, int64_t count, const T *rotated, const int64_t *nans)
{
    for (int64_t i = first_item(); i<count && * nans> 0; i += item_stride())
        sorted[i] = rotated[i];
}

/* Sorts one row's values, which is quickest without any companions. */
template <typename T>
cudaError_t sort_values(const launch *where, const sort *s, workspace *space)
{
    auto *values = static_cast<T *>(s->values.data);
    int64_t count = s->x.shape[1], *nans = space->take<int64_t>(1);
    workspace later = *space; /* this reuses CUB's memory */
    cudaError_t error = run_cub(space, [&](void *memory, size_t &bytes) {
        return cub::DeviceRadixSort::SortKeys(memory, bytes, static_cast<const T *>(s->x.data),
                                              values, count, 0, 8 * sizeof(T), where->stream);
    });

    if constexpr (std::is_floating_point_v<T>) {
        T *rotated = later.take<T>(count);

        space->used = max(space->used, later.used);
        if (error == cudaSuccess && rotated)
            error = launch_over(where, divide_up(count, 64), rotate_nans<T>, values, count, rotated,
                                nans);
        if (error == cudaSuccess && rotated)
            error = launch_over(where, divide_up(count, 64), copy_back<T>, values, count, rotated,
                                nans);
    }
    return error;
}

cudaError_t sort_long_rows(const launch *where, const sort *s, key_format format, workspace *space)
{
    if (s->x.shape[0] == 1 && !s->indices.data && !s->descending) {
        if (s->x.dtype == DTYPE_INT32)
            return sort_values<int32_t>(where, s, space);
        if (s->x.dtype == DTYPE_INT64)
            return sort_values<int64_t>(where, s, space);
        if (s->x.dtype == DTYPE_FLOAT32)
            return sort_values<float>(where, s, space);
        if (s->x.dtype == DTYPE_FLOAT64)
            return sort_values<double>(where, s, space);
    }
    return format.size <= 4 && tensor_count(&s->x) <= UINT32_MAX
               ? sort_pairs<uint32_t>(where, s, format, space)
               : sort_pairs<uint64_t>(where, s, format, space);
}

} // namespace

cudaError_t kernel_sort(const launch *where, const sort *s, void *memory, int64_t *bytes)
{
    key_format format = key_format_of(s->x.dtype, s->descending);
    int64_t n = s->x.shape[1], together = n < SHORTEST_ALONE ? s->x.shape[0] : 1;
    cudaError_t error = cudaSuccess;

    *bytes = 1;
    if (n <= LONGEST_IN_BLOCK && memory)
        return format.size <= 4 ? sort_short_rows<uint32_t>(where, s, format)
                                : sort_short_rows<uint64_t>(where, s, format);
    for (int64_t row = 0; n > LONGEST_IN_BLOCK && row < s->x.shape[0] && error == cudaSuccess;
         row += together) {
        sort some = {tensor_narrowed(&s->x, 0, row, together),
                     tensor_narrowed(&s->values, 0, row, together),
                     tensor_narrowed(&s->indices, 0, row, together), s->descending};
        workspace space = {static_cast<char *>(memory), 0};

        error = sort_long_rows(where, &some, format, &space);
        *bytes = static_cast<int64_t>(space.used);
    }
    return error;
}
