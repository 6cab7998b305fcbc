#include "ops/expansion.h"

#include "core/util.h"

#include <inttypes.h>

/* A product lists its terms for some rows at a time. Each term takes about this much scratch. */
enum { TERM_BYTES = 160, SHARES_OF_BUDGET = 4, MOST_TERMS = 1 << 24 };

/* Listing, sorting and summing a term takes about as long as this many arithmetic operations. */
#define TERM_WORK 1000

/* The rows' entries are numbered in turn, and called terms. */
struct expansion {
    const struct entries *source;
    struct tensor bounds; /* each pick's first term, and then the number of terms */
    struct tensor shifts; /* from each pick's terms to their places in the source */
    int64_t terms;
};

static enum status find_row_edges(struct ctx *ctx, const struct entries *a,
                                  const struct tensor *picks, int64_t after, struct tensor *places)
{
    struct expression e = {0};
    int row = expression_with_whole(&e, MAP_ADD, expression_load(&e, picks), after);

    TRY(vector_evaluate(ctx, places, picks->shape[0], &e,
                        expression_with_whole(&e, MAP_MULTIPLY, row, a->columns)));
    return vector_search(ctx, places, &a->keys, places, false);
}

static enum status subtract(struct ctx *ctx, const struct tensor *out, const struct tensor *a,
                            const struct tensor *b)
{
    struct expression e = {0};
    int first = expression_load(&e, a);

    return ctx_evaluate(
        ctx, out, &e,
        expression_apply(&e, MAP_SUBTRACT, DTYPE_INT64, first, expression_load(&e, b)));
}

static enum status expand(struct ctx *ctx, struct expansion *x, const struct entries *source,
                          const struct tensor *picks)
{
    int64_t count = picks->shape[0];
    struct tensor stops;

    x->source = source;
    TRY(find_row_edges(ctx, source, picks, 0, &x->shifts));
    TRY(find_row_edges(ctx, source, picks, 1, &stops));
    TRY(ctx_tensor(ctx, &x->bounds, DTYPE_INT64, 1, (int64_t[]){count + 1}));
    TRY(ctx_zero(ctx, &x->bounds));

    struct tensor ends = tensor_narrowed(&x->bounds, 0, 1, count);
    struct tensor total = tensor_picked(&x->bounds, 0, count);

    TRY(subtract(ctx, &ends, &stops, &x->shifts));
    TRY(array_scan(ctx, REDUCE_SUM, &x->bounds, &x->bounds, 0));
    TRY(subtract(ctx, &x->shifts, &stops, &ends));
    return ctx_fetch(ctx, &x->terms, &total);
}

/* Lists `count` terms from `first` on, as entries of the source, and the pick that each is for. */
static enum status list_terms(struct ctx *ctx, const struct expansion *x, int64_t first,
                              int64_t count, struct entries *terms, struct tensor *picks)
{
    struct tensor ends = tensor_narrowed(&x->bounds, 0, 1, x->shifts.shape[0]), numbers, places;
    struct expression counting = {0}, e = {0};

    TRY(vector_evaluate(
        ctx, &numbers, count, &counting,
        expression_with_whole(&counting, MAP_ADD, expression_count_up(&counting, count), first)));
    TRY(vector_search(ctx, picks, &ends, &numbers, true));
    TRY(vector_take(ctx, &places, &x->shifts, picks));

    int number = expression_load(&e, &numbers);

    TRY(ctx_evaluate(
        ctx, &numbers, &e,
        expression_apply(&e, MAP_ADD, DTYPE_INT64, number, expression_load(&e, &places))));
    *terms = *x->source;
    TRY(vector_take(ctx, &terms->keys, &terms->keys, &numbers));
    return vector_take(ctx, &terms->values, &terms->values, &numbers);
}

/* Moves each entry of a list to the row that a node gives. */
static enum status move_to_rows(struct ctx *ctx, struct entries *list, struct expression *e,
                                int row)
{
    int first = expression_with_whole(e, MAP_MULTIPLY, row, list->columns);

    return ctx_evaluate(
        ctx, &list->keys, e,
        expression_apply(e, MAP_ADD, DTYPE_INT64, first, entries_index(e, list, 1)));
}

enum status entries_take_rows(struct ctx *ctx, const struct entries *a, const struct tensor *picks,
                              struct entries *result)
{
    struct expression e = {0};
    struct expansion x;
    struct tensor rows;

    TRY(expand(ctx, &x, a, picks));
    TRY(list_terms(ctx, &x, 0, x.terms, result, &rows));
    result->rows = picks->shape[0];
    return move_to_rows(ctx, result, &e, expression_load(&e, &rows));
}

/* Multiplies and sums `count` terms from `first` on, which are those of whole rows of a. */
static enum status multiply_terms(struct ctx *ctx, const struct entries *a,
                                  const struct expansion *x, int64_t first, int64_t count,
                                  struct entries *part)
{
    struct expression rows = {0}, e = {0};
    struct entries left = *a;
    struct tensor picks;

    TRY(ctx_check(ctx));
    TRY(list_terms(ctx, x, first, count, part, &picks));
    TRY(vector_take(ctx, &left.keys, &a->keys, &picks));
    TRY(vector_take(ctx, &left.values, &a->values, &picks));
    part->rows = a->rows;
    TRY(move_to_rows(ctx, part, &rows, entries_index(&rows, &left, 0)));

    int factor = expression_load(&e, &left.values);

    TRY(ctx_evaluate(ctx, &part->values, &e,
                     expression_apply(&e, MAP_MULTIPLY, a->values.dtype, factor,
                                      expression_load(&e, &part->values))));
    return entries_combine(ctx, part, MAP_ADD);
}

/*
 * Multiplies the rows in parts, given each row's first term on the host. It counts the entries, and
 * if `result` has vectors, also writes them there.
 */
static enum status multiply_in_parts(struct ctx *ctx, const struct entries *a,
                                     const struct expansion *x, const int64_t *bounds, int64_t most,
                                     const struct entries *result, int64_t *count)
{
    *count = 0;
    for (int64_t row = 0, end = 1; row < a->rows; row = end++) {
        struct cleanup before = ctx->scratch;
        struct entries part;

        while (end < a->rows && bounds[end + 1] - bounds[row] <= most)
            end++;
        TRY(multiply_terms(ctx, a, x, bounds[row], bounds[end] - bounds[row], &part));
        if (result->keys.data) {
            struct tensor keys = tensor_narrowed(&result->keys, 0, *count, entries_count(&part));
            struct tensor values =
                tensor_narrowed(&result->values, 0, *count, entries_count(&part));

            TRY(ctx_copy(ctx, &keys, &part.keys, false));
            TRY(ctx_copy(ctx, &values, &part.values, false));
        }
        *count += entries_count(&part);
        TRY(ctx_rewind(ctx, before));
    }
    return STATUS_OK;
}

enum status entries_product(struct ctx *ctx, struct call *call, const struct entries *a,
                            const struct entries *b, struct entries *result)
{
    int64_t most = min_i64(MOST_TERMS, call->budget / SHARES_OF_BUDGET / TERM_BYTES), count;
    struct expression e = {0};
    struct tensor picks, bounds;
    struct expansion x;
    void *host;

    TRY(vector_evaluate(ctx, &picks, entries_count(a), &e, entries_index(&e, a, 1)));
    TRY(expand(ctx, &x, b, &picks));
    call->measured_work = TERM_WORK * (double)x.terms;
    if (call->measured_work > call->spare_work)
        return FAIL(STATUS_TOO_LARGE,
                    "the product has %" PRId64 " terms, which count as %.3g arithmetic operations, "
                    "and that passes the limit (--max-work)",
                    x.terms, call->measured_work);
    if (x.terms <= most)
        return multiply_terms(ctx, a, &x, 0, x.terms, result);
    TRY(entries_starts(ctx, a, &bounds));
    TRY(vector_take(ctx, &bounds, &x.bounds, &bounds));
    TRY(ctx_host_scratch(ctx, tensor_bytes(&bounds), &host));
    TRY(ctx_fetch(ctx, host, &bounds));
    *result = (struct entries){a->rows, .columns = b->columns};
    TRY(multiply_in_parts(ctx, a, &x, host, most, result, &count));
    TRY(ctx_tensor(ctx, &result->keys, DTYPE_INT64, 1, &count));
    TRY(ctx_tensor(ctx, &result->values, a->values.dtype, 1, &count));
    return multiply_in_parts(ctx, a, &x, host, most, result, &count);
}
