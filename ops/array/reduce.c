/* The reductions, and softmax. */
#include "ops/axes.h"
#include "ops/entries.h"
#include "ops/promotion.h"

#include <math.h>

enum { X };
enum { AXIS, KEEPDIMS, CORRECTION };

/* Runs a reduction of x, or for the kinds that count, of whether its elements are nonzero. */
static enum status reduce_into(struct ctx *ctx, const struct call *call, enum reduce_kind kind,
                               const struct tensor *out, unsigned axes)
{
    struct expression e = {0};

    return array_reduce_terms(ctx, (struct reduction){kind, call->in[X], .out = *out}, &e,
                              call_read(call, &e, X), axes);
}

/* The same into new scratch, in which the reduced axes have length 1. */
static enum status reduced(struct ctx *ctx, const struct call *call, enum reduce_kind kind,
                           struct tensor *out, enum dtype dtype, unsigned axes)
{
    TRY(array_for_reduced(ctx, out, dtype, &call->in[X], axes));
    return reduce_into(ctx, call, kind, out, axes);
}

static enum status plan_reduced(struct call *call, enum dtype dtype)
{
    unsigned axes;

    TRY(axes_check(call, AXIS, NULL, &axes));
    return axes_plan_reduced(call, dtype, axes, call->param[KEEPDIMS].integer);
}

static enum status plan_sum(struct call *call)
{
    if (call->op->variant != REDUCE_MEAN)
        call->dtype = promote_summed(call);
    return plan_reduced(call, call->dtype);
}

/* Redoes, with the values scaled down, the sums of finite values that overflowed on the way. */
static enum status mend_overflows(struct ctx *ctx, struct entries list, int axis,
                                  const struct tensor *out)
{
    struct expression shrinking = {0}, e = {0};
    struct tensor shrunk;
    bool any = false;

    if (dtype_real(out->dtype) == DTYPE_FLOAT64 && entries_count(&list) > 0)
        TRY(array_any(ctx, out, IS_NON_FINITE, &any));
    if (!any)
        return STATUS_OK;

    int value = expression_load(&shrinking, &list.values);

    TRY(vector_evaluate(ctx, &list.values, entries_count(&list), &shrinking,
                        expression_apply(&shrinking, MAP_MULTIPLY, out->dtype, value,
                                         expression_number(&shrinking, out->dtype, SUM_SHRINK))));
    TRY(ctx_tensor(ctx, &shrunk, out->dtype, out->rank, out->shape));
    TRY(entries_reduce(ctx, list, axis, MAP_ADD, &shrunk));

    int sum = expression_load(&e, out), again = expression_load(&e, &shrunk);
    int was_finite = expression_apply(&e, MAP_ISFINITE, out->dtype, sum, sum);
    int is_finite = expression_apply(&e, MAP_ISFINITE, out->dtype, again, again);

    again = expression_apply(&e, MAP_MULTIPLY, out->dtype, again,
                             expression_number(&e, out->dtype, 1 / SUM_SHRINK));
    is_finite = expression_apply(&e, MAP_GREATER, DTYPE_UINT8, is_finite, was_finite);
    return ctx_evaluate(ctx, out, &e,
                        expression_apply_3(&e, MAP_COPY_WHERE, out->dtype, is_finite, again, sum));
}

static enum status run_sparse_sum(struct ctx *ctx, struct call *call)
{
    struct tensor whole = tensor_reshaped(call->out, 0, NULL);
    struct entries list;
    unsigned axes;

    TRY(axes_check(call, AXIS, NULL, &axes));
    TRY(entries_of(ctx, &list, &call->in[X]));
    TRY(ctx_pack(ctx, &list.values, call->dtype, ORDER_C));
    if (axes != axis_bit(0) && axes != axis_bit(1))
        return array_reduce(ctx, REDUCE_SUM, &whole, &list.values, ALL_AXES);
    TRY(entries_reduce(ctx, list, axes == axis_bit(1), MAP_ADD, call->out));
    return mend_overflows(ctx, list, axes == axis_bit(1), call->out);
}

static const struct sparse_form *sparse_sum(struct call *call)
{
    static const struct sparse_form form = {.run = run_sparse_sum};
    const struct param_value *axis = &call->param[AXIS];

    return call->in[X].sparse && (!axis->given || axis->axes > 0) ? &form : NULL;
}

/* A search of all of x goes in row-major order, so it is quicker on a copy of a transposed x. */
static bool searches_a_copy(const struct call *call)
{
    return (call->op->variant == REDUCE_ARGMAX || call->op->variant == REDUCE_ARGMIN) &&
           !call->param[AXIS].given && !call->operand[X].expression &&
           tensor_is_packed(&call->in[X], ORDER_F) && !tensor_is_packed(&call->in[X], ORDER_C);
}

static enum status plan_search(struct call *call)
{
    enum reduce_kind kind = call->op->variant;
    bool gives_index = kind == REDUCE_ARGMAX || kind == REDUCE_ARGMIN;
    unsigned axes;

    TRY(axes_check(call, AXIS, NULL, &axes));
    TRY(require_real(call));
    TRY(axes_require_elements(call, axes, call->op->name));
    if (gives_index && call->param[AXIS].given && call->param[AXIS].axes != 1)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "axis",
                       "%s takes one axis, or none for an index into all of x", call->op->name);
    call->dtype = call->in[X].dtype;
    call->workspace = searches_a_copy(call) ? tensor_bytes(&call->in[X]) : 0;
    return plan_reduced(call, gives_index ? DTYPE_INT64 : promote_selected(call, X, false));
}

/* Each of these is a sum or a product of bools. */
static enum status plan_count(struct call *call)
{
    call->dtype = DTYPE_BOOL;
    return plan_reduced(call, DTYPE_INT64);
}

static enum status plan_truth(struct call *call)
{
    call->dtype = DTYPE_BOOL;
    return plan_reduced(call, DTYPE_BOOL);
}

static enum status run_reduce(struct ctx *ctx, struct call *call)
{
    unsigned axes;

    TRY(axes_check(call, AXIS, NULL, &axes));
    if (searches_a_copy(call))
        TRY(ctx_clone(ctx, &call->in[X], call->dtype, ORDER_C, false));
    return reduce_into(ctx, call, call->op->variant, call->out, axes);
}

static enum status plan_variance(struct call *call)
{
    return plan_reduced(call, dtype_real(call->dtype));
}

/* Sums the squared deviations from the mean. Double precision is first scaled to near 1. */
static enum status run_variance(struct ctx *ctx, struct call *call)
{
    enum dtype wide = dtype_promote(call->dtype, DTYPE_FLOAT64);
    struct reduction r = {call->op->variant, call->in[X], .out = *call->out,
                          .correction = call->param[CORRECTION].scalar.re};
    struct expression e = {0};
    struct tensor mean, scale;
    unsigned axes;

    TRY(axes_check(call, AXIS, NULL, &axes));
    TRY(reduced(ctx, call, REDUCE_MEAN, &mean, wide, axes));

    int x = call_read(call, &e, X), centre = expression_load(&e, &mean);

    if (call->dtype == wide) {
        TRY(reduced(ctx, call, REDUCE_MAX_ABS, &scale, DTYPE_FLOAT64, axes));
        TRY(array_map(ctx, MAP_UNIT_SCALE, &scale, &scale, NULL));
        TRY(array_map(ctx, MAP_MULTIPLY, &mean, &mean, &scale));
        x = expression_apply(&e, MAP_PLAIN_PRODUCT, wide, x, expression_load(&e, &scale));
    }
    TRY(array_reduce_terms(ctx, r, &e, expression_apply(&e, MAP_SUBTRACT, wide, x, centre), axes));
    if (call->dtype != wide)
        return STATUS_OK;
    scale = tensor_reshaped(&scale, r.out.rank, r.out.shape);
    if (r.kind == REDUCE_VARIANCE)
        TRY(array_map(ctx, MAP_DIVIDE, &r.out, &r.out, &scale));
    return array_map(ctx, MAP_DIVIDE, &r.out, &r.out, &scale);
}

static enum status plan_logsumexp(struct call *call)
{
    TRY(require_real(call));
    return plan_reduced(call, call->dtype);
}

static enum status run_logsumexp(struct ctx *ctx, struct call *call)
{
    struct expression shift = {0}, terms = {0}, result = {0};
    struct tensor peaks, sums;
    unsigned axes;

    TRY(axes_check(call, AXIS, NULL, &axes));
    TRY(reduced(ctx, call, REDUCE_MAX, &peaks, DTYPE_FLOAT64, axes));
    TRY(array_for_reduced(ctx, &sums, DTYPE_FLOAT64, &call->in[X], axes));

    /* Subtracting an infinite peak would give NaN, where exp and log are right by themselves. */
    int peak = expression_load(&shift, &peaks);
    int is_finite = expression_apply(&shift, MAP_ISFINITE, DTYPE_FLOAT64, peak, peak);

    TRY(ctx_evaluate(ctx, &peaks, &shift,
                     expression_apply_3(&shift, MAP_COPY_WHERE, DTYPE_FLOAT64, is_finite, peak,
                                        expression_number(&shift, DTYPE_FLOAT64, 0))));

    int x = call_read(call, &terms, X);

    x = expression_apply(&terms, MAP_EXP_DIFFERENCE, DTYPE_FLOAT64, x,
                         expression_load(&terms, &peaks));
    TRY(array_reduce_terms(ctx, (struct reduction){REDUCE_SUM, call->in[X], .out = sums}, &terms, x,
                           axes));

    struct tensor out = tensor_reshaped(call->out, sums.rank, sums.shape);
    int sum = expression_load(&result, &sums);

    sum = expression_apply(&result, MAP_LOG, DTYPE_FLOAT64, sum, sum);
    return ctx_evaluate(
        ctx, &out, &result,
        expression_apply(&result, MAP_ADD, DTYPE_FLOAT64, sum, expression_load(&result, &peaks)));
}

static enum status softmax_axes(const struct call *call, unsigned *axes)
{
    int last;

    if (call->param[AXIS].given)
        return axes_check(call, AXIS, NULL, axes);
    TRY(axis_check(call, AXIS, -1, &last));
    *axes = axis_bit(last);
    return STATUS_OK;
}

static enum status plan_softmax(struct call *call)
{
    unsigned axes;

    TRY(require_real(call));
    TRY(softmax_axes(call, &axes));
    return axes_plan_reduced(call, call->dtype, 0, true);
}

/* Sets `done` if the axes are the last ones, and the backend has a primitive for such rows. */
static enum status try_softmax_of_rows(struct ctx *ctx, const struct call *call, unsigned axes,
                                       bool *done)
{
    const struct math *math = &ctx->backend->math;
    const struct tensor *out = call->out;
    int first = out->rank;

    while (first > 0 && axes & axis_bit(first - 1))
        first--;

    struct tensor rows =
        tensor_reshaped(out, 2,
                        (int64_t[]){shape_count(first, out->shape),
                                    shape_count(out->rank - first, out->shape + first)});
    struct tensor x = rows;

    *done = !(axes & (axis_bit(first) - 1)) && math->softmax && math->takes_softmax(ctx, &rows);
    if (!*done)
        return STATUS_OK;
    if (call_has_packed(call, X))
        x.data = call->in[X].data;
    else
        TRY(call_copy_input(ctx, call, X, out));
    return math->softmax(ctx, &rows, &x);
}

static enum status run_softmax(struct ctx *ctx, struct call *call)
{
    struct tensor powers = call->out[0], totals;
    struct expression e = {0};
    unsigned axes;
    bool done;

    if (tensor_count(&powers) == 0)
        return STATUS_OK;
    TRY(softmax_axes(call, &axes));
    TRY(try_softmax_of_rows(ctx, call, axes, &done));
    if (done)
        return STATUS_OK;
    if (dtype_is_half(call->dtype))
        TRY(ctx_tensor(ctx, &powers, DTYPE_FLOAT32, call->out->rank, call->out->shape));
    TRY(reduced(ctx, call, REDUCE_MAX, &totals, DTYPE_FLOAT64, axes));

    int x = call_read(call, &e, X);

    TRY(ctx_evaluate(
        ctx, &powers, &e,
        expression_apply(&e, MAP_EXP_DIFFERENCE, DTYPE_FLOAT64, x, expression_load(&e, &totals))));
    TRY(array_reduce(ctx, REDUCE_SUM, &totals, &powers, axes));
    return array_map(ctx, MAP_DIVIDE, &call->out[0], &powers, &totals);
}

#define REDUCING_PARAMS                                                                            \
    [AXIS] = {"axis", PARAM_INTEGERS, "The axes to reduce; by default all", AXIS_RANGE,            \
              .no_default = true},                                                                 \
    [KEEPDIMS] = {"keepdims", PARAM_BOOL, .doc = "Keep those axes, with length 1"}

#define REDUCING(op_name, about, result)                                                           \
    .name = (op_name), .summary = (about), .example_result = (result),                             \
    .inputs = {{"x", .doc = "Any shape"}}, .outputs = {{"result", .doc = "The other axes of x"}},  \
    .takes_expressions = true, .takes_strides = true, .reading = READ_EXACT,                       \
    .example = "{\"x\": [[1, 5], [4, 2]], \"axis\": 0}"

#define REDUCTION(op_name, kind, planner, about, result)                                           \
    REDUCING(op_name, about, result), .params = {REDUCING_PARAMS}, .variant = (kind),              \
                                      .plan = (planner), .run = run_reduce

#define SPREAD(op_name, kind, about, result)                                                       \
    REDUCING(op_name, about, result),                                                              \
        .params =                                                                                  \
            {REDUCING_PARAMS,                                                                      \
             [CORRECTION] = {"correction", PARAM_REAL,                                             \
                             "What to take from the count before dividing by it; 1 for a sample",  \
                             .max = MAX_ELEMENTS}},                                                \
        .variant = (kind), .plan = plan_variance, .run = run_variance

const struct op ops_reduce[] = {
    {REDUCTION("sum", REDUCE_SUM, plan_sum, "The sum", "[5, 7]"), .choose_sparse = sparse_sum},
    {REDUCTION("prod", REDUCE_PRODUCT, plan_sum, "The product", "[4, 10]")},
    {REDUCTION("mean", REDUCE_MEAN, plan_sum, "The mean", "[2.5, 3.5]")},
    {SPREAD("var", REDUCE_VARIANCE, "The variance", "[2.25, 2.25]")},
    {SPREAD("std", REDUCE_DEVIATION, "The standard deviation", "[1.5, 1.5]")},
    {REDUCTION("max", REDUCE_MAX, plan_search, "The largest element, or NaN", "[4, 5]")},
    {REDUCTION("min", REDUCE_MIN, plan_search, "The least element, or NaN", "[1, 2]")},
    {REDUCTION("argmax", REDUCE_ARGMAX, plan_search,
               "The index of the first largest element or NaN", "[1, 0]")},
    {REDUCTION("argmin", REDUCE_ARGMIN, plan_search, "The index of the first least element or NaN",
               "[0, 1]")},
    {REDUCTION("all", REDUCE_PRODUCT, plan_truth, "Whether every element is nonzero",
               "[true, true]")},
    {REDUCTION("any", REDUCE_SUM, plan_truth, "Whether some element is nonzero", "[true, true]")},
    {REDUCTION("count_nonzero", REDUCE_SUM, plan_count, "The number of nonzero elements",
               "[2, 2]")},
    {REDUCING("logsumexp", "log(sum(exp(x))), without overflow", "[4.048587352, 5.048587352]"),
     .params = {REDUCING_PARAMS}, .plan = plan_logsumexp, .run = run_logsumexp},
    {
        .name = "softmax",
        .summary = "exp(x), scaled to sum to 1",
        .inputs = {{"x", .doc = "Any shape, of a real type"}},
        .params = {{"axis", PARAM_INTEGERS, "The axes to sum over; by default the last", AXIS_RANGE,
                    .no_default = true},
                   {"keepdims", PARAM_BOOL, .doc = "Has no effect"}},
        .outputs = {{"result", .doc = "The same shape"}},
        .plan = plan_softmax,
        .run = run_softmax,
        .takes_expressions = true,
        .takes_strides = true,
        .example = "{\"x\": [7, 7, \"-Infinity\"]}",
        .example_result = "[0.5, 0.5, 0]",
    },
    {.name = NULL},
};
