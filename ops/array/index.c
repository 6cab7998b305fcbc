/* The operations that go by indices or give them: take, take_along_axis, scatter and nonzero. */
#include "ops/axes.h"
#include "ops/conversion.h"
#include "ops/entries.h"

enum { X, INDICES, VALUES };
enum { AXIS, MODE };

static const char *const modes[] = {[SCATTER_POSITION] = "set",
                                    [SCATTER_ADD] = "add",
                                    [SCATTER_MIN] = "min",
                                    [SCATTER_MAX] = "max",
                                    NULL};

static enum status check_indices(const struct call *call, int *axis)
{
    TRY(axis_check(call, AXIS, call->param[AXIS].integer, axis));
    return require_indices(call, INDICES);
}

/* Describes x with the indices' axes in place of the one that they index. */
static enum status describe_taken(const struct call *call, struct tensor *taken, int *axis)
{
    const struct tensor *x = &call->in[X], *indices = &call->in[INDICES];
    int64_t shape[2 * MAX_RANK];
    int rank = 0;

    TRY(check_indices(call, axis));
    for (int i = 0; i < x->rank; i++)
        for (int j = 0; j < (i == *axis ? indices->rank : 1); j++)
            shape[rank++] = i == *axis ? indices->shape[j] : x->shape[i];
    if (rank > MAX_RANK)
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "indices",
                       "indices %s into x %s would make %d axes, and a tensor has at most %d",
                       tensor_shape_text(indices).text, tensor_shape_text(x).text, rank, MAX_RANK);
    return tensor_init(taken, x->dtype, rank, shape);
}

static enum status plan_take(struct call *call)
{
    int axis;

    TRY(describe_taken(call, call->out, &axis));
    call->work = element_work(call->out) + element_work(&call->in[INDICES]);
    return STATUS_OK;
}

static enum status run_take(struct ctx *ctx, struct call *call)
{
    int axis;

    TRY(check_indices(call, &axis));
    return array_take(ctx, call->out, &call->in[X], &call->in[INDICES], axis);
}

static enum status plan_take_along(struct call *call)
{
    struct tensor x = call->in[X], indices = call->in[INDICES];
    int axis;

    TRY(check_indices(call, &axis));
    x.shape[axis] = 1;
    if (x.rank != indices.rank || !tensor_broadcast_pair(&x, &indices, 0))
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "indices",
                       "indices %s must have as many axes as x %s, and broadcast with it along all "
                       "but axis %d",
                       tensor_shape_text(&call->in[INDICES]).text,
                       tensor_shape_text(&call->in[X]).text, axis);
    TRY(tensor_init(call->out, x.dtype, x.rank, x.shape));
    call->work = element_work(call->out) + element_work(&call->in[INDICES]);
    return STATUS_OK;
}

static enum status run_take_along(struct ctx *ctx, struct call *call)
{
    int axis;

    TRY(check_indices(call, &axis));
    return array_take_along(ctx, call->out, &call->in[X], &call->in[INDICES], axis);
}

static enum status plan_scatter(struct call *call)
{
    struct tensor taken, values = call->in[VALUES];
    int axis;

    TRY(describe_taken(call, &taken, &axis));
    if (call->param[MODE].integer >= SCATTER_MIN)
        TRY(require_real(call));
    if (!tensor_broadcast(&values, taken.rank, taken.shape))
        return FAIL_AT(
            STATUS_SHAPE_MISMATCH, "values",
            "values %s does not broadcast to %s, the shape of the places that the indices name",
            tensor_shape_text(&values).text, tensor_shape_text(&taken).text);
    call->work = element_work(&taken) + element_work(&call->in[INDICES]);
    call->keeps_first = true;
    return tensor_init(call->out, taken.dtype, call->in[X].rank, call->in[X].shape);
}

static enum status validate_scatter(struct ctx *ctx, const struct call *call)
{
    return conversion_require_held(ctx, call, VALUES, call->out->dtype);
}

/* Gives the values the type of x, and the shape of the places that the indices name. */
static enum status scattered_values(struct ctx *ctx, const struct call *call, struct tensor *values,
                                    int *axis)
{
    struct tensor taken;

    *values = call->in[VALUES];
    TRY(describe_taken(call, &taken, axis));
    if (values->dtype != taken.dtype)
        TRY(ctx_clone(ctx, values, taken.dtype, ORDER_C, false));
    tensor_broadcast(values, taken.rank, taken.shape);
    return STATUS_OK;
}

static enum status stage_scatter(struct ctx *ctx, struct call *call)
{
    int axis;

    TRY(ctx_host_scratch(ctx, sizeof(struct tensor), &call->measured));
    TRY(scattered_values(ctx, call, call->measured, &axis));
    return array_scatter_outcome(ctx, call->param[MODE].integer, &call->in[X], &call->in[INDICES],
                                 call->measured, axis);
}

static enum status run_scatter(struct ctx *ctx, struct call *call)
{
    struct tensor values;
    int axis;

    if (call->measured) {
        TRY(check_indices(call, &axis));
        return array_put(ctx, call->out, &call->in[INDICES], call->measured, axis);
    }
    TRY(scattered_values(ctx, call, &values, &axis));
    return array_scatter(ctx, call->param[MODE].integer, call->out, &call->in[X],
                         &call->in[INDICES], &values, axis);
}

static enum status plan_nonzero(struct call *call)
{
    call->dtype = DTYPE_BOOL;
    call->work = element_work(&call->in[X]);
    return tensor_init(call->out, DTYPE_INT64, 2, (int64_t[]){0, call->in[X].rank});
}

static enum status measure_nonzero(struct ctx *ctx, struct call *call)
{
    const struct tensor *x = &call->in[X];
    int64_t count;

    TRY(ctx_host_scratch(ctx, sizeof(struct nonzero), &call->measured));

    struct nonzero *list = call->measured;

    list->mask = *x;
    if (!call_has_packed(call, X)) {
        TRY(ctx_tensor(ctx, &list->mask, DTYPE_BOOL, x->rank, x->shape));
        TRY(call_copy_input(ctx, call, X, &list->mask));
    }
    TRY(array_count_nonzero(ctx, list, &count));
    return tensor_init(call->out, DTYPE_INT64, 2, (int64_t[]){count, x->rank});
}

static enum status run_nonzero(struct ctx *ctx, struct call *call)
{
    return array_list_nonzero(ctx, *(struct nonzero *)call->measured, call->out);
}

#define INDEXED(about_indices)                                                                     \
    [X] = {"x", .doc = "Any shape and type"}, [INDICES] = {"indices", about_indices,               \
                                                           .is_index = true}
#define INDEXING .takes_strides = true, .keeps_types = true, .reading = READ_EXACT

const struct op ops_index[] = {
    {
        .name = "take",
        .summary = "The parts of x at some indices along an axis",
        .inputs = {INDEXED("Integers, in any shape; negative ones count from the end")},
        .params = {[AXIS] = {"axis", PARAM_INTEGER, "The axis to index", AXIS_RANGE}},
        .outputs = {{"result", .doc = "The axes of x, with those of indices in place of that one"}},
        .plan = plan_take,
        .choose_sparse = sparse_take,
        .run = run_take,
        INDEXING,
        .example = "{\"x\": [10, 20, 30], \"indices\": [2, 0, -1]}",
        .example_result = "[30, 10, 30]",
    },
    {
        .name = "take_along_axis",
        .summary = "The elements of each line of x at that line's own indices",
        .inputs = {INDEXED("Integers with as many axes as x, which broadcast along the others")},
        .params = {[AXIS] = {"axis", PARAM_INTEGER, "The axis to index", AXIS_RANGE,
                             .default_value = {-1, 0}}},
        .outputs = {{"result", .doc = "The shape of the broadcast indices"}},
        .plan = plan_take_along,
        .run = run_take_along,
        INDEXING,
        .example = "{\"x\": [[1, 2], [3, 4]], \"indices\": [[1], [0]]}",
        .example_result = "[[2], [3]]",
    },
    {
        .name = "scatter",
        .summary = "x with the parts at some indices changed; the inverse of take",
        .inputs = {INDEXED("Integers, in any shape; negative ones count from the end"),
                   [VALUES] = {"values", .doc = "Broadcasts to what take would give"}},
        .params =
            {[AXIS] = {"axis", PARAM_INTEGER, "The axis to index", AXIS_RANGE},
             [MODE] = {"mode", PARAM_CHOICE,
                       "How a value changes its place; with set, the last of equal indices wins",
                       .choices = modes}},
        .outputs = {{"result", .doc = "The shape and type of x"}},
        .plan = plan_scatter,
        .validate = validate_scatter,
        .stage = stage_scatter,
        .run = run_scatter,
        .may_overwrite = true,
        INDEXING,
        .example = "{\"x\": [0, 0, 0], \"indices\": [2, 0, 2], \"values\": 1, \"mode\": \"add\"}",
        .example_result = "[1, 0, 2]",
    },
    {
        .name = "nonzero",
        .summary = "The indices of the nonzero elements, in row-major order, as numpy.argwhere",
        .inputs = {[X] = {"x", .doc = "Any shape and type"}},
        .outputs = {{"result", .doc = "[count, the rank of x], in int64"}},
        .plan = plan_nonzero,
        .measure = measure_nonzero,
        .run = run_nonzero,
        .takes_expressions = true,
        .takes_strides = true,
        .example = "{\"x\": [[0, 7], [3, 0]]}",
        .example_result = "[[0, 1], [1, 0]]",
    },
    {.name = NULL},
};
