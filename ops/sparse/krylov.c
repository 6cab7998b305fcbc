/* cg and gmres: this file sets up their systems and reports the outcome. */
#include "core/util.h"
#include "ops/sparse/iterate.h"
#include "ops/sparse/scaling.h"

#include <inttypes.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>

enum { A, B, X0, M };
enum { RTOL, MAX_ITERATIONS, PRECONDITIONER, CHECK, ATOL, RESTART };
enum { RESULT, ITERATIONS, RESIDUAL };
enum { CG, GMRES };
enum { JACOBI, NONE };

enum { USUAL_ITERATIONS = 100, MAX_RESTART = 1000 };

static const char *const preconditioners[] = {"jacobi", "none", NULL};

static int64_t most_iterations(const struct call *call)
{
    const struct param_value *given = &call->param[MAX_ITERATIONS];

    return given->given ? given->integer : 10 * tensor_rows(&call->in[A]);
}

static int64_t restart_of(const struct call *call)
{
    return min_i64(call->param[RESTART].integer, tensor_rows(&call->in[A]));
}

static enum status plan_krylov(struct call *call)
{
    const struct tensor *a = &call->in[A], *m = &call->in[M], *result = &call->out[RESULT];
    struct tensor x0 = call->in[X0];

    TRY(plan_matrices(call, true));
    TRY(plan_sides(call));
    if (call->operand[X0].given && !tensor_broadcast(&x0, result->rank, result->shape))
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "x0", "x0 %s does not broadcast to the result's %s",
                       tensor_shape_text(&x0).text, tensor_shape_text(result).text);
    if (call->operand[M].given &&
        (m->rank != 2 || m->shape[0] != tensor_rows(a) || m->shape[1] != tensor_rows(a)))
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "m",
                       "m has shape %s, and must be one square matrix of the size of those in a %s",
                       tensor_shape_text(m).text, tensor_shape_text(a).text);
    call->operand[M].densifies = m->sparse && !direct_suits(m);

    double n = (double)max_i64(tensor_rows(a), 1);
    double iteration =
        (double)tensor_count(result) *
        (2 * (a->sparse ? (double)a->entries / n : n) + 4 * (double)restart_of(call) + 12);

    call->work = (double)min_i64(most_iterations(call), USUAL_ITERATIONS) * iteration;
    call->possible_work =
        (double)most_iterations(call) * (iteration + ITERATION_OVERHEAD) + sparse_factor_work(m);
    if (call->operand[M].given && !direct_suits(m))
        call->work += n * n * n + 2 * n * USUAL_ITERATIONS * (double)tensor_count(result);
    TRY(plan_per_side(call, &call->out[ITERATIONS], DTYPE_INT64));
    return plan_per_side(call, &call->out[RESIDUAL], dtype_real(call->dtype));
}

static struct tensor field_of(const struct solver *solver, enum dtype dtype, size_t offset)
{
    int64_t stride = (int64_t)sizeof(struct krylov_system) / dtype_size(dtype);
    int64_t columns = solver->b.shape[2];

    return (struct tensor){dtype,
                           3,
                           {solver->b.shape[0], 1, columns},
                           {columns * stride, 0, stride},
                           .data = (char *)solver->krylov.systems + offset};
}

#define FIELD(solver, dtype, name) field_of(solver, dtype, offsetof(struct krylov_system, name))

static enum status allocate(struct ctx *ctx, const struct call *call, struct solver *solver)
{
    int64_t n = tensor_rows(&call->in[A]);
    struct tensor in, out;
    void *device, *host;

    TRY(sides_new(ctx, call, &solver->b, n, &call->in[B]));
    TRY(sides_new(ctx, call, &solver->x, n, call->operand[X0].given ? &call->in[X0] : NULL));
    TRY(sides_new(ctx, call, &solver->r, n, NULL));
    TRY(sides_new(ctx, call, &in, n, NULL));
    TRY(sides_new(ctx, call, &out, n, NULL));
    TRY(linear_map_init(ctx, &solver->map, &call->in[A], false, &in, &out));
    solver->krylov.count = tensor_count(&in) / n;

    int64_t bytes = solver->krylov.count * (int64_t)sizeof *solver->fetched;

    TRY(ctx_scratch(ctx, bytes, &device));
    TRY(ctx_host_scratch(ctx, bytes, &host));
    solver->krylov.systems = device;
    solver->fetched = host;
    solver->dot = FIELD(solver, DTYPE_COMPLEX128, dot);
    solver->norm = FIELD(solver, DTYPE_FLOAT64, norm);
    solver->factor = FIELD(solver, dtype_promote(call->dtype, DTYPE_FLOAT64), factor);
    return ctx->backend->fill(ctx, device, 0, bytes);
}

static enum status begin(struct ctx *ctx, struct call *call, struct solver *solver,
                         struct scaling *scaling)
{
    struct tensor sizes = FIELD(solver, DTYPE_FLOAT64, scale);
    struct tensor limits = FIELD(solver, DTYPE_FLOAT64, absolute);

    TRY(scaling_find(ctx, scaling, &solver->map, &solver->b));
    TRY(array_map(ctx, MAP_MULTIPLY, &solver->b, &solver->b, &scaling->scales));
    TRY(array_reduce(ctx, REDUCE_NORM_2, &sizes, &solver->b, DOWN_COLUMNS));
    if (call->operand[X0].given)
        TRY(array_map(ctx, MAP_MULTIPLY, &solver->r, &solver->x, &scaling->scales));
    TRY(ctx_zero(ctx, &solver->x));
    if (call->operand[X0].given) /* a zero b has the solution zero, whatever x0 is */
        TRY(array_map(ctx, MAP_COPY_WHERE, &solver->x, &sizes, &solver->r));
    if (call->param[ATOL].scalar.re > 0) {
        TRY(array_fill(ctx, &limits, &call->param[ATOL].scalar.re));
        TRY(array_map(ctx, MAP_MULTIPLY, &limits, &limits, &scaling->scales));
    }
    if (call->operand[M].given)
        TRY(preconditioner_factor(ctx, &solver->m, call, M));
    else if (call->param[PRECONDITIONER].integer == JACOBI)
        TRY(preconditioner_jacobi(ctx, &solver->m, &solver->map));
    TRY(solver_find_residual(ctx, solver));
    return solver_advance(ctx, solver, KRYLOV_BEGIN);
}

static enum status iterate(struct ctx *ctx, const struct call *call, struct solver *solver)
{
    return call->op->variant == CG ? iterate_cg(ctx, solver) : iterate_gmres(ctx, solver);
}

/* Iterates until the weighted residual has converged too, and fetches both true residual norms. */
static enum status refine(struct ctx *ctx, const struct call *call, struct solver *solver,
                          const struct scaling *scaling)
{
    struct tensor unweighted = FIELD(solver, DTYPE_FLOAT64, unweighted);
    const struct tensor norms[] = {
        FIELD(solver, DTYPE_FLOAT64, scale), FIELD(solver, DTYPE_FLOAT64, limit),
        FIELD(solver, DTYPE_FLOAT64, absolute), FIELD(solver, DTYPE_FLOAT64, residual)};

    /* From here on, every norm is multiplied by scaling->unit, as the weights are. */
    solver->weights = scaling->weights;
    for (int i = 0; i < COUNT_OF(norms); i++)
        TRY(array_map(ctx, MAP_MULTIPLY, &norms[i], &norms[i], &scaling->unit));
    for (struct cleanup before = ctx->scratch;;) {
        TRY(solver_find_residual(ctx, solver));
        TRY(array_reduce(ctx, REDUCE_NORM_2, &unweighted, &solver->r, DOWN_COLUMNS));
        TRY(array_map(ctx, MAP_MULTIPLY, &unweighted, &unweighted, &scaling->unit));
        TRY(solver_advance(ctx, solver, KRYLOV_REFINE));
        TRY(solver_poll(ctx, solver, before));
        /* Steps that were taken after every system had finished do not count. */
        solver->steps = 0;
        for (int64_t i = 0; i < solver->krylov.count; i++)
            if (solver->fetched[i].active)
                solver->steps = max_i64(solver->steps, solver->fetched[i].iterations);
        if (!solver->any_active || solver->steps >= solver->most_steps)
            return STATUS_OK;
        TRY(iterate(ctx, call, solver));
    }
}

/* The weighted residual is the one reported only if it is well above the plain one and rtol. */
static bool weights_decide(const struct krylov_system *system)
{
    return !(system->norm <= 2 * fmax(system->limit, system->unweighted)) &&
           isfinite(system->unweighted);
}

static double true_residual(const struct krylov_system *system)
{
    return weights_decide(system) ? system->norm : system->unweighted;
}

static const char *residual_name(const struct krylov_system *system)
{
    return weights_decide(system) ? "residual, with the rows of a scaled alike," : "residual";
}

/* Returns whether the recurrence has reached the limit. Only then is a system polished. */
static bool has_converged(const struct krylov_system *system)
{
    return system->residual <= system->limit || system->polishes > 0;
}

/* A solve also fails if x is no better than zero, or its plain residual is far from the truth. */
static bool has_failed(const struct krylov_system *system, enum dtype dtype)
{
    double plausible =
        fmax(fmax(system->limit, system->unweighted), sqrt(dtype_epsilon(dtype)) * system->scale);

    return !has_converged(system) ||
           !(true_residual(system) <= fmin(fmax(system->limit, system->scale), 100 * plausible));
}

static const char *advice(const struct call *call, const struct krylov_system *failed)
{
    if (call->operand[M].given)
        return call->op->variant == CG
                   ? "a and m must be definite and have both triangles, and m must be near a and "
                     "of its size"
                   : "m may be nearly singular, or not near a; or raise restart or max_iterations";
    if (has_converged(failed))
        return "rounding spoiled the recurrence: a may be singular or nearly so, or have a tiny "
               "diagonal element and need the preconditioner none";
    /* Without rounding, cg solves a definite system within n iterations. */
    if (failed->iterations >= tensor_rows(&call->in[A]) || !isfinite(failed->residual))
        return call->op->variant == CG
                   ? "a may be singular or nearly so, with a b that it cannot give, or not "
                     "positive "
                     "definite; solve tells which, and lstsq gives the nearest x"
                   : "a may be singular or nearly so, with a b that it cannot give; solve tells, "
                     "and lstsq gives the nearest x. If it is not, raise restart or give m";
    return call->op->variant == CG
               ? "raise max_iterations; if the residual then does not fall, a may be singular, or "
                 "not positive definite"
               : "raise restart or max_iterations; if the residual then does not fall, a may be "
                 "singular";
}

/* Fails or warns, according to the recurrence's residuals and the true ones. */
static enum status report_outcome(const struct call *call, const struct solver *solver)
{
    const struct krylov_system *failed = NULL, *worst = NULL;
    char detail[sizeof error_last()->detail];

    for (int64_t i = solver->krylov.count - 1; i >= 0; i--) {
        const struct krylov_system *system = &solver->fetched[i];
        double residual = true_residual(system);

        if (has_failed(system, call->dtype))
            failed = system;
        else if (residual > system->limit &&
                 (!worst || residual / system->scale > true_residual(worst) / worst->scale))
            worst = system;
    }
    if (worst)
        notes_warn(call->notes, "inaccurate",
                   "the recurrence reached rtol %.3g, but rounding leaves the true %s above it, at "
                   "%.3g%s",
                   solver->krylov.rtol, residual_name(worst), true_residual(worst) / worst->scale,
                   true_residual(worst) > 0.01 * worst->scale ? "; a may be singular or nearly so"
                                                              : "");
    if (!failed)
        return STATUS_OK;

    int64_t index = failed - solver->fetched, columns = solver->b.shape[2];

    snprintf(detail, sizeof detail,
             "for column %" PRId64 "%s, the %s is %.3g after %" PRId64
             " iterations, and rtol is %.3g; %s",
             index % columns, batch_text(&call->in[A], index / columns).text, residual_name(failed),
             true_residual(failed) / failed->scale, failed->iterations, solver->krylov.rtol,
             advice(call, failed));
    if (call->param[CHECK].integer)
        return FAIL(STATUS_NO_CONVERGENCE, "%s", detail);
    notes_warn(call->notes, "no_convergence", "%s", detail);
    return STATUS_OK;
}

static enum status run_krylov(struct ctx *ctx, struct call *call)
{
    struct solver solver = {.krylov.restart = restart_of(call),
                            .most_steps = most_iterations(call)};
    struct scaling scaling;

    solver.krylov.rtol = call->param[RTOL].given                    ? call->param[RTOL].scalar.re
                         : dtype_real(call->dtype) == DTYPE_FLOAT32 ? 1e-5
                                                                    : 1e-8;
    for (int i = A; i <= X0; i++)
        if (call->operand[i].given)
            TRY(require_finite(ctx, &call->in[i], PART_ALL, call->op->inputs[i].name));
    if (tensor_count(&call->out[RESULT]) == 0) {
        TRY(ctx_zero(ctx, &call->out[ITERATIONS]));
        return ctx_zero(ctx, &call->out[RESIDUAL]);
    }
    TRY(allocate(ctx, call, &solver));
    TRY(begin(ctx, call, &solver, &scaling));
    TRY(iterate(ctx, call, &solver));
    TRY(refine(ctx, call, &solver, &scaling));
    TRY(report_outcome(call, &solver));

    struct tensor x = sides_view(call, &solver.x), sizes = FIELD(&solver, DTYPE_FLOAT64, scale);
    struct tensor iterations = FIELD(&solver, DTYPE_INT64, iterations);
    struct tensor residual = FIELD(&solver, DTYPE_FLOAT64, unweighted);

    TRY(array_map(ctx, MAP_DIVIDE, &solver.x, &solver.x, &scaling.scales));
    TRY(ctx_copy(ctx, &call->out[RESULT], &x, false));
    TRY(array_map(ctx, MAP_DIVIDE_UNLESS_ZERO, &residual, &residual, &sizes));
    TRY(sides_report(ctx, call, &call->out[RESIDUAL], &residual));
    return sides_report(ctx, call, &call->out[ITERATIONS], &iterations);
}

#define KRYLOV_PARAMS                                                                                   \
    [RTOL] = {"rtol", PARAM_REAL,                                                                       \
              "Stop at this ‖b - a·x‖/‖b‖, also with the rows scaled alike; by default 1e-8, " \
              "or 1e-5 in single precision",                                                            \
              .max = INT32_MAX, .no_default = true},                                                    \
    [MAX_ITERATIONS] = {"max_iterations", PARAM_INTEGER,                                                \
                        "The most products with a; by default 10·n", .max = INT64_MAX,                  \
                        .no_default = true},                                                            \
    [PRECONDITIONER] = {"preconditioner", PARAM_CHOICE, "jacobi divides by the diagonal of a",          \
                        .choices = preconditioners},                                                    \
    [CHECK] = {"check", PARAM_BOOL, "If false, running out of iterations is only a warning",            \
               .default_value = {1, 0}},                                                                \
    [ATOL] = {"atol", PARAM_REAL, "Also stop at this ‖b - a·x‖", .max = INT64_MAX}

#define KRYLOV_OPERATION                                                                           \
    .inputs = {[A] = {"a", "[…, n, n], sparse or dense", .takes_sparse = true},                    \
               [B] = {"b", .doc = "[…, n, k], or a vector [n]"},                                   \
               [X0] = {"x0", "Where to start; by default 0", .optional = true},                    \
               [M] = {"m", "[n, n], near a; it is factored, and replaces preconditioner",          \
                      .optional = true, .takes_sparse = true, .converts_on_demand = true}},        \
    .outputs = {[RESULT] = {"result", .doc = "[…, n, k], or […, n] where b is a vector"},          \
                [ITERATIONS] = {"iterations", .doc = "For each column; int64"},                    \
                [RESIDUAL] = {"residual", .doc = "The true ‖b - a·x‖/‖b‖ of each column"}},        \
    .plan = plan_krylov, .run = run_krylov,                                                        \
    .example = "{\"a\": {\"format\": \"coo\", \"shape\": [2, 2], \"row\": [0, 0, 1, 1], "          \
               "\"col\": [0, 1, 0, 1], \"values\": [4, 1, 1, 3]}, \"b\": [6, 7]}",                 \
    .example_result = "[1, 2]"

const struct op ops_krylov[] = {
    {
        .name = "cg",
        .summary = "Solves a positive definite system by conjugate gradients",
        .variant = CG,
        .params = {KRYLOV_PARAMS},
        KRYLOV_OPERATION,
    },
    {
        .name = "gmres",
        .summary = "Solves a square system by restarted GMRES",
        .variant = GMRES,
        .params = {KRYLOV_PARAMS, [RESTART] = {"restart", PARAM_INTEGER,
                                               "The most basis vectors to keep", .min = 1,
                                               .max = MAX_RESTART, .default_value = {50, 0}}},
        KRYLOV_OPERATION,
    },
    {.name = NULL},
};
