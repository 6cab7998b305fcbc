/* Factorisations: cuSOLVER for each large matrix, one batched call for many small ones. */
#include "core/util.h"
#include "gpu/internal.h"

enum { LARGEST_BATCHED = 512, LARGEST_FOR_A_WARP = 128, MIN_BATCH = 4 };

bool gpu_prefers_batched(const struct tensor *stack)
{
    return stack->shape[0] >= MIN_BATCH && stack->shape[0] <= INT32_MAX &&
           stack->shape[1] <= LARGEST_BATCHED;
}

enum status workspace_allocate(struct ctx *ctx, struct workspace *work)
{
    work->allocated = true;
    TRY(ctx_scratch(ctx, (int64_t)work->device_bytes, &work->device));
    return ctx_host_scratch(ctx, (int64_t)work->host_bytes, &work->host);
}

static bool suits_cublas(const struct tensor *a)
{
    return !dtype_is_complex(a->dtype) && a->shape[1] == a->shape[2];
}

/* kernels/lu.cu says why cuBLAS gets only some stacks, and why its singular matrices are redone. */
static enum status getrf_batched(struct ctx *ctx, const struct tensor *a, int *swaps, int *info)
{
    struct gpu_context *gpu = gpu_of(ctx);
    int batch = (int)a->shape[0], n = (int)a->shape[1];
    struct tensor originals;
    void *pointers;

    if (!suits_cublas(a))
        return cuda_status(kernel_getrf(&gpu->launch, a, swaps, NULL, NULL), "batched getrf");
    TRY(ctx_matrices(ctx, &originals, a->dtype, batch, n, n));
    TRY(ctx_copy(ctx, &originals, a, false));
    TRY(gpu_matrix_pointers(ctx, a, &pointers));
    TRY(blas_status(a->dtype == DTYPE_FLOAT32
                        ? cublasSgetrfBatched(gpu->blas, n, pointers, n, swaps, info, batch)
                        : cublasDgetrfBatched(gpu->blas, n, pointers, n, swaps, info, batch),
                    "batched getrf"));
    return cuda_status(kernel_getrf(&gpu->launch, a, swaps, originals.data, info), "batched getrf");
}

static enum status getrf_each(struct ctx *ctx, const struct tensor *a, int64_t *swaps, int *info)
{
    struct gpu_context *gpu = gpu_of(ctx);
    cudaDataType type = gpu_data_type(a->dtype);
    int64_t m = a->shape[1], n = a->shape[2];
    struct workspace work;

    TRY(solver_status(cusolverDnXgetrf_bufferSize(gpu->solver, gpu->solver_params, m, n, type,
                                                  a->data, m, type, &work.device_bytes,
                                                  &work.host_bytes),
                      "sizing getrf"));
    TRY(workspace_allocate(ctx, &work));
    for (int64_t i = 0; i < a->shape[0]; i++) {
        TRY(ctx_check(ctx));
        TRY(solver_status(cusolverDnXgetrf(gpu->solver, gpu->solver_params, m, n, type,
                                           tensor_at(a, i * a->stride[0]), m,
                                           swaps + i * min_i64(m, n), type, work.device,
                                           work.device_bytes, work.host, work.host_bytes, info + i),
                          "getrf"));
    }
    return STATUS_OK;
}

enum status gpu_getrf(struct ctx *ctx, const struct tensor *a, const struct tensor *perm)
{
    bool batched = gpu_prefers_batched(a) && (suits_cublas(a) || a->shape[2] <= LARGEST_FOR_A_WARP);
    struct tensor swaps;
    struct tensor info;

    TRY(ctx_tensor(ctx, &swaps, batched ? DTYPE_INT32 : DTYPE_INT64, 2,
                   (int64_t[]){a->shape[0], min_i64(a->shape[1], a->shape[2])}));
    TRY(ctx_tensor(ctx, &info, DTYPE_INT32, 1, a->shape));
    TRY(batched ? getrf_batched(ctx, a, swaps.data, info.data)
                : getrf_each(ctx, a, swaps.data, info.data));
    return cuda_status(kernel_swaps_to_perm(&gpu_of(ctx)->launch, perm, &swaps), "ordering pivots");
}

static cusolverStatus_t potrf_batched(cusolverDnHandle_t solver, const struct tensor *a,
                                      void *pointers, int *info)
{
    int batch = (int)a->shape[0], n = (int)a->shape[1];

    switch (a->dtype) {
    case DTYPE_FLOAT32:
        return cusolverDnSpotrfBatched(solver, CUBLAS_FILL_MODE_LOWER, n, pointers, n, info, batch);
    case DTYPE_FLOAT64:
        return cusolverDnDpotrfBatched(solver, CUBLAS_FILL_MODE_LOWER, n, pointers, n, info, batch);
    case DTYPE_COMPLEX64:
        return cusolverDnCpotrfBatched(solver, CUBLAS_FILL_MODE_LOWER, n, pointers, n, info, batch);
    default:
        return cusolverDnZpotrfBatched(solver, CUBLAS_FILL_MODE_LOWER, n, pointers, n, info, batch);
    }
}

enum status gpu_potrf(struct ctx *ctx, const struct tensor *a, const struct tensor *info)
{
    struct gpu_context *gpu = gpu_of(ctx);
    cudaDataType type = gpu_data_type(a->dtype);
    int64_t n = a->shape[1];
    struct workspace work;
    void *pointers;

    if (gpu_prefers_batched(a)) {
        TRY(gpu_matrix_pointers(ctx, a, &pointers));
        return solver_status(potrf_batched(gpu->solver, a, pointers, info->data), "batched potrf");
    }
    TRY(solver_status(cusolverDnXpotrf_bufferSize(gpu->solver, gpu->solver_params,
                                                  CUBLAS_FILL_MODE_LOWER, n, type, a->data, n, type,
                                                  &work.device_bytes, &work.host_bytes),
                      "sizing potrf"));
    TRY(workspace_allocate(ctx, &work));
    for (int64_t i = 0; i < a->shape[0]; i++) {
        TRY(ctx_check(ctx));
        TRY(solver_status(cusolverDnXpotrf(gpu->solver, gpu->solver_params, CUBLAS_FILL_MODE_LOWER,
                                           n, type, tensor_at(a, i * a->stride[0]), n, type,
                                           work.device, work.device_bytes, work.host,
                                           work.host_bytes, tensor_at(info, i)),
                          "potrf"));
    }
    return STATUS_OK;
}
