#include "ops/op.h"

#include <stdarg.h>
#include <stdio.h>

int op_input_count(const struct op *op)
{
    int count = 0;

    while (count < MAX_INPUTS && op->inputs[count].name)
        count++;
    return count;
}

int op_param_count(const struct op *op)
{
    int count = 0;

    while (count < MAX_PARAMS && op->params[count].name)
        count++;
    return count;
}

int op_output_count(const struct op *op)
{
    int count = 0;

    while (count < MAX_OUTPUTS && op->outputs[count].name)
        count++;
    return count;
}

void call_init(struct call *call, const struct op *op)
{
    *call = (struct call){.op = op};
    for (int i = 0; i < op_param_count(op); i++)
        call->param[i] = param_default(&op->params[i]);
}

static enum dtype promote_inputs(const struct call *call)
{
    enum dtype dtype = DTYPE_FLOAT64;
    bool any = false;

    for (int i = 0; i < MAX_INPUTS; i++) {
        enum dtype own = call->in[i].dtype;

        if (!call->given[i] || call->untyped[i] || !dtype_is_computing(own))
            continue;
        dtype = any ? dtype_promote(dtype, own) : own;
        any = true;
    }
    return dtype;
}

enum status call_plan(struct call *call)
{
    const struct op *op = call->op;

    for (int i = 0; i < op_input_count(op); i++)
        if (!call->given[i] && !op->inputs[i].optional)
            return FAIL_AT(STATUS_INVALID_ARGUMENT, op->inputs[i].name,
                           "%s needs the input '%s', as in %s", op->name, op->inputs[i].name,
                           op->example);
    call->dtype = promote_inputs(call);
    return op->plan(call);
}

enum status call_run(struct ctx *ctx, const struct call *call)
{
    struct call cast = *call;

    for (int i = 0; i < MAX_INPUTS; i++)
        if (cast.given[i] && cast.in[i].dtype != cast.dtype && !call->op->keeps_types)
            TRY(ctx_clone(ctx, &cast.in[i], cast.dtype, ORDER_C, false));
    return call->op->run(ctx, &cast);
}

void notes_warn(struct notes *notes, const char *code, const char *format, ...)
{
    va_list args;

    if (notes->warning_count == MAX_WARNINGS)
        return;

    struct warning *warning = &notes->warnings[notes->warning_count++];

    warning->code = code;
    warning->step = notes->step;
    va_start(args, format);
    vsnprintf(warning->detail, sizeof warning->detail, format, args);
    va_end(args);
}
