/* QR: cuSOLVER for each large matrix, our own kernel for many small ones. */
#include "core/util.h"
#include "gpu/internal.h"

#include <inttypes.h>

enum { MOST_COLUMNS_FOR_A_WARP = 64 };

/* With no `work`, asks for its size instead. */
static cusolverStatus_t orgqr(cusolverDnHandle_t solver, const struct tensor *q, int k,
                              const void *tau, void *work, int *size, int *info)
{
    int m = (int)q->shape[0], n = (int)q->shape[1];
    void *a = q->data;

    switch (q->dtype) {
    case DTYPE_FLOAT32:
        return work ? cusolverDnSorgqr(solver, m, n, k, a, m, tau, work, *size, info)
                    : cusolverDnSorgqr_bufferSize(solver, m, n, k, a, m, tau, size);
    case DTYPE_FLOAT64:
        return work ? cusolverDnDorgqr(solver, m, n, k, a, m, tau, work, *size, info)
                    : cusolverDnDorgqr_bufferSize(solver, m, n, k, a, m, tau, size);
    case DTYPE_COMPLEX64:
        return work ? cusolverDnCungqr(solver, m, n, k, a, m, tau, work, *size, info)
                    : cusolverDnCungqr_bufferSize(solver, m, n, k, a, m, tau, size);
    default:
        return work ? cusolverDnZungqr(solver, m, n, k, a, m, tau, work, *size, info)
                    : cusolverDnZungqr_bufferSize(solver, m, n, k, a, m, tau, size);
    }
}

static enum status expand_each(struct ctx *ctx, const struct tensor *a, const struct tensor *q,
                               const struct tensor *taus, int *info)
{
    cusolverDnHandle_t solver = gpu_of(ctx)->solver;
    int64_t k = taus->shape[1];
    struct tensor from = tensor_narrowed(a, 2, 0, k), to = tensor_narrowed(q, 2, 0, k);
    struct tensor one = tensor_picked(q, 0, 0);
    void *work;
    int size;

    TRY(solver_status(orgqr(solver, &one, (int)k, taus->data, NULL, &size, info), "sizing orgqr"));
    TRY(ctx_scratch(ctx, max_i64(size, 1) * dtype_size(q->dtype), &work));
    if (q->shape[2] > k)
        TRY(ctx_zero(ctx, q));
    TRY(ctx_copy(ctx, &to, &from, false));
    for (int64_t i = 0; i < q->shape[0]; i++) {
        one = tensor_picked(q, 0, i);
        TRY(ctx_check(ctx));
        TRY(solver_status(orgqr(solver, &one, (int)k, tensor_at(taus, i * k), work, &size, info),
                          "orgqr"));
    }
    return STATUS_OK;
}

enum status gpu_qr(struct ctx *ctx, const struct tensor *a, const struct tensor *q)
{
    struct gpu_context *gpu = gpu_of(ctx);
    cudaDataType type = gpu_data_type(a->dtype);
    int64_t m = a->shape[1], n = a->shape[2], k = min_i64(m, n);
    struct workspace work;
    struct tensor taus;
    void *info; /* reports only bad arguments, as the status does */

    if (q && m * q->shape[2] > INT32_MAX)
        return FAIL(STATUS_TOO_LARGE,
                    "an orthogonal factor of %" PRId64 "×%" PRId64
                    " is past the 2^31 - 1 elements that cuSOLVER can form",
                    m, q->shape[2]);
    TRY(ctx_tensor(ctx, &taus, a->dtype, 2, (int64_t[]){a->shape[0], k}));
    if (gpu_prefers_batched(a) && n <= MOST_COLUMNS_FOR_A_WARP)
        return cuda_status(kernel_qr(&gpu->launch, a, q, taus.data), "batched qr");

    TRY(ctx_scratch(ctx, sizeof(int), &info));
    TRY(solver_status(cusolverDnXgeqrf_bufferSize(gpu->solver, gpu->solver_params, m, n, type,
                                                  a->data, m, type, taus.data, type,
                                                  &work.device_bytes, &work.host_bytes),
                      "sizing geqrf"));
    TRY(workspace_allocate(ctx, &work));
    for (int64_t i = 0; i < a->shape[0]; i++) {
        TRY(ctx_check(ctx));
        TRY(solver_status(cusolverDnXgeqrf(gpu->solver, gpu->solver_params, m, n, type,
                                           tensor_at(a, i * a->stride[0]), m, type,
                                           tensor_at(&taus, i * k), type, work.device,
                                           work.device_bytes, work.host, work.host_bytes, info),
                          "geqrf"));
    }
    return q ? expand_each(ctx, a, q, &taus, info) : STATUS_OK;
}
