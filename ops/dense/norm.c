/* norm computes norms of vectors and matrices, as numpy.linalg.norm does. */
#include "core/util.h"
#include "ops/axes.h"
#include "ops/dense/orthogonal.h"
#include "ops/entries.h"

#include <math.h>

enum { X };
enum { ORD, AXIS, KEEPDIMS };
enum { FROBENIUS, NUCLEAR };

static const char *const order_words[] = {"fro", "nuc", NULL};

/* A norm is a reduction of the elements, of the sums along one axis, or of the singular values. */
struct method {
    enum { OF_ELEMENTS, OF_SUMS, OF_SINGULAR_VALUES } source;
    enum reduce_kind kind;
    int axes[MAX_RANK];
    unsigned set, summed; /* all of `axes`, and the one that OF_SUMS sums along */
};

static enum reduce_kind vector_kind(double ord)
{
    if (isinf(ord))
        return ord > 0 ? REDUCE_MAX_ABS : REDUCE_MIN_ABS;
    return ord == 0   ? REDUCE_NORM_0
           : ord == 1 ? REDUCE_NORM_1
           : ord == 2 ? REDUCE_NORM_2
                      : REDUCE_NORM_P;
}

static enum status choose_for_matrices(const struct param_value *ord, struct method *method)
{
    double size = fabs(ord->scalar.re);

    if (ord->is_choice) {
        method->source = ord->integer == NUCLEAR ? OF_SINGULAR_VALUES : OF_ELEMENTS;
        method->kind = ord->integer == NUCLEAR ? REDUCE_NORM_1 : REDUCE_NORM_2;
        return STATUS_OK;
    }
    if (size != 1 && size != 2 && !isinf(size))
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "ord",
                       "ord is %g, and a matrix norm's must be fro, nuc, ±1, ±2 or ±Infinity; one "
                       "axis gives norms of vectors",
                       ord->scalar.re);
    method->source = size == 2 ? OF_SINGULAR_VALUES : OF_SUMS;
    if (method->source == OF_SUMS)
        method->summed = axis_bit(method->axes[isinf(size) ? 1 : 0]);
    method->kind = ord->scalar.re > 0 ? REDUCE_MAX_ABS : REDUCE_MIN_ABS;
    return STATUS_OK;
}

static enum status choose(const struct call *call, struct method *method)
{
    const struct param_value *ord = &call->param[ORD], *axis = &call->param[AXIS];
    int count = axis->given ? axis->axes : call->in[X].rank;

    *method = (struct method){OF_ELEMENTS, REDUCE_NORM_2, .axes = {0, 1}};
    TRY(axes_check(call, AXIS, method->axes, &method->set));
    if (!ord->given && !axis->given)
        return STATUS_OK;
    if (count != 1 && count != 2)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "axis",
                       "this norm of x %s would be over %d axes; give one axis for vectors, or two "
                       "for matrices",
                       tensor_shape_text(&call->in[X]).text, count);
    if (!ord->given)
        return STATUS_OK;
    if (count == 2)
        return choose_for_matrices(ord, method);
    if (ord->is_choice)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "ord",
                       "%s is a norm of matrices, and needs two axes", order_words[ord->integer]);
    method->kind = vector_kind(ord->scalar.re);
    return STATUS_OK;
}

static enum status plan_norm(struct call *call)
{
    const struct tensor *x = &call->in[X];
    struct method method;

    TRY(choose(call, &method));
    if (method.kind == REDUCE_MIN_ABS)
        TRY(axes_require_elements(call, method.set & ~method.summed, "least element"));
    TRY(axes_plan_reduced(call, dtype_real(call->dtype), method.set,
                          call->param[KEEPDIMS].integer));
    call->takes_expressions = method.source != OF_SINGULAR_VALUES;
    if (method.source == OF_SINGULAR_VALUES)
        call->work *= svd_work_factor(SVD_NO_VECTORS) *
                      (double)min_i64(x->shape[method.axes[0]], x->shape[method.axes[1]]);
    return STATUS_OK;
}

static enum status reduce_singular_values(struct ctx *ctx, const struct call *call,
                                          const struct method *method)
{
    int first = method->axes[0], second = method->axes[1];
    struct tensor matrices = tensor_with_last(&call->in[X], first);
    struct tensor out = stack_of_output(&call->out[0], 0), reduced;
    struct svd svd;

    matrices = tensor_with_last(&matrices, second - (second > first));
    if (tensor_count(&matrices) == 0)
        return ctx_zero(ctx, &out);
    TRY(require_finite(ctx, &call->in[X], PART_ALL, "x"));
    if (dtype_is_half(matrices.dtype))
        TRY(ctx_clone(ctx, &matrices, DTYPE_FLOAT32, ORDER_C, false));
    TRY(svd_compute(ctx, &svd, &matrices, SVD_NO_VECTORS));
    TRY(array_reduced(ctx, method->kind, &reduced, DTYPE_FLOAT64, &svd.s, axis_bit(1)));
    out = tensor_with_axis(&out, 1);
    return array_map(ctx, MAP_DIVIDE, &out, &reduced, &svd.scales);
}

static enum status run_norm(struct ctx *ctx, struct call *call)
{
    struct reduction reduction = {
        .x = call->in[X], .out = call->out[0], .power = call->param[ORD].scalar.re};
    struct expression e = {0};
    struct method method;

    TRY(choose(call, &method));
    if (method.source == OF_SINGULAR_VALUES)
        return reduce_singular_values(ctx, call, &method);
    reduction.kind = method.kind;
    if (method.source != OF_SUMS)
        return array_reduce_terms(ctx, reduction, &e, call_read(call, &e, X), method.set);
    TRY(array_for_reduced(ctx, &reduction.x, DTYPE_FLOAT64, &call->in[X], method.summed));
    TRY(array_reduce_terms(ctx, (struct reduction){REDUCE_NORM_1, call->in[X], .out = reduction.x},
                           &e, call_read(call, &e, X), method.summed));
    return array_reduce_with(ctx, reduction, method.set);
}

/* hypot lets an infinity hide a NaN. The largest magnitude does not, and is otherwise no greater.
 */
static enum status find_lengths(struct ctx *ctx, struct entries magnitudes, int axis,
                                const struct tensor *out)
{
    struct tensor largest;

    TRY(ctx_tensor(ctx, &largest, out->dtype, out->rank, out->shape));
    TRY(entries_reduce(ctx, magnitudes, axis, MAP_HYPOT, out));
    TRY(entries_reduce(ctx, magnitudes, axis, MAP_MAXIMUM, &largest));
    return array_map(ctx, MAP_MAXIMUM, out, out, &largest);
}

static enum status run_sparse_norm(struct ctx *ctx, struct call *call)
{
    struct tensor whole = tensor_reshaped(call->out, 0, NULL), sums;
    struct expression e = {0};
    struct method method;
    struct entries list;

    TRY(choose(call, &method));
    TRY(entries_of(ctx, &list, &call->in[X]));

    int x = expression_cast(&e, expression_load(&e, &list.values), call->dtype);

    TRY(vector_evaluate(ctx, &list.values, entries_count(&list), &e,
                        expression_apply(&e, MAP_ABS, entries_wide(call->dtype), x, x)));
    if (method.set == axis_bit(0) || method.set == axis_bit(1))
        return method.kind == REDUCE_NORM_2
                   ? find_lengths(ctx, list, method.axes[0], call->out)
                   : entries_reduce(ctx, list, method.axes[0],
                                    method.kind == REDUCE_NORM_1 ? MAP_ADD : MAP_MAXIMUM,
                                    call->out);
    if (method.source == OF_ELEMENTS)
        return array_reduce(ctx, method.kind, &whole, &list.values, ALL_AXES);
    TRY(array_for_reduced(ctx, &sums, DTYPE_FLOAT64, &call->in[X], method.summed));
    TRY(entries_reduce(ctx, list, method.summed == axis_bit(1), MAP_ADD, &sums));
    return array_reduce(ctx, method.kind, &whole, &sums, ALL_AXES);
}

static const struct sparse_form *sparse_norm(struct call *call)
{
    static const struct sparse_form form = {.run = run_sparse_norm};
    struct method method;

    if (!call->in[X].sparse || choose(call, &method) != STATUS_OK ||
        method.source == OF_SINGULAR_VALUES)
        return NULL;
    return method.source == OF_SUMS || method.kind == REDUCE_NORM_1 ||
                   method.kind == REDUCE_NORM_2 || method.kind == REDUCE_MAX_ABS
               ? &form
               : NULL;
}

const struct op op_norm = {
    .name = "norm",
    .summary = "Norms of vectors or matrices, as numpy.linalg.norm",
    .inputs = {[X] = {"x", .doc = "Any shape"}},
    .params = {[ORD] = {"ord", PARAM_ORDER,
                        "Any number for vectors; fro, nuc, ±1, ±2 or ±Infinity for matrices. By "
                        "default the square root of the sum of squares",
                        .choices = order_words, .no_default = true},
               [AXIS] = {"axis", PARAM_INTEGERS,
                         "One for vectors, two for matrices; by default all", AXIS_RANGE,
                         .no_default = true},
               [KEEPDIMS] = {"keepdims", PARAM_BOOL, .doc = "Keep those axes, with length 1"}},
    .outputs = {{"result", .doc = "The other axes of x; real"}},
    .plan = plan_norm,
    .choose_sparse = sparse_norm,
    .run = run_norm,
    .takes_expressions = true,
    .takes_strides = true,
    .example = "{\"x\": [[3, 4], [5, 12]], \"axis\": 1}",
    .example_result = "[5, 13]",
};
