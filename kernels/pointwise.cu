/* The formulas that take a thread for each element, output or system. */
#include "kernels/formula.cuh"

#include "core/formula_cells.h"
#include "core/formula_krylov.h"
#include "core/formula_map.h"
#include "core/formula_slide.h"

namespace
{

__global__ void map_elements(const __grid_constant__ map m)
{
    for (int64_t i = first_item(); i < m.walk.count; i += item_stride())
        map_element(&m, walk_offsets(&m.walk, i));
}

__global__ void write_cells(const __grid_constant__ cells c)
{
    for (int64_t i = first_item(); i < c.count; i += item_stride())
        cell_write(&c, i);
}

__global__ void slide_windows(const __grid_constant__ slide s)
{
    for (int64_t i = first_item(); i < s.count; i += item_stride())
        slide_write(&s, s.first + i);
}

__global__ void step_systems(const __grid_constant__ krylov k)
{
    for (int64_t i = first_item(); i < k.count; i += item_stride())
        krylov_step(&k, i);
}

} // namespace

cudaError_t kernel_map(const launch *where, const map *m)
{
    return launch_over(where, m->walk.count, map_elements, *m);
}

cudaError_t kernel_cells(const launch *where, const cells *c)
{
    return launch_over(where, c->count, write_cells, *c);
}

cudaError_t kernel_slide(const launch *where, const slide *s)
{
    return launch_over(where, s->count, slide_windows, *s);
}

cudaError_t kernel_krylov(const launch *where, const krylov *k)
{
    return launch_over(where, k->count, step_systems, *k);
}
