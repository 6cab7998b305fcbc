/* conv: a network's convolution layer in one to three dimensions, as ONNX's Conv. */
#include "core/util.h"
#include "ops/op.h"

#include <inttypes.h>

enum { X, W, BIAS };
enum { STRIDE, DILATION, PADDING, GROUPS };
enum { PADDING_VALID, PADDING_SAME };

static const char *const padding_names[] = {"valid", "same", NULL};

static enum status check_operands(const struct call *call)
{
    const struct tensor *x = &call->in[X];
    const struct tensor *w = &call->in[W];
    const struct tensor *bias = &call->in[BIAS];
    int64_t groups = call->param[GROUPS].integer;

    for (int i = X; i <= BIAS; i++)
        if (call->given[i] && dtype_is_complex(call->in[i].dtype))
            return FAIL_AT(STATUS_INVALID_ARGUMENT, op_conv.inputs[i].name,
                           "%s is %s, and conv takes real types only", op_conv.inputs[i].name,
                           dtype_names[call->in[i].dtype]);
    if (x->rank < 3 || x->rank > 2 + CONV_AXES)
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "x",
                       "x has shape %s; conv takes [batch, channels] followed by 1 to 3 spatial "
                       "axes, so one signal is [1, 1, length]",
                       tensor_shape_text(x).text);
    if (w->rank != x->rank)
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "w",
                       "w has shape %s; it needs [filters, channels/groups, …] with %d axes, as "
                       "x has",
                       tensor_shape_text(w).text, x->rank);
    if (x->shape[1] % groups != 0 || w->shape[0] % groups != 0)
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "groups",
                       "groups is %" PRId64 ", which must divide both the %" PRId64
                       " channels of x and the %" PRId64 " filters of w",
                       groups, x->shape[1], w->shape[0]);
    if (w->shape[1] != x->shape[1] / groups)
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "w",
                       "w %s reads %" PRId64 " channels, and x %s has %" PRId64 " in each group",
                       tensor_shape_text(w).text, w->shape[1], tensor_shape_text(x).text,
                       x->shape[1] / groups);
    if (call->given[BIAS] && (bias->rank > 1 || tensor_count(bias) != w->shape[0]))
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "bias",
                       "bias has shape %s; it needs one value for each filter, [%" PRId64 "]",
                       tensor_shape_text(bias).text, w->shape[0]);
    return STATUS_OK;
}

static enum status check_axis_counts(const struct call *call)
{
    int axes = call->in[X].rank - 2;

    for (int i = STRIDE; i <= PADDING; i++)
        if (call->param[i].axes && call->param[i].axes != axes)
            return FAIL_AT(STATUS_INVALID_ARGUMENT, op_conv.params[i].name,
                           "%s has %d entries and x has %d spatial axes; give one integer, or "
                           "one %s for each axis",
                           op_conv.params[i].name, call->param[i].axes, axes,
                           i == PADDING ? "integer or [before, after] pair" : "integer");
    return STATUS_OK;
}

static enum status lay_out_axis(const struct call *call, int index, struct conv_axis *axis)
{
    const struct param_value *padding = &call->param[PADDING];
    int64_t span; /* how much of the input one window covers */

    *axis = (struct conv_axis){
        .input = call->in[X].shape[2 + index],
        .kernel = call->in[W].shape[2 + index],
        .stride = param_along(&call->param[STRIDE], index, 0),
        .dilation = param_along(&call->param[DILATION], index, 0),
    };
    if (axis->kernel == 0)
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "w", "w %s has a spatial axis of length 0",
                       tensor_shape_text(&call->in[W]).text);
    if (axis->kernel > INT32_MAX)
        return FAIL_AT(STATUS_TOO_LARGE, "w", "w %s has a spatial axis longer than 2^31 - 1",
                       tensor_shape_text(&call->in[W]).text);
    span = (axis->kernel - 1) * axis->dilation + 1;

    if (padding->is_choice && padding->integer == PADDING_SAME) {
        axis->output = divide_up(axis->input, axis->stride);

        int64_t total = max_i64(0, (axis->output - 1) * axis->stride + span - axis->input);

        axis->before = total / 2;
        axis->after = total - axis->before;
        return STATUS_OK;
    }
    if (!padding->is_choice) {
        axis->before = param_along(padding, index, 0);
        axis->after = param_along(padding, index, 1);
    }

    int64_t padded = axis->before + axis->input + axis->after;

    if (padded < span)
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "w",
                       "along spatial axis %d the kernel spans %" PRId64
                       " and the padded input only %" PRId64 "; pad more, or use a smaller kernel",
                       index, span, padded);
    axis->output = (padded - span) / axis->stride + 1;
    return STATUS_OK;
}

static enum status lay_out(const struct call *call, struct conv *conv)
{
    int unused = CONV_AXES - (call->in[X].rank - 2);

    *conv = (struct conv){
        .x = call->in[X],
        .w = call->in[W],
        .y = call->out[0],
        .batch = call->in[X].shape[0],
        .channels = call->in[X].shape[1],
        .filters = call->in[W].shape[0],
        .groups = call->param[GROUPS].integer,
        .accumulate = call->given[BIAS],
        .tf32 = call->tf32 || dtype_is_half(call->dtype), /* which holds every half exactly */
    };
    for (int i = 0; i < CONV_AXES; i++) {
        if (i < unused)
            conv->axis[i] = (struct conv_axis){1, 1, 1, 1, 1, 0, 0};
        else
            TRY(lay_out_axis(call, i - unused, &conv->axis[i]));
    }
    return STATUS_OK;
}

static enum status plan_conv(struct call *call)
{
    int rank = call->in[X].rank;
    struct conv conv;

    TRY(check_operands(call));
    TRY(check_axis_counts(call));
    TRY(lay_out(call, &conv));

    int64_t shape[2 + CONV_AXES] = {conv.batch, conv.filters};

    for (int i = 2; i < rank; i++)
        shape[i] = conv.axis[CONV_AXES - rank + i].output;
    TRY(tensor_init(&call->out[0], call->dtype, rank, shape));
    call->work =
        2.0 * (double)tensor_count(&call->out[0]) * (double)shape_count(rank - 1, conv.w.shape + 1);
    return STATUS_OK;
}

static enum status run_conv(struct ctx *ctx, struct call *call)
{
    const struct tensor *out = &call->out[0];
    /* Adding to a half result would round it a second time. */
    bool widens = !ctx->backend->multiplies_halves || call->given[BIAS];
    enum dtype dtype = widens ? dtype_widened(call->dtype) : call->dtype;
    struct conv conv;

    if (tensor_count(out) == 0)
        return STATUS_OK;
    TRY(lay_out(call, &conv));
    TRY(ctx_pack(ctx, &conv.x, dtype, ORDER_C));
    TRY(ctx_pack(ctx, &conv.w, dtype, ORDER_C));
    if (dtype != out->dtype)
        TRY(ctx_tensor(ctx, &conv.y, dtype, out->rank, out->shape));

    if (conv.accumulate) {
        struct tensor bias = call->in[BIAS];

        while (bias.rank < out->rank - 1)
            bias = tensor_with_axis(&bias, bias.rank);
        tensor_broadcast(&bias, out->rank, out->shape);
        TRY(ctx_copy(ctx, &conv.y, &bias, false));
    }
    if (conv.channels > 0)
        TRY(ctx->backend->conv(ctx, &conv));
    else if (!conv.accumulate)
        TRY(ctx_zero(ctx, &conv.y));
    return dtype == out->dtype ? STATUS_OK : ctx_copy(ctx, out, &conv.y, false);
}

const struct op op_conv = {
    .name = "conv",
    .summary = "A convolution layer in 1, 2 or 3 dimensions: cross-correlation, as ONNX Conv",
    .inputs =
        {
            [X] = {"x", .doc = "[batch, channels, …], of a real type"},
            [W] = {"w", .doc = "[filters, channels/groups, …]"},
            [BIAS] = {"bias", "[filters]", .optional = true},
        },
    .params =
        {
            [STRIDE] = {"stride", PARAM_PER_AXIS, "The step between windows", .min = 1,
                        .max = INT32_MAX, .fallback = {1, 0}},
            [DILATION] = {"dilation", PARAM_PER_AXIS, "The step between a window's taps", .min = 1,
                          .max = INT32_MAX, .fallback = {1, 0}},
            [PADDING] = {"padding", PARAM_PADDING,
                         "Zeros round the input. same is ONNX's SAME_UPPER, and valid is none",
                         .choices = padding_names, .max = INT32_MAX},
            [GROUPS] = {"groups", PARAM_INTEGER,
                        "Splits channels and filters into this many separate layers", .min = 1,
                        .max = INT32_MAX, .fallback = {1, 0}},
        },
    .outputs = {{"result", .doc = "[batch, filters, …]"}},
    .plan = plan_conv,
    .run = run_conv,
    .example = "{\"x\": [[[1, 2, 3, 4]]], \"w\": [[[1, 10]]], \"padding\": \"same\"}",
    .example_result = "[[[21, 32, 43, 4]]]",
};
