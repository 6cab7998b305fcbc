#include "gpu/fusion/spec.h"

#include "core/util.h"

#include <stdlib.h>

/* A thread loads about this many bytes at once, unless its code would then have too many nodes. */
enum { BYTES_IN_FLIGHT = 64, MOST_UNROLLED_NODES = 256, COMPLEX_NODE_WEIGHT = 16 };

/* An index may pass the count by a block's work, so this leaves room. */
#define NARROW_INDEX_LIMIT (INT32_MAX - (INT64_C(1) << 24))

static enum access access_of(const struct walk *walk, int operand)
{
    if (walk_is_linear(walk, operand, 0))
        return ACCESS_UNIFORM;
    return walk_is_linear(walk, operand, 1) ? ACCESS_CONTIGUOUS : ACCESS_STRIDED;
}

static struct kernel_spec describe(int capability, const struct bytecode *code,
                                   const struct walk *outer, const struct walk *inner)
{
    struct kernel_spec spec = {capability, code->node_count, inner->operands, .pack = 1};
    const struct walk *walks[] = {outer, inner};

    for (int i = 0; i < code->node_count; i++)
        spec.nodes[i] = code->nodes[i];
    for (int i = 0; i < inner->operands; i++) {
        int64_t reach = 0;

        spec.operands[i].dtype = code->dtypes[i];
        spec.operands[i].pack = 1;
        for (int w = 0; w < 2; w++) {
            spec.operands[i].access[w] = access_of(walks[w], i);
            if (spec.operands[i].access[w] == ACCESS_STRIDED)
                spec.ranks[w] = walks[w]->rank;
            for (int axis = 0; axis < walks[w]->rank; axis++)
                reach += (walks[w]->shape[axis] - 1) * llabs(walks[w]->stride[i][axis]);
            spec.has_wide_index |= max_i64(reach, walks[w]->count) > NARROW_INDEX_LIMIT;
        }
    }
    return spec;
}

static void choose_depth(struct kernel_spec *spec, int most)
{
    int64_t bytes = 0, nodes = 0;

    for (int i = 1; i < spec->operand_count; i++)
        if (spec->operands[i].access[1] != ACCESS_UNIFORM)
            bytes += dtype_size(spec->operands[i].dtype) * spec->operands[i].pack;
    for (int i = 0; i < spec->node_count; i++)
        nodes += dtype_is_complex(spec->nodes[i].from) ? COMPLEX_NODE_WEIGHT : 1;
    spec->depth = 1;
    while (2 * spec->depth <= most && spec->depth * bytes < BYTES_IN_FLIGHT &&
           2 * nodes * spec->depth * spec->pack <= MOST_UNROLLED_NODES)
        spec->depth *= 2;
}

/* Returns whether every pack of an operand is one aligned piece of memory, or one element. */
static bool has_packs(const struct map *map, int operand, int64_t pack)
{
    const struct walk *walk = &map->walk;
    int last = walk->rank - 1;

    for (int axis = 0; axis < last; axis++)
        if (walk->stride[operand][last] != 0 && walk->stride[operand][axis] % pack != 0)
            return false;
    return walk->stride[operand][last] == 0 ||
           (walk->stride[operand][last] == 1 &&
            (uintptr_t)map->code.data[operand] % (pack * dtype_size(map->code.dtypes[operand])) ==
                0);
}

struct kernel_spec spec_for_map(int capability, const struct map *map)
{
    const struct walk *walk = &map->walk;
    struct kernel_spec spec = describe(capability, &map->code, &(struct walk){.count = 1}, walk);
    int last = walk->rank - 1;
    int64_t pack = LARGEST_PACK;

    for (int i = 0; i < walk->operands; i++)
        if (walk->stride[i][last] != 0)
            pack = min_i64(pack, DTYPE_MAX_SIZE / dtype_size(map->code.dtypes[i]));
    for (int i = 0; i < spec.node_count; i++)
        pack = spec.nodes[i].function == NODE_OFFSET ? 1 : pack;
    for (int i = 0; i < walk->operands; i++)
        while (pack > 1 && (walk->shape[last] % pack != 0 || !has_packs(map, i, pack)))
            pack /= 2;
    spec.pack = pack;
    for (int i = 0; i < walk->operands; i++)
        spec.operands[i].pack = walk->stride[i][last] == 0 ? 1 : pack;
    choose_depth(&spec, 8);
    return spec;
}

struct kernel_spec spec_for_reduce(int capability, const struct reduce *reduce)
{
    struct kernel_spec spec = describe(capability, &reduce->code, &reduce->kept, &reduce->reduced);

    spec.reduces = true;
    spec.accumulator = reduce->how.kind;
    choose_depth(&spec, reduce->reduced.count <= 4 ? 4 : reduce->reduced.count < 256 ? 8 : 16);
    return spec;
}
