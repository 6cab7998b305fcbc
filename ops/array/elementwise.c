/* The element-wise operations: those of the table of functions, and where, clip and astype. */
#include "ops/entries.h"
#include "ops/promotion.h"

#include <inttypes.h>

enum { A, B };

/* How a function of the table chooses its types. */
enum typing {
    ARITHMETIC,    /* by the call's rule, but float64 for integers if it has no formula for them */
    REFUSES_BOOLS, /* the same, and so are the next two */
    WIDENS_BOOLS,  /* to int8 */
    GIVES_REAL,
    SELECTION,
    EQUALITY,
    ORDERING,
    TEST, /* takes its input as it is, and gives bool */
    LOGIC /* takes and gives bool */
};

static const enum typing typings[MAP_COUNT] = {
#define OPERATION(id, name, arity, typing, ...) [MAP_##id] = (typing),
#define FUNCTION(...)
#include "core/expression/functions.h"
};

/* Describes the result, whose shape is that of all the inputs broadcast together. */
static enum status plan_result(struct call *call, enum dtype dtype)
{
    struct tensor all = call->in[0];

    for (int i = 1; i < call->input_count; i++) {
        struct tensor own = call->in[i], before = all;

        if (!tensor_broadcast_pair(&all, &own, 0))
            return FAIL_AT(STATUS_SHAPE_MISMATCH, call->op->inputs[i].name,
                           "%s %s and %s %s do not broadcast: counted from the last, each pair of "
                           "lengths must be equal or hold a 1",
                           i > 1 ? "the other inputs'" : call->op->inputs[0].name,
                           tensor_shape_text(&before).text, call->op->inputs[i].name,
                           tensor_shape_text(&call->in[i]).text);
    }
    TRY(tensor_init(call->out, dtype, all.rank, all.shape));
    call->work = element_work(call->out);
    return STATUS_OK;
}

/*
 * Has the inputs from `first` on rounded to a type, and computed in it. But under `floating`, one
 * that may be out of its range stays float64, and then so does the computation.
 */
static enum status plan_operands(struct call *call, int first, enum dtype dtype)
{
    call->dtype = dtype;
    for (int i = first; i < call->input_count; i++) {
        call->operand[i].dtype = dtype;
        if (call->is_standard || !dtype_is_computing(dtype))
            TRY(require_untyped_to_fit(call, i, dtype));
        else if (call->operand[i].given && !input_fits(call, i, dtype))
            call->dtype = call->operand[i].dtype = dtype_promote(dtype, DTYPE_FLOAT64);
    }
    return STATUS_OK;
}

static enum status refuse_for_bits(const struct call *call)
{
    for (int i = 0; i < call->input_count; i++)
        if (dtype_is_computing(call->in[i].dtype))
            return FAIL_AT(STATUS_INVALID_ARGUMENT, call->op->inputs[i].name,
                           "%s is %s, and %s takes integers and bools; astype converts it",
                           call->op->inputs[i].name, dtype_names[call->in[i].dtype],
                           call->op->name);
    return FAIL_AT(STATUS_INVALID_ARGUMENT, "b",
                   "no integer type holds both %s and %s; convert one with astype",
                   dtype_names[call->in[A].dtype], dtype_names[call->in[B].dtype]);
}

static enum status plan_arithmetic(struct call *call, enum map_function function)
{
    enum typing typing = typings[function];
    bool takes_reals = map_takes(function, DTYPE_FLOAT64);
    enum dtype dtype = call->dtype;

    if (typing == SELECTION)
        dtype = promote_selected(call, 0, false);
    else if (!takes_reals || (call->is_standard && map_takes(function, DTYPE_INT64)))
        dtype = promote_standard(call, 0);
    if (!takes_reals && dtype_is_computing(dtype))
        return refuse_for_bits(call);
    if (dtype == DTYPE_BOOL && typing == REFUSES_BOOLS)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, call->op->inputs[0].name,
                       "%s takes no bools; use a logical function, or convert them with astype",
                       call->op->name);
    if (dtype == DTYPE_BOOL && typing == WIDENS_BOOLS)
        dtype = DTYPE_INT8;
    TRY(plan_operands(call, 0, dtype));
    if (function == MAP_NEXTAFTER) /* a step in a wider type would be rounded away */
        call->dtype = dtype;
    return plan_result(call, typing == GIVES_REAL ? dtype_real(dtype) : dtype);
}

static enum status plan_function(struct call *call)
{
    enum map_function function = call->op->variant;
    enum typing typing = typings[function];

    if (typing == ORDERING ||
        (!map_takes(function, DTYPE_COMPLEX128) && map_takes(function, DTYPE_FLOAT64)))
        TRY(require_real(call));
    if (typing <= SELECTION)
        return plan_arithmetic(call, function);
    call->dtype = typing == LOGIC  ? DTYPE_BOOL
                  : typing == TEST ? call->in[A].dtype
                                   : promote_compared(call);
    if (typing <= ORDERING && compares_split(call))
        for (int i = A; i <= B; i++)
            call->operand[i].dtype = call->in[i].dtype;
    return plan_result(call, DTYPE_BOOL);
}

/* An integer to a negative power is no integer. */
static enum status validate_power(struct ctx *ctx, const struct call *call)
{
    const struct operand *exponent = &call->operand[B];
    struct tensor least;
    int64_t value = (int64_t)exponent->literal.lowest;

    if (dtype_is_computing(call->dtype) || dtype_traits[call->in[B].dtype].kind != KIND_SIGNED ||
        tensor_count(call->out) == 0)
        return STATUS_OK;
    if (!exponent->literal.known) {
        struct expression e = {0};

        TRY(ctx_tensor(ctx, &least, DTYPE_INT64, 0, NULL));
        TRY(array_reduce_terms(ctx, (struct reduction){REDUCE_MIN, call->in[B], .out = least}, &e,
                               call_read(call, &e, B), ALL_AXES));
        TRY(ctx_fetch(ctx, &value, &least));
    }
    if (value >= 0)
        return STATUS_OK;
    return FAIL_AT(STATUS_INVALID_ARGUMENT, "b",
                   "b has %" PRId64 ", and an integer cannot be raised to a negative power; give "
                   "either input a floating type",
                   value);
}

static int express_function(const struct call *call, struct expression *e)
{
    enum map_function function = call->op->variant;

    if (typings[function] == EQUALITY || typings[function] == ORDERING) {
        int a = read_compared(call, e, A), b = read_compared(call, e, B);

        return expression_apply(e, function, compares_split(call) ? DTYPE_COMPLEX128 : call->dtype,
                                a, b);
    }

    int a = call_read(call, e, A);
    bool has_real_power =
        function == MAP_POW && call->operand[B].is_constant && !dtype_is_complex(call->dtype);
    double power = has_real_power ? dtype_load(call->in[B].dtype, call->operand[B].element).re : 0;

    /* These are quicker as products, and exact wherever the type holds the result. */
    if (power == 2)
        return expression_apply(e, MAP_SQUARE, call->dtype, a, a);
    if (power == 3 && call->dtype == DTYPE_FLOAT32)
        return expression_apply(e, MAP_MULTIPLY, call->dtype, a,
                                expression_apply(e, MAP_SQUARE, call->dtype, a, a));

    int b = map_arity(function) > 1 ? call_read(call, e, B) : a;

    return expression_apply(e, function, call->dtype, a, b);
}

#define ELEMENTWISE(planner, builder)                                                              \
    .plan = (planner), .express = (builder), .run = call_evaluate, .takes_expressions = true,      \
    .takes_strides = true, .allows_zero_copy = true

#define KEEPS_SPARSE(f)                                                                            \
    ((f) == MAP_ADD || (f) == MAP_SUBTRACT || (f) == MAP_MULTIPLY || (f) == MAP_DIVIDE ||          \
     (f) == MAP_NEGATIVE || (f) == MAP_ABS || (f) == MAP_CONJ)

#define PORTS_1                                                                                    \
    .inputs = {{"x", .doc = "Any shape"}}, .outputs = {{"result", .doc = "The same shape"}}
#define PORTS_2                                                                                    \
    .inputs = {{"a", .doc = "Any shape"}, {"b", .doc = "Broadcasts with a"}},                      \
    .outputs = {{"result", .doc = "Their common shape"}}

/* An example's operands are JSON, in parentheses. Only the last has no commas of its own. */
#define TEXT(...) #__VA_ARGS__
#define EXAMPLE_1(...) "{\"x\": " TEXT(__VA_ARGS__) "}"
#define EXAMPLE_2(first, second, b) "{\"a\": " TEXT(first, second) ", \"b\": " TEXT(b) "}"

const struct op ops_functions[] = {
#define OPERATION(id, op_name, arity, typing, about, operands, result, ...)                        \
    {.name = (op_name),                                                                            \
     .summary = (about),                                                                           \
     .variant = MAP_##id,                                                                          \
     PORTS_##arity,                                                                                \
     ELEMENTWISE(plan_function, express_function),                                                 \
     .choose_sparse = KEEPS_SPARSE(MAP_##id) ? sparse_elementwise : NULL,                          \
     .validate = MAP_##id == MAP_POW ? validate_power : NULL,                                      \
     .reading = READ_WHOLE,                                                                        \
     .example = EXAMPLE_##arity operands,                                                          \
     .example_result = TEXT result},
#define FUNCTION(...)
#include "core/expression/functions.h"
    {.name = NULL},
};

enum { CONDITION, IF_TRUE, IF_FALSE };

static enum status plan_where(struct call *call)
{
    enum dtype dtype = promote_selected(call, IF_TRUE, true);

    call->operand[CONDITION].dtype = DTYPE_BOOL;
    TRY(plan_operands(call, IF_TRUE, dtype));
    return plan_result(call, dtype);
}

static int express_where(const struct call *call, struct expression *e)
{
    int condition = call_read(call, e, CONDITION), a = call_read(call, e, IF_TRUE);
    int b = call_read(call, e, IF_FALSE);

    return expression_apply_3(e, MAP_COPY_WHERE, call->dtype, condition, a, b);
}

enum { X, LEAST, MOST };

/* The result has the type of x, unless a bound is floating and x is not. */
static enum status plan_clip(struct call *call)
{
    enum dtype dtype = call->in[X].dtype;
    bool is_promoted = call->operand[X].untyped;

    TRY(require_real(call));
    for (int i = LEAST; i <= MOST; i++)
        is_promoted |= call->operand[i].given && dtype_is_computing(call->in[i].dtype) &&
                       !dtype_is_computing(dtype);
    if (is_promoted) {
        dtype = promote_selected(call, X, true);
        TRY(plan_operands(call, X, dtype));
        return plan_result(call, dtype);
    }
    /* A bound is cast when it is applied, so one that is out of range saturates. */
    call->dtype = dtype;
    for (int i = LEAST; i <= MOST; i++) {
        const struct literal *bound = &call->operand[i].literal;

        call->operand[i].dtype =
            input_fits(call, i, dtype) && call->operand[i].untyped ? dtype : call->in[i].dtype;
        if (!dtype_is_computing(dtype) && (i == LEAST ? bound->highest > dtype_highest(dtype)
                                                      : bound->lowest < dtype_lowest(dtype)))
            TRY(require_untyped_to_fit(call, i, dtype));
    }
    return plan_result(call, dtype);
}

static int express_clip(const struct call *call, struct expression *e)
{
    int x = call_read(call, e, X);

    for (int i = LEAST; i <= MOST; i++) {
        if (!call->operand[i].given)
            continue;

        enum dtype own = call->operand[i].dtype;
        int bound = call_read(call, e, i);

        if (call->dtype == DTYPE_BOOL) /* a cast would make a negative bound true */
            bound = expression_apply(e, MAP_GREATER, own, bound, expression_number(e, own, 0));
        x = expression_apply(e, i == LEAST ? MAP_MAXIMUM : MAP_MINIMUM, call->dtype, x, bound);
    }
    return x;
}

enum { DTYPE, ROUNDING };
enum { NEAREST, TRUNCATE };

static const char *const roundings[] = {"nearest", "truncate", NULL};

static enum status plan_astype(struct call *call)
{
    call->dtype = call->in[X].dtype;
    return plan_result(call, call->param[DTYPE].integer);
}

static enum status validate_astype(struct ctx *ctx, const struct call *call)
{
    enum dtype to = call->out->dtype;

    (void)ctx;
    if (dtype_is_complex(call->dtype) && !dtype_is_complex(to) && to != DTYPE_BOOL)
        notes_warn(call->notes, "imaginary_discarded",
                   "%s keeps only the real part of %s; real does that without a warning",
                   dtype_names[to], dtype_names[call->dtype]);
    return STATUS_OK;
}

static int express_astype(const struct call *call, struct expression *e)
{
    enum dtype to = call->out->dtype;
    int x = call_read(call, e, X);

    if (call->param[ROUNDING].integer == TRUNCATE && dtype_is_computing(call->dtype) &&
        !dtype_is_computing(to) && to != DTYPE_BOOL)
        return expression_apply(e, MAP_TRUNC, dtype_widened(dtype_real(call->dtype)), x, x);
    return x;
}

const struct op ops_elementwise[] = {
    {
        .name = "where",
        .summary = "a where the condition is nonzero, and b elsewhere",
        .inputs = {{"condition", .doc = "Any shape and type"},
                   {"a", .doc = "Broadcasts with the condition"},
                   {"b", .doc = "Broadcasts with both"}},
        .outputs = {{"result", .doc = "Their common shape"}},
        ELEMENTWISE(plan_where, express_where),
        .reading = READ_WHOLE,
        .example = "{\"condition\": [true, false], \"a\": [1, 2], \"b\": 9}",
        .example_result = "[1, 9]",
    },
    {
        .name = "clip",
        .summary = "x, raised to min and then lowered to max",
        .inputs = {{"x", .doc = "Any shape, of a real type"},
                   {"min", "Broadcasts with x", .optional = true},
                   {"max", "Broadcasts with both", .optional = true}},
        .outputs = {{"result", .doc = "Their common shape"}},
        ELEMENTWISE(plan_clip, express_clip),
        .reading = READ_WHOLE,
        .example = "{\"x\": [-5, 1, 7], \"min\": 0, \"max\": 2}",
        .example_result = "[0, 1, 2]",
    },
    {
        .name = "astype",
        .summary = "x in another type, and dense unless keep_sparse is set. Integers saturate",
        .inputs = {{"x", .doc = "Any shape and type"}},
        .params = {[DTYPE] = {"dtype", PARAM_CHOICE, "The type", .choices = dtype_names,
                              .required = true},
                   [ROUNDING] = {"rounding", PARAM_CHOICE,
                                 "How a fraction becomes an integer: to the nearest, with ties to "
                                 "even, or toward 0",
                                 .choices = roundings}},
        .outputs = {{"result", .doc = "The same shape"}},
        ELEMENTWISE(plan_astype, express_astype),
        .choose_sparse = sparse_elementwise,
        .validate = validate_astype,
        .reading = READ_WHOLE,
        .example = "{\"x\": [2.5, 300], \"dtype\": \"uint8\"}",
        .example_result = "[2, 255]",
    },
    {.name = NULL},
};
