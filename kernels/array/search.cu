/* Binary searches of a sorted vector, with a thread for each element that is sought. */
#include "kernels/common.cuh"

#include "core/elements/order.h"

namespace
{

__global__ void search_keys(const __grid_constant__ search s, key_format format, int64_t count)
{
    for (int64_t i = first_item(); i < count; i += item_stride())
        search_element(&s, &format, i);
}

/* Takes the steps of search_element, for a type that the device compares in one instruction. */
template <typename T>
__global__ void search_numbers(const __grid_constant__ search s, int64_t count)
{
    const T *sorted = static_cast<const T *>(s.sorted.data);
    auto n = static_cast<unsigned>(s.sorted.shape[0]);

    for (int64_t i = first_item(); i < count; i += item_stride()) {
        T x = static_cast<const T *>(s.x.data)[i];
        bool is_nan = x != x, passes_all = is_nan && s.goes_right;
        unsigned low = 0;

        for (unsigned high = n; low < high;) {
            unsigned middle = (low + high) / 2;
            T y = sorted[middle];
            bool passes = (y < x) | (s.goes_right & (y == x)) | (is_nan & (y == y)) | passes_all;

            low = passes ? middle + 1 : low;
            high = passes ? high : middle;
        }
        if (s.out.dtype == DTYPE_INT64)
            static_cast<int64_t *>(s.out.data)[i] = low;
        else
            static_cast<uint8_t *>(s.out.data)[i] = low < n && sorted[low] == x;
    }
}

} // namespace

cudaError_t kernel_search(const launch *where, const search *s)
{
    int64_t count = tensor_count(&s->x);

    return dispatch(s->x.dtype, [&](auto tag) {
        using T = decltype(tag);

        if constexpr (std::is_arithmetic_v<T> && sizeof(T) >= 4)
            if (s->sorted.shape[0] <= INT32_MAX)
                return launch_each(where, count, search_numbers<T>, *s, count);
        return launch_each(where, count, search_keys, *s,
                           key_format_of(dtype_real(s->x.dtype), false), count);
    });
}
