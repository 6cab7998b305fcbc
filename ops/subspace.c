/*
 * The leading singular triplets, by a block iteration like Knyazev's LOBPCG. For a tall a, each
 * round takes an orthonormal basis of three blocks: the present right vectors x, their residuals
 * aᴴ·u - x·s, and the x of the round before. The SVD of a times that basis gives the next u, s and
 * x. It converges as a Krylov method does, and Householder's QR keeps the basis sound when the
 * blocks are dependent. A wide matrix is treated as its adjoint.
 */
#include "core/util.h"
#include "ops/orthogonal.h"
#include "ops/product.h"

#include <math.h>

enum { BLOCKS = 3, LEAST_SPARE = 5, USUAL_ROUNDS = 8, MAX_ROUNDS = 10000 };

/* The default goal for a residual over the largest singular value, in units of epsilon. */
enum { GOAL = 8 };

struct subspace {
    struct linear_map forward, back; /* the basis to its image, and u to aᴴ·u */
    struct tensor x;
    struct tensor values, residuals; /* float64 [batch, 1, block] */
    double *fetched_values, *fetched_residuals;
};

static int64_t shorter_side(const struct tensor *a)
{
    return min_i64(tensor_rows(a), tensor_columns(a));
}

/* Spare vectors keep values that are close to the last wanted one from slowing it down. */
static int64_t block_for(const struct tensor *a, int64_t k)
{
    return min_i64(k + max_i64(k / 4, LEAST_SPARE), shorter_side(a));
}

static int64_t basis_for(const struct tensor *a, int64_t k)
{
    return min_i64(BLOCKS * block_for(a, k), shorter_side(a));
}

double svd_leading_work(const struct tensor *a, int64_t k)
{
    double width = (double)basis_for(a, k);
    double sides = (double)tensor_batch(a) * (double)(tensor_rows(a) + tensor_columns(a));

    return (basis_for(a, k) == shorter_side(a) ? 1 : USUAL_ROUNDS) * width *
           (3 * (double)(a->sparse ? a->entries : tensor_count(a)) + 6 * sides * width);
}

/* Products of finite factors can still overflow, and an infinity would hang the SVD. */
static enum status multiply(struct ctx *ctx, struct linear_map *map)
{
    struct tensor in_memory_order = tensor_transposed(&map->y);
    int64_t index;

    TRY(linear_map_apply(ctx, map));
    TRY(ctx->backend->find(ctx, &in_memory_order, PART_ALL, IS_NON_FINITE, &index));
    if (index < 0)
        return STATUS_OK;
    return FAIL_AT(STATUS_NON_FINITE_INPUT, "a",
                   "a product with a overflows %s; scale it so that its elements are nearer to 1",
                   dtype_names[map->y.dtype]);
}

static enum status orthonormalize(struct ctx *ctx, const struct tensor *stack)
{
    struct cleanup before = ctx->scratch;
    struct qr qr;

    TRY(qr_compute(ctx, &qr, stack, stack->shape[2]));
    TRY(ctx_copy(ctx, stack, &qr.q, false));
    return ctx_rewind(ctx, before);
}

static enum status set_up(struct ctx *ctx, struct subspace *space, const struct call *call,
                          struct leading wanted)
{
    const struct tensor *a = &call->in[0];
    bool wide = tensor_rows(a) < tensor_columns(a);
    int64_t batch = tensor_batch(a), n = shorter_side(a),
            m = tensor_rows(a) + tensor_columns(a) - n;
    int64_t block = block_for(a, wanted.k), width = basis_for(a, wanted.k);
    struct cells start = {CELLS_NORMAL, .seed = wanted.seed, .count = batch * n * width};
    struct tensor image, u, returned;
    void *host;

    TRY(ctx_matrices(ctx, &start.out, call->dtype, batch, n, width));
    TRY(ctx_matrices(ctx, &image, call->dtype, batch, m, width));
    TRY(ctx_matrices(ctx, &u, call->dtype, batch, m, block));
    TRY(ctx_matrices(ctx, &returned, call->dtype, batch, n, block));
    TRY(ctx_matrices(ctx, &space->x, call->dtype, batch, n, block));
    TRY(ctx->backend->cells(ctx, &start));
    TRY(linear_map_init(ctx, &space->forward, a, wide, &start.out, &image));
    TRY(linear_map_init(ctx, &space->back, a, !wide, &u, &returned));
    TRY(ctx_matrices(ctx, &space->values, DTYPE_FLOAT64, batch, 1, block));
    TRY(ctx_matrices(ctx, &space->residuals, DTYPE_FLOAT64, batch, 1, block));
    TRY(ctx_host_scratch(ctx, 2 * tensor_bytes(&space->values), &host));
    space->fetched_values = host;
    space->fetched_residuals = space->fetched_values + batch * block;
    return STATUS_OK;
}

/* The best u, s and x that the basis holds. */
static enum status extract(struct ctx *ctx, struct subspace *space)
{
    int64_t block = space->x.shape[2];
    struct svd small;

    TRY(orthonormalize(ctx, &space->forward.x));
    TRY(multiply(ctx, &space->forward));

    struct cleanup before = ctx->scratch;

    TRY(svd_compute(ctx, &small, &space->forward.y, SVD_THIN));

    struct tensor u = tensor_narrowed(&small.u, 2, 0, block),
                  s = tensor_narrowed(&small.s, 1, 0, block);
    struct tensor vh = tensor_narrowed(&small.vh, 1, 0, block);
    struct tensor values = tensor_picked(&space->values, 1, 0);

    TRY(ctx_copy(ctx, &space->back.x, &u, false));
    TRY(array_map(ctx, MAP_DIVIDE, &values, &s, &small.scales));
    TRY(product_dense(ctx,
                      (struct gemm){space->forward.x, tensor_transposed(&vh), space->x,
                                    .conjugate_b = true, .alpha = {1, 0}},
                      u.dtype));
    return ctx_rewind(ctx, before);
}

/* Leaves the residuals in `back.y`, and gives the worst wanted one over its largest value. */
static enum status measure(struct ctx *ctx, struct subspace *space, int64_t k, double *worst)
{
    const struct tensor *residuals = &space->back.y;
    int64_t block = space->x.shape[2];

    TRY(multiply(ctx, &space->back));
    TRY(array_map(ctx, MAP_SUBTRACT_PRODUCT, residuals, &space->x, &space->values));
    TRY(array_fold(ctx, FOLD_NORM_2, &space->residuals, residuals, DOWN_COLUMNS));
    TRY(ctx_fetch(ctx, space->fetched_values, &space->values));
    TRY(ctx_fetch(ctx, space->fetched_residuals, &space->residuals));
    *worst = 0;
    for (int64_t first = 0; first < tensor_count(&space->values); first += block)
        for (int64_t i = first; i < first + k; i++)
            if (space->fetched_residuals[i] > 0)
                *worst = fmax(*worst, space->fetched_residuals[i] / space->fetched_values[first]);
    return STATUS_OK;
}

static enum status renew_basis(struct ctx *ctx, const struct subspace *space)
{
    int64_t block = space->x.shape[2];
    struct tensor blocks[BLOCKS];

    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = tensor_narrowed(&space->forward.x, 2, i * block, block);
    TRY(ctx_copy(ctx, &blocks[2], &blocks[0], false));
    TRY(ctx_copy(ctx, &blocks[1], &space->back.y, false));
    return ctx_copy(ctx, &blocks[0], &space->x, false);
}

static enum status converge(struct ctx *ctx, struct subspace *space, enum dtype dtype,
                            struct leading wanted)
{
    double epsilon = dtype_epsilon(dtype), goal = wanted.rtol > 0 ? wanted.rtol : GOAL * epsilon;
    /* Rounding may hold a residual at up to this, and then it is as good as it can be. */
    double noise = epsilon * fmax(256, 2 * sqrt((double)space->back.x.shape[1]));
    double residual, best = INFINITY;
    int best_round = 0;

    for (int round = 1; round <= MAX_ROUNDS; round++) {
        TRY(extract(ctx, space));
        if (space->forward.x.shape[2] == space->x.shape[1]) /* the basis spans everything */
            return STATUS_OK;
        TRY(measure(ctx, space, wanted.k, &residual));
        if (residual < 0.7 * best) {
            best = residual;
            best_round = round;
        }
        if (residual <= goal || (residual <= noise && round - best_round > 2 + round / 8))
            return STATUS_OK;
        TRY(renew_basis(ctx, space));
    }
    return FAIL(
        STATUS_NO_CONVERGENCE,
        "after %d rounds a residual is still %.3g of the largest singular value; a larger k "
        "converges faster, and rtol accepts less",
        MAX_ROUNDS, residual);
}

enum status svd_leading(struct ctx *ctx, struct svd *svd, const struct call *call,
                        struct leading wanted)
{
    struct subspace space;

    TRY(set_up(ctx, &space, call, wanted));
    TRY(converge(ctx, &space, call->dtype, wanted));

    bool wide = space.forward.adjoint;
    struct tensor right = tensor_narrowed(wide ? &space.back.x : &space.x, 2, 0, wanted.k);
    struct tensor values = tensor_picked(&space.values, 1, 0);

    svd->u = tensor_narrowed(wide ? &space.x : &space.back.x, 2, 0, wanted.k);
    svd->s = tensor_narrowed(&values, 1, 0, wanted.k);
    svd->vh = tensor_transposed(&right);
    TRY(array_constant(ctx, &svd->scales, DTYPE_FLOAT64, (struct scalar){1, 0}));
    return array_map(ctx, MAP_CONJ, &right, &right, NULL);
}
