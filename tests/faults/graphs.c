/*
 * Gives the CPU backend graphs, as core/backend/backend.h describes them. A graph is a list of the
 * primitives' arguments, with the addresses that they had, so it shows the mistakes that a GPU's
 * would.
 */
#include "tests/faults/faults.h"

#include "core/backend/ctx.h"

#include <stdlib.h>

enum kind {
    MAP,
    REDUCE,
    COPY,
    FILL,
    GENERATE,
    GEMM,
    TRSM,
    PERMUTE,
    FIND,
    FIND_LOST,
    GATHER,
    SCATTER
};

struct recorded {
    enum kind kind;
    struct tensor tensors[3];
    int64_t numbers[2];
    union {
        struct map map;
        struct reduce reduce;
        struct generator generator;
        struct gemm gemm;
        struct triangle triangle;
        struct conversion conversion;
        struct indexing indexing;
    };
};

/* A graph lasts for part of one turn on a context, so it stays on one thread. */
static _Thread_local struct {
    const struct backend *backend; /* the context's own */
    struct recorded *calls;
    int count;
    bool assumes, is_wrong;
} graph;

static enum status record(struct recorded call)
{
    if ((graph.count & (graph.count - 1)) == 0) {
        struct recorded *calls = realloc(graph.calls, (size_t)(2 * graph.count + 1) * sizeof call);

        TRY(error_unless_allocated(calls));
        graph.calls = calls;
    }
    graph.calls[graph.count++] = call;
    graph.assumes |= call.kind >= FIND;
    return STATUS_OK;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

static enum status record_map(struct ctx *ctx, const struct map *map)
{
    return record((struct recorded){MAP, .map = *map});
}

static enum status record_reduce(struct ctx *ctx, const struct reduce *reduce)
{
    return record((struct recorded){REDUCE, .reduce = *reduce});
}

static enum status record_copy(struct ctx *ctx, const struct tensor *to, const struct tensor *from)
{
    return record((struct recorded){COPY, .tensors = {*to, *from}});
}

static enum status record_fill(struct ctx *ctx, void *device, int byte, int64_t bytes)
{
    return record((struct recorded){FILL, {{.data = device}}, .numbers = {byte, bytes}});
}

static enum status record_generate(struct ctx *ctx, const struct generator *generator)
{
    return record((struct recorded){GENERATE, .generator = *generator});
}

static enum status record_gemm(struct ctx *ctx, const struct gemm *gemm)
{
    return record((struct recorded){GEMM, .gemm = *gemm});
}

static enum status record_trsm(struct ctx *ctx, const struct tensor *a, struct triangle triangle,
                               const struct tensor *x)
{
    return record((struct recorded){TRSM, {*a, *x}, .triangle = triangle});
}

static enum status record_permute(struct ctx *ctx, const struct tensor *to,
                                  const struct tensor *from, const struct tensor *perm,
                                  bool inverse)
{
    return record((struct recorded){PERMUTE, {*to, *from, *perm}, .numbers = {inverse}});
}

static enum status record_find(struct ctx *ctx, const struct tensor *x, enum part part,
                               enum element_test test, int64_t *index)
{
    *index = -1;
    return record((struct recorded){FIND, {*x}, .numbers = {part, test}});
}

static enum status record_find_lost(struct ctx *ctx, const struct tensor *x,
                                    struct conversion conversion, int64_t *index)
{
    *index = -1;
    return record((struct recorded){FIND_LOST, {*x}, .conversion = conversion});
}

static enum status record_gather(struct ctx *ctx, const struct indexing *gather, bool *in_range)
{
    if (in_range)
        *in_range = true;
    return record((struct recorded){GATHER, .indexing = *gather});
}

static enum status record_scatter(struct ctx *ctx, const struct indexing *scatter,
                                  enum scatter_mode mode, bool *in_range)
{
    *in_range = true;
    return record((struct recorded){SCATTER, .numbers = {mode}, .indexing = *scatter});
}

static enum status refuse_wait(struct ctx *ctx)
{
    return STATUS_NOT_CAPTURABLE;
}

static enum status refuse_transfer(struct ctx *ctx, void *to, const void *from, int64_t bytes)
{
    return STATUS_NOT_CAPTURABLE;
}

static enum status refuse_getrf(struct ctx *ctx, const struct tensor *a, const struct tensor *perm,
                                bool divides)
{
    return STATUS_NOT_CAPTURABLE;
}

static enum status refuse_pair(struct ctx *ctx, const struct tensor *a, const struct tensor *other)
{
    return STATUS_NOT_CAPTURABLE;
}

static enum status refuse_spectral(struct ctx *ctx, const struct spectral *spectral)
{
    return STATUS_NOT_CAPTURABLE;
}

static enum status refuse_nonzero(struct ctx *ctx, const struct nonzero *nonzero)
{
    return STATUS_NOT_CAPTURABLE;
}

static enum status begin(struct ctx *ctx)
{
    /* A test that uses any other primitive in a loop must run on a GPU. */
    static const struct backend recorder = {.sync = refuse_wait,
                                            .upload = refuse_transfer,
                                            .fetch = refuse_transfer,
                                            .fill = record_fill,
                                            .math = {.copy = record_copy,
                                                     .find = record_find,
                                                     .find_lost = record_find_lost,
                                                     .map = record_map,
                                                     .reduce = record_reduce,
                                                     .nonzero = refuse_nonzero,
                                                     .gather = record_gather,
                                                     .scatter = record_scatter,
                                                     .generate = record_generate,
                                                     .gemm = record_gemm,
                                                     .getrf = refuse_getrf,
                                                     .potrf = refuse_pair,
                                                     .qr = refuse_pair,
                                                     .svd = refuse_spectral,
                                                     .eigh = refuse_spectral,
                                                     .trsm = record_trsm,
                                                     .permute_rows = record_permute}};

    graph.backend = ctx->backend;
    ctx->backend = &recorder;
    return STATUS_OK;
}

static enum status end(struct ctx *ctx, bool *assumes)
{
    ctx->backend = graph.backend;
    *assumes = graph.assumes;
    return STATUS_OK;
}

static enum status play(struct ctx *ctx, const struct recorded *call, int64_t *found,
                        bool *in_range)
{
    const struct math *math = &ctx->backend->math;
    const struct tensor *t = call->tensors;
    const int64_t *n = call->numbers;

    switch (call->kind) {
    case MAP:
        return math->map(ctx, &call->map);
    case REDUCE:
        return math->reduce(ctx, &call->reduce);
    case COPY:
        return math->copy(ctx, &t[0], &t[1]);
    case FILL:
        return ctx->backend->fill(ctx, t->data, (int)n[0], n[1]);
    case GENERATE:
        return math->generate(ctx, &call->generator);
    case GEMM:
        return math->gemm(ctx, &call->gemm);
    case TRSM:
        return math->trsm(ctx, &t[0], call->triangle, &t[1]);
    case PERMUTE:
        return math->permute_rows(ctx, &t[0], &t[1], &t[2], n[0]);
    case FIND:
        return math->find(ctx, t, (enum part)n[0], (enum element_test)n[1], found);
    case FIND_LOST:
        return math->find_lost(ctx, t, call->conversion, found);
    case GATHER:
        return math->gather(ctx, &call->indexing, in_range);
    default:
        return math->scatter(ctx, &call->indexing, (enum scatter_mode)n[0], in_range);
    }
}

static enum status launch(struct ctx *ctx)
{
    struct cleanup before = ctx->scratch;

    for (int i = 0; i < graph.count; i++) {
        int64_t found = -1;
        bool in_range = true;

        TRY(play(ctx, &graph.calls[i], &found, &in_range));
        graph.is_wrong |= found >= 0 || !in_range;
    }
    return ctx_rewind(ctx, before);
}

static enum status await_answers(struct ctx *ctx, bool *assumed_rightly, double *rcond)
{
    *assumed_rightly = !graph.is_wrong;
    *rcond = 1;
    graph.is_wrong = false;
    return STATUS_OK;
}

static bool is_outdated(struct ctx *ctx)
{
    return false;
}

static void drop(struct ctx *ctx)
{
    free(graph.calls);
    graph = (__typeof__(graph)){0};
}

// NOLINTEND(misc-unused-parameters)

const struct graphs recorded_graphs = {begin, end, launch, await_answers, is_outdated, drop};
