#include "ops/op.h"

#include <math.h>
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

void op_default_params(const struct op *op, struct param_value *params)
{
    for (int i = 0; i < op_param_count(op); i++)
        params[i] = param_default(&op->params[i]);
}

bool op_has_output(const struct op *op, const struct param_value *params, int output)
{
    return !op->outputs[output].optional || op->gives_optional(params);
}

const struct port *op_input(const struct op *op, int input)
{
    static const struct port blank;
    int last = op_input_count(op) - 1;

    if (input <= last)
        return &op->inputs[input];
    return last >= 0 && op->inputs[last].is_list ? &op->inputs[last] : &blank;
}

static int place_in_list(const struct call *call, int input)
{
    return input - (op_input_count(call->op) - 1);
}

struct input_name input_name(const struct call *call, int input)
{
    const struct port *port = op_input(call->op, input);
    struct input_name name;

    if (port->is_list)
        snprintf(name.text, sizeof name.text, "%s[%d]", port->name, place_in_list(call, input));
    else
        snprintf(name.text, sizeof name.text, "%s", port->name);
    return name;
}

enum status error_at_input(const struct call *call, int input, enum status status)
{
    const struct port *port = op_input(call->op, input);

    return error_within(
        port->name, port->is_list ? error_within_item(place_in_list(call, input), status) : status);
}

double input_largest(const struct call *call, int input)
{
    enum dtype own = call->in[input].dtype;

    if (call->operand[input].literal.known)
        return call->operand[input].literal.largest;
    return dtype_is_computing(own) ? dtype_largest(own) : (double)dtype_highest(own);
}

double element_work(const struct tensor *t)
{
    double count = (double)tensor_count(t);

    /* Memory bounds ordinary tensors. Only the limit on work bounds what no memory could hold. */
    return count + 100 * fmax(0, count - 0x1p36);
}

int call_read(const struct call *call, struct expression *e, int input)
{
    const struct operand *operand = &call->operand[input];
    enum dtype from = call->in[input].dtype, to = operand->dtype;
    alignas(DTYPE_MAX_SIZE) char element[DTYPE_MAX_SIZE];

    if (operand->expression)
        return expression_cast(e, expression_include(e, operand->expression), to);
    if (!operand->is_constant)
        return expression_cast(e, expression_load_from(e, &call->in[input], operand->source), to);
    if (dtype_is_computing(from))
        dtype_store(to, element, dtype_load(from, operand->element));
    else if (dtype_is_computing(to))
        dtype_store(
            to, element,
            (struct scalar){dtype_from_integer(to, dtype_load_integer(from, operand->element)), 0});
    else
        dtype_store_integer(to, element, dtype_load_integer(from, operand->element));
    return expression_constant(e, to, element);
}

bool call_has_packed(const struct call *call, int input)
{
    const struct operand *operand = &call->operand[input];

    return !operand->expression && call->in[input].dtype == operand->dtype &&
           tensor_is_packed(&call->in[input], ORDER_C);
}

enum status call_copy_input(struct ctx *ctx, const struct call *call, int input,
                            const struct tensor *to)
{
    struct expression e = {0};

    return ctx_evaluate(ctx, to, &e, call_read(call, &e, input));
}

enum status call_evaluate(struct ctx *ctx, struct call *call)
{
    struct expression e = {0};

    return ctx_evaluate(ctx, call->out, &e, call->op->express(call, &e));
}

enum status require_real(const struct call *call)
{
    const struct op *op = call->op;

    for (int i = 0; i < op_input_count(op); i++)
        if (call->operand[i].given && dtype_is_complex(call->in[i].dtype))
            return FAIL_AT(STATUS_INVALID_ARGUMENT, op->inputs[i].name,
                           "%s is %s, and %s takes real types only", op->inputs[i].name,
                           dtype_names[call->in[i].dtype], op->name);
    return STATUS_OK;
}

enum status require_indices(const struct call *call, int input)
{
    const char *name = call->op->inputs[input].name;
    enum dtype dtype = call->in[input].dtype;

    if (dtype == DTYPE_BOOL)
        return FAIL_AT(
            STATUS_INVALID_ARGUMENT, name,
            "indices are bools, and must be integers; nonzero gives the indices of a mask");
    if (!dtype_is_computing(dtype) || tensor_count(&call->in[input]) == 0)
        return STATUS_OK;
    if (call->operand[input].literal.known)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, name,
                       "indices must be whole numbers that 64 bits can hold");
    return FAIL_AT(
        STATUS_INVALID_ARGUMENT, name,
        "indices are %s, and must be integers; astype converts them. Arithmetic keeps integers "
        "only under \"promotion\": \"standard\", and a stored list only with a dtype",
        dtype_names[dtype]);
}

enum status param_element(const struct call *call, int index, enum dtype dtype, void *element)
{
    const struct param_value *value = &call->param[index];
    struct scalar number = value->scalar;
    bool holds = number.im == 0 || dtype_is_complex(dtype);

    if (dtype_is_computing(dtype)) {
        if ((double)value->whole == number.re && fabs(number.re) > 0x1p53 &&
            fabs(number.re) < 0x1p64)
            number.re = dtype_from_integer(dtype, value->whole);
        dtype_store(dtype, element, number);

        struct scalar stored = dtype_load(dtype, element);

        holds &= !isinf(stored.re) == !isinf(number.re) && !isinf(stored.im) == !isinf(number.im);
    } else {
        dtype_store_integer(dtype, element, value->whole);
        holds &=
            (double)value->whole == number.re && dtype_load_integer(dtype, element) == value->whole;
    }
    if (holds)
        return STATUS_OK;
    return FAIL_AT(STATUS_INVALID_ARGUMENT, call->op->params[index].name,
                   "%s is %.15g%s, which %s cannot hold", call->op->params[index].name, number.re,
                   number.im != 0 ? " with an imaginary part" : "", dtype_names[dtype]);
}

void notes_warn(struct notes *notes, const char *code, const char *format, ...)
{
    va_list args;

    if (notes->warning_count == MAX_WARNINGS)
        return;

    struct warning *warning = &notes->warnings[notes->warning_count++];

    warning->code = code;
    va_start(args, format);
    vsnprintf(warning->detail, sizeof warning->detail, format, args);
    va_end(args);
}

enum status call_plan_view(struct call *call, const struct tensor *view)
{
    call->is_view = !call->operand->densifies;
    call->view = *view;
    call->view.sparse = false; /* it is a view of the dense matrix */
    /* Operations may rely on a packed tensor's strides even along axes of length 1. */
    if (tensor_is_packed(&call->view, ORDER_C))
        tensor_pack(&call->view, ORDER_C);
    else if (tensor_is_packed(&call->view, ORDER_F))
        tensor_pack(&call->view, ORDER_F);
    return tensor_init(call->out, view->dtype, view->rank, view->shape);
}

enum status call_copy_view(struct ctx *ctx, struct call *call)
{
    struct tensor out = *call->out;

    TRY(call->op->plan(call)); /* again, since a sparse input has been made dense meanwhile */
    return ctx_copy(ctx, &out, &call->view, false);
}
