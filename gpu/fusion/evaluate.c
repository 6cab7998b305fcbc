#include "gpu/fusion/evaluate.h"

#include "core/util.h"
#include "gpu/fusion/compiled.h"

#include <stdlib.h>

/* For fewer elements, the general kernel takes little longer than its launch. */
#define LEAST_FUSED (INT64_C(1) << 18)

/* With a transposed operand, a block takes tiles of this size, so that both layouts fill sectors.
 */
enum { TILE_ROWS = 16, TILE_COLUMNS = 8 };

enum { WARP_LANES = 32, SECTOR_LANES = 8, LEAST_SHARE = 8, AMPLE_SHARE = 32, LONG_SHARE = 256 };

/* One in so many of the device's threads can keep its memory busy. */
enum { LEAST_OCCUPANCY = 5 };

/* A graph has no launch to hide a kernel's time behind, and runs it many times. */
static bool pays_to_compile(const struct gpu_context *gpu, int64_t elements)
{
    return elements >= (gpu->graph.is_capturing ? 2 : LEAST_FUSED);
}

static enum status launch_map(struct ctx *ctx, struct map *map)
{
    const struct gpu_context *gpu = gpu_of(ctx);
    bool launched = map->walk.count == 0;

    walk_prepare(&map->walk);
    if (!launched && pays_to_compile(gpu, map->walk.count)) {
        struct kernel_spec spec = spec_for_map(gpu->capability, map);
        int64_t blocks =
            divide_up(map->walk.count, (int64_t)EVALUATING_THREADS * spec.pack * spec.depth);

        if (blocks <= gpu->launch.max_blocks)
            TRY(compiled_launch(ctx, &spec, blocks, (void *[]){map}, &launched));
    }
    return launched ? STATUS_OK : cuda_status(kernel_map(&gpu->launch, map), "map");
}

/* Shortens an axis to a multiple of `unit`, and launches what that cuts off. */
static enum status trim(struct ctx *ctx, struct map *map, int axis, int64_t unit)
{
    struct walk_axis whole = walk_along(&map->walk, axis);
    int64_t kept = whole.length / unit * unit;
    struct map rest = {map->code, {.operands = map->walk.operands, .count = 1}};

    whole.length -= kept;
    for (int i = 0; i < map->walk.rank; i++)
        walk_append(&rest.walk, i == axis ? whole : walk_along(&map->walk, i));
    for (int i = 0; i < map->walk.operands && whole.length > 0; i++)
        rest.code.data[i] =
            (char *)rest.code.data[i] + kept * whole.stride[i] * dtype_size(rest.code.dtypes[i]);
    map->walk.shape[axis] = kept;
    map->walk.count -= rest.walk.count;
    return launch_map(ctx, &rest);
}

/* Returns the axis along which a transposed operand is contiguous, or -1 if there is none. */
static int transposed_axis(const struct walk *walk)
{
    int last = walk->rank - 1;

    for (int i = 1; i < walk->operands && walk->rank <= MAX_RANK - 2; i++) {
        int axis = walk_contiguous_axis(walk, i);

        if (axis >= 0 && llabs(walk->stride[i][last]) >= TILE_ROWS &&
            walk->shape[axis] >= TILE_ROWS && walk->shape[last] >= TILE_COLUMNS)
            return axis;
    }
    return -1;
}

/* Reorders a walk so that it visits a tile of the two axes at a time. */
static void walk_in_tiles(struct walk *walk, int down)
{
    struct walk tiled = {.operands = walk->operands, .count = 1};
    int across = walk->rank - 1;

    for (int axis = 0; axis <= across; axis++) {
        struct walk_axis tiles = walk_along(walk, axis);
        int64_t side = axis == down ? TILE_ROWS : axis == across ? TILE_COLUMNS : 1;

        tiles.length /= side;
        for (int i = 0; i < walk->operands; i++)
            tiles.stride[i] *= side;
        walk_append(&tiled, tiles);
    }
    walk->shape[down] = TILE_ROWS;
    walk->shape[across] = TILE_COLUMNS;
    walk_append(&tiled, walk_along(walk, down));
    walk_append(&tiled, walk_along(walk, across));
    *walk = tiled;
}

/* An offset counts from the walk's start, so work that uses one cannot be cut into pieces. */
static bool may_be_trimmed(const struct map *map)
{
    for (int i = 0; i < map->code.node_count; i++)
        if (map->code.nodes[i].function == NODE_OFFSET)
            return false;
    return map->walk.count >= LEAST_FUSED;
}

enum status gpu_map(struct ctx *ctx, const struct map *map)
{
    struct map own = *map;

    if (!may_be_trimmed(map))
        return launch_map(ctx, &own);

    int down = transposed_axis(&own.walk);

    if (down >= 0) {
        TRY(trim(ctx, &own, down, TILE_ROWS));
        TRY(trim(ctx, &own, own.walk.rank - 1, TILE_COLUMNS));
        walk_in_tiles(&own.walk, down);
    } else if (own.walk.rank == 1) {
        TRY(trim(ctx, &own, 0, LARGEST_PACK));
    }
    return launch_map(ctx, &own);
}

/* Uses as many lanes as get a few elements each, but more than a warp only if each gets `share`. */
static int lanes_for(int64_t length, int64_t least, int64_t share)
{
    int lanes = 1;

    while (lanes < EVALUATING_THREADS && (lanes < WARP_LANES ? least : share) * 2 * lanes <= length)
        lanes *= 2;
    return lanes;
}

static struct split choose_split(const struct gpu_context *gpu, const struct reduce *r)
{
    int64_t threads = (int64_t)gpu->launch.multiprocessors * gpu->launch.threads_per_multiprocessor;
    int64_t length = r->reduced.count, outputs = r->kept.count;
    /* Few outputs leave the device idle anyway, so each thread then takes as little as it can. */
    int64_t least = outputs * WARP_LANES < 2 * threads / LEAST_SHARE ? 1 : LEAST_SHARE;
    struct split split = {
        r->is_along_memory || outputs < WARP_LANES ? lanes_for(length, least, LONG_SHARE) : 1,
        .partials = gpu->workspace};

    /* Merging lanes costs as much as many elements, so short rows use few if others fill in. */
    while (split.lanes > 1 && split.lanes <= WARP_LANES && outputs * split.lanes > 2 * threads &&
           length <
               (split.lanes > SECTOR_LANES ? AMPLE_SHARE : INT64_C(2) * LEAST_SHARE) * split.lanes)
        split.lanes /= 2;
    split.parts = min_i64(threads / (outputs * split.lanes), length / split.lanes / LEAST_SHARE);
    /* Outputs that keep the memory busy by themselves are not worth their parts' own traffic. */
    if (outputs * split.lanes * LEAST_OCCUPANCY >= threads)
        split.parts = min_i64(split.parts, length / split.lanes / LONG_SHARE);
    split.parts = max_i64(
        1, min_i64(split.parts, WORKSPACE_BYTES / (int64_t)sizeof(struct partial) / outputs));
    split.length = divide_up(length, split.parts * split.lanes) * split.lanes;
    return split;
}

enum status gpu_reduce(struct ctx *ctx, const struct reduce *reduce)
{
    const struct gpu_context *gpu = gpu_of(ctx);
    struct split split = choose_split(gpu, reduce);
    struct reduce r = *reduce;
    bool launched = false;

    TRY(split.parts > 1 ? gpu_refuse_light(ctx) : STATUS_OK);
    walk_prepare(&r.kept);
    walk_prepare(&r.reduced);
    if (pays_to_compile(gpu, r.kept.count * r.reduced.count) && r.how.kind != ACCUMULATE_RESIDUAL) {
        struct kernel_spec spec = spec_for_reduce(gpu->capability, &r);
        int64_t blocks = divide_up(r.kept.count * split.parts * split.lanes, EVALUATING_THREADS);

        TRY(compiled_launch(ctx, &spec, min_i64(blocks, gpu->launch.max_blocks),
                            (void *[]){&r, &split}, &launched));
    }
    if (!launched)
        TRY(cuda_status(kernel_reduce_parts(&gpu->launch, &r, split), "a reduction"));
    if (split.parts == 1)
        return STATUS_OK;
    split.lanes = lanes_for(split.parts, 1, 1);
    return cuda_status(kernel_merge_parts(&gpu->launch, &r, split), "a reduction");
}
