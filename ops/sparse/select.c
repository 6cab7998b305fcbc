/* transpose, slice, diagonal and take of a sparse matrix, without making it dense. */
#include "ops/axes.h"
#include "ops/expansion.h"

enum { X, INDICES };
enum { AXIS };

/* The operation has planned its view as if x were dense. This returns that view's first index. */
static int64_t first_key(const struct call *call)
{
    return (int64_t)((uintptr_t)call->view.data - (uintptr_t)call->in[X].data) /
           dtype_size(call->view.dtype);
}

/* A vector or a number is dense. */
static enum status look_up_view(struct ctx *ctx, struct call *call)
{
    int64_t count = tensor_count(call->out);
    struct tensor out = tensor_reshaped(call->out, 1, &count), keys;
    struct expression e = {0};
    struct entries list;

    if (count == 0)
        return STATUS_OK;
    TRY(entries_of(ctx, &list, &call->in[X]));

    int offset = expression_with_whole(&e, MAP_MULTIPLY, expression_count_up(&e, count),
                                       count > 1 ? call->view.stride[0] : 0);

    TRY(vector_evaluate(ctx, &keys, count, &e,
                        expression_with_whole(&e, MAP_ADD, offset, first_key(call))));
    return entries_look_up(ctx, &list, &keys, &out);
}

/* The indices that a view takes along one axis of x, and how far each moves the result's key. */
struct range {
    int64_t first, step, count, weight;
};

/* A step along a row is shorter than the row, so each stride tells which axis it belongs to. */
static void find_ranges(const struct call *call, struct range ranges[2])
{
    const struct tensor *view = &call->view;
    int64_t columns = call->in[X].shape[1], key = first_key(call);

    ranges[0] = (struct range){key / columns, 1, .count = 1};
    ranges[1] = (struct range){key % columns, 1, .count = 1};
    for (int axis = 0; axis < 2; axis++) {
        int64_t stride = view->stride[axis];
        struct range *range = &ranges[stride % columns != 0];

        if (view->shape[axis] > 1)
            *range = (struct range){range->first, stride % columns ? stride : stride / columns,
                                    view->shape[axis], axis == 0 ? view->shape[1] : 1};
    }
}

/* Adds each entry's distance from a range's start, with a function of that and the step. */
static int in_steps(struct expression *e, const struct entries *list, int axis, struct range range,
                    enum map_function function)
{
    int distance =
        expression_with_whole(e, MAP_SUBTRACT, entries_index(e, list, axis), range.first);

    return expression_with_whole(e, function, distance, range.step);
}

static enum status keep_range(struct ctx *ctx, struct entries *list, int axis, struct range range)
{
    struct expression e = {0};
    int index = in_steps(&e, list, axis, range, MAP_FLOOR_DIVIDE);
    int tests[] = {expression_with_whole(&e, MAP_GREATER_EQUAL, index, 0),
                   expression_with_whole(&e, MAP_LESS, index, range.count)};
    int is_inside = expression_apply(&e, MAP_LOGICAL_AND, DTYPE_BOOL, tests[0], tests[1]);
    int is_on_step =
        expression_with_whole(&e, MAP_EQUAL, in_steps(&e, list, axis, range, MAP_REMAINDER), 0);

    return entries_filter(ctx, list, &e,
                          expression_apply(&e, MAP_LOGICAL_AND, DTYPE_BOOL, is_inside, is_on_step));
}

static enum status list_view(struct ctx *ctx, struct call *call, struct entries *result)
{
    struct expression e = {0};
    struct range ranges[2];
    int parts[2];

    TRY(entries_of(ctx, result, &call->in[X]));
    if (tensor_count(call->out) == 0) {
        result->keys.shape[0] = result->values.shape[0] = 0;
        return STATUS_OK;
    }
    find_ranges(call, ranges);
    for (int axis = 0; axis < 2; axis++)
        if (ranges[axis].count < call->in[X].shape[axis])
            TRY(keep_range(ctx, result, axis, ranges[axis]));
    for (int axis = 0; axis < 2; axis++)
        parts[axis] = expression_with_whole(
            &e, MAP_MULTIPLY, in_steps(&e, result, axis, ranges[axis], MAP_FLOOR_DIVIDE),
            ranges[axis].weight);
    TRY(vector_evaluate(ctx, &result->keys, entries_count(result), &e,
                        expression_apply(&e, MAP_ADD, DTYPE_INT64, parts[0], parts[1])));
    return entries_sort(ctx, result);
}

/* Writes a part of x that is to be dense, from its entries. */
static enum status write_dense(struct ctx *ctx, struct call *call,
                               enum status (*list)(struct ctx *, struct call *, struct entries *))
{
    struct tensor flat = tensor_reshaped(call->out, 1, (int64_t[]){tensor_count(call->out)});
    struct entries part;

    TRY(list(ctx, call, &part));
    TRY(ctx_zero(ctx, &flat));
    return array_put(ctx, &flat, &part.keys, &part.values, 0);
}

static enum status run_view(struct ctx *ctx, struct call *call)
{
    return call->out->rank < 2 ? look_up_view(ctx, call) : write_dense(ctx, call, list_view);
}

/* Chooses between two forms. If all of x is to be dense, converting it is as good, and warns. */
static const struct sparse_form *choose(const struct call *call, const struct sparse_form *dense,
                                        const struct sparse_form *sparse)
{
    if (!call->in[X].sparse || call->out->rank > 2)
        return NULL;
    if (call->keeps_sparse && call->out->rank == 2)
        return sparse;
    return tensor_count(call->out) <= tensor_count(&call->in[X]) / 2 ? dense : NULL;
}

const struct sparse_form *sparse_view(struct call *call)
{
    static const struct sparse_form dense = {.run = run_view}, sparse = {.list = list_view};

    return choose(call, &dense, &sparse);
}

static enum status list_taken(struct ctx *ctx, struct call *call, struct entries *result)
{
    const struct tensor *x = &call->in[X], *indices = &call->in[INDICES];
    struct expression e = {0};
    struct entries list;
    struct tensor picks;
    int axis;

    TRY(axis_check(call, AXIS, call->param[AXIS].integer, &axis));
    TRY(array_check_indices(ctx, indices, x, axis));
    TRY(vector_evaluate(
        ctx, &picks, tensor_count(indices), &e,
        expression_with_whole(&e, MAP_REMAINDER, expression_load(&e, indices), x->shape[axis])));
    TRY(entries_of(ctx, &list, x));
    TRY(axis == 1 ? entries_transpose(ctx, &list) : STATUS_OK);
    TRY(entries_take_rows(ctx, &list, &picks, result));
    return axis == 1 && call->out->rank == 2 ? entries_transpose(ctx, result) : STATUS_OK;
}

static enum status run_taken(struct ctx *ctx, struct call *call)
{
    return write_dense(ctx, call, list_taken);
}

const struct sparse_form *sparse_take(struct call *call)
{
    static const struct sparse_form dense = {.run = run_taken}, sparse = {.list = list_taken};

    return call->in[INDICES].sparse ? NULL : choose(call, &dense, &sparse);
}
