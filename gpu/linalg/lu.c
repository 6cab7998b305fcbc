/*
 * LU factorisation uses cuSOLVER for each large matrix, and one batched call for many small ones. A
 * matrix that cuSOLVER cannot be given whole is factored a panel of columns at a time.
 */
#include "core/util.h"
#include "gpu/linalg/linalg.h"

enum { LARGEST_FOR_A_WARP = 128, PANEL_FOR_A_WARP = 16 };

static bool suits_cublas(const struct tensor *a)
{
    return !dtype_is_complex(a->dtype) && a->shape[1] == a->shape[2];
}

static enum status by_own_kernel(struct ctx *ctx, const struct tensor *a, void *swaps)
{
    return cuda_status(kernel_getrf(&gpu_of(ctx)->launch, a, swaps, NULL, NULL), "getrf");
}

/* kernels/dense/lu.cu says why cuBLAS gets only some stacks, and why singular ones are redone. */
static enum status by_cublas(struct ctx *ctx, const struct tensor *a, int *swaps, int *info)
{
    struct gpu_context *gpu = gpu_of(ctx);
    int batch = (int)a->shape[0], n = (int)a->shape[1];
    struct tensor originals;
    void *pointers;

    TRY(ctx_matrices(ctx, &originals, a->dtype, batch, n, n));
    TRY(ctx_copy(ctx, &originals, a, false));
    TRY(gpu_matrix_pointers(ctx, a, &pointers));
    TRY(blas_status(a->dtype == DTYPE_FLOAT32
                        ? cublasSgetrfBatched(gpu->blas, n, pointers, n, swaps, info, batch)
                        : cublasDgetrfBatched(gpu->blas, n, pointers, n, swaps, info, batch),
                    "batched getrf"));
    return cuda_status(kernel_getrf(&gpu->launch, a, swaps, originals.data, info), "batched getrf");
}

/* The columns of `a` may lie further apart than their length. */
static enum status by_cusolver(struct ctx *ctx, const struct tensor *a, const struct tensor *swaps,
                               int *info)
{
    struct gpu_context *gpu = gpu_of(ctx);
    cudaDataType type = gpu_data_type(a->dtype);
    int64_t m = a->shape[1], n = a->shape[2], leading = a->stride[2];
    struct workspace work;

    TRY(solver_status(cusolverDnXgetrf_bufferSize(gpu->solver, gpu->solver_params, m, n, type,
                                                  a->data, leading, type, &work.device_bytes,
                                                  &work.host_bytes),
                      "sizing getrf"));
    TRY(workspace_allocate(ctx, &work));
    for (int64_t i = 0; i < a->shape[0]; i++) {
        TRY(ctx_check(ctx));
        TRY(solver_status(cusolverDnXgetrf(gpu->solver, gpu->solver_params, m, n, type,
                                           tensor_at(a, i * a->stride[0]), leading,
                                           tensor_at(swaps, i * swaps->stride[0]), type,
                                           work.device, work.device_bytes, work.host,
                                           work.host_bytes, info + i),
                          "getrf"));
    }
    return STATUS_OK;
}

static struct tensor block(const struct tensor *a, int64_t top, int64_t rows, int64_t left,
                           int64_t columns)
{
    struct tensor view = tensor_narrowed(a, 1, top, rows);

    return tensor_narrowed(&view, 2, left, columns);
}

/* Updates all other columns after the panel that starts at column `first` has been factored. */
static enum status eliminate(struct ctx *ctx, const struct tensor *a, const struct tensor *swaps,
                             int64_t first, int64_t width)
{
    int64_t next = first + width, below = a->shape[1] - next, beyond = a->shape[2] - next;
    struct tensor corner = block(a, first, width, first, width);
    struct tensor lower = block(a, next, below, first, width);
    struct tensor upper = block(a, first, width, next, beyond);
    struct tensor rest = block(a, next, below, next, beyond);

    TRY(cuda_status(kernel_apply_swaps(&gpu_of(ctx)->launch, a, swaps, first, width), "pivoting"));
    if (beyond > 0)
        TRY(gpu_trsm(ctx, &corner, (struct triangle){.unit_diagonal = true}, &upper));
    if (beyond == 0 || below == 0)
        return STATUS_OK;
    return gpu_gemm(ctx,
                    &(struct gemm){tensor_transposed(&upper), tensor_transposed(&lower),
                                   tensor_transposed(&rest), .alpha = {-1, 0}, .beta = {1, 0}});
}

/* Our own kernel factors the panels if `swaps` is int32, and cuSOLVER does so otherwise. */
static enum status by_panels(struct ctx *ctx, const struct tensor *a, const struct tensor *swaps,
                             int *info, int64_t widest)
{
    for (int64_t i = 0; i < a->shape[0]; i++) {
        struct tensor one = tensor_narrowed(a, 0, i, 1), own = tensor_narrowed(swaps, 0, i, 1);

        for (int64_t first = 0; first < own.shape[1]; first += widest) {
            int64_t width = min_i64(widest, own.shape[1] - first);
            struct tensor panel = block(&one, first, a->shape[1] - first, first, width);
            struct tensor some = tensor_narrowed(&own, 1, first, width);
            struct cleanup before = ctx->scratch;

            TRY(swaps->dtype == DTYPE_INT32 ? by_own_kernel(ctx, &panel, some.data)
                                            : by_cusolver(ctx, &panel, &some, info));
            TRY(eliminate(ctx, &one, &own, first, width));
            TRY(ctx_rewind(ctx, before));
        }
    }
    return STATUS_OK;
}

enum status gpu_getrf(struct ctx *ctx, const struct tensor *a, const struct tensor *perm,
                      bool divides)
{
    int64_t m = a->shape[1], n = a->shape[2];
    int64_t limit = gpu_of(ctx)->guards.limit[FAULT_GETRF_OFFSET];
    bool batched = gpu_prefers_batched(a) && (suits_cublas(a) || n <= LARGEST_FOR_A_WARP);
    struct tensor swaps, info;

    if (!divides && kernel_takes_small_factor(&gpu_of(ctx)->launch, a))
        return cuda_status(kernel_small_factor(&gpu_of(ctx)->launch, a, perm->data, NULL), "getrf");
    TRY(gpu_refuse_capture(ctx));
    if (m > INT32_MAX && (divides || m > limit))
        return FAIL(STATUS_TOO_LARGE, "LU on a GPU takes at most 2^31 - 1 rows");
    TRY(ctx_tensor(ctx, &swaps, batched || divides ? DTYPE_INT32 : DTYPE_INT64, 2,
                   (int64_t[]){a->shape[0], min_i64(m, n)}));
    TRY(ctx_tensor(ctx, &info, DTYPE_INT32, 1, a->shape));
    if (batched)
        TRY(suits_cublas(a) && !divides ? by_cublas(ctx, a, swaps.data, info.data)
                                        : by_own_kernel(ctx, a, swaps.data));
    else if (divides || m * n > limit)
        TRY(by_panels(ctx, a, &swaps, info.data,
                      divides ? PANEL_FOR_A_WARP : max_i64(1, limit / m)));
    else
        TRY(by_cusolver(ctx, a, &swaps, info.data));
    return cuda_status(kernel_swaps_to_perm(&gpu_of(ctx)->launch, perm, &swaps), "ordering pivots");
}
