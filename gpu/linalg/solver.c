/* The workspace of cuSOLVER's routines, and the Cholesky factorisation. */
#include "gpu/linalg/linalg.h"

/* The batched routine pays if the stack has a matrix for each so many rows. */
enum { ROWS_PER_MATRIX = 256 };

enum status workspace_allocate(struct ctx *ctx, struct workspace *work)
{
    work->allocated = true;
    TRY(ctx_scratch(ctx, (int64_t)work->device_bytes, &work->device));
    return ctx_host_scratch(ctx, (int64_t)work->host_bytes, &work->host);
}

enum status gpu_potrf(struct ctx *ctx, const struct tensor *a, const struct tensor *info)
{
    struct gpu_context *gpu = gpu_of(ctx);
    cudaDataType type = gpu_data_type(a->dtype);
    int64_t n = a->shape[1];
    struct workspace work;
    void *pointers;

    if (kernel_takes_small_factor(&gpu->launch, a))
        return cuda_status(kernel_small_factor(&gpu->launch, a, NULL, info->data), "potrf");
    TRY(gpu_refuse_capture(ctx));
    if (gpu_prefers_batched(a) ||
        (n <= ROWS_PER_MATRIX * a->shape[0] && tensor_count(a) <= INT32_MAX && a->shape[0] > 1)) {
        TRY(gpu_matrix_pointers(ctx, a, &pointers));
        return solver_status(CALL_BY_TYPE(a->dtype, cusolverDnSpotrfBatched,
                                          cusolverDnDpotrfBatched, cusolverDnCpotrfBatched,
                                          cusolverDnZpotrfBatched, gpu->solver,
                                          CUBLAS_FILL_MODE_LOWER, (int)n, pointers, (int)n,
                                          info->data, (int)a->shape[0]),
                             "batched potrf");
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
