/* gemm: alpha·op(a)·op(b) + beta·c, with numpy.matmul's rules for vectors and batches. */
#include "core/walk.h"
#include "ops/op.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum { A, B, C };
enum { ALPHA, BETA, TRANSPOSE_A, TRANSPOSE_B, CONJUGATE_A, CONJUGATE_B, DTYPE };

/* op(a) or op(b) as a stack of matrices: a vector is a row on the left, a column on the right. */
static struct tensor operand(const struct call *call, int side)
{
    const struct tensor *t = &call->in[side];

    if (t->rank == 1)
        return tensor_with_axis(t, side == A ? 0 : 1);
    return call->param[TRANSPOSE_A + side].integer ? tensor_transposed(t) : *t;
}

/* Sets the type that the product is formed in, and gives the result's. */
static enum status plan_types(struct call *call, enum dtype *result)
{
    if (call->param[ALPHA].scalar.im != 0 || (call->given[C] && call->param[BETA].scalar.im != 0))
        call->dtype = dtype_promote(call->dtype, DTYPE_COMPLEX64);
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
        STATUS_INVALID_ARGUMENT, op_gemm.params[which].name,
        "%s is about %.3g, outside the range of float32, in which this product is summed; "
        "ask for a wider dtype",
        op_gemm.params[which].name, size);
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
                STATUS_SHAPE_MISMATCH, op_gemm.inputs[side].name,
                "%s is a single number%s; gemm takes vectors and matrices, and scales by alpha",
                op_gemm.inputs[side].name,
                dtype_is_complex(call->in[side].dtype) ? ", as [re, im] is" : "");

    struct tensor a = operand(call, A);
    struct tensor b = operand(call, B);

    if (tensor_columns(&a) != tensor_rows(&b))
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "b",
                       "a %s and b %s do not multiply: op(a) has %" PRId64
                       " columns and op(b) has %" PRId64 " rows, and these must be equal",
                       tensor_shape_text(&call->in[A]).text, tensor_shape_text(&call->in[B]).text,
                       tensor_columns(&a), tensor_rows(&b));
    if (!tensor_broadcast_batches(&a, &b))
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "b",
                       "the batch axes of a %s and b %s do not broadcast: each pair must be equal "
                       "or hold a 1",
                       tensor_shape_text(&call->in[A]).text, tensor_shape_text(&call->in[B]).text);

    struct tensor shaped = a;
    struct tensor c = call->in[C];

    shaped.rank = a.rank - 2;
    if (call->in[A].rank > 1)
        shaped.shape[shaped.rank++] = tensor_rows(&a);
    if (call->in[B].rank > 1)
        shaped.shape[shaped.rank++] = tensor_columns(&b);
    TRY(tensor_init(&call->out[0], dtype, shaped.rank, shaped.shape));
    if (call->given[C] && !tensor_broadcast(&c, shaped.rank, shaped.shape))
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "c", "c %s does not broadcast to the product's %s",
                       tensor_shape_text(&c).text, tensor_shape_text(&shaped).text);
    call->work = (dtype_is_complex(call->dtype) ? 8.0 : 2.0) * (double)tensor_count(&call->out[0]) *
                 (double)tensor_columns(&a);
    return STATUS_OK;
}

/* Gives an operand the type and layout that the primitive takes, copying only if it must. */
static enum status prepare(struct ctx *ctx, struct tensor *t, bool *conjugate, enum dtype dtype)
{
    struct matrix_layout layout = tensor_matrix_layout(t);

    *conjugate = *conjugate && dtype_is_complex(dtype);
    if (t->dtype == dtype && layout.addressable && (layout.by_columns || !*conjugate))
        return STATUS_OK;
    TRY(ctx_clone(ctx, t, dtype, ORDER_C, *conjugate));
    *conjugate = false;
    return STATUS_OK;
}

/* The matrices of `t` that lie along one batch axis, starting at `offset`. */
static struct tensor stack_along(const struct tensor *t, int64_t offset, int64_t length,
                                 int64_t stride)
{
    return (struct tensor){
        .dtype = t->dtype,
        .rank = 3,
        .shape = {length, tensor_rows(t), tensor_columns(t)},
        .stride = {stride, t->stride[t->rank - 2], t->stride[t->rank - 1]},
        .data = tensor_at(t, offset),
    };
}

/* BLAS has one batch stride, so it gets the longest batch axis, and any others are a loop. */
static enum status multiply_batches(struct ctx *ctx, const struct gemm *all)
{
    struct walk walk = walk_over(all->c.rank - 2, &all->a, &all->b, &all->c);
    struct gemm some = *all;
    int longest = walk.rank - 1;

    for (int axis = 0; axis < walk.rank; axis++)
        if (walk.shape[axis] > walk.shape[longest])
            longest = axis;

    struct walk_axis axis = walk_take(&walk, longest);

    for (int64_t i = 0; i < walk.count; i++) {
        some.a = stack_along(&all->a, walk_offset(&walk, A, i), axis.length, axis.stride[A]);
        some.b = stack_along(&all->b, walk_offset(&walk, B, i), axis.length, axis.stride[B]);
        some.c = stack_along(&all->c, walk_offset(&walk, C, i), axis.length, axis.stride[C]);
        TRY(ctx_check(ctx));
        TRY(ctx->backend->gemm(ctx, &some));
    }
    return STATUS_OK;
}

/* BLAS libraries differ where there is nothing to sum or alpha is 0, so they meet neither. */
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
        TRY(ctx_clone(ctx, &gemm->a, gemm->a.dtype, ORDER_C, false));
        TRY(ctx->backend->scale(ctx, &gemm->a, 0));
        gemm->alpha.re = 1;
    }
    return STATUS_OK;
}

static enum status run_gemm(struct ctx *ctx, struct call *call)
{
    const struct tensor *out = &call->out[0];
    enum dtype dtype = ctx->backend->multiplies_halves ? call->dtype : dtype_widened(call->dtype);
    struct tensor sum = *out;
    struct gemm gemm = {
        .a = operand(call, A),
        .b = operand(call, B),
        .conjugate_a = call->param[CONJUGATE_A].integer,
        .conjugate_b = call->param[CONJUGATE_B].integer,
        .alpha = call->param[ALPHA].scalar,
        .beta = call->given[C] ? call->param[BETA].scalar : (struct scalar){0, 0},
        .tf32 = call->tf32,
    };

    if (tensor_count(out) == 0)
        return STATUS_OK;
    TRY(avoid_shortcuts(ctx, &gemm));
    TRY(prepare(ctx, &gemm.a, &gemm.conjugate_a, dtype));
    TRY(prepare(ctx, &gemm.b, &gemm.conjugate_b, dtype));
    tensor_broadcast_batches(&gemm.a, &gemm.b);

    if (out->dtype != dtype && out->dtype != dtype_widened(dtype))
        TRY(ctx_tensor(ctx, &sum, dtype, out->rank, out->shape));
    if (!scalar_is_zero(gemm.beta)) {
        tensor_broadcast(&call->in[C], out->rank, out->shape);
        TRY(ctx_copy(ctx, &sum, &call->in[C], false));
    }

    gemm.c = sum;
    if (call->in[B].rank == 1)
        gemm.c = tensor_with_axis(&gemm.c, gemm.c.rank);
    if (call->in[A].rank == 1)
        gemm.c = tensor_with_axis(&gemm.c, gemm.c.rank - 1);
    TRY(multiply_batches(ctx, &gemm));
    return sum.data == out->data ? STATUS_OK : ctx_copy(ctx, out, &sum, false);
}

const struct op op_gemm = {
    .name = "gemm",
    .summary = "The matrix product alpha·op(a)·op(b) + beta·c",
    .inputs =
        {
            [A] = {"a", .doc = "[…, m, k], or a vector [k]"},
            [B] = {"b", .doc = "[…, k, n], or a vector [k]"},
            [C] = {"c", "Broadcasts to the product; not read when beta is 0", .optional = true},
        },
    .params =
        {
            [ALPHA] = {"alpha", PARAM_SCALAR, "Scales the product", .fallback = {1, 0}},
            [BETA] = {"beta", PARAM_SCALAR, "Scales c", .fallback = {1, 0}},
            [TRANSPOSE_A] = {"transpose_a", PARAM_BOOL, .doc = "Swap the last two axes of a"},
            [TRANSPOSE_B] = {"transpose_b", PARAM_BOOL, .doc = "Swap the last two axes of b"},
            [CONJUGATE_A] = {"conjugate_a", PARAM_BOOL, .doc = "Conjugate a"},
            [CONJUGATE_B] = {"conjugate_b", PARAM_BOOL, .doc = "Conjugate b"},
            [DTYPE] = {"dtype", PARAM_CHOICE, "The result's type; by default the inputs'",
                       .choices = dtype_names + DTYPE_FIRST_COMPUTING, .no_default = true},
        },
    .outputs = {{"result", .doc = "[…, m, n], less the axis of an operand that is a vector"}},
    .plan = plan_gemm,
    .run = run_gemm,
    .example = "{\"a\": [[1, 2], [3, 4]], \"b\": [[5, 6], [7, 8]]}",
    .example_result = "[[19, 22], [43, 50]]",
};
