/*
 * Matrix products. cuBLAS chooses its own algorithm unless a known fault could reach the product;
 * then cuBLASLt lists the same choices, and the best one that is safe runs. Both are column-major,
 * where the same memory reads cᵀ = bᵀ·aᵀ, so b is their first operand.
 */
#include "core/util.h"
#include "gpu/linalg/linalg.h"

#include <cublasLt.h>

/* Algorithm 66 has the faults. STAGE_LENGTH divides every length that it sums in one stage. */
enum { FAULTY_ALGORITHM = 66, STAGE_LENGTH = 32 };

enum { MOST_CANDIDATES = 64, BEST_ALIGNMENT = 256 };

/* A broadcast operand under SMALL_SHARED_BYTES is copied, to fill at most REPEATED_BYTES. */
#define SMALL_SHARED_BYTES MIB
#define REPEATED_BYTES (16 * MIB)

enum { B, A, C, OPERANDS };

/* A product in the form that cuBLAS and cuBLASLt take. */
struct product {
    const struct tensor *tensors[OPERANDS];
    struct matrix_layout layouts[OPERANDS];
    cublasOperation_t ops[C];
    cublasComputeType_t compute;
    union blas_double_pair alpha, beta;
    int64_t batch, m, n, k;
};

static bool uses_tensor_cores(const struct gemm *gemm)
{
    return dtype_is_half(gemm->a.dtype) ||
           (gemm->tf32 && dtype_real(gemm->a.dtype) == DTYPE_FLOAT32);
}

static cublasComputeType_t compute_type(const struct gemm *gemm)
{
    if (dtype_real(gemm->a.dtype) == DTYPE_FLOAT64)
        return CUBLAS_COMPUTE_64F;
    return gemm->tf32 && !dtype_is_half(gemm->a.dtype) ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                       : CUBLAS_COMPUTE_32F;
}

static struct product product_of(const struct gemm *gemm)
{
    const bool conjugates[] = {[B] = gemm->conjugate_b, [A] = gemm->conjugate_a};
    struct product p = {
        .tensors = {[B] = &gemm->b, [A] = &gemm->a, [C] = &gemm->c},
        .compute = compute_type(gemm),
        .alpha = blas_double_pair(gemm->a.dtype, gemm->alpha),
        .beta = blas_double_pair(gemm->a.dtype, gemm->beta),
        .batch = gemm->c.shape[0],
        .m = gemm->a.shape[1],
        .n = gemm->b.shape[2],
        .k = gemm->a.shape[2],
    };

    for (int i = 0; i < OPERANDS; i++)
        p.layouts[i] = tensor_matrix_layout(p.tensors[i]);
    for (int i = 0; i < C; i++)
        p.ops[i] = !p.layouts[i].by_columns ? CUBLAS_OP_N
                   : conjugates[i]          ? CUBLAS_OP_C
                                            : CUBLAS_OP_T;
    return p;
}

static enum status multiply_by_default(struct ctx *ctx, const struct product *p)
{
    const struct tensor *a = p->tensors[A], *b = p->tensors[B], *c = p->tensors[C];
    int64_t lda = p->layouts[A].leading, ldb = p->layouts[B].leading, ldc = p->layouts[C].leading;
    cudaDataType in = gpu_data_type(a->dtype), out = gpu_data_type(c->dtype);
    cublasHandle_t blas = gpu_of(ctx)->blas;

    if (p->batch == 1)
        return blas_status(cublasGemmEx_64(blas, p->ops[B], p->ops[A], p->n, p->m, p->k, &p->alpha,
                                           b->data, in, ldb, a->data, in, lda, &p->beta, c->data,
                                           out, ldc, p->compute, CUBLAS_GEMM_DEFAULT),
                           "gemm");
    return blas_status(cublasGemmStridedBatchedEx_64(
                           blas, p->ops[B], p->ops[A], p->n, p->m, p->k, &p->alpha, b->data, in,
                           ldb, b->stride[0], a->data, in, lda, a->stride[0], &p->beta, c->data,
                           out, ldc, c->stride[0], p->batch, p->compute, CUBLAS_GEMM_DEFAULT),
                       "batched gemm");
}

/* Pedantic arithmetic uses no tensor cores, and so none of the faulty kernels. */
static enum status multiply_pedantically(struct ctx *ctx, struct product p)
{
    p.compute =
        p.compute == CUBLAS_COMPUTE_64F ? CUBLAS_COMPUTE_64F_PEDANTIC : CUBLAS_COMPUTE_32F_PEDANTIC;
    return multiply_by_default(ctx, &p);
}

struct description {
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t matrices[OPERANDS];
    cublasLtMatmulPreferenceOpaque_t preference;
};

#define DESCRIBE(call) TRY(blas_status(call, "describing a product"))
#define SET(kind, object, attribute, type, value)                                                  \
    DESCRIBE(cublasLt##kind##SetAttribute(object, attribute, &(type){value}, sizeof(type)))

static enum status describe_matrix(struct description *d, const struct product *p, int operand)
{
    static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
        [B] = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
        [A] = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        [C] = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES};
    const struct tensor *t = p->tensors[operand];
    struct matrix_layout layout = p->layouts[operand];
    cublasLtMatrixLayout_t matrix = &d->matrices[operand];
    int64_t step = p->batch > 1 ? t->stride[0] : 0;
    uint32_t alignment = 1U << __builtin_ctzll((uintptr_t)t->data | BEST_ALIGNMENT |
                                               (uint64_t)(step * dtype_size(t->dtype)));

    DESCRIBE(cublasLtMatrixLayoutInit(
        matrix, gpu_data_type(t->dtype), (uint64_t)t->shape[layout.by_columns ? 1 : 2],
        (uint64_t)t->shape[layout.by_columns ? 2 : 1], layout.leading));
    SET(MatrixLayout, matrix, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, (int32_t)p->batch);
    SET(MatrixLayout, matrix, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, step);
    SET(MatmulPreference, &d->preference, alignments[operand], uint32_t, alignment);
    if (operand == C)
        SET(MatmulPreference, &d->preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, uint32_t,
            alignment);
    return STATUS_OK;
}

static enum status describe(struct description *d, const struct product *p)
{
    DESCRIBE(cublasLtMatmulDescInit(&d->operation, p->compute,
                                    gpu_data_type(dtype_widened(p->tensors[A]->dtype))));
    SET(MatmulDesc, &d->operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t, p->ops[B]);
    SET(MatmulDesc, &d->operation, CUBLASLT_MATMUL_DESC_TRANSB, int32_t, p->ops[A]);
    DESCRIBE(cublasLtMatmulPreferenceInit(&d->preference));
    SET(MatmulPreference, &d->preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t,
        WORKSPACE_BYTES);
    /* The other reduction schemes would add the parts of a split sum in the half type. */
    if (dtype_is_half(p->tensors[C]->dtype))
        SET(MatmulPreference, &d->preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
            CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    for (int i = 0; i < OPERANDS; i++)
        TRY(describe_matrix(d, p, i));
    return STATUS_OK;
}

static bool has_long_rows(const struct guards *guards, const struct product *p)
{
    for (int i = 0; i < OPERANDS; i++)
        if (p->layouts[i].leading * dtype_size(p->tensors[i]->dtype) >
            guards->limit[FAULT_GEMM_LONG_ROWS])
            return true;
    return false;
}

static bool drops_terms(int64_t k, int32_t splits)
{
    return splits > 1 && k % splits != 0 && k / splits % STAGE_LENGTH == 0;
}

/* Returns whether an algorithm is safe, after splitting its sum into fewer parts if that helps. */
static bool make_safe(const struct guards *guards, const struct product *p,
                      cublasLtMatmulAlgo_t *algorithm)
{
    int32_t id, splits;
    size_t written;

    if (cublasLtMatmulAlgoConfigGetAttribute(algorithm, CUBLASLT_ALGO_CONFIG_ID, &id, sizeof id,
                                             &written) != CUBLAS_STATUS_SUCCESS ||
        cublasLtMatmulAlgoConfigGetAttribute(algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, &splits,
                                             sizeof splits, &written) != CUBLAS_STATUS_SUCCESS)
        return false;
    if (id != FAULTY_ALGORITHM)
        return true;
    if (has_long_rows(guards, p) || guards_apply(guards, FAULT_GEMM_TENSOR_MEMORY))
        return false;
    if (!drops_terms(p->k, splits))
        return true;
    while (drops_terms(p->k, splits))
        splits--;
    return cublasLtMatmulAlgoConfigSetAttribute(algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, &splits,
                                                sizeof splits) == CUBLAS_STATUS_SUCCESS &&
           (splits > 1 ||
            cublasLtMatmulAlgoConfigSetAttribute(algorithm, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME,
                                                 &(uint32_t){CUBLASLT_REDUCTION_SCHEME_NONE},
                                                 sizeof(uint32_t)) == CUBLAS_STATUS_SUCCESS);
}

/* Looks for a safe algorithm among cuBLASLt's first `wanted` choices. */
static bool find_safe(const struct gpu_context *gpu, const struct product *p, struct description *d,
                      int wanted, cublasLtMatmulAlgo_t *algorithm)
{
    cublasLtMatmulHeuristicResult_t candidates[MOST_CANDIDATES];
    int count = 0;

    if (cublasLtMatmulAlgoGetHeuristic((cublasLtHandle_t)gpu->blas, &d->operation, &d->matrices[B],
                                       &d->matrices[A], &d->matrices[C], &d->matrices[C],
                                       &d->preference, wanted, candidates,
                                       &count) != CUBLAS_STATUS_SUCCESS)
        return false;
    for (int i = 0; i < count; i++) {
        *algorithm = candidates[i].algo;
        if (candidates[i].state == CUBLAS_STATUS_SUCCESS && make_safe(&gpu->guards, p, algorithm))
            return true;
    }
    return false;
}

static enum status multiply_safely(struct ctx *ctx, const struct product *p)
{
    const struct gpu_context *gpu = gpu_of(ctx);
    void *c = p->tensors[C]->data;
    cublasLtMatmulAlgo_t algorithm;
    struct description d;

    for (int i = 0; i < OPERANDS; i++)
        if (p->layouts[i].leading > INT32_MAX)
            return multiply_pedantically(ctx, *p);
    if (max_i64(max_i64(p->batch, p->k), max_i64(p->m, p->n)) > INT32_MAX)
        return multiply_pedantically(ctx, *p);
    TRY(describe(&d, p));
    if (!find_safe(gpu, p, &d, 1, &algorithm) &&
        !find_safe(gpu, p, &d, MOST_CANDIDATES, &algorithm))
        return multiply_pedantically(ctx, *p);
    return blas_status(cublasLtMatmul((cublasLtHandle_t)gpu->blas, &d.operation, &p->alpha,
                                      p->tensors[B]->data, &d.matrices[B], p->tensors[A]->data,
                                      &d.matrices[A], &p->beta, c, &d.matrices[C], c,
                                      &d.matrices[C], &algorithm, gpu->workspace, WORKSPACE_BYTES,
                                      gpu->launch.stream),
                       "gemm");
}

static enum status multiply(struct ctx *ctx, const struct gemm *gemm)
{
    const struct guards *guards = &gpu_of(ctx)->guards;
    struct product p = product_of(gemm);

    if (dtype_is_half(gemm->a.dtype) && guards_apply(guards, FAULT_GEMM_PARTIAL_MPS))
        return multiply_pedantically(ctx, p);
    if (has_long_rows(guards, &p) ||
        (uses_tensor_cores(gemm) && (guards_apply(guards, FAULT_GEMM_SPLIT_SUM) ||
                                     guards_apply(guards, FAULT_GEMM_TENSOR_MEMORY))))
        return multiply_safely(ctx, &p);
    return multiply_by_default(ctx, &p);
}

static int64_t matrix_bytes(const struct tensor *stack)
{
    return stack->shape[1] * stack->shape[2] * dtype_size(stack->dtype);
}

static bool is_small_and_shared(const struct tensor *stack)
{
    return stack->shape[0] > 1 && stack->stride[0] == 0 && matrix_bytes(stack) < SMALL_SHARED_BYTES;
}

/* Copies each small broadcast operand for every matrix, and multiplies the batch in parts. */
static enum status multiply_unshared(struct ctx *ctx, const struct gemm *gemm)
{
    struct gemm some = *gemm;
    const struct tensor *given[] = {&gemm->a, &gemm->b};
    struct tensor *used[] = {&some.a, &some.b}, copies[2];
    int64_t batch = gemm->c.shape[0], part = batch;

    for (int i = 0; i < 2; i++)
        if (is_small_and_shared(given[i]))
            part = min_i64(part, REPEATED_BYTES / matrix_bytes(given[i]));
    for (int i = 0; i < 2; i++) {
        struct tensor repeated = tensor_narrowed(given[i], 0, 0, part);

        if (!is_small_and_shared(given[i]))
            continue;
        TRY(tensor_matrix_layout(&repeated).by_columns
                ? ctx_matrices(ctx, &copies[i], repeated.dtype, part, repeated.shape[1],
                               repeated.shape[2])
                : ctx_tensor(ctx, &copies[i], repeated.dtype, 3, repeated.shape));
        TRY(ctx_copy(ctx, &copies[i], &repeated, false));
    }
    for (int64_t first = 0; first < batch; first += part) {
        int64_t count = min_i64(part, batch - first);

        for (int i = 0; i < 2; i++)
            *used[i] = is_small_and_shared(given[i]) ? tensor_narrowed(&copies[i], 0, 0, count)
                                                     : tensor_narrowed(given[i], 0, first, count);
        some.c = tensor_narrowed(&gemm->c, 0, first, count);
        TRY(multiply(ctx, &some));
    }
    return STATUS_OK;
}

static bool is_long_dot(const struct gemm *gemm)
{
    enum { LEAST_TERMS = 1 << 16 };

    return tensor_count(&gemm->c) == 1 && gemm->a.shape[2] >= LEAST_TERMS &&
           (gemm->a.dtype == DTYPE_FLOAT32 || gemm->a.dtype == DTYPE_FLOAT64) &&
           gemm->alpha.re == 1 && scalar_is_zero(gemm->beta);
}

/* As a product of matrices, this would use only part of the device's bandwidth. */
static enum status dot(struct ctx *ctx, const struct gemm *gemm)
{
    const struct tensor *a = &gemm->a, *b = &gemm->b;
    cublasHandle_t blas = gpu_of(ctx)->blas;
    cudaDataType type = gpu_data_type(a->dtype);

    TRY(blas_status(cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE), "dot"));

    cublasStatus_t error = cublasDotEx_64(blas, a->shape[2], a->data, type, a->stride[2], b->data,
                                          type, b->stride[1], gemm->c.data, type, type);

    TRY(blas_status(cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_HOST), "dot"));
    return blas_status(error, "dot");
}

enum status gpu_gemm(struct ctx *ctx, const struct gemm *gemm)
{
    struct gpu_context *gpu = gpu_of(ctx);

    if (kernel_takes_gemm(gemm))
        return cuda_status(kernel_gemm(&gpu->launch, gemm), "gemm");
    if (kernel_takes_products(gemm))
        return cuda_status(kernel_products(&gpu->launch, gemm), "gemm");
    TRY(gpu_refuse_light(ctx));
    if (is_long_dot(gemm))
        return dot(ctx, gemm);
    return guards_apply(&gpu->guards, FAULT_GEMM_BROADCAST) ? multiply_unshared(ctx, gemm)
                                                            : multiply(ctx, gemm);
}
