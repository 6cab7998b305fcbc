/* The operations that have no input: full, arange, eye and random. */
#include "core/util.h"
#include "ops/entries.h"

#include <math.h>
#include <string.h>

enum { SHAPE, DTYPE, VALUE, DISTRIBUTION = VALUE, SEED };
enum { NORMAL, UNIFORM };

static const char *const distributions[] = {"normal", "uniform", NULL};

static enum status plan_shape(struct call *call, enum dtype dtype)
{
    const struct param_value *given = &call->param[SHAPE];
    int64_t shape[MAX_RANK] = {0};

    for (int i = 0; i < given->axes; i++)
        shape[i] = given->pairs[i][0];
    TRY(error_within("shape", tensor_init(&call->out[0], dtype, given->axes, shape)));
    call->work = (double)tensor_count(&call->out[0]);
    return STATUS_OK;
}

static enum status plan_full(struct call *call)
{
    _Alignas(DTYPE_MAX_SIZE) char element[DTYPE_MAX_SIZE];

    TRY(param_element(call, VALUE, call->param[DTYPE].integer, element));
    return plan_shape(call, call->param[DTYPE].integer);
}

static enum status run_full(struct ctx *ctx, struct call *call)
{
    _Alignas(DTYPE_MAX_SIZE) char element[DTYPE_MAX_SIZE];
    struct expression e = {0};

    TRY(param_element(call, VALUE, call->out->dtype, element));
    return ctx_evaluate(ctx, call->out, &e, expression_constant(&e, call->out->dtype, element));
}

enum { START, STOP, STEP, RANGE_DTYPE };

/* Returns whether a parameter is a whole number that 64 bits hold, or nearly. */
static bool is_whole(const struct param_value *value)
{
    return (double)value->whole == value->scalar.re && fabs(value->scalar.re) <= 0x1p64;
}

static bool is_whole_range(const struct call *call)
{
    return is_whole(&call->param[START]) && is_whole(&call->param[STOP]) &&
           is_whole(&call->param[STEP]);
}

/* Fails if the type cannot hold the first or the last element. */
static enum status check_ends(const struct call *call, enum dtype dtype, int64_t count)
{
    const struct param_value *start = &call->param[START], *step = &call->param[STEP];

    if (!dtype_is_computing(dtype) && !(is_whole(start) && is_whole(step)))
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "dtype",
                       "%s needs a start and a step that are whole numbers", dtype_names[dtype]);
    for (int end = 0; end < 2 && count > 0; end++) {
        double number = start->scalar.re + (double)(end * (count - 1)) * step->scalar.re;
        wide_int whole =
            dtype_is_computing(dtype) ? 0 : start->whole + (end ? step->whole * (count - 1) : 0);

        if (dtype_is_computing(dtype) ? fabs(number) > dtype_largest(dtype)
                                      : whole < dtype_lowest(dtype) || whole > dtype_highest(dtype))
            return FAIL_AT(STATUS_INVALID_ARGUMENT, end ? "stop" : "start",
                           "the range has %.17g, which %s cannot hold", number, dtype_names[dtype]);
    }
    return STATUS_OK;
}

static enum status plan_arange(struct call *call)
{
    struct param_value *start = &call->param[START], *stop = &call->param[STOP],
                       *step = &call->param[STEP];

    step->whole = step->given ? step->whole : 1;
    if (step->scalar.re == 0)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "step", "step is 0, so the range would never end");

    double count = ceil((stop->scalar.re - start->scalar.re) / step->scalar.re);
    enum dtype dtype = is_whole_range(call) ? DTYPE_INT64 : DTYPE_FLOAT64;

    if (is_whole_range(call)) {
        wide_int whole_count =
            (stop->whole - start->whole + step->whole - (step->whole < 0 ? -1 : 1)) / step->whole;

        count = (double)whole_count;
    }
    if (count > (double)MAX_ELEMENTS)
        return FAIL_AT(STATUS_TOO_LARGE, "stop",
                       "the range has %.3g elements, and a tensor at most 2^52", count);
    dtype = call->param[RANGE_DTYPE].given ? DTYPE_INT8 + call->param[RANGE_DTYPE].integer : dtype;
    call->work = fmax(count, 0);
    TRY(check_ends(call, dtype, (int64_t)call->work));
    return tensor_init(call->out, dtype, 1, (int64_t[]){(int64_t)call->work});
}

static enum status run_arange(struct ctx *ctx, struct call *call)
{
    bool is_integer = !dtype_is_computing(call->out->dtype);
    enum dtype dtype = is_integer ? DTYPE_INT64 : DTYPE_FLOAT64;
    const struct param_value *start = &call->param[START], *step = &call->param[STEP];
    /* 64 bits that wrap give the right bits of a uint64 too. */
    int64_t first = (int64_t)start->whole, distance = (int64_t)step->whole;
    struct tensor places = *call->out;
    struct expression e = {0};

    places.dtype = DTYPE_INT64;

    int x = expression_offset(&e, &places);

    x = expression_apply(
        &e, MAP_MULTIPLY, dtype, x,
        expression_constant(&e, dtype, is_integer ? (void *)&distance : &step->scalar.re));
    x = expression_apply(
        &e, MAP_ADD, dtype, x,
        expression_constant(&e, dtype, is_integer ? (void *)&first : &start->scalar.re));
    return ctx_evaluate(ctx, call->out, &e, expression_wrap(&e, x, call->out->dtype));
}

static enum status plan_eye(struct call *call)
{
    struct param_value *shape = &call->param[SHAPE];

    if (shape->axes == 0)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "shape",
                       "eye needs a shape […, m, n], or one length for a square");
    if (shape->axes == 1)
        shape->pairs[shape->axes++][0] = shape->pairs[0][0];
    return plan_shape(call, call->param[DTYPE].integer);
}

static enum status run_sparse_eye(struct ctx *ctx, struct call *call)
{
    const struct tensor *out = call->out;
    struct entries list = {out->shape[0], .columns = out->shape[1]};
    struct expression keys = {0}, ones = {0};
    int place = expression_count_up(&keys, out->entries);

    TRY(vector_evaluate(ctx, &list.keys, out->entries, &keys,
                        expression_with_whole(&keys, MAP_MULTIPLY, place, list.columns + 1)));
    TRY(vector_evaluate(ctx, &list.values, out->entries, &ones,
                        expression_number(&ones, out->dtype, 1)));
    return entries_write(ctx, &list, out);
}

static const struct sparse_form *sparse_eye(struct call *call)
{
    static const struct sparse_form form = {.run = run_sparse_eye};

    if (!call->keeps_sparse || call->out->rank != 2)
        return NULL;
    call->out->sparse = true;
    call->out->entries = min_i64(call->out->shape[0], call->out->shape[1]);
    return &form;
}

static enum status run_eye(struct ctx *ctx, struct call *call)
{
    return array_identity(ctx, &call->out[0]);
}

static enum status plan_random(struct call *call)
{
    return plan_shape(call, DTYPE_FIRST_COMPUTING + call->param[DTYPE].integer);
}

static enum status run_random(struct ctx *ctx, struct call *call)
{
    const struct tensor *out = &call->out[0];
    struct generator generator = {
        call->param[DISTRIBUTION].integer == UNIFORM ? GENERATE_UNIFORM : GENERATE_NORMAL,
        *out,
        .seed = call->param[SEED].given ? (uint64_t)call->param[SEED].integer : call->seed,
        .width = dtype_traits[out->dtype].digits, /* so that none rounds up to 1 */
        .count = tensor_count(out),
    };

    memcpy(generator.passes, call->passes, sizeof generator.passes);
    return generator.count ? ctx->backend->math.generate(ctx, &generator) : STATUS_OK;
}

#define SHAPE_PARAM(about) "shape", PARAM_INTEGERS, about, .max = MAX_ELEMENTS, .required = true
#define DTYPE_PARAM(first)                                                                         \
    "dtype", PARAM_CHOICE, "The result's type", .choices = dtype_names + (first),                  \
                                                .default_value.re = DTYPE_FLOAT64 - (first)

const struct op ops_create[] = {
    {
        .name = "full",
        .summary = "A tensor with one value everywhere",
        .params = {[SHAPE] = {SHAPE_PARAM("The result's shape")},
                   [DTYPE] = {DTYPE_PARAM(DTYPE_BOOL)},
                   [VALUE] = {"value", PARAM_ELEMENT, .doc = "The value"}},
        .outputs = {{"result", .doc = "The tensor"}},
        .plan = plan_full,
        .run = run_full,
        .example = "{\"shape\": [2], \"value\": 7, \"encoding\": \"list\"}",
        .example_result = "[7, 7]",
    },
    {
        .name = "arange",
        .summary = "Evenly spaced numbers from start up to, but not including, stop",
        .params = {[START] = {"start", PARAM_NUMBER, .doc = "The first number"},
                   [STOP] = {"stop", PARAM_NUMBER, "The end", .required = true},
                   [STEP] = {"step", PARAM_NUMBER, "The difference between neighbours",
                             .default_value = {1, 0}},
                   [RANGE_DTYPE] =
                       {"dtype", PARAM_CHOICE,
                        "The result's type; by default int64 if all three are whole, else float64",
                        .choices = dtype_names + DTYPE_INT8, .no_default = true}},
        .outputs = {{"result", .doc = "A vector"}},
        .plan = plan_arange,
        .run = run_arange,
        .example = "{\"start\": 1, \"stop\": 8, \"step\": 3, \"encoding\": \"list\"}",
        .example_result = "[1, 4, 7]",
    },
    {
        .name = "eye",
        .summary = "Ones on the diagonal of the last two axes, and zeros elsewhere",
        .params = {[SHAPE] = {SHAPE_PARAM("[…, m, n], or one length for a square")},
                   [DTYPE] = {DTYPE_PARAM(DTYPE_BOOL)}},
        .outputs = {{"result", .doc = "The matrix, or a stack of them"}},
        .plan = plan_eye,
        .choose_sparse = sparse_eye,
        .run = run_eye,
        .example = "{\"shape\": [2, 3], \"encoding\": \"list\"}",
        .example_result = "[[1, 0, 0], [0, 1, 0]]",
    },
    {
        .name = "random",
        .summary = "Random numbers; a seed gives the same ones, to rounding, on every backend",
        .params = {[SHAPE] = {SHAPE_PARAM("The result's shape")},
                   [DTYPE] = {DTYPE_PARAM(DTYPE_FIRST_COMPUTING)},
                   [DISTRIBUTION] = {"distribution", PARAM_CHOICE,
                                     "Standard normal, or uniform in [0, 1)",
                                     .choices = distributions},
                   [SEED] = {"seed", PARAM_INTEGER, "By default a new one each time",
                             .min = INT64_MIN, .max = INT64_MAX, .no_default = true}},
        .outputs = {{"result", .doc = "The numbers"}},
        .plan = plan_random,
        .run = run_random,
        .is_random = true,
        .example =
            "{\"shape\": [2], \"distribution\": \"uniform\", \"seed\": 0, \"encoding\": \"list\"}",
        .example_result = "[0.8833108082136426, 0.026433771592597743]",
    },
    {.name = NULL},
};
