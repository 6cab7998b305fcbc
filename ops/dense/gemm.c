/* gemm computes alpha·op(a)·op(b) + beta·c, with numpy.matmul's rules for vectors and batches. */
#include "ops/conversion.h"
#include "ops/expansion.h"
#include "ops/matrices.h"
#include "ops/product.h"
#include "ops/promotion.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Copying an element takes about as long as this many arithmetic operations. */
#define COPY_WORK 1000

/* No library multiplies integer matrices, and a reduction takes about this many times as long. */
#define WHOLE_SLOWDOWN 30

enum { A, B, C };
enum { ALPHA, BETA, TRANSPOSE_A, TRANSPOSE_B, CONJUGATE_A, CONJUGATE_B, DTYPE };

/* Returns op(a) or op(b) as matrices. A vector is a row on the left and a column on the right. */
static struct tensor operand(const struct call *call, int side)
{
    const struct tensor *t = &call->in[side];

    if (t->rank == 1)
        return tensor_with_axis(t, side == A ? 0 : 1);
    return call->param[TRANSPOSE_A + side].integer ? tensor_transposed(t) : *t;
}

static bool is_sparse(const struct call *call)
{
    return call->in[A].sparse || call->in[B].sparse;
}

/* Returns the operand that stays sparse. If both are sparse, the smaller becomes dense. */
static int sparse_side(const struct call *call)
{
    const struct tensor *a = &call->in[A], *b = &call->in[B];

    return a->sparse && (!b->sparse || tensor_count(a) >= tensor_count(b)) ? A : B;
}

/* Under the rule `standard`, a product of integers stays one unless a parameter is no integer. */
static bool is_whole_product(const struct call *call)
{
    bool is_whole = call->is_standard && !call->param[DTYPE].given &&
                    !dtype_is_computing(promote_standard(call, 0));

    for (int i = ALPHA; i <= BETA; i++)
        is_whole &= call->param[i].scalar.im == 0 && fabs(call->param[i].scalar.re) < 0x1p64 &&
                    call->param[i].scalar.re == rint(call->param[i].scalar.re);
    return is_whole;
}

/* Sets call->dtype to the type in which the product is formed, and `result` to the output's. */
static enum status plan_types(struct call *call, enum dtype *result)
{
    if (call->param[ALPHA].scalar.im != 0 ||
        (call->operand[C].given && call->param[BETA].scalar.im != 0))
        call->dtype = dtype_promote(call->dtype, DTYPE_COMPLEX64);
    if (is_whole_product(call))
        call->dtype = promote_standard(call, 0);
    *result = call->dtype;
    if (!call->param[DTYPE].given)
        return STATUS_OK;

    *result = DTYPE_FIRST_COMPUTING + call->param[DTYPE].integer;
    if (dtype_is_complex(call->dtype) && !dtype_is_complex(*result))
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "dtype",
                       "the product is complex and %s would drop its imaginary part; ask for "
                       "complex64 or complex128",
                       dtype_names[*result]);
    if (*result != dtype_widened(call->dtype))
        call->dtype = dtype_promote(call->dtype, *result);
    return STATUS_OK;
}

/* BLAS takes alpha and beta in the type of the sums, where they must not become 0 or infinite. */
static enum status check_scalar(const struct call *call, int which)
{
    struct scalar value = call->param[which].scalar;
    double size = fmax(fabs(value.re), fabs(value.im));

    if (dtype_traits[call->dtype].digits > FLT_MANT_DIG || size == 0 ||
        (size >= FLT_MIN && size <= FLT_MAX))
        return STATUS_OK;
    return FAIL_AT(
        STATUS_INVALID_ARGUMENT, call->op->params[which].name,
        "%s is about %.3g, outside the range of float32, in which this product is summed; "
        "ask for a wider dtype",
        call->op->params[which].name, size);
}

static enum status plan_whole(struct call *call, int rank)
{
    if (rank == MAX_RANK)
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "a",
                       "a product of integers may have at most %d axes; reshape the batch",
                       MAX_RANK - 1);
    for (int i = A; i <= C; i++) {
        call->operand[i].densifies = call->in[i].sparse;
        TRY(require_untyped_to_fit(call, i, call->dtype));
    }
    call->work *= WHOLE_SLOWDOWN;
    return STATUS_OK;
}

static enum status plan_gemm(struct call *call)
{
    enum dtype dtype;

    TRY(plan_types(call, &dtype));
    TRY(check_scalar(call, ALPHA));
    TRY(check_scalar(call, BETA));
    for (int side = A; side <= B; side++)
        if (call->in[side].rank == 0)
            return FAIL_AT(
                STATUS_SHAPE_MISMATCH, call->op->inputs[side].name,
                "%s is a single number%s; gemm takes vectors and matrices, and scales by alpha",
                call->op->inputs[side].name,
                dtype_is_complex(call->in[side].dtype) ? ", as [re, im] is" : "");

    struct tensor a = operand(call, A);
    struct tensor b = operand(call, B);

    if (tensor_columns(&a) != tensor_rows(&b))
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "b",
                       "a %s and b %s do not multiply: op(a) has %" PRId64
                       " columns and op(b) has %" PRId64 " rows, and these must be equal",
                       tensor_shape_text(&call->in[A]).text, tensor_shape_text(&call->in[B]).text,
                       tensor_columns(&a), tensor_rows(&b));
    TRY(plan_common_batch(call, &a, &b));

    struct tensor shaped = a;
    struct tensor c = call->in[C];

    shaped.rank = a.rank - 2;
    if (call->in[A].rank > 1)
        shaped.shape[shaped.rank++] = tensor_rows(&a);
    if (call->in[B].rank > 1)
        shaped.shape[shaped.rank++] = tensor_columns(&b);
    TRY(tensor_init(&call->out[0], dtype, shaped.rank, shaped.shape));
    if (call->operand[C].given && !tensor_broadcast(&c, shaped.rank, shaped.shape))
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "c", "c %s does not broadcast to the product's %s",
                       tensor_shape_text(&c).text, tensor_shape_text(&shaped).text);
    /* An unused c is not cast. */
    call->operand[C].given &= !scalar_is_zero(call->param[BETA].scalar);
    call->work = (dtype_is_complex(call->dtype) ? 8.0 : 2.0) * (double)tensor_count(&call->out[0]) *
                 (double)tensor_columns(&a);
    if (!dtype_is_computing(dtype))
        return plan_whole(call, a.rank);
    if (call->in[A].sparse && call->in[B].sparse)
        call->operand[A + B - sparse_side(call)].densifies = true;
    if (is_sparse(call) && call->work > 0)
        call->work *= (double)call->in[sparse_side(call)].entries /
                      (double)tensor_count(&call->in[sparse_side(call)]);
    return STATUS_OK;
}

/* BLAS libraries differ when k or alpha is 0, so this rewrites the product to avoid both. */
static enum status avoid_shortcuts(struct ctx *ctx, struct gemm *gemm)
{
    if (tensor_columns(&gemm->a) == 0) {
        gemm->a.shape[gemm->a.rank - 1] = 1;
        gemm->b.shape[gemm->b.rank - 2] = 1;
        TRY(ctx_tensor(ctx, &gemm->a, gemm->a.dtype, gemm->a.rank, gemm->a.shape));
        TRY(ctx_tensor(ctx, &gemm->b, gemm->b.dtype, gemm->b.rank, gemm->b.shape));
        TRY(ctx_zero(ctx, &gemm->a));
        TRY(ctx_zero(ctx, &gemm->b));
    }
    if (scalar_is_zero(gemm->alpha)) {
        struct tensor a = gemm->a, zero;

        TRY(array_constant(ctx, &zero, a.dtype, (struct scalar){0, 0}));
        TRY(ctx_tensor(ctx, &gemm->a, a.dtype, a.rank, a.shape));
        TRY(array_map(ctx, MAP_MULTIPLY, &gemm->a, &a, &zero));
        gemm->alpha.re = 1;
    }
    return STATUS_OK;
}

/* Views a tensor of the result's shape as matrices, by adding the axes that vectors lack. */
static struct tensor as_matrices(const struct call *call, const struct tensor *result)
{
    struct tensor view = *result;

    if (call->in[B].rank == 1)
        view = tensor_with_axis(&view, view.rank);
    return call->in[A].rank == 1 ? tensor_with_axis(&view, view.rank - 1) : view;
}

/*
 * Allocates a row-major scratch `matrix` whose rows are the stack's `axis` and whose columns are
 * all of its other axes. It turns `stack` into a view of that memory, with its shape unchanged.
 */
static enum status unfold(struct ctx *ctx, struct tensor *matrix, struct tensor *stack, int axis,
                          enum dtype dtype)
{
    int64_t columns = 1;

    for (int i = stack->rank - 1; i >= 0; i--)
        if (i != axis) {
            stack->stride[i] = columns;
            columns *= stack->shape[i];
        }
    stack->stride[axis] = columns;
    TRY(ctx_tensor(ctx, matrix, dtype, 2, (int64_t[]){stack->shape[axis], columns}));
    stack->dtype = dtype;
    stack->data = matrix->data;
    return STATUS_OK;
}

/* With the sparse operand on the right, this forms the transpose: op(b)ᵀ·op(a)ᵀ. */
static enum status run_sparse(struct ctx *ctx, struct call *call)
{
    int side = sparse_side(call), other = A + B - side;
    enum dtype dtype = dtype_widened(call->dtype);
    struct spmm spmm = {.transposed = call->param[TRANSPOSE_A + side].integer != (side == B)};
    struct tensor out = as_matrices(call, &call->out[0]), sum = out, scalar;
    struct tensor dense = operand(call, other), x = dense;

    TRY(conversion_sparse_parts(ctx, call, side, &spmm.a));
    if (call->param[CONJUGATE_A + side].integer && dtype_is_complex(dtype))
        TRY(ctx_clone(ctx, &spmm.a.values, dtype, ORDER_C, true));
    TRY(unfold(ctx, &spmm.x, &x, x.rank - 2 + side, dtype));
    TRY(unfold(ctx, &spmm.y, &sum, sum.rank - 2 + side, dtype));
    TRY(ctx_copy(ctx, &x, &dense, call->param[CONJUGATE_A + other].integer));
    TRY(product_sparse(ctx, &spmm));

    if (call->param[ALPHA].given) {
        TRY(array_constant(ctx, &scalar, dtype, call->param[ALPHA].scalar));
        TRY(array_map(ctx, MAP_MULTIPLY, &sum, &sum, &scalar));
    }
    if (call->operand[C].given) {
        tensor_broadcast(&call->in[C], call->out[0].rank, call->out[0].shape);

        struct tensor c = as_matrices(call, &call->in[C]);

        TRY(array_constant(ctx, &scalar, dtype, call->param[BETA].scalar));
        TRY(array_map(ctx, MAP_ADD_PRODUCT, &sum, &c, &scalar));
    }
    return ctx_copy(ctx, &out, &sum, false);
}

/*
 * Copies a view that BLAS could address, but not well: one that runs backwards or has huge gaps, or
 * one that is misaligned and takes part in so much arithmetic that a copy is cheaper.
 */
static enum status pack_if_awkward(struct ctx *ctx, const struct call *call, struct tensor *t)
{
    int64_t size = dtype_size(t->dtype);
    bool misaligned = (uintptr_t)t->data % DTYPE_MAX_SIZE != 0, awkward = false;

    if (!tensor_is_packed(t, ORDER_C) && !tensor_is_packed(t, ORDER_F)) {
        struct matrix_layout layout = tensor_matrix_layout(t);
        bool has_gaps = layout.leading > (layout.by_columns ? tensor_rows(t) : tensor_columns(t));

        for (int axis = 0; axis < t->rank; axis++)
            awkward |= t->stride[axis] < 0;
        awkward |= has_gaps && layout.leading * size > INT32_MAX;
        misaligned |= has_gaps && layout.leading * size % DTYPE_MAX_SIZE != 0;
    }
    if (awkward || (misaligned && call->work > COPY_WORK * (double)tensor_count(t)))
        return ctx_clone(ctx, t, t->dtype, ORDER_C, false);
    return STATUS_OK;
}

/* Returns a tensor times a parameter, in 64 bits that wrap. */
static int scaled_whole(struct expression *e, const struct tensor *t,
                        const struct param_value *factor)
{
    int64_t whole = factor->given ? (int64_t)factor->whole : factor->integer;
    int x = expression_wrap(e, expression_load(e, t), DTYPE_INT64);

    return expression_apply(e, MAP_MULTIPLY, DTYPE_INT64, x,
                            expression_constant(e, DTYPE_INT64, &whole));
}

/* Sums the terms [..., m, k, n] over k. */
static enum status run_whole(struct ctx *ctx, struct call *call)
{
    struct tensor a = operand(call, A), b = operand(call, B), out = as_matrices(call, call->out);
    struct expression terms = {0}, rest = {0};
    bool b_is_by_columns = llabs(b.stride[b.rank - 2]) < llabs(b.stride[b.rank - 1]);

    a = tensor_with_axis(&a, a.rank);
    b = tensor_with_axis(&b, b.rank - 2);
    tensor_broadcast_pair(&a, &b, 0);

    /* This layout orders the work so that b is read along its memory. */
    struct tensor layout = a;
    unsigned summed = axis_bit(a.rank - 2);
    int x = expression_load(&terms, &a), y = expression_load(&terms, &b);

    for (int axis = 0; axis < a.rank; axis++)
        layout.stride[axis] = axis_bit(axis) == summed && b_is_by_columns ? 0 : a.rank - axis;
    TRY(array_reduce_terms(ctx, (struct reduction){REDUCE_SUM, layout, .out = out}, &terms,
                           expression_apply(&terms, MAP_MULTIPLY, call->dtype, x, y), summed));
    if (!call->operand[C].given && call->param[ALPHA].scalar.re == 1)
        return STATUS_OK;
    x = scaled_whole(&rest, call->out, &call->param[ALPHA]);
    if (call->operand[C].given)
        x = expression_apply(&rest, MAP_ADD, DTYPE_INT64, x,
                             scaled_whole(&rest, &call->in[C], &call->param[BETA]));
    return ctx_evaluate(ctx, call->out, &rest, expression_wrap(&rest, x, call->dtype));
}

/* Multiplies the values of a list by alpha or beta, in a wide type. */
static enum status scale_entries(struct ctx *ctx, const struct param_value *factor,
                                 struct entries *list)
{
    enum dtype dtype = list->values.dtype;
    alignas(DTYPE_MAX_SIZE) char element[DTYPE_MAX_SIZE];
    struct expression e = {0};

    if (factor->scalar.re == 1 && factor->scalar.im == 0)
        return STATUS_OK;
    if (dtype == DTYPE_INT64)
        return ctx_evaluate(ctx, &list->values, &e, scaled_whole(&e, &list->values, factor));
    dtype_store(dtype, element, factor->scalar);

    int x = expression_load(&e, &list->values);

    return ctx_evaluate(
        ctx, &list->values, &e,
        expression_apply(&e, MAP_MULTIPLY, dtype, x, expression_constant(&e, dtype, element)));
}

/* Lists the entries of op(a), op(b) or c, with their values in a wide type, in scratch. */
static enum status list_operand(struct ctx *ctx, const struct call *call, int input,
                                struct entries *list)
{
    enum dtype wide = entries_wide(call->dtype);
    struct expression e = {0};

    TRY(entries_of(ctx, list, &call->in[input]));

    int x = expression_wrap(
        &e, expression_cast(&e, expression_load(&e, &list->values), call->dtype), wide);

    if (input != C && call->param[CONJUGATE_A + input].integer && dtype_is_complex(wide))
        x = expression_apply(&e, MAP_CONJ, wide, x, x);
    TRY(vector_evaluate(ctx, &list->values, entries_count(list), &e, x));
    return input != C && call->param[TRANSPOSE_A + input].integer ? entries_transpose(ctx, list)
                                                                  : STATUS_OK;
}

static enum status list_product(struct ctx *ctx, struct call *call, struct entries *result)
{
    struct entries a, b, c;

    TRY(list_operand(ctx, call, A, &a));
    TRY(list_operand(ctx, call, B, &b));
    TRY(entries_product(ctx, call, &a, &b, result));
    TRY(scale_entries(ctx, &call->param[ALPHA], result));
    if (!call->operand[C].given)
        return STATUS_OK;
    TRY(list_operand(ctx, call, C, &c));
    TRY(scale_entries(ctx, &call->param[BETA], &c));
    TRY(entries_append(ctx, result, &c));
    return entries_combine(ctx, result, MAP_ADD);
}

static const struct sparse_form *sparse_product(struct call *call)
{
    static const struct sparse_form form = {.list = list_product};
    const struct tensor *c = &call->in[C];

    if (!call->keeps_sparse || !call->in[A].sparse || !call->in[B].sparse)
        return NULL;
    return !call->operand[C].given || (c->sparse && tensor_count(c) == tensor_count(call->out))
               ? &form
               : NULL;
}

static enum status run_gemm(struct ctx *ctx, struct call *call)
{
    const struct tensor *out = &call->out[0];
    enum dtype dtype =
        ctx->backend->math.multiplies_halves ? call->dtype : dtype_widened(call->dtype);
    struct tensor sum = *out;
    struct gemm gemm = {
        .a = operand(call, A),
        .b = operand(call, B),
        .conjugate_a = call->param[CONJUGATE_A].integer,
        .conjugate_b = call->param[CONJUGATE_B].integer,
        .alpha = call->param[ALPHA].scalar,
        .beta = call->operand[C].given ? call->param[BETA].scalar : (struct scalar){0, 0},
        .tf32 = call->tf32,
    };

    if (tensor_count(out) == 0)
        return STATUS_OK;
    if (!dtype_is_computing(out->dtype))
        return run_whole(ctx, call);
    if (is_sparse(call))
        return run_sparse(ctx, call);
    TRY(pack_if_awkward(ctx, call, &gemm.a));
    TRY(pack_if_awkward(ctx, call, &gemm.b));
    TRY(avoid_shortcuts(ctx, &gemm));
    /* If c has a half type, cuBLAS may round the product before adding it, so the sum is wider. */
    if (out->dtype != dtype_widened(dtype) && (out->dtype != dtype || !scalar_is_zero(gemm.beta)))
        TRY(ctx_tensor(ctx, &sum, dtype_widened(dtype), out->rank, out->shape));
    if (!scalar_is_zero(gemm.beta))
        TRY(array_assign(ctx, &sum, &call->in[C]));

    gemm.c = as_matrices(call, &sum);
    TRY(product_dense(ctx, gemm, dtype));
    return sum.data == out->data ? STATUS_OK : ctx_copy(ctx, out, &sum, false);
}

const struct op op_gemm = {
    .name = "gemm",
    .summary = "The matrix product alpha·op(a)·op(b) + beta·c",
    .inputs = {[A] = {"a", "[…, m, k], or a vector [k]", .takes_sparse = true},
               [B] = {"b", "[…, k, n], or a vector [k]", .takes_sparse = true},
               [C] = {"c", "Broadcasts to the product; not read when beta is 0", .optional = true}},
    .params = {[ALPHA] = {"alpha", PARAM_SCALAR, "Scales the product", .default_value = {1, 0}},
               [BETA] = {"beta", PARAM_SCALAR, "Scales c", .default_value = {1, 0}},
               [TRANSPOSE_A] = {"transpose_a", PARAM_BOOL, .doc = "Swap the last two axes of a"},
               [TRANSPOSE_B] = {"transpose_b", PARAM_BOOL, .doc = "Swap the last two axes of b"},
               [CONJUGATE_A] = {"conjugate_a", PARAM_BOOL, .doc = "Conjugate a"},
               [CONJUGATE_B] = {"conjugate_b", PARAM_BOOL, .doc = "Conjugate b"},
               [DTYPE] = {"dtype", PARAM_CHOICE, "The result's type; by default the inputs'",
                          .choices = dtype_names + DTYPE_FIRST_COMPUTING, .no_default = true}},
    .outputs = {{"result", .doc = "[…, m, n], less the axis of an operand that is a vector"}},
    .plan = plan_gemm,
    .choose_sparse = sparse_product,
    .run = run_gemm,
    .takes_strides = true,
    .allows_zero_copy = true,
    .example = "{\"a\": [[1, 2], [3, 4]], \"b\": [[5, 6], [7, 8]]}",
    .example_result = "[[19, 22], [43, 50]]",
};
