/* solve: the x of a·x = b for square a, with a report of how far it can be trusted. */
#include "ops/factor.h"

#include <inttypes.h>

enum { A, B };
enum { ASSUME, TRANSPOSE_A, CHECK };

/* b, or a result of its kind, as a stack of matrices: a vector is one column. */
static struct tensor as_columns(const struct call *call, const struct tensor *t)
{
    return call->in[B].rank == 1 ? tensor_with_axis(t, t->rank) : *t;
}

static enum status plan_solve(struct call *call)
{
    struct tensor a = call->in[A];

    if (a.rank < 2)
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "a",
                       "a has shape %s; solve takes a square matrix, or a stack of them",
                       tensor_shape_text(&a).text);
    if (tensor_rows(&a) != tensor_columns(&a))
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "a",
                       "a %s is not square; lstsq solves rectangular systems",
                       tensor_shape_text(&a).text);

    struct tensor b = as_columns(call, &call->in[B]);
    int64_t n = tensor_rows(&a);

    if (b.rank == 0 || tensor_rows(&b) != n)
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "b",
                       "b has shape %s, and a %s needs a vector [%" PRId64
                       "] or matrices […, %" PRId64 ", k]",
                       tensor_shape_text(&call->in[B]).text, tensor_shape_text(&a).text, n, n);
    if (!tensor_broadcast_batches(&a, &b))
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "b",
                       "the batch axes of a %s and b %s do not broadcast: each pair must be equal "
                       "or hold a 1",
                       tensor_shape_text(&call->in[A]).text, tensor_shape_text(&call->in[B]).text);

    call->dtype = dtype_widened(call->dtype);
    TRY(tensor_init(&call->out[0], call->dtype, b.rank - (call->in[B].rank == 1), b.shape));

    double factoring =
        call->param[ASSUME].integer >= STRUCTURE_LOWER ? 0 : (double)tensor_count(&call->in[A]) / 3;

    call->work = (dtype_is_complex(call->dtype) ? 8.0 : 2.0) * (double)n *
                 (factoring + (double)tensor_count(&call->out[0]));
    return STATUS_OK;
}

/*
 * Right-hand sides seen in the result's shape. Batch axes along which a is broadcast are laid out
 * as further columns, so each matrix is factored once and solves all of its systems in one call.
 */
static struct tensor folded(const struct tensor *result, const struct tensor *a, void *data)
{
    struct tensor view = *result;
    int missing = result->rank - a->rank;
    int64_t stride = tensor_rows(result) * tensor_columns(result);

    view.data = data;
    view.stride[view.rank - 2] = 1;
    view.stride[view.rank - 1] = tensor_rows(result);
    for (int own = 0; own <= 1; own++)
        for (int axis = view.rank - 3; axis >= 0; axis--)
            if ((axis >= missing && a->shape[axis - missing] > 1) == own) {
                view.stride[axis] = stride;
                stride *= view.shape[axis];
            }
    return view;
}

static enum status solve_sides(struct ctx *ctx, const struct call *call,
                               const struct factor *factor)
{
    const struct tensor *a = &call->in[A];
    struct tensor b = as_columns(call, &call->in[B]);
    struct tensor result = as_columns(call, &call->out[0]);
    bool transposed = call->param[TRANSPOSE_A].integer;
    struct sides sides;

    TRY(factor_sides(ctx, factor, tensor_count(&result) / tensor_batch(a) / tensor_rows(a),
                     &sides));

    /* aᵀx = b is solved as aᴴx̄ = b̄. */
    struct tensor x = folded(&result, a, sides.x.data);

    tensor_broadcast(&b, result.rank, result.shape);
    TRY(ctx_copy(ctx, &x, &b, transposed));
    TRY(factor_solve(ctx, factor, transposed, &sides));
    x.data = sides.x.data;
    return ctx_copy(ctx, &result, &x, transposed);
}

static void report_condition(const struct call *call, struct condition worst)
{
    struct notes *notes = call->notes;
    double epsilon = dtype_epsilon(call->dtype);

    if (!notes->has_rcond || worst.rcond < notes->rcond)
        notes->rcond = worst.rcond;
    notes->has_rcond = true;
    if (worst.rcond < epsilon)
        notes_warn(notes, "ill_conditioned",
                   "a%s has rcond %.3g, below %s's epsilon of %.3g; the result may have no "
                   "correct digits",
                   batch_text(&call->in[A], worst.index).text, worst.rcond,
                   dtype_names[call->dtype], epsilon);
    if (worst.growth > growth_limit(call->dtype))
        notes_warn(
            notes, "inaccurate",
            "the LU factors of a%s are %.3g times its size, and rounding errors grow as much; "
            "check the residual",
            batch_text(&call->in[A], worst.growth_index).text, worst.growth);
}

static enum status run_solve(struct ctx *ctx, struct call *call)
{
    const struct tensor *a = &call->in[A];
    bool check = call->param[CHECK].integer;
    struct condition worst = {.rcond = 1};
    struct factor factor;

    TRY(require_finite(ctx, &call->in[B], PART_ALL, "b"));
    if (tensor_count(a) > 0) {
        TRY(factor_input(ctx, &factor, call, call->param[ASSUME].integer));
        if (check)
            TRY(factor_condition(ctx, &factor, a, call->param[TRANSPOSE_A].integer, &worst));
        if (tensor_count(&call->out[0]) > 0)
            TRY(solve_sides(ctx, call, &factor));
    }
    if (check)
        report_condition(call, worst);
    return STATUS_OK;
}

const struct op op_solve = {
    .name = "solve",
    .summary = "The solution x of the square system a·x = b",
    .inputs =
        {
            [A] = {"a", .doc = "[…, n, n]"},
            [B] = {"b", .doc = "[…, n, k], or a vector [n]"},
        },
    .params =
        {
            [ASSUME] = {"assume", PARAM_CHOICE,
                        "What a is. positive_definite reads its lower triangle; lower and upper "
                        "read the triangle they name",
                        .choices = structure_names},
            [TRANSPOSE_A] = {"transpose_a", PARAM_BOOL,
                             .doc = "Solve with the transpose of a, unconjugated"},
            [CHECK] = {"check", PARAM_BOOL, "Report meta.rcond, and warn when it is below epsilon",
                       .fallback = {1, 0}},
        },
    .outputs = {{"result", .doc = "[…, n, k], or […, n] where b is a vector"}},
    .plan = plan_solve,
    .run = run_solve,
    .example = "{\"a\": [[2, 1], [0, 4]], \"b\": [4, 8]}",
    .example_result = "[1, 2]",
};
