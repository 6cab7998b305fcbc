#include "ops/factor.h"

#include "core/util.h"

#include <inttypes.h>
#include <stdio.h>

const char *const structure_names[STRUCTURE_COUNT + 1] = {"general", "positive_definite", "lower",
                                                          "upper", NULL};

enum part structure_part(enum structure structure)
{
    static const enum part parts[STRUCTURE_COUNT] = {PART_ALL, PART_HERMITIAN, PART_LOWER,
                                                     PART_UPPER};

    return parts[structure];
}

enum status require_finite(struct ctx *ctx, const struct tensor *t, enum part part,
                           const char *name)
{
    int64_t index = -1;

    if (tensor_count(t) > 0)
        TRY(ctx->backend->find(ctx, t, part, IS_NON_FINITE, &index));
    if (index < 0)
        return STATUS_OK;
    return FAIL_AT(STATUS_NON_FINITE_INPUT, name,
                   "%s%s%s is NaN or infinite as %s; solvers take finite values only", name,
                   shape_index_text(t->rank, t->shape, index).text,
                   t->rank > 2 ? batch_text(t, index / (tensor_rows(t) * tensor_columns(t))).text
                               : "",
                   dtype_names[t->dtype]);
}

struct batch_text batch_text(const struct tensor *a, int64_t index)
{
    struct batch_text result = {""};

    if (a->rank == 3)
        snprintf(result.text, sizeof result.text, " at batch index %" PRId64, index);
    else if (a->rank > 3)
        snprintf(result.text, sizeof result.text, " at batch index %s",
                 shape_index_text(a->rank - 2, a->shape, index).text);
    return result;
}

static enum status factor_cholesky(struct ctx *ctx, const struct factor *factor,
                                   const struct tensor *a)
{
    struct tensor info;
    int64_t index;

    TRY(ctx_tensor(ctx, &info, DTYPE_INT32, 1, factor->factors.shape));
    TRY(ctx->backend->potrf(ctx, &factor->factors, &info));
    TRY(ctx->backend->find(ctx, &info, PART_ALL, IS_NONZERO, &index));
    if (index < 0)
        return STATUS_OK;
    return FAIL_AT(STATUS_NOT_POSITIVE_DEFINITE, "a",
                   "a%s is not positive definite, going by its lower triangle; \"assume\": "
                   "\"general\" takes any nonsingular matrix",
                   batch_text(a, index).text);
}

static enum status require_pivots(struct ctx *ctx, const struct factor *factor,
                                  const struct tensor *a)
{
    struct tensor pivots = tensor_diagonal(&factor->factors);
    int64_t n = tensor_rows(a);
    int64_t index;

    TRY(ctx->backend->find(ctx, &pivots, PART_ALL, IS_ZERO, &index));
    if (index < 0)
        return STATUS_OK;
    return FAIL_AT(STATUS_SINGULAR_MATRIX, "a",
                   "a%s is singular as %s: pivot %" PRId64
                   " is exactly zero; lstsq gives a least-squares answer",
                   batch_text(a, index / n).text, dtype_names[a->dtype], index % n);
}

/* An infinite pivot would divide its row to zero and give a finite, wrong answer. */
static enum status require_no_overflow(struct ctx *ctx, const struct factor *factor,
                                       const struct tensor *a)
{
    struct tensor in_memory_order = tensor_transposed(&factor->factors);
    int64_t n = tensor_rows(a);
    int64_t index;

    TRY(ctx->backend->find(ctx, &in_memory_order, PART_ALL, IS_NON_FINITE, &index));
    if (index < 0)
        return STATUS_OK;
    return FAIL_AT(STATUS_NON_FINITE_INPUT, "a",
                   "factoring a%s overflows %s; scale it so that its elements are nearer to 1",
                   batch_text(a, index / (n * n)).text, dtype_names[a->dtype]);
}

static enum status compute(struct ctx *ctx, const struct factor *factor, const struct tensor *a)
{
    struct tensor rows = tensor_transposed(a);
    struct tensor columns = rows;

    tensor_pack(&columns, ORDER_C);
    columns.data = factor->factors.data;
    TRY(require_finite(ctx, a, structure_part(factor->structure), "a"));
    TRY(ctx_copy(ctx, &columns, &rows, false));
    if (factor->structure == STRUCTURE_POSITIVE_DEFINITE)
        return factor_cholesky(ctx, factor, a);
    if (factor->structure != STRUCTURE_GENERAL)
        return require_pivots(ctx, factor, a);
    TRY(ctx->backend->getrf(ctx, &factor->factors, &factor->perm));
    TRY(require_pivots(ctx, factor, a));
    return require_no_overflow(ctx, factor, a);
}

enum status factor_input(struct ctx *ctx, struct factor *factor, const struct call *call,
                         enum structure structure)
{
    const struct tensor *a = &call->in[0];
    int64_t batch = tensor_batch(a), n = tensor_rows(a);
    int64_t perm_offset = divide_up(tensor_bytes(a), DTYPE_MAX_SIZE) * DTYPE_MAX_SIZE;
    int64_t perm_bytes = structure == STRUCTURE_GENERAL ? batch * n * dtype_size(DTYPE_INT64) : 0;
    struct memo *memo;

    TRY(ctx_memo(ctx, call->origin[0], (int)(structure * DTYPE_COUNT + a->dtype),
                 perm_offset + perm_bytes, &memo));
    *factor = (struct factor){
        .structure = structure,
        .factors = {a->dtype, 3, {batch, n, n}, {n * n, 1, n}, memo->data},
        .perm = {DTYPE_INT64, 2, {batch, n}, {n, 1}, (char *)memo->data + perm_offset},
        .memo = memo,
    };
    if (call->origin[0])
        *(memo->filled ? &call->notes->reused_factors : &call->notes->factored) = true;
    if (!memo->filled)
        TRY(compute(ctx, factor, a));
    memo->filled = true;
    return STATUS_OK;
}

enum status factor_sides(struct ctx *ctx, const struct factor *factor, int64_t columns,
                         struct sides *sides)
{
    const struct tensor *a = &factor->factors;

    TRY(ctx_matrices(ctx, &sides->x, a->dtype, a->shape[0], a->shape[1], columns));
    if (factor->structure != STRUCTURE_GENERAL)
        return STATUS_OK;
    return ctx_matrices(ctx, &sides->spare, a->dtype, a->shape[0], a->shape[1], columns);
}

static enum status permute(struct ctx *ctx, const struct factor *factor, bool inverse,
                           struct sides *sides)
{
    *sides = (struct sides){.x = sides->spare, .spare = sides->x};
    return ctx->backend->permute_rows(ctx, &sides->x, &sides->spare, &factor->perm, inverse);
}

static enum status substitute(struct ctx *ctx, const struct factor *factor,
                              struct triangle triangle, const struct sides *sides)
{
    return ctx->backend->trsm(ctx, &factor->factors, triangle, &sides->x);
}

enum status factor_solve(struct ctx *ctx, const struct factor *factor, bool adjoint,
                         struct sides *sides)
{
    struct triangle lower = {.adjoint = adjoint};
    struct triangle upper = {.adjoint = adjoint, .upper = true};
    struct triangle unit_lower = {.adjoint = adjoint, .unit_diagonal = true};

    switch (factor->structure) {
    case STRUCTURE_LOWER:
        return substitute(ctx, factor, lower, sides);
    case STRUCTURE_UPPER:
        return substitute(ctx, factor, upper, sides);
    case STRUCTURE_POSITIVE_DEFINITE: /* l·lᴴ is its own adjoint */
        TRY(substitute(ctx, factor, (struct triangle){.adjoint = false}, sides));
        return substitute(ctx, factor, (struct triangle){.adjoint = true}, sides);
    default:
        if (!adjoint)
            TRY(permute(ctx, factor, false, sides));
        TRY(substitute(ctx, factor, adjoint ? upper : unit_lower, sides));
        TRY(substitute(ctx, factor, adjoint ? unit_lower : upper, sides));
        return adjoint ? permute(ctx, factor, true, sides) : STATUS_OK;
    }
}
