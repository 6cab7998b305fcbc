#include "core/walk.h"

#include <stdlib.h>

void walk_append(struct walk *walk, struct walk_axis axis)
{
    bool merges = walk->rank > 0;

    if (axis.length == 1)
        return;
    for (int i = 0; i < walk->operands && merges; i++)
        merges = walk->stride[i][walk->rank - 1] == axis.stride[i] * axis.length;
    if (merges)
        walk->shape[walk->rank - 1] *= axis.length;
    else
        walk->shape[walk->rank++] = axis.length;
    for (int i = 0; i < walk->operands; i++)
        walk->stride[i][walk->rank - 1] = axis.stride[i];
    walk->count *= axis.length;
}

struct walk_axis walk_along(const struct walk *walk, int axis)
{
    struct walk_axis found = {.length = axis < 0 ? 1 : walk->shape[axis]};

    for (int i = 0; i < walk->operands && axis >= 0; i++)
        found.stride[i] = walk->stride[i][axis];
    return found;
}

void walk_order_axes(const struct tensor *t, int axes[MAX_RANK])
{
    for (int axis = 0; axis < t->rank; axis++) {
        int at = axis;

        for (; at > 0 && llabs(t->stride[axes[at - 1]]) < llabs(t->stride[axis]); at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
    }
}

struct walk walk_over(int rank, const struct tensor *a, const struct tensor *b,
                      const struct tensor *c)
{
    struct walk walk = {.operands = 3, .count = 1};

    for (int i = 0; i < rank; i++)
        walk_append(&walk, (struct walk_axis){
                               a->shape[i],
                               {a->stride[i], (b ? b : a)->stride[i], (c ? c : a)->stride[i]}});
    return walk;
}

struct walk walk_by_memory(const struct tensor *a, const struct tensor *b)
{
    struct walk walk = {.operands = 2, .count = 1};
    int axes[MAX_RANK];

    walk_order_axes(a, axes);
    for (const int *i = axes; i < axes + a->rank; i++)
        walk_append(&walk, (struct walk_axis){a->shape[*i], {a->stride[*i], b->stride[*i]}});
    return walk;
}

int walk_contiguous_axis(const struct walk *walk, int operand)
{
    for (int axis = 0; axis < walk->rank - 1; axis++)
        if (walk->stride[operand][axis] == 1)
            return axis;
    return -1;
}

struct walk_axis walk_take(struct walk *walk, int axis)
{
    struct walk_axis taken = walk_along(walk, axis);

    if (axis < 0)
        return taken;
    walk->rank--;
    for (int later = axis; later < walk->rank; later++) {
        walk->shape[later] = walk->shape[later + 1];
        for (int i = 0; i < walk->operands; i++)
            walk->stride[i][later] = walk->stride[i][later + 1];
    }
    walk->count = shape_count(walk->rank, walk->shape);
    return taken;
}

int64_t walk_offset(const struct walk *walk, int operand, int64_t index)
{
    int64_t offset = 0;

    for (int axis = walk->rank - 1; axis >= 0; axis--) {
        offset += index % walk->shape[axis] * walk->stride[operand][axis];
        index /= walk->shape[axis];
    }
    return offset;
}

bool walk_is_linear(const struct walk *walk, int operand, int64_t stride)
{
    for (int axis = walk->rank - 1; axis >= 0; stride *= walk->shape[axis--])
        if (walk->stride[operand][axis] != stride)
            return false;
    return true;
}

void walk_prepare(struct walk *walk)
{
    walk->contiguous = 0;
    for (int i = 0; i < walk->operands; i++)
        walk->contiguous |= (unsigned)walk_is_linear(walk, i, 1) << i;
    for (int axis = 1; axis < walk->rank && walk->count > 0; axis++) {
        uint64_t length = (uint64_t)walk->shape[axis];
        int shift = 63 - __builtin_clzll(length - 1);

        walk->shift[axis] = (uint8_t)shift;
        walk->reciprocal[axis] = (uint64_t)((((__uint128_t)1 << (64 + shift)) - 1) / length + 1);
    }
}

bool walk_pair_elements(struct walk *walk, int64_t size, void *const *data, unsigned uniform)
{
    int last = walk->rank - 1;
    bool can = last >= 0 && size < DTYPE_MAX_SIZE && walk->shape[last] % 2 == 0;

    for (int i = 0; i < walk->operands && can; i++) {
        bool is_paired = data[i] && !(uniform >> i & 1);

        can = !data[i] || walk->stride[i][last] == is_paired;
        can &= !is_paired || (uintptr_t)data[i] % (2 * size) == 0;
        for (int axis = 0; axis < last && is_paired; axis++)
            can &= walk->stride[i][axis] % 2 == 0;
    }
    if (!can)
        return false;
    for (int i = 0; i < walk->operands; i++)
        for (int axis = 0; axis < last && !(uniform >> i & 1); axis++)
            walk->stride[i][axis] /= 2;
    walk->count /= 2;
    if ((walk->shape[last] /= 2) == 1)
        walk_take(walk, last);
    return true;
}

bool walk_is_narrow(const struct walk *walk)
{
    int64_t most = walk->count + (INT64_C(1) << 24);

    for (int i = 0; i < walk->operands; i++) {
        int64_t reach = 0;

        for (int axis = 0; axis < walk->rank; axis++)
            reach += (walk->shape[axis] - 1) * llabs(walk->stride[i][axis]);
        most = reach > most ? reach : most;
    }
    return most <= INT32_MAX;
}
