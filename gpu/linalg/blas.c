/* Triangular solves on cuBLAS, and the arguments that NVIDIA's libraries share. */
#include "core/util.h"
#include "gpu/linalg/linalg.h"

enum { LARGEST_BATCHED = 512, MIN_BATCH = 4, MOST_BY_BLOCKS = 64 /* columns */ };

union blas_double_pair blas_double_pair(enum dtype dtype, struct scalar value)
{
    if (dtype_real(dtype) == DTYPE_FLOAT64)
        return (union blas_double_pair){.wide = {value.re, value.im}};
    return (union blas_double_pair){.narrow = {(float)value.re, (float)value.im}};
}

bool gpu_prefers_batched(const struct tensor *stack)
{
    return stack->shape[0] >= MIN_BATCH && stack->shape[0] <= INT32_MAX &&
           stack->shape[1] <= LARGEST_BATCHED;
}

cudaDataType gpu_data_type(enum dtype dtype)
{
    static const cudaDataType types[DTYPE_COUNT] = {
        [DTYPE_FLOAT16] = CUDA_R_16F,   [DTYPE_BFLOAT16] = CUDA_R_16BF,
        [DTYPE_FLOAT32] = CUDA_R_32F,   [DTYPE_FLOAT64] = CUDA_R_64F,
        [DTYPE_COMPLEX64] = CUDA_C_32F, [DTYPE_COMPLEX128] = CUDA_C_64F,
    };

    return types[dtype];
}

struct tensor gpu_block(const struct tensor *stack, int64_t top, int64_t rows, int64_t left,
                        int64_t columns)
{
    struct tensor view = tensor_narrowed(stack, 1, top, rows);

    return tensor_narrowed(&view, 2, left, columns);
}

enum status gpu_matrix_pointers(struct ctx *ctx, const struct tensor *stack, void **pointers)
{
    TRY(ctx_scratch(ctx, stack->shape[0] * (int64_t)sizeof(void *), pointers));
    return cuda_status(kernel_matrix_pointers(&gpu_of(ctx)->launch, *pointers, stack),
                       "listing a batch");
}

/*
 * cuBLAS is five times slower for a few columns than for one. So our own kernel solves with each
 * block on the diagonal, and a product then takes that block's unknowns out of the remaining rows.
 */
static enum status trsm_by_blocks(struct ctx *ctx, const struct tensor *a, struct triangle triangle,
                                  const struct tensor *x)
{
    enum { GRAIN = 32 };
    struct tensor turned = triangle.adjoint ? *a : tensor_transposed(a);
    struct tensor sides = tensor_transposed(x);
    bool backwards = triangle.upper != triangle.adjoint;

    for (int64_t left = x->shape[1], size; left > 0; left -= size) {
        /* The blocks are of like size, since gemm cannot conjugate one that is a single column. */
        size =
            min_i64(left, divide_up(divide_up(left, divide_up(left, TRSV_BLOCK)), GRAIN) * GRAIN);

        int64_t first = backwards ? left - size : x->shape[1] - left;
        int64_t rest = backwards ? 0 : first + size;
        struct tensor corner = gpu_block(a, first, size, first, size);
        struct tensor known = tensor_narrowed(x, 1, first, size);

        TRY(cuda_status(kernel_trsv(&gpu_of(ctx)->launch, &corner, triangle, &known), "trsm"));
        if (left > size)
            TRY(gpu_gemm(
                ctx, &(struct gemm){tensor_transposed(&known),
                                    gpu_block(&turned, first, size, rest, left - size),
                                    tensor_narrowed(&sides, 2, rest, left - size),
                                    .conjugate_b = triangle.adjoint && dtype_is_complex(a->dtype),
                                    .alpha = {-1, 0}, .beta = {1, 0}}));
    }
    return STATUS_OK;
}

enum status gpu_trsm(struct ctx *ctx, const struct tensor *a, struct triangle triangle,
                     const struct tensor *x)
{
    cublasHandle_t blas = gpu_of(ctx)->blas;
    cublasFillMode_t fill = triangle.upper ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
    cublasOperation_t op = triangle.adjoint ? CUBLAS_OP_C : CUBLAS_OP_N;
    cublasDiagType_t diag = triangle.unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
    int64_t n = x->shape[1], k = x->shape[2];
    int64_t lda = max_i64(a->stride[2], a->shape[1]), ldx = max_i64(x->stride[2], n);
    union blas_double_pair one = blas_double_pair(a->dtype, (struct scalar){1, 0});
    const void *alpha = &one;

    if (kernel_takes_trsv(&gpu_of(ctx)->launch, x))
        return cuda_status(kernel_trsv(&gpu_of(ctx)->launch, a, triangle, x), "trsm");
    if (gpu_prefers_batched(a)) {
        void *a_pointers, *x_pointers;

        TRY(gpu_matrix_pointers(ctx, a, &a_pointers));
        TRY(gpu_matrix_pointers(ctx, x, &x_pointers));
        return blas_status(CALL_BY_TYPE(a->dtype, cublasStrsmBatched_64, cublasDtrsmBatched_64,
                                        cublasCtrsmBatched_64, cublasZtrsmBatched_64, blas,
                                        CUBLAS_SIDE_LEFT, fill, op, diag, n, k, alpha, a_pointers,
                                        lda, x_pointers, ldx, a->shape[0]),
                           "batched trsm");
    }
    if (n > TRSV_BLOCK && k > 1 && k * x->shape[0] <= MOST_BY_BLOCKS)
        return trsm_by_blocks(ctx, a, triangle, x);
    for (int64_t i = 0; i < a->shape[0]; i++) {
        const void *matrix = tensor_at(a, i * a->stride[0]);
        void *sides = tensor_at(x, i * x->stride[0]);

        TRY(ctx_check(ctx));
        if (k == 1)
            TRY(blas_status(CALL_BY_TYPE(a->dtype, cublasStrsv_64, cublasDtrsv_64, cublasCtrsv_64,
                                         cublasZtrsv_64, blas, fill, op, diag, n, matrix, lda,
                                         sides, 1),
                            "trsm"));
        else
            TRY(blas_status(CALL_BY_TYPE(a->dtype, cublasStrsm_64, cublasDtrsm_64, cublasCtrsm_64,
                                         cublasZtrsm_64, blas, CUBLAS_SIDE_LEFT, fill, op, diag, n,
                                         k, alpha, matrix, lda, sides, ldx),
                            "trsm"));
    }
    return STATUS_OK;
}
