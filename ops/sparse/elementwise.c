/*
 * Element-wise operations that keep a matrix sparse. The inputs' elements at the result's entries
 * are lined up as vectors, and the operation's own formula does the rest.
 */
#include "ops/entries.h"

#include <math.h>

enum { A, B };

/* Repeats the entries of a matrix that has one row, or one column, until it has `length`. */
static enum status stretch(struct ctx *ctx, struct entries *list, int axis, int64_t length)
{
    int64_t count = entries_count(list);
    int64_t shape[] = {axis == 0 ? length : count, axis == 0 ? count : length};
    struct tensor steps = {DTYPE_INT64, 2, {shape[0], shape[1]}, .data = NULL}, keys, values;
    struct tensor own_keys = tensor_with_axis(&list->keys, axis);
    struct tensor own_values = tensor_with_axis(&list->values, axis);
    struct expression e = {0};

    steps.stride[axis] = axis == 0 ? list->columns : 1;
    TRY(ctx_tensor(ctx, &keys, DTYPE_INT64, 2, shape));
    TRY(ctx_tensor(ctx, &values, own_values.dtype, 2, shape));

    int first = expression_with_whole(&e, MAP_MULTIPLY, expression_load(&e, &own_keys),
                                      axis == 0 ? 1 : length);

    TRY(ctx_evaluate(
        ctx, &keys, &e,
        expression_apply(&e, MAP_ADD, DTYPE_INT64, first, expression_offset(&e, &steps))));
    *(axis == 0 ? &list->rows : &list->columns) = length;
    list->keys = tensor_reshaped(&keys, 1, (int64_t[]){count * length});
    list->values = tensor_reshaped(&values, 1, list->keys.shape);
    return array_assign(ctx, &values, &own_values);
}

/* Returns how many entries an input has once it is broadcast; for a dense one, infinity. */
static double broadcast_count(const struct call *call, int input)
{
    const struct tensor *t = &call->in[input];

    if (!t->sparse)
        return INFINITY;
    return (double)t->entries * (double)tensor_count(call->out) / fmax(1, (double)tensor_count(t));
}

static enum status broadcast_entries(struct ctx *ctx, struct entries *list,
                                     const struct tensor *out)
{
    TRY(list->rows == out->shape[0] ? STATUS_OK : stretch(ctx, list, 0, out->shape[0]));
    return list->columns == out->shape[1] ? STATUS_OK : stretch(ctx, list, 1, out->shape[1]);
}

/* Finds, for each entry of a result, the row-major index of the element of `t` that goes there. */
static enum status find_sources(struct ctx *ctx, const struct entries *result,
                                const struct tensor *t, struct tensor *keys)
{
    struct tensor packed = *t;
    struct expression e = {0};

    *keys = result->keys;
    if (tensor_count(t) == result->rows * result->columns)
        return STATUS_OK;
    tensor_pack(&packed, ORDER_C);
    tensor_broadcast(&packed, 2, (int64_t[]){result->rows, result->columns});

    int down =
        expression_with_whole(&e, MAP_MULTIPLY, entries_index(&e, result, 0), packed.stride[0]);
    int across =
        expression_with_whole(&e, MAP_MULTIPLY, entries_index(&e, result, 1), packed.stride[1]);

    return vector_evaluate(ctx, keys, entries_count(result), &e,
                           expression_apply(&e, MAP_ADD, DTYPE_INT64, down, across));
}

/* Replaces an input with the vector of its elements at the entries of a result. `own` lists a
 * sparse one. */
static enum status line_up(struct ctx *ctx, const struct entries *result, struct tensor *t,
                           const struct entries *own)
{
    struct tensor keys;

    TRY(find_sources(ctx, result, t, &keys));
    if (own) {
        TRY(ctx_tensor(ctx, t, own->values.dtype, 1, keys.shape));
        return entries_look_up(ctx, own, &keys, t);
    }
    TRY(ctx_pack(ctx, t, t->dtype, ORDER_C));
    *t = tensor_reshaped(t, 1, (int64_t[]){tensor_count(t)});
    return vector_take(ctx, t, t, &keys);
}

/* Computes the call from inputs that are vectors. */
static enum status evaluate(struct ctx *ctx, const struct call *call, struct tensor *vectors,
                            struct tensor values)
{
    struct operand operands[2];
    struct call own = *call;

    for (int i = 0; i < call->input_count; i++) {
        operands[i] = call->operand[i];
        operands[i].source.id = 0; /* two inputs may have been one tensor */
    }
    own.in = vectors;
    own.operand = operands;
    own.out = &values;
    return call_evaluate(ctx, &own);
}

/* The result has the pattern of the only sparse input. */
static enum status run_on_values(struct ctx *ctx, struct call *call)
{
    int sparse = call->in[A].sparse ? A : B, other = A + B - sparse;
    struct tensor vectors[2];
    struct entries list;

    vectors[sparse] = tensor_csr(&call->in[sparse]).values;
    if (call->input_count > 1 && tensor_count(&call->in[other]) == 1) {
        vectors[other] = (struct tensor){call->in[other].dtype, .data = call->in[other].data};
    } else if (call->input_count > 1) {
        vectors[other] = call->in[other];
        TRY(entries_of(ctx, &list, &call->in[sparse]));
        TRY(line_up(ctx, &list, &vectors[other], NULL));
    }
    TRY(sparse_copy_pattern(ctx, call->out, &call->in[sparse]));
    return evaluate(ctx, call, vectors, tensor_csr(call->out).values);
}

/* Keeps the entries that another matrix `t`, with the entries `own`, has too; or those it lacks. */
static enum status keep_shared(struct ctx *ctx, struct entries *list, const struct tensor *t,
                               const struct entries *own, bool shared)
{
    struct tensor keys, found;
    struct expression trues = {0}, e = {0};
    struct entries marks = *own;

    TRY(vector_evaluate(ctx, &marks.values, entries_count(own), &trues,
                        expression_number(&trues, DTYPE_BOOL, 1)));
    TRY(find_sources(ctx, list, t, &keys));
    TRY(ctx_tensor(ctx, &found, DTYPE_BOOL, 1, keys.shape));
    TRY(entries_look_up(ctx, &marks, &keys, &found));
    return entries_filter(
        ctx, list, &e, expression_with_whole(&e, MAP_EQUAL, expression_load(&e, &found), shared));
}

static bool is_union(const struct call *call)
{
    return call->op->variant == MAP_ADD || call->op->variant == MAP_SUBTRACT;
}

static enum status list_entries(struct ctx *ctx, struct call *call, struct entries *result)
{
    int first = broadcast_count(call, A) <= broadcast_count(call, B) ? A : B, other = A + B - first;
    struct tensor vectors[] = {call->in[A], call->in[B]};
    struct entries lists[2], more;

    for (int i = A; i <= B; i++)
        TRY(vectors[i].sparse ? entries_of(ctx, &lists[i], &vectors[i]) : STATUS_OK);
    *result = lists[first];
    TRY(broadcast_entries(ctx, result, call->out));
    if (is_union(call)) {
        more = lists[other];
        TRY(broadcast_entries(ctx, &more, call->out));
        TRY(keep_shared(ctx, &more, &vectors[first], &lists[first], false));
        TRY(entries_append(ctx, result, &more));
        TRY(entries_sort(ctx, result));
    } else if (vectors[other].sparse) {
        TRY(keep_shared(ctx, result, &vectors[other], &lists[other], true));
    }
    for (int i = A; i <= B; i++)
        TRY(line_up(ctx, result, &vectors[i], vectors[i].sparse ? &lists[i] : NULL));
    TRY(ctx_tensor(ctx, &result->values, call->out->dtype, 1, result->keys.shape));
    return evaluate(ctx, call, vectors, result->values);
}

static bool stays_sparse(const struct call *call)
{
    bool a = call->in[A].sparse, b = call->input_count > 1 && call->in[B].sparse;

    if (is_union(call))
        return a && b;
    return call->op->variant == MAP_MULTIPLY ? a || b : a && !b;
}

const struct sparse_form *sparse_elementwise(struct call *call)
{
    static const struct sparse_form on_values = {.run = run_on_values},
                                    listed = {.list = list_entries};
    int first = call->in[A].sparse ? A : call->input_count - 1;

    if (!call->keeps_sparse || call->out->rank != 2 || !stays_sparse(call))
        return NULL;
    if (call->in[first].shape[0] != call->out->shape[0] ||
        call->in[first].shape[1] != call->out->shape[1] ||
        (first == A && call->input_count > 1 && call->in[B].sparse)) {
        double a = broadcast_count(call, A), b = broadcast_count(call, B);

        call->made_entries = is_union(call) ? a + b : fmin(a, b);
        return &listed;
    }
    call->out->sparse = true;
    call->out->entries = call->in[first].entries;
    return &on_values;
}
