#include "ops/indexing.h"

#include "core/util.h"

#include <inttypes.h>
#include <stdio.h>

enum status array_find_stray(struct ctx *ctx, const struct tensor *indices, int64_t least,
                             int64_t length, struct stray_index *stray)
{
    struct walk walk = walk_over(indices->rank, indices, NULL, NULL);
    int64_t at;

    stray->found = false;
    for (enum reduce_kind kind = REDUCE_ARGMAX; kind <= REDUCE_ARGMIN && walk.count > 0; kind++) {
        alignas(DTYPE_MAX_SIZE) char element[DTYPE_MAX_SIZE];
        struct tensor found;

        TRY(array_reduced(ctx, kind, &found, DTYPE_INT64, indices, ALL_AXES));
        TRY(ctx_fetch(ctx, &at, &found));
        found =
            (struct tensor){indices->dtype, .data = tensor_at(indices, walk_offset(&walk, 0, at))};
        TRY(ctx_fetch(ctx, element, &found));

        wide_int index = dtype_load_integer(indices->dtype, element);

        stray->found = index < least || index >= length;
        if (!stray->found)
            continue;
        snprintf(stray->text, sizeof stray->text, "%s is %s%" PRIu64,
                 indices->rank ? shape_index_text(indices->rank, indices->shape, at).text : "",
                 index < 0 ? "-" : "", (uint64_t)(index < 0 ? -index : index));
        break;
    }
    return STATUS_OK;
}

enum status array_check_indices(struct ctx *ctx, const struct tensor *indices,
                                const struct tensor *x, int axis)
{
    int64_t length = x->shape[axis];
    struct stray_index stray;

    TRY(array_find_stray(ctx, indices, -length, length, &stray));
    if (!stray.found)
        return STATUS_OK;
    return FAIL_AT(STATUS_INDEX_OUT_OF_RANGE, "indices",
                   "indices%s, and axis %d of shape %s has %" PRId64
                   " elements; indices count from 0, or from the end if negative",
                   stray.text, axis, tensor_shape_text(x).text, length);
}

/* The operands of an indexing, which all have the shape of the first. */
struct operands {
    struct tensor of[INDEXING_OPERANDS];
};

static struct indexing indexing_of(const struct operands *operands, const struct tensor *indexed,
                                   int axis)
{
    const struct tensor *values = &operands->of[INDEXING_VALUES];
    struct indexing indexing = {{.operands = INDEXING_OPERANDS, .count = 1},
                                .dtype = values->dtype,
                                .index_dtype = operands->of[INDEXING_INDICES].dtype,
                                .length = indexed->shape[axis],
                                .stride = indexed->stride[axis]};

    for (int i = 0; i < INDEXING_OPERANDS; i++)
        indexing.data[i] = operands->of[i].data;
    for (int own = 0; own < values->rank; own++) {
        struct walk_axis along = {.length = values->shape[own]};

        for (int i = 0; i < INDEXING_OPERANDS; i++)
            along.stride[i] = operands->of[i].stride[own];
        walk_append(&indexing.walk, along);
    }
    return indexing;
}

/* Lines x and the indices up with `values`, in which the indices' axes stand for that of x. */
static struct operands as_in_take(const struct tensor *values, const struct tensor *x,
                                  const struct tensor *indices, int axis)
{
    struct operands operands = {
        {*values, {indices->dtype, .data = indices->data}, {.data = x->data}}};

    for (int i = 0; i < indices->rank; i++)
        operands.of[INDEXING_INDICES].stride[axis + i] = indices->stride[i];
    for (int i = 0; i < x->rank; i++)
        if (i != axis)
            operands.of[INDEXING_INDEXED].stride[i < axis ? i : i + indices->rank - 1] =
                x->stride[i];
    return operands;
}

static enum status gather(struct ctx *ctx, const struct operands *operands, const struct tensor *x,
                          const struct tensor *indices, int axis)
{
    struct indexing indexing = indexing_of(operands, x, axis);
    bool in_range = false;

    if (indexing.walk.count > 0)
        TRY(ctx->backend->math.gather(ctx, &indexing, &in_range));
    return in_range ? STATUS_OK : array_check_indices(ctx, indices, x, axis);
}

enum status array_take(struct ctx *ctx, const struct tensor *out, const struct tensor *x,
                       const struct tensor *indices, int axis)
{
    struct operands operands = as_in_take(out, x, indices, axis);

    return gather(ctx, &operands, x, indices, axis);
}

enum status array_take_along(struct ctx *ctx, const struct tensor *out, const struct tensor *x,
                             const struct tensor *indices, int axis)
{
    struct operands operands = {{*out, *indices, tensor_narrowed(x, axis, 0, 1)}};

    operands.of[INDEXING_INDEXED].stride[axis] = 0;
    tensor_broadcast(&operands.of[INDEXING_INDICES], out->rank, out->shape);
    tensor_broadcast(&operands.of[INDEXING_INDEXED], out->rank, out->shape);
    return gather(ctx, &operands, x, indices, axis);
}

/* Makes a vector with the last position at which each index of an axis occurs, or else -1. */
static enum status find_last_positions(struct ctx *ctx, struct tensor *positions, int64_t length,
                                       const struct tensor *indices, bool *in_range)
{
    struct tensor steps = *indices;

    steps.dtype = tensor_count(indices) <= INT32_MAX ? DTYPE_INT32 : DTYPE_INT64;
    TRY(ctx_tensor(ctx, positions, steps.dtype, 1, &length));
    TRY(ctx->backend->fill(ctx, positions->data, 0xff, tensor_bytes(positions)));

    struct operands operands = as_in_take(&steps, positions, indices, 0);
    struct indexing indexing = indexing_of(&operands, positions, 0);

    return ctx->backend->math.scatter(ctx, &indexing, SCATTER_POSITION, in_range);
}

/* Gathers each element from the last of the values that goes there, or else from x. */
static enum status replace(struct ctx *ctx, const struct tensor *out, const struct tensor *x,
                           const struct tensor *indices, struct tensor values, int axis,
                           bool *in_range)
{
    struct tensor positions, shaped = *x;

    shaped.shape[axis] = tensor_count(indices);
    TRY(find_last_positions(ctx, &positions, x->shape[axis], indices, in_range));
    if (!tensor_try_reshape(&values, shaped.rank, shaped.shape)) {
        TRY(ctx_clone(ctx, &values, values.dtype, ORDER_C, false));
        values = tensor_reshaped(&values, shaped.rank, shaped.shape);
    }

    struct operands operands = as_in_take(out, &values, &positions, axis);

    operands.of[INDEXING_OTHERWISE] = *x;

    struct indexing indexing = indexing_of(&operands, &values, axis);

    return ctx->backend->math.gather(ctx, &indexing, NULL);
}

/* Combines in 64 bits, so that a sum rounds once. */
static enum status combine(struct ctx *ctx, enum scatter_mode mode, const struct tensor *out,
                           const struct tensor *x, const struct tensor *indices,
                           const struct tensor *values, int axis, bool *in_range)
{
    enum dtype dtype = dtype_is_computing(x->dtype) ? dtype_promote(x->dtype, DTYPE_FLOAT64)
                       : x->dtype == DTYPE_UINT64   ? DTYPE_UINT64
                                                    : DTYPE_INT64;
    struct tensor wide = *out;
    struct expression e = {0};

    if (dtype != out->dtype)
        TRY(ctx_tensor(ctx, &wide, dtype, out->rank, out->shape));
    TRY(ctx_copy(ctx, &wide, x, false));

    struct operands operands = as_in_take(values, &wide, indices, axis);
    struct indexing indexing = indexing_of(&operands, &wide, axis);

    TRY(ctx->backend->math.scatter(ctx, &indexing, mode, in_range));
    if (dtype == out->dtype)
        return STATUS_OK;
    return ctx_evaluate(ctx, out, &e, expression_wrap(&e, expression_load(&e, &wide), out->dtype));
}

enum status array_scatter(struct ctx *ctx, enum scatter_mode mode, const struct tensor *out,
                          const struct tensor *x, const struct tensor *indices,
                          const struct tensor *values, int axis)
{
    bool in_range = false;

    if (tensor_count(values) == 0 || tensor_count(x) == 0)
        TRY(ctx_copy(ctx, out, x, false));
    else if (mode == SCATTER_POSITION)
        TRY(replace(ctx, out, x, indices, *values, axis, &in_range));
    else
        TRY(combine(ctx, mode, out, x, indices, values, axis, &in_range));
    return in_range ? STATUS_OK : array_check_indices(ctx, indices, x, axis);
}

enum status array_scatter_outcome(struct ctx *ctx, enum scatter_mode mode, const struct tensor *x,
                                  const struct tensor *indices, struct tensor *values, int axis)
{
    struct tensor taken, before, after, positions, last, shaped = *x;
    bool in_range;

    TRY(ctx_tensor(ctx, &taken, x->dtype, values->rank, values->shape));
    TRY(array_take(ctx, &taken, x, indices, axis));
    if (tensor_count(&taken) == 0)
        return STATUS_OK;
    /* Equal indices all lead to one of the taken parts, and the values are scattered over those. */
    TRY(find_last_positions(ctx, &positions, x->shape[axis], indices, &in_range));
    TRY(ctx_tensor(ctx, &last, positions.dtype, indices->rank, indices->shape));
    TRY(array_take(ctx, &last, &positions, indices, 0));
    shaped.shape[axis] = tensor_count(indices);
    before = tensor_reshaped(&taken, shaped.rank, shaped.shape);
    TRY(ctx_tensor(ctx, &after, x->dtype, shaped.rank, shaped.shape));
    TRY(array_scatter(ctx, mode, &after, &before, &last, values, axis));
    *values = taken;
    return array_take(ctx, values, &after, &last, axis);
}

enum status array_put(struct ctx *ctx, const struct tensor *x, const struct tensor *indices,
                      const struct tensor *values, int axis)
{
    struct operands operands = as_in_take(values, x, indices, axis);
    struct indexing indexing = indexing_of(&operands, x, axis);
    bool in_range;

    return indexing.walk.count
               ? ctx->backend->math.scatter(ctx, &indexing, SCATTER_STORE, &in_range)
               : STATUS_OK;
}

enum status array_scan(struct ctx *ctx, enum reduce_kind kind, const struct tensor *out,
                       const struct tensor *x, int axis)
{
    int64_t shape[] = {shape_count(axis, x->shape), x->shape[axis],
                       shape_count(x->rank - axis - 1, x->shape + axis + 1)};
    struct scan scan = {
        tensor_reshaped(x, 3, shape), tensor_reshaped(out, 3, shape), {.divisor = 1}};

    if (dtype_is_computing(x->dtype))
        scan.how.kind = kind == REDUCE_SUM ? ACCUMULATE_SUM : ACCUMULATE_PRODUCT;
    else
        scan.how.kind = kind == REDUCE_SUM ? ACCUMULATE_WHOLE_SUM : ACCUMULATE_WHOLE_PRODUCT;
    return tensor_count(x) ? ctx->backend->math.scan(ctx, &scan) : STATUS_OK;
}

enum status array_count_nonzero(struct ctx *ctx, struct nonzero *list, int64_t *count)
{
    int64_t tiles = divide_up(tensor_count(&list->mask), NONZERO_TILE);
    struct tensor counts;

    *count = 0;
    if (tiles == 0)
        return STATUS_OK;
    TRY(ctx_tensor(ctx, &counts, DTYPE_INT64, 1, &tiles));
    list->counts = counts.data;
    list->out.data = NULL;
    TRY(ctx->backend->math.nonzero(ctx, list));
    TRY(array_scan(ctx, REDUCE_SUM, &counts, &counts, 0));
    counts = tensor_picked(&counts, 0, tiles - 1);
    return ctx_fetch(ctx, count, &counts);
}

enum status array_list_nonzero(struct ctx *ctx, struct nonzero list, const struct tensor *out)
{
    list.out = *out;
    return tensor_count(out) ? ctx->backend->math.nonzero(ctx, &list) : STATUS_OK;
}
