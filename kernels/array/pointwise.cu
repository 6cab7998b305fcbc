/* These kernels run the formulas whose elements or systems are independent of each other. */
#include "kernels/common.cuh"

#include "core/elements/generate.h"
#include "core/elements/krylov.h"

namespace
{

__global__ void generate_elements(const __grid_constant__ generator g)
{
    for (int64_t i = first_item(); i < g.count; i += item_stride())
        generate_element(&g, i);
}

__global__ void step_systems(const __grid_constant__ krylov k)
{
    for (int64_t i = first_item(); i < k.count; i += item_stride())
        krylov_step(&k, i);
}

} // namespace

cudaError_t kernel_generate(const launch *where, const generator *g)
{
    if (g->rule == GENERATE_UNIFORM || g->rule == GENERATE_NORMAL)
        return kernel_random(where, g);
    return launch_over(where, g->count, generate_elements, *g);
}

cudaError_t kernel_krylov(const launch *where, const krylov *k)
{
    return launch_over(where, k->count, step_systems, *k);
}
