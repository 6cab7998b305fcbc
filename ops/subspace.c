/*
 * The leading singular triplets, by Halko, Martinsson and Tropp's randomised subspace iteration.
 * Each round finds an orthonormal basis q of a·z, and then the SVD aᴴ·q = z·s·wᴴ, which says that
 * a is about (q·w)·s·zᴴ. Rounds go on until the wanted values stop moving.
 */
#include "core/util.h"
#include "ops/orthogonal.h"
#include "ops/product.h"

#include <math.h>

enum { LEAST_SPARE = 10, USUAL_ROUNDS = 8, MAX_ROUNDS = 50 };

/* If the values still move by this much of themselves in the last round, the caller is told. */
#define UNSETTLED 1e-3

struct subspace {
    struct linear_map forward, back; /* z to q, and q to z */
    struct tensor values;            /* float64 [batch, k] */
    double *now, *before;            /* the same on the host */
};

static int64_t width_for(const struct tensor *a, int64_t k)
{
    return min_i64(k + max_i64(k, LEAST_SPARE), min_i64(tensor_rows(a), tensor_columns(a)));
}

double svd_leading_work(const struct tensor *a, int64_t k)
{
    double width = (double)width_for(a, k);
    double sides = (double)tensor_batch(a) * (double)(tensor_rows(a) + tensor_columns(a));

    return USUAL_ROUNDS * width *
           (4 * (double)(a->sparse ? a->entries : tensor_count(a)) + 10 * sides * width);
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

/* The most that a wanted value has moved, relative to itself; rounding errors do not count. */
static enum status measure_change(struct ctx *ctx, struct subspace *space, const struct svd *small,
                                  double *change)
{
    int64_t k = space->values.shape[1];
    struct tensor wanted = tensor_narrowed(&small->s, 1, 0, k);
    double noise = 16 * dtype_epsilon(small->s.dtype);

    TRY(array_map(ctx, MAP_DIVIDE, &space->values, &wanted, &small->scales));
    TRY(ctx_fetch(ctx, space->now, &space->values));
    *change = 0;
    for (int64_t i = 0; i < tensor_count(&wanted); i++) {
        double moved = fabs(space->now[i] - space->before[i]);

        if (moved > noise * space->now[i / k * k])
            *change = fmax(*change, moved / fmax(space->now[i], space->before[i]));
        space->before[i] = space->now[i];
    }
    return STATUS_OK;
}

static enum status set_up(struct ctx *ctx, struct subspace *space, const struct call *call,
                          int64_t k, uint64_t seed)
{
    const struct tensor *a = &call->in[0];
    int64_t batch = tensor_batch(a);
    struct cells start = {CELLS_NORMAL, .seed = seed};
    struct tensor q;
    void *host;

    TRY(ctx_matrices(ctx, &start.out, call->dtype, batch, tensor_columns(a), width_for(a, k)));
    TRY(ctx_matrices(ctx, &q, call->dtype, batch, tensor_rows(a), width_for(a, k)));
    start.count = tensor_count(&start.out);
    TRY(ctx->backend->cells(ctx, &start));
    TRY(linear_map_init(ctx, &space->forward, a, false, &start.out, &q));
    TRY(linear_map_init(ctx, &space->back, a, true, &q, &start.out));
    TRY(ctx_tensor(ctx, &space->values, DTYPE_FLOAT64, 2, (int64_t[]){batch, k}));
    TRY(ctx_host_scratch(ctx, 2 * tensor_bytes(&space->values), &host));
    space->now = host;
    space->before = space->now + batch * k;
    for (int64_t i = 0; i < batch * k; i++)
        space->before[i] = 0;
    return STATUS_OK;
}

static enum status finish(struct ctx *ctx, struct svd *svd, const struct tensor *q,
                          const struct svd *small, int64_t k)
{
    struct tensor w = tensor_narrowed(&small->vh, 1, 0, k), z = tensor_narrowed(&small->u, 2, 0, k);

    *svd = *small;
    svd->s = tensor_narrowed(&small->s, 1, 0, k);
    svd->vh = tensor_transposed(&z);
    TRY(array_map(ctx, MAP_CONJ, &z, &z, NULL));
    TRY(ctx_matrices(ctx, &svd->u, q->dtype, q->shape[0], q->shape[1], k));
    return product_dense(
        ctx, (struct gemm){*q, tensor_transposed(&w), svd->u, .conjugate_b = true, .alpha = {1, 0}},
        q->dtype);
}

enum status svd_leading(struct ctx *ctx, struct svd *svd, const struct call *call, int64_t k,
                        uint64_t seed)
{
    double settled = sqrt(dtype_epsilon(call->dtype)) / 16, change, earlier = 0;
    struct subspace space;
    struct svd small;

    TRY(set_up(ctx, &space, call, k, seed));

    const struct tensor *z = &space.forward.x, *q = &space.forward.y;

    for (int round = 1;; round++) {
        TRY(multiply(ctx, &space.forward));
        TRY(orthonormalize(ctx, q));
        TRY(multiply(ctx, &space.back));

        struct cleanup before = ctx->scratch;

        TRY(svd_compute(ctx, &small, z, SVD_THIN));
        TRY(measure_change(ctx, &space, &small, &change));
        /* A vector that the start nearly missed shows first as a small change that grows. */
        if ((round > 2 && change <= fmin(settled, earlier)) || round == MAX_ROUNDS)
            break;
        earlier = change;
        TRY(ctx_copy(ctx, z, &small.u, false));
        TRY(ctx_rewind(ctx, before));
    }
    if (change > UNSETTLED)
        notes_warn(call->notes, "inaccurate",
                   "after %d rounds a singular value still moved by %.2g of itself; a larger k "
                   "converges faster",
                   MAX_ROUNDS, change);
    return finish(ctx, svd, q, &small, k);
}
