#include "ops/signal/window.h"

#include "core/util.h"

#include <inttypes.h>
#include <math.h>

enum { PADDING_VALID, PADDING_SAME };

/* A window runs in pieces of this share of default_max_work in taps: on a CPU, about a second. */
#define PIECE_SHARE 1.3e-5

const char *const padding_names[] = {"valid", "same", NULL};

enum status window_check(const struct call *call)
{
    const struct tensor *x = &call->in[0];
    int axes = x->rank - 2;

    if (axes < 1 || axes > CONV_AXES)
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "x",
                       "x has shape %s; %s takes [batch, channels] followed by 1 to 3 spatial "
                       "axes, so one signal is [1, 1, length]",
                       tensor_shape_text(x).text, call->op->name);
    for (int i = 0; i < op_param_count(call->op); i++)
        if (call->param[i].axes && call->param[i].axes != axes)
            return FAIL_AT(STATUS_INVALID_ARGUMENT, call->op->params[i].name,
                           "%s has %d entries and x has %d spatial axes; give one integer, or "
                           "one %s for each axis",
                           call->op->params[i].name, call->param[i].axes, axes,
                           i == WINDOW_PADDING ? "integer or [before, after] pair" : "integer");
    return STATUS_OK;
}

static enum status lay_out_axis(const struct call *call, const struct window_spec *spec, int index,
                                struct conv_axis *axis)
{
    const struct param_value *padding = &call->param[WINDOW_PADDING];

    *axis = (struct conv_axis){
        .input = call->in[0].shape[2 + index],
        .kernel = spec->kernel[index],
        .stride = spec->stride[index],
        .dilation = param_along(&call->param[WINDOW_DILATION], index, 0),
    };

    int64_t span = (axis->kernel - 1) * axis->dilation + 1; /* the input that one window spans */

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
    int64_t room = padded - span + (spec->ceil_mode ? axis->stride - 1 : 0);

    if (room < 0)
        return FAIL_AT(STATUS_SHAPE_MISMATCH, spec->field,
                       "along spatial axis %d the kernel spans %" PRId64
                       " and the padded input only %" PRId64 "; pad more, or use a smaller kernel",
                       index, span, padded);
    axis->output = room / axis->stride + 1;
    /* ceil_mode must not add a window that starts past the end of the input. */
    if (spec->ceil_mode && (axis->output - 1) * axis->stride >= axis->before + axis->input)
        axis->output--;
    return STATUS_OK;
}

enum status window_lay_out(const struct call *call, const struct window_spec *spec,
                           struct conv_axis axes[CONV_AXES])
{
    int unused = CONV_AXES - (call->in[0].rank - 2);

    for (int i = 0; i < CONV_AXES; i++) {
        if (i < unused)
            axes[i] = (struct conv_axis){1, 1, 1, 1, 1, 0, 0};
        else
            TRY(lay_out_axis(call, spec, i - unused, &axes[i]));
    }
    return STATUS_OK;
}

enum status window_plan(struct call *call, int64_t channels, const struct conv_axis axes[CONV_AXES])
{
    int64_t shape[2 + CONV_AXES] = {call->in[0].shape[0], channels};
    int rank = call->in[0].rank;

    for (int i = 2; i < rank; i++)
        shape[i] = axes[CONV_AXES - rank + i].output;
    return tensor_init(&call->out[0], call->dtype, rank, shape);
}

double window_taps(const struct conv_axis axes[CONV_AXES])
{
    double taps = 1;

    for (int i = 0; i < CONV_AXES; i++)
        taps *= (double)min_i64(axes[i].kernel, axes[i].input);
    return taps;
}

bool window_is_fast(const struct ctx *ctx, const struct window *window)
{
    return ctx->backend->math.window_is_fast && ctx->backend->math.window_is_fast(window);
}

enum status window_run(struct ctx *ctx, struct window window, int64_t outputs)
{
    int64_t total = tensor_count(&window.y);
    int64_t piece = (int64_t)fmax(1, PIECE_SHARE * ctx->backend->default_max_work /
                                         (window_taps(window.axis) + 1));

    if (outputs <= piece || window_is_fast(ctx, &window))
        piece = total;
    for (window.first = 0; window.first < total; window.first += piece) {
        if (window.first > 0)
            TRY(ctx_rewind(ctx, ctx->scratch));
        window.count = min_i64(piece, total - window.first);
        TRY(ctx->backend->math.window(ctx, &window));
    }
    return STATUS_OK;
}
