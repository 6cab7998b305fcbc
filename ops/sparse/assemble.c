/* sparse and with_values, which make a sparse matrix from dense parts. */
#include "ops/entries.h"
#include "ops/promotion.h"

#include <inttypes.h>

enum { ROW, COL, VALUES };
enum { SHAPE };

/* Describes the shape that the three inputs broadcast to. */
static enum status find_triplets(const struct call *call, struct tensor *all)
{
    *all = call->in[ROW];
    for (int i = COL; i <= VALUES; i++) {
        struct tensor own = call->in[i];

        if (!tensor_broadcast_pair(all, &own, 0))
            return FAIL_AT(STATUS_SHAPE_MISMATCH, call->op->inputs[i].name,
                           "row %s, col %s and values %s must have one shape, or broadcast to one",
                           tensor_shape_text(&call->in[ROW]).text,
                           tensor_shape_text(&call->in[COL]).text,
                           tensor_shape_text(&call->in[VALUES]).text);
    }
    return STATUS_OK;
}

static enum status plan_sparse(struct call *call)
{
    const struct param_value *shape = &call->param[SHAPE];
    struct tensor triplets;

    if (shape->axes != 2)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "shape",
                       "shape has %d lengths, and must be [rows, columns]", shape->axes);
    for (int i = ROW; i <= COL; i++)
        TRY(require_indices(call, i));
    TRY(find_triplets(call, &triplets));
    TRY(tensor_init(call->out, DTYPE_INT64, triplets.rank, triplets.shape));
    call->made_entries = (double)tensor_count(&triplets);
    if (call->is_standard)
        call->dtype = promote_standard(call, 0);
    TRY(require_untyped_to_fit(call, VALUES, call->dtype));
    return error_within("shape", tensor_init(call->out, call->dtype, 2,
                                             (int64_t[]){shape->pairs[0][0], shape->pairs[1][0]}));
}

static enum status check_range(struct ctx *ctx, const struct call *call, int input)
{
    const char *name = call->op->inputs[input].name;
    struct stray_index stray;

    TRY(array_find_stray(ctx, &call->in[input], 0, call->out->shape[input], &stray));
    if (!stray.found)
        return STATUS_OK;
    return FAIL_AT(STATUS_INDEX_OUT_OF_RANGE, name,
                   "%s%s, and shape %s has %" PRId64 " %s; indices count from 0", name, stray.text,
                   tensor_shape_text(call->out).text, call->out->shape[input],
                   input == ROW ? "rows" : "columns");
}

static enum status list_triplets(struct ctx *ctx, struct call *call, struct entries *result)
{
    struct tensor triplets, keys, values;
    struct expression e = {0};

    for (int i = ROW; i <= COL; i++)
        TRY(check_range(ctx, call, i));
    TRY(find_triplets(call, &triplets));
    TRY(ctx_tensor(ctx, &keys, DTYPE_INT64, triplets.rank, triplets.shape));
    TRY(ctx_tensor(ctx, &values, call->dtype, triplets.rank, triplets.shape));

    int first =
        expression_with_whole(&e, MAP_MULTIPLY, call_read(call, &e, ROW), call->out->shape[1]);

    TRY(ctx_evaluate(ctx, &keys, &e,
                     expression_apply(&e, MAP_ADD, DTYPE_INT64, first, call_read(call, &e, COL))));
    TRY(call_copy_input(ctx, call, VALUES, &values));
    result->keys = tensor_reshaped(&keys, 1, (int64_t[]){tensor_count(&keys)});
    result->values = tensor_reshaped(&values, 1, result->keys.shape);
    return entries_combine(ctx, result, MAP_ADD);
}

static const struct sparse_form *assembly(struct call *call)
{
    static const struct sparse_form form = {list_triplets, .needs_dense_inputs = true};

    (void)call;
    return &form;
}

enum { A, NEW_VALUES };

static enum status plan_with_values(struct call *call)
{
    const struct tensor *a = &call->in[A];
    struct tensor values = call->in[NEW_VALUES];

    if (!a->sparse)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "a",
                       "a is dense, and with_values takes the pattern of a sparse matrix; a step "
                       "that made it may need keep_sparse");
    if (!tensor_broadcast(&values, 1, &a->entries))
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "values",
                       "values has shape %s, and must be one number or a vector of a's %" PRId64
                       " entries",
                       tensor_shape_text(&values).text, a->entries);
    TRY(tensor_init(call->out, values.dtype, 2, a->shape));
    call->out->sparse = true;
    call->out->entries = a->entries;
    call->work = (double)a->entries;
    call->warns_of_rounding = false; /* a's own values are not read */
    call->dtype = a->dtype;
    return STATUS_OK;
}

static enum status run_with_values(struct ctx *ctx, struct call *call)
{
    struct tensor values = tensor_csr(call->out).values;

    TRY(sparse_copy_pattern(ctx, call->out, &call->in[A]));
    return array_assign(ctx, &values, &call->in[NEW_VALUES]);
}

const struct op ops_assemble[] = {
    {
        .name = "sparse",
        .summary =
            "A sparse matrix from the rows, columns and values of entries, summing duplicates",
        .inputs = {[ROW] = {"row", "Integers from 0, of any shape", .is_index = true},
                   [COL] = {"col", "Integers from 0; broadcasts with row", .is_index = true},
                   [VALUES] = {"values", .doc = "Broadcasts with both"}},
        .params = {[SHAPE] = {"shape", PARAM_INTEGERS, "[rows, columns]", .max = MAX_ELEMENTS,
                              .required = true}},
        .outputs = {{"result", .doc = "Sparse"}},
        .plan = plan_sparse,
        .choose_sparse = assembly,
        .reading = READ_WHOLE,
        .takes_strides = true,
        .example =
            "{\"row\": [0, 1, 0], \"col\": [1, 0, 1], \"values\": [2, 7, 3], \"shape\": [2, 2]}",
        .example_result = "[5, 7]",
    },
    {
        .name = "with_values",
        .summary = "The pattern of a sparse matrix, with new values",
        .inputs = {[A] = {"a", "Sparse", .takes_sparse = true},
                   [NEW_VALUES] = {"values",
                                   .doc = "One for each entry of a, in csr order; or one for all"}},
        .outputs = {{"result", .doc = "Sparse, of the type of values"}},
        .plan = plan_with_values,
        .run = run_with_values,
        .takes_strides = true,
        .keeps_types = true,
        .reading = READ_EXACT,
        .example =
            "{\"a\": {\"format\": \"coo\", \"shape\": [2, 2], \"row\": [1, 0], \"col\": [0, 1], "
            "\"values\": [1, 1]}, \"values\": [5, 7]}",
        .example_result = "[5, 7]",
    },
    {.name = NULL},
};
