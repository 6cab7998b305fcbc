/*
 * eigh and eig find the eigenvalues and eigenvectors of Hermitian and of general matrices. With
 * b = l·lᴴ, eigh solves a·x = λ·b·x as the ordinary problem of l⁻¹·a·l⁻ᴴ, whose vectors are lᴴ·x.
 */
#include "ops/dense/factor.h"

enum { A, B };
enum { VECTORS };
enum { EIGENVALUES, EIGENVECTORS };
enum { HERMITIAN, GENERAL };

static bool has_vectors(const struct param_value *params)
{
    return params[VECTORS].integer;
}

/* Broadcasts a view of a to the batch axes that it has together with b. */
static enum status plan_pair(const struct call *call, struct tensor *a)
{
    struct tensor b = call->in[B];

    if (b.rank < 2 || tensor_rows(&b) != tensor_rows(a) || tensor_columns(&b) != tensor_rows(a))
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "b",
                       "b has shape %s, and needs square matrices of the size of those in a %s",
                       tensor_shape_text(&b).text, tensor_shape_text(a).text);
    return plan_common_batch(call, a, &b);
}

static enum status plan_eigen(struct call *call)
{
    struct tensor a = call->in[A];
    bool general = call->op->variant == GENERAL, vectors = call->param[VECTORS].integer;

    TRY(plan_matrices(call, true));
    if (call->operand[B].given)
        TRY(plan_pair(call, &a));

    enum dtype dtype = general ? dtype_promote(call->dtype, DTYPE_COMPLEX64) : call->dtype;
    double factor = (general ? 10 : 2) * (vectors ? 2.5 : 1);

    TRY(tensor_init(&call->out[EIGENVECTORS], dtype, a.rank, a.shape));
    plan_cubic_work(call, factor);
    if (call->operand[B].given) {
        /* Reducing the problem takes a factorisation and two solves, and the vectors a third. */
        call->work = (factor + 7.0 / 3 + vectors) * (dtype_is_complex(dtype) ? 4 : 1) *
                     (double)tensor_count(&a) * (double)tensor_rows(&a);
        call->workspace = 3 * tensor_bytes(&call->out[EIGENVECTORS]);
    }
    return plan_batched(&call->out[EIGENVALUES], general ? dtype : dtype_real(dtype), &a, 1,
                        tensor_rows(&a), 0);
}

/* Zeroes the upper triangle and the diagonal's imaginary parts, which may hold anything. */
static enum status keep_hermitian(struct ctx *ctx, const struct tensor *stack)
{
    struct tensor diagonal = tensor_diagonal(stack);

    if (dtype_is_complex(stack->dtype))
        TRY(array_map(ctx, MAP_REAL, &diagonal, &diagonal, NULL));
    return array_generate(ctx, GENERATE_KEEP_LOWER, stack);
}

static enum status write_vectors(struct ctx *ctx, const struct call *call,
                                 const struct spectral *args)
{
    struct tensor out = stack_of_output(&call->out[EIGENVECTORS], 2);
    struct generator pairs = {GENERATE_UNPACK_PAIRS, args->right, args->right, args->values,
                              .count = tensor_count(&out)};

    if (out.dtype != args->right.dtype) {
        TRY(ctx_matrices(ctx, &pairs.out, out.dtype, out.shape[0], out.shape[1], out.shape[2]));
        TRY(ctx->backend->math.generate(ctx, &pairs));
    }
    return ctx_copy(ctx, &out, &pairs.out, false);
}

/* Factors each matrix of b once, and gives a stack with a factor for each matrix of `a`. */
static enum status factor_b(struct ctx *ctx, const struct call *call, const struct tensor *a,
                            struct tensor *factors)
{
    struct factor factor;

    call->operand[B].origin = loop_origin(&call->operand[B]);
    TRY(factor_input(ctx, &factor, call, B, STRUCTURE_POSITIVE_DEFINITE));

    struct tensor repeated = stack_spread(&factor.factors, &call->in[B]);

    *factors = factor.factors;
    tensor_broadcast(&repeated, a->rank, a->shape);
    if (call->operand[B].origin || tensor_batch(a) > factors->shape[0])
        TRY(stack_clone(ctx, factors, &repeated));
    return keep_hermitian(ctx, factors);
}

/* Replaces a stack of the lower triangles of `a` with those of l⁻¹·a·l⁻ᴴ. */
static enum status make_ordinary(struct ctx *ctx, const struct tensor *stack,
                                 const struct tensor *factors, const struct tensor *a)
{
    struct tensor whole, transposed = tensor_transposed(stack), diagonal = tensor_diagonal(stack);
    struct triangle lower = {.upper = false};
    int64_t n = tensor_rows(a), index;

    TRY(ctx_matrices(ctx, &whole, stack->dtype, stack->shape[0], n, n));

    struct tensor whole_diagonal = tensor_diagonal(&whole);

    TRY(ctx_copy(ctx, &whole, &transposed, true));
    TRY(array_map(ctx, MAP_ADD, &whole, &whole, stack));
    TRY(ctx_copy(ctx, &whole_diagonal, &diagonal, false));
    TRY(ctx->backend->math.trsm(ctx, factors, lower, &whole));
    TRY(ctx_copy(ctx, &transposed, &whole, true));
    TRY(ctx->backend->math.trsm(ctx, factors, lower, stack));
    TRY(ctx->backend->math.find(ctx, &transposed, PART_ALL, IS_NON_FINITE, &index));
    if (index < 0)
        return keep_hermitian(ctx, stack);
    return FAIL_AT(
        STATUS_NON_FINITE_INPUT, "b",
        "b is so near singular, or so small beside a, that the eigenvalues%s overflow %s",
        batch_text(a, index / (n * n)).text, dtype_names[stack->dtype]);
}

static enum status run_eigen(struct ctx *ctx, struct call *call)
{
    bool general = call->op->variant == GENERAL, vectors = call->param[VECTORS].integer;
    bool has_b = call->operand[B].given;
    struct spectral args = {.values = stack_of_output(&call->out[EIGENVALUES], 1)};
    struct tensor a = call->in[A], factors, scales;

    if (has_b)
        TRY(plan_pair(call, &a));

    int64_t batch = tensor_batch(&a), n = tensor_rows(&a);

    if (tensor_count(&a) == 0)
        return STATUS_OK;
    TRY(require_finite(ctx, &call->in[A], general ? PART_ALL : PART_HERMITIAN, "a"));
    TRY(require_triangle(ctx, call, A, general ? PART_ALL : PART_HERMITIAN));
    TRY(stack_clone(ctx, &args.a, &a));
    if (!general)
        TRY(keep_hermitian(ctx, &args.a));
    if (has_b) {
        TRY(factor_b(ctx, call, &a, &factors));
        TRY(make_ordinary(ctx, &args.a, &factors, &a));
    }
    TRY(stack_normalize(ctx, &args.a, WHOLE_MATRICES, &scales));
    TRY(ctx_tensor(ctx, &args.info, DTYPE_INT32, 1, &batch));
    if (vectors && general)
        TRY(ctx_matrices(ctx, &args.right, a.dtype, batch, n, n));
    else if (vectors)
        args.right = args.a;
    TRY(general ? ctx->backend->math.eig(ctx, &args) : ctx->backend->math.eigh(ctx, &args));
    TRY(require_converged(ctx, &args.info, &a));
    if (vectors && has_b)
        TRY(ctx->backend->math.trsm(ctx, &factors, (struct triangle){.adjoint = true},
                                    &args.right));
    if (vectors)
        TRY(write_vectors(ctx, call, &args));
    scales = tensor_picked(&scales, 2, 0);
    return array_map(ctx, MAP_DIVIDE, &args.values, &args.values, &scales);
}

#define EIGEN_OPERATION(about_values, about_vectors)                                               \
    .params = {[VECTORS] = {"vectors", PARAM_BOOL, "False gives the eigenvalues alone",            \
                            .default_value = {1, 0}}},                                             \
    .outputs = {[EIGENVALUES] = {"eigenvalues", .doc = (about_values)},                            \
                [EIGENVECTORS] = {"eigenvectors", (about_vectors), .optional = true}},             \
    .plan = plan_eigen, .run = run_eigen, .gives_optional = has_vectors

const struct op ops_eigen[] = {
    {
        .name = "eigh",
        .summary = "Eigenvalues and eigenvectors of a symmetric or Hermitian matrix",
        .variant = HERMITIAN,
        .inputs = {[A] = {"a", .doc = "[…, n, n], of which the lower triangle is read"},
                   [B] = {"b", "[…, n, n], positive definite and read likewise, for a·x = λ·b·x",
                          .optional = true}},
        EIGEN_OPERATION("[…, n], real and ascending",
                        "[…, n, n]: orthonormal columns, or with b, columns x with xᴴ·b·x = 1"),
        .example = "{\"a\": [[2, 1], [1, 2]]}",
        .example_result = "[1, 3]",
    },
    {
        .name = "eig",
        .summary = "Eigenvalues and right eigenvectors of any square matrix",
        .variant = GENERAL,
        .inputs = {[A] = {"a", .doc = "[…, n, n]"}},
        EIGEN_OPERATION("[…, n], complex and in no set order", "[…, n, n]: columns of length 1"),
        .example = "{\"a\": [[1, -2], [2, 1]]}",
        .example_result = "[[1, 2], [1, -2]]",
    },
    {.name = NULL},
};
