/* Writes ones on a diagonal, for the CUDA backend's own use. */
#include "kernels/common.cuh"

#include "core/elements/formula.h"

namespace
{

__global__ void write_unit_diagonal(const __grid_constant__ tensor a, int64_t rows, int64_t count,
                                    int64_t leading, bool keeps_lower)
{
    for (int64_t i = first_item(); i < count; i += item_stride()) {
        int64_t column = i / rows, row = i - column * rows;

        if (row <= column || !keeps_lower)
            element_store(&a, column * leading + row, {row == column ? 1.0 : 0.0, 0});
    }
}

} // namespace

cudaError_t kernel_unit_diagonal(const launch *where, const tensor *a, bool keeps_lower)
{
    return launch_over(where, tensor_count(a), write_unit_diagonal, *a, a->shape[1],
                       tensor_count(a), a->stride[2], keeps_lower);
}
