/*
 * lstsq finds least-squares solutions of minimum norm. If a matrix's scaled columns are independent
 * it uses QR, which their scales do not disturb, and else the SVD with NumPy's cut-off. Like NumPy
 * it works in double precision, or a long float32 fit could not tell rank from rounding.
 */
#include "core/util.h"
#include "ops/dense/orthogonal.h"
#include "ops/product.h"

#include <math.h>

enum { A, B };
enum { RTOL };
enum { RESULT, RANK, RESIDUAL };

/* Refinement does not use BLAS, so for more columns than this it would dominate the cost. */
enum { MOST_REFINED = 16 };

/* For up to this many elements of a, it costs so little that a good condition does not excuse it.
 */
enum { ALWAYS_REFINED = 1024 };

struct fit {
    const struct call *call;
    double tolerance;
    struct tensor a, b, x;  /* a is the input, with one batch axis */
    struct tensor b_scales; /* the factors by which the columns of b, and so of x, are scaled */
    struct tensor ranks;    /* int64 [batch, 1] */
};

/* The parts of a QR, of which FULL [batch, 1] is nonzero where it has full rank; and of an SVD. */
enum { Q, R, COLUMN_SCALES, FULL, PARTS };
enum { U, S, VH, MATRIX_SCALES };
enum { SOME_FULL, SOME_DEFICIENT, NEEDS_REFINING, FLAGS };

/* What a fit needs to know of a alone, and so what a loop keeps. */
struct factors {
    struct tensor parts[PARTS];
    bool flags[FLAGS];
    struct tensor spare; /* if it has data, it is scratch of a's shape */
};

typedef enum status factoring(struct ctx *ctx, const struct fit *fit, struct factors *factors);

static enum status plan_lstsq(struct call *call)
{
    const struct tensor *result = &call->out[RESULT];

    TRY(plan_matrices(call, false));
    TRY(plan_sides(call));
    plan_cubic_work(call, svd_work_factor(SVD_THIN));
    call->work += 6 * (double)tensor_count(result) * (double)tensor_rows(&call->in[A]);
    TRY(plan_per_side(call, &call->out[RESIDUAL], dtype_real(call->dtype)));
    call->dtype = dtype_promote(call->dtype, DTYPE_FLOAT64);
    return tensor_init(&call->out[RANK], DTYPE_INT64, result->rank - (call->in[B].rank > 1 ? 2 : 1),
                       result->shape);
}

/* Sets `full` [batch, 1] to be nonzero for the matrices that have full rank at `tolerance`. */
static enum status find_full_rank(struct ctx *ctx, const struct svd *svd, double tolerance,
                                  struct tensor *full)
{
    struct tensor reciprocals, ranks;

    TRY(svd_invert(ctx, svd, tolerance, &reciprocals, &ranks));
    *full = tensor_narrowed(&reciprocals, 1, reciprocals.shape[1] - 1, 1);
    return STATUS_OK;
}

/* Subtracts a·x, or aᴴ·x, from `out`. The sums have twice double precision. */
static enum status subtract_exactly(struct ctx *ctx, const struct tensor *out,
                                    const struct tensor *a, bool adjoint, const struct tensor *x)
{
    struct tensor left = adjoint ? tensor_transposed(a) : *a;
    struct reduction reduction = {REDUCE_RESIDUAL, tensor_with_axis(&left, 3),
                                  tensor_with_axis(x, 1), *out, .conjugate = adjoint};

    return array_reduce_with(ctx, reduction, axis_bit(2));
}

/*
 * Takes one step on the semi-normal equations, rᴴr·dx = aᴴ(b - a·x). That shrinks the error by the
 * condition number times epsilon, so the result hardly depends on how the factorisation rounded. It
 * works on the scaled problem, where nothing underflows.
 */
static enum status refine(struct ctx *ctx, const struct fit *fit, struct factors *qr)
{
    struct tensor *a = &qr->spare, *r = &qr->parts[R], step, residual;

    if (!a->data)
        TRY(ctx_matrices(ctx, a, r->dtype, r->shape[0], fit->a.shape[1], r->shape[1]));
    TRY(stack_clone(ctx, &residual, &fit->b));
    TRY(array_map(ctx, MAP_MULTIPLY, a, &fit->a, &qr->parts[COLUMN_SCALES]));
    TRY(subtract_exactly(ctx, &residual, a, false, &fit->x));
    TRY(ctx_matrices(ctx, &step, r->dtype, r->shape[0], r->shape[1], residual.shape[2]));
    TRY(ctx_zero(ctx, &step));
    TRY(subtract_exactly(ctx, &step, a, true, &residual));
    TRY(ctx->backend->math.trsm(ctx, r, (struct triangle){.upper = true, .adjoint = true}, &step));
    TRY(ctx->backend->math.trsm(ctx, r, (struct triangle){.upper = true}, &step));
    return array_map(ctx, MAP_SUBTRACT, &fit->x, &fit->x, &step);
}

/* Makes lower bounds [batch, 1] on the least singular value over the largest, from Frobenius norms.
 */
static enum status bound_rcond(struct ctx *ctx, const struct tensor *r, struct tensor *bounds)
{
    struct tensor inverse, norms;

    TRY(ctx_matrices(ctx, &inverse, r->dtype, r->shape[0], r->shape[1], r->shape[2]));
    TRY(array_identity(ctx, &inverse));
    TRY(ctx->backend->math.trsm(ctx, r, (struct triangle){.upper = true}, &inverse));
    TRY(array_reduced(ctx, REDUCE_NORM_2, &norms, DTYPE_FLOAT64, r, WHOLE_MATRICES));
    TRY(array_reduced(ctx, REDUCE_NORM_2, bounds, DTYPE_FLOAT64, &inverse, WHOLE_MATRICES));

    struct expression e = {0};
    int product = expression_apply(&e, MAP_MULTIPLY, DTYPE_FLOAT64, expression_load(&e, &norms),
                                   expression_load(&e, bounds));

    TRY(ctx_evaluate(ctx, bounds, &e,
                     expression_apply(&e, MAP_RECIPROCAL, DTYPE_FLOAT64, product, product)));
    *bounds = tensor_picked(bounds, 2, 0);
    return STATUS_OK;
}

/* Waits, and sets `any` if some bound is NaN or not above `least`. */
static enum status any_below(struct ctx *ctx, const struct tensor *bounds, double least, bool *any)
{
    struct expression e = {0};
    struct tensor above;

    TRY(ctx_tensor(ctx, &above, DTYPE_BOOL, 2, bounds->shape));
    TRY(ctx_evaluate(ctx, &above, &e,
                     expression_apply(&e, MAP_GREATER, DTYPE_FLOAT64, expression_load(&e, bounds),
                                      expression_number(&e, DTYPE_FLOAT64, least))));
    return array_any(ctx, &above, IS_ZERO, any);
}

static enum status factor_by_qr(struct ctx *ctx, const struct fit *fit, struct factors *factors)
{
    /* The margin covers the rounding errors of the inverse. */
    double sure = 4 * fit->tolerance, well_conditioned = pow(dtype_epsilon(fit->a.dtype), 0.25);
    struct tensor r, *full = &factors->parts[FULL];
    bool *flags = factors->flags, is_in_doubt = false;
    int64_t n = fit->a.shape[2];
    struct svd svd;
    struct qr qr;

    TRY(qr_compute(ctx, &qr, &fit->a, n));
    TRY(ctx_matrices(ctx, &r, fit->a.dtype, fit->a.shape[0], n, n));
    TRY(stack_triangle(ctx, &r, &qr.reflected, true));
    *factors = (struct factors){{qr.q, r, qr.scales}, {[SOME_FULL] = true}, qr.reflected};
    TRY(bound_rcond(ctx, &r, full));
    TRY(any_below(ctx, full, fmax(sure, well_conditioned), &flags[NEEDS_REFINING]));
    if (flags[NEEDS_REFINING])
        TRY(any_below(ctx, full, sure, &is_in_doubt));
    if (!is_in_doubt)
        return STATUS_OK;
    TRY(svd_compute(ctx, &svd, &r, SVD_NO_VECTORS));
    TRY(find_full_rank(ctx, &svd, fit->tolerance, full));
    TRY(array_any(ctx, full, IS_NONZERO, &flags[SOME_FULL]));
    return array_any(ctx, full, IS_ZERO, &flags[SOME_DEFICIENT]);
}

static enum status factor_by_svd(struct ctx *ctx, const struct fit *fit, struct factors *factors)
{
    struct svd svd;

    TRY(svd_compute(ctx, &svd, &fit->a, SVD_THIN));
    *factors = (struct factors){.parts = {svd.u, svd.s, svd.vh, svd.scales}};
    return STATUS_OK;
}

/* Factors a, unless a loop has kept its factors. The parts arrive as the layouts to keep them in.
 */
static enum status factor_once(struct ctx *ctx, const struct fit *fit, enum derivation kind,
                               factoring *factor, struct factors *factors)
{
    void *origin = loop_origin(&fit->call->operand[A]);
    int key = derived_key(kind, fit->call->out[RESULT].dtype);
    double began = clock_now();
    struct derived *kept;
    struct factors fresh;

    if (!origin)
        return factor(ctx, fit, factors);
    TRY(ctx_derived(ctx, origin, key, factors->parts, PARTS, &kept));
    if (!kept->filled) {
        TRY(factor(ctx, fit, &fresh));
        for (int i = 0; i < PARTS; i++)
            TRY(ctx_copy(ctx, &factors->parts[i], &fresh.parts[i], false));
        for (int i = 0; i < FLAGS; i++)
            kept->facts[i] = fresh.flags[i];
        kept->cost = clock_now() - began;
        kept->filled = true;
    }
    for (int i = 0; i < FLAGS; i++)
        factors->flags[i] = kept->facts[i] != 0;
    return STATUS_OK;
}

static struct tensor numbers_layout(int64_t batch, int64_t count)
{
    return (struct tensor){DTYPE_FLOAT64, 2, {batch, count}, .stride = {count, 1}};
}

static enum status fit_by_qr(struct ctx *ctx, struct fit *fit, struct factors *qr)
{
    int64_t batch = fit->a.shape[0], m = fit->a.shape[1], n = fit->a.shape[2];
    struct cleanup before = ctx->scratch;

    *qr = (struct factors){
        .parts = {stack_layout(fit->a.dtype, batch, m, n), stack_layout(fit->a.dtype, batch, n, n),
                  stack_layout(DTYPE_FLOAT64, batch, 1, n), numbers_layout(batch, 1)}};
    TRY(factor_once(ctx, fit, DERIVED_QR, factor_by_qr, qr));
    if (!qr->flags[SOME_FULL] && qr->spare.data)
        return ctx_rewind(ctx, before);
    if (!qr->flags[SOME_FULL] || tensor_count(&fit->x) == 0)
        return STATUS_OK;
    TRY(product(ctx, &fit->x, &qr->parts[Q], true, &fit->b));
    TRY(ctx->backend->math.trsm(ctx, &qr->parts[R], (struct triangle){.upper = true}, &fit->x));
    if ((qr->flags[NEEDS_REFINING] || batch * m * n <= ALWAYS_REFINED) &&
        fit->b.shape[2] <= MOST_REFINED)
        TRY(refine(ctx, fit, qr));

    struct tensor by_row = tensor_transposed(&qr->parts[COLUMN_SCALES]);

    return array_map(ctx, MAP_MULTIPLY, &fit->x, &fit->x, &by_row);
}

/* Computes x = v·s⁻¹·uᴴ·b. */
static enum status fit_by_svd(struct ctx *ctx, struct fit *fit)
{
    int64_t batch = fit->a.shape[0], m = fit->a.shape[1], n = fit->a.shape[2], k = min_i64(m, n);
    struct factors factors = {
        .parts = {stack_layout(fit->a.dtype, batch, m, k), numbers_layout(batch, k),
                  stack_layout(fit->a.dtype, batch, k, n), numbers_layout(batch, 1)}};
    struct tensor *parts = factors.parts, reciprocals, weights;

    if (m < n) { /* these are the layouts that svd_compute gives */
        tensor_pack(&parts[U], ORDER_C);
        tensor_pack(&parts[VH], ORDER_C);
    }
    TRY(factor_once(ctx, fit, DERIVED_SVD, factor_by_svd, &factors));

    struct svd svd = {parts[U], parts[S], parts[VH], parts[MATRIX_SCALES]};

    TRY(svd_invert(ctx, &svd, fit->tolerance, &reciprocals, &fit->ranks));
    if (tensor_count(&fit->x) == 0)
        return STATUS_OK;
    TRY(ctx_matrices(ctx, &weights, fit->x.dtype, batch, k, fit->x.shape[2]));
    TRY(product(ctx, &weights, &svd.u, true, &fit->b));
    reciprocals = tensor_with_axis(&reciprocals, 2);
    TRY(array_map(ctx, MAP_MULTIPLY, &weights, &weights, &reciprocals));
    return product(ctx, &fit->x, &svd.vh, true, &weights);
}

static enum status fit_all(struct ctx *ctx, struct fit *fit)
{
    struct tensor columns, by_qr = fit->x;
    struct factors qr = {0};

    if (!fit->call->param[RTOL].given && fit->a.shape[1] >= fit->a.shape[2])
        TRY(fit_by_qr(ctx, fit, &qr));
    if (!qr.flags[SOME_FULL])
        return fit_by_svd(ctx, fit);
    TRY(array_constant(ctx, &columns, DTYPE_INT64, (struct scalar){(double)fit->a.shape[2], 0}));
    if (!qr.flags[SOME_DEFICIENT]) {
        fit->ranks = columns;
        tensor_broadcast(&fit->ranks, 2, qr.parts[FULL].shape);
        return STATUS_OK;
    }
    TRY(stack_clone(ctx, &by_qr, &fit->x));
    TRY(fit_by_svd(ctx, fit));

    struct tensor full = tensor_with_axis(&qr.parts[FULL], 2);

    TRY(array_map(ctx, MAP_COPY_WHERE, &fit->ranks, &qr.parts[FULL], &columns));
    return array_map(ctx, MAP_COPY_WHERE, &fit->x, &full, &by_qr);
}

static enum status report(struct ctx *ctx, const struct call *call, const struct fit *fit)
{
    struct tensor x = sides_view(call, &fit->x), norms;

    if (tensor_count(&fit->a) > 0 && tensor_count(&fit->b) > 0)
        TRY(product_subtract(ctx, &fit->b, &fit->a, &fit->x));
    TRY(array_reduced(ctx, REDUCE_NORM_2, &norms, DTYPE_FLOAT64, &fit->b, DOWN_COLUMNS));
    TRY(array_map(ctx, MAP_DIVIDE, &fit->x, &fit->x, &fit->b_scales));
    TRY(ctx_copy(ctx, &call->out[RESULT], &x, false));
    TRY(array_map(ctx, MAP_DIVIDE, &norms, &norms, &fit->b_scales));
    TRY(array_map(ctx, MAP_MULTIPLY, &norms, &norms, &norms));
    return sides_report(ctx, call, &call->out[RESIDUAL], &norms);
}

static enum status run_lstsq(struct ctx *ctx, struct call *call)
{
    const struct tensor *a = &call->in[A];
    struct fit fit = {call, svd_tolerance(&call->param[RTOL], a, call->out[RESULT].dtype), .a = *a};

    if (!call->operand[A].was_checked)
        TRY(require_finite(ctx, a, PART_ALL, "a"));
    TRY(require_finite(ctx, &call->in[B], PART_ALL, "b"));
    if (tensor_count(&call->out[RANK]) == 0)
        return STATUS_OK;
    TRY(stack_of_input(ctx, &fit.a));
    TRY(sides_new(ctx, call, &fit.b, tensor_rows(a), &call->in[B]));
    TRY(sides_new(ctx, call, &fit.x, tensor_columns(a), NULL));
    TRY(stack_normalize(ctx, &fit.b, DOWN_COLUMNS, &fit.b_scales));
    if (tensor_count(a) == 0) {
        TRY(ctx_zero(ctx, &fit.x));
        TRY(ctx_zero(ctx, &call->out[RANK]));
        return report(ctx, call, &fit);
    }
    TRY(fit_all(ctx, &fit));

    struct tensor ranks = tensor_picked(&fit.ranks, 1, 0);

    ranks = stack_spread(&ranks, a);
    TRY(array_assign(ctx, &call->out[RANK], &ranks));
    return report(ctx, call, &fit);
}

const struct op op_lstsq = {
    .name = "lstsq",
    .summary = "The shortest x that brings a·x nearest to b",
    .inputs = {[A] = {"a", .doc = "[…, m, n]"}, [B] = {"b", .doc = "[…, m, k], or a vector [m]"}},
    .params = {[RTOL] = {"rtol", PARAM_REAL,
                         "Singular values up to this times the largest count as 0. By default "
                         "none does if the scaled columns are independent, else NumPy's",
                         .max = INT32_MAX, .no_default = true}},
    .outputs = {[RESULT] = {"result", .doc = "[…, n, k], or […, n] where b is a vector"},
                [RANK] = {"rank", .doc = "[…], int64"},
                [RESIDUAL] = {"residual", .doc = "The sum of squares of each column of b - a·x"}},
    .plan = plan_lstsq,
    .run = run_lstsq,
    .example = "{\"a\": [[1, 0], [1, 1], [1, 2]], \"b\": [1, 2, 6]}",
    .example_result = "[0.5, 2.5]",
};
