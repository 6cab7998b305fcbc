/* The operations that rearrange elements or blank some, and take any type. */
#include "core/util.h"
#include "ops/axes.h"
#include "ops/entries.h"

#include <inttypes.h>

enum { X };
enum { HOW }; /* the one parameter that most of these operations have */

static enum status plan_transpose(struct call *call)
{
    const struct tensor *x = &call->in[X];
    struct tensor view = *x;
    int axes[MAX_RANK];
    unsigned set;

    for (int i = 0; i < MAX_RANK; i++)
        axes[i] = x->rank - 1 - i;
    if (call->param[HOW].given && call->param[HOW].axes != x->rank)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "axes",
                       "axes has %d entries, and must name each axis of shape %s once",
                       call->param[HOW].axes, tensor_shape_text(x).text);
    TRY(axes_check(call, HOW, axes, &set));
    for (int i = 0; i < x->rank; i++) {
        view.shape[i] = x->shape[axes[i]];
        view.stride[i] = x->stride[axes[i]];
    }
    return call_plan_view(call, &view);
}

static enum status plan_diagonal(struct call *call)
{
    const struct tensor *x = &call->in[X];
    int64_t offset = call->param[HOW].integer;

    if (x->rank < 2)
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "x",
                       "x has shape %s; diagonal takes a matrix, or a stack of them",
                       tensor_shape_text(x).text);

    int axis = offset < 0 ? x->rank - 2 : x->rank - 1;
    int64_t skipped = min_i64(imaxabs(offset), x->shape[axis]);
    struct tensor view = tensor_narrowed(x, axis, skipped, x->shape[axis] - skipped);

    view = tensor_diagonal(&view);
    return call_plan_view(call, &view);
}

static enum status plan_reshape(struct call *call)
{
    const struct param_value *given = &call->param[HOW];
    const struct tensor *x = &call->in[X];
    struct tensor *out = &call->out[0], view = *x;
    int64_t asked[MAX_RANK] = {0}, shape[MAX_RANK] = {0};
    int open = -1;

    for (int i = 0; i < given->axes; i++) {
        asked[i] = given->pairs[i][0];
        shape[i] = imaxabs(asked[i]);
        if (asked[i] < 0 && open >= 0)
            return FAIL_AT(STATUS_INVALID_ARGUMENT, "shape", "only one length may be -1");
        open = asked[i] < 0 ? i : open;
    }
    TRY(error_within("shape", tensor_init(out, x->dtype, given->axes, shape)));

    int64_t known = tensor_count(out);

    if (open >= 0 ? known == 0 || tensor_count(x) % known != 0 : known != tensor_count(x))
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "shape",
                       "x %s has %" PRId64 " elements, which do not make shape %s",
                       tensor_shape_text(x).text, tensor_count(x),
                       shape_text(given->axes, asked).text);
    if (open >= 0)
        shape[open] = tensor_count(x) / known;
    return tensor_try_reshape(&view, given->axes, shape)
               ? call_plan_view(call, &view)
               : tensor_init(out, x->dtype, given->axes, shape);
}

static enum status run_reshape(struct ctx *ctx, struct call *call)
{
    const struct tensor *x = &call->in[X];
    struct tensor to = tensor_reshaped(&call->out[0], x->rank, x->shape);

    return ctx_copy(ctx, &to, x, false);
}

static enum status plan_broadcast(struct call *call)
{
    struct tensor view = call->in[X];
    int64_t shape[MAX_RANK] = {0};

    for (int i = 0; i < call->param[HOW].axes; i++)
        shape[i] = call->param[HOW].pairs[i][0];
    TRY(error_within("shape", tensor_init(call->out, view.dtype, call->param[HOW].axes, shape)));
    if (!tensor_broadcast(&view, call->out->rank, shape))
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "shape",
                       "x %s does not broadcast to %s: counted from the last, each of its lengths "
                       "must be that of the shape, or 1",
                       tensor_shape_text(&view).text, tensor_shape_text(call->out).text);
    return call_plan_view(call, &view);
}

enum { LENGTH, STEP, AXIS };

static enum status plan_windows(struct call *call)
{
    struct tensor view = call->in[X];
    int64_t length = call->param[LENGTH].integer, step = call->param[STEP].integer;
    int axis;

    TRY(axis_check(call, AXIS, call->param[AXIS].integer, &axis));
    if (length > view.shape[axis])
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "length",
                       "length is %" PRId64 ", and axis %d of shape %s has only %" PRId64
                       " elements",
                       length, axis, tensor_shape_text(&view).text, view.shape[axis]);
    if (view.rank == MAX_RANK)
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "x",
                       "x has %d axes, the most that a tensor may have, and windows adds one",
                       MAX_RANK);
    view.shape[view.rank] = length;
    view.stride[view.rank++] = view.stride[axis];
    view.shape[axis] = (view.shape[axis] - length) / step + 1;
    view.stride[axis] *= view.shape[axis] > 1 ? step : 0;
    TRY(tensor_init(call->out, view.dtype, view.rank, view.shape));
    return call_plan_view(call, &view);
}

enum { LOWER, UPPER };

static enum status plan_triangle(struct call *call)
{
    const struct tensor *x = &call->in[X];

    if (x->rank < 2)
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "x",
                       "x has shape %s; %s takes a matrix, or a stack of them",
                       tensor_shape_text(x).text, call->op->name);
    call->dtype = x->dtype;
    return axes_plan_reduced(call, x->dtype, 0, true);
}

/* Adds whether to keep an element, from a node of its column less its row. */
static int is_in_triangle(const struct call *call, struct expression *e, int diagonal)
{
    return expression_with_whole(e, call->op->variant == LOWER ? MAP_LESS_EQUAL : MAP_GREATER_EQUAL,
                                 diagonal, call->param[HOW].integer);
}

static enum status list_triangle(struct ctx *ctx, struct call *call, struct entries *result)
{
    struct expression e = {0};

    TRY(entries_of(ctx, result, &call->in[X]));

    int row = entries_index(&e, result, 0), column = entries_index(&e, result, 1);

    return entries_filter(
        ctx, result, &e,
        is_in_triangle(call, &e, expression_apply(&e, MAP_SUBTRACT, DTYPE_INT64, column, row)));
}

static const struct sparse_form *sparse_triangle(struct call *call)
{
    static const struct sparse_form form = {.list = list_triangle};

    return call->keeps_sparse && call->in[X].sparse ? &form : NULL;
}

static enum status run_triangle(struct ctx *ctx, struct call *call)
{
    /* This tensor's offsets are each element's column less its row. */
    struct tensor diagonals = {
        DTYPE_INT64, 2, {tensor_rows(call->out), tensor_columns(call->out)}, .stride = {-1, 1}};
    struct expression e = {0};
    int x = call_read(call, &e, X);
    int is_kept = is_in_triangle(call, &e, expression_offset(&e, &diagonals));

    return ctx_evaluate(ctx, call->out, &e,
                        expression_apply_3(&e, MAP_COPY_WHERE, call->dtype, is_kept, x,
                                           expression_number(&e, call->dtype, 0)));
}

#define TRIANGLE(op_name, which, about, result)                                                    \
    .name = (op_name), .variant = (which), .summary = (about), .example_result = (result),         \
    .inputs = {{"x", .doc = "[…, m, n], of any type"}},                                            \
    .params = {{"k", PARAM_INTEGER, "How far that diagonal is above the main one",                 \
                .min = -MAX_ELEMENTS, .max = MAX_ELEMENTS}},                                       \
    .outputs = {{"result", .doc = "The same shape and type"}}, .plan = plan_triangle,              \
    .choose_sparse = sparse_triangle, .run = run_triangle, .takes_expressions = true,              \
    .takes_strides = true, .reading = READ_EXACT, .example = "{\"x\": [[1, 2], [3, 4]]}"

#define VIEW_OPERATION                                                                             \
    .run = call_copy_view, .takes_strides = true, .keeps_types = true, .reading = READ_EXACT

const struct op ops_shape[] = {
    {
        .name = "transpose",
        .summary = "x with its axes in another order",
        .inputs = {{"x", .doc = "Any shape and type"}},
        .params = {{"axes", PARAM_INTEGERS, "The new order; by default reversed", AXIS_RANGE,
                    .no_default = true}},
        .outputs = {{"result", .doc = "The same type"}},
        .plan = plan_transpose,
        .choose_sparse = sparse_view,
        .only_rearranges = true,
        VIEW_OPERATION,
        .example = "{\"x\": [[1, 2, 3]]}",
        .example_result = "[[1], [2], [3]]",
    },
    {
        .name = "diagonal",
        .summary = "A diagonal of the last two axes",
        .inputs = {{"x", .doc = "[…, m, n], of any type"}},
        .params = {{"offset", PARAM_INTEGER, "How far above the main diagonal",
                    .min = -MAX_ELEMENTS, .max = MAX_ELEMENTS}},
        .outputs = {{"result", .doc = "[…, length]"}},
        .plan = plan_diagonal,
        .choose_sparse = sparse_view,
        .only_rearranges = true,
        VIEW_OPERATION,
        .example = "{\"x\": [[1, 2], [3, 4]]}",
        .example_result = "[1, 4]",
    },
    {
        .name = "reshape",
        .summary = "The elements of x, in row-major order, in another shape",
        .inputs = {{"x", .doc = "Any shape and type"}},
        .params = {{"shape", PARAM_INTEGERS, "One length may be -1, for what is left", .min = -1,
                    .max = MAX_ELEMENTS, .required = true}},
        .outputs = {{"result", .doc = "The same type"}},
        .plan = plan_reshape,
        .run = run_reshape,
        .only_rearranges = true,
        .takes_strides = true,
        .keeps_types = true,
        .reading = READ_EXACT,
        .example = "{\"x\": [1, 2, 3, 4], \"shape\": [2, -1]}",
        .example_result = "[[1, 2], [3, 4]]",
    },
    {
        .name = "broadcast_to",
        .summary = "x repeated along new leading axes, and along those of length 1",
        .inputs = {{"x", .doc = "Any shape and type"}},
        .params = {{"shape", PARAM_INTEGERS, "The result's shape", .max = MAX_ELEMENTS,
                    .required = true}},
        .outputs = {{"result", .doc = "The same type"}},
        .plan = plan_broadcast,
        VIEW_OPERATION,
        .example = "{\"x\": [1, 2], \"shape\": [2, 2]}",
        .example_result = "[[1, 2], [1, 2]]",
    },
    {
        .name = "windows",
        .summary = "Sliding windows over an axis of x, along a new last axis",
        .inputs = {{"x", .doc = "Any shape and type"}},
        .params = {[LENGTH] = {"length", PARAM_INTEGER, "The elements in a window",
                               .max = MAX_ELEMENTS, .required = true},
                   [STEP] = {"step", PARAM_INTEGER, "How far each starts from the one before",
                             .min = 1, .max = MAX_ELEMENTS, .default_value = {1, 0}},
                   [AXIS] = {"axis", PARAM_INTEGER, "The axis to slide along", AXIS_RANGE,
                             .default_value = {-1, 0}}},
        .outputs = {{"result",
                     .doc = "The axes of x, with the windows along that one, and then length"}},
        .plan = plan_windows,
        VIEW_OPERATION,
        .example = "{\"x\": [1, 2, 3, 4, 5], \"length\": 3, \"step\": 2}",
        .example_result = "[[1, 2, 3], [3, 4, 5]]",
    },
    {TRIANGLE("tril", LOWER, "x with zeros above a diagonal", "[[1, 0], [3, 4]]")},
    {TRIANGLE("triu", UPPER, "x with zeros below a diagonal", "[[1, 2], [0, 4]]")},
    {.name = NULL},
};
