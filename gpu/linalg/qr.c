/* QR uses cuSOLVER for each large matrix, and our own kernel for small ones. */
#include "core/util.h"
#include "gpu/linalg/linalg.h"

/* orgqr's workspace has room for q and for a block of at most this many reflectors. */
enum { ORGQR_BLOCK = 128 };

static enum status expand_by_orgqr(struct ctx *ctx, const struct tensor *a, const struct tensor *q,
                                   const struct tensor *taus, int *info)
{
    cusolverDnHandle_t solver = gpu_of(ctx)->solver;
    int m = (int)q->shape[1], n = (int)q->shape[2], k = (int)a->shape[2];
    struct tensor reflectors = tensor_narrowed(q, 2, 0, k);
    void *work;
    int size;

    TRY(solver_status(CALL_BY_TYPE(q->dtype, cusolverDnSorgqr_bufferSize,
                                   cusolverDnDorgqr_bufferSize, cusolverDnCungqr_bufferSize,
                                   cusolverDnZungqr_bufferSize, solver, m, n, k, q->data, m,
                                   taus->data, &size),
                      "sizing orgqr"));
    TRY(ctx_scratch(ctx, max_i64(size, 1) * dtype_size(q->dtype), &work));
    if (n > k)
        TRY(ctx_zero(ctx, q));
    TRY(ctx_copy(ctx, &reflectors, a, false));
    for (int64_t i = 0; i < q->shape[0]; i++) {
        TRY(ctx_check(ctx));
        TRY(solver_status(CALL_BY_TYPE(q->dtype, cusolverDnSorgqr, cusolverDnDorgqr,
                                       cusolverDnCungqr, cusolverDnZungqr, solver, m, n, k,
                                       tensor_at(q, i * q->stride[0]), m, tensor_at(taus, i * k),
                                       work, size, info),
                          "orgqr"));
    }
    return STATUS_OK;
}

/*
 * Forms q for one matrix with 64-bit sizes. The product of the reflectors v is I - v·t·vᴴ, and q is
 * its first columns. r is saved and restored, since v needs ones and zeros where r is stored.
 */
static enum status expand_by_products(struct ctx *ctx, const struct tensor *v,
                                      const struct tensor *q, const struct tensor *taus)
{
    struct gpu_context *gpu = gpu_of(ctx);
    cudaDataType type = gpu_data_type(v->dtype);
    int64_t m = v->shape[1], k = v->shape[2], columns = q->shape[2];
    struct tensor top = tensor_narrowed(v, 1, 0, k), v_rows = tensor_narrowed(v, 1, 0, columns);
    struct tensor r, t, weights;
    struct workspace work = {0}; /* larft leaves the host's size unwritten */

    TRY(ctx_matrices(ctx, &r, v->dtype, 1, k, k));
    TRY(ctx_matrices(ctx, &t, v->dtype, 1, k, k));
    TRY(ctx_tensor(ctx, &weights, v->dtype, 3, (int64_t[]){1, columns, k}));
    TRY(ctx_copy(ctx, &r, &top, false));
    TRY(cuda_status(kernel_unit_diagonal(&gpu->launch, &top, true), "forming q"));
    TRY(solver_status(cusolverDnXlarft_bufferSize(
                          gpu->solver, gpu->solver_params, CUBLAS_DIRECT_FORWARD,
                          CUBLAS_STOREV_COLUMNWISE, m, k, type, v->data, m, type, taus->data, type,
                          t.data, k, type, &work.device_bytes, &work.host_bytes),
                      "sizing larft"));
    TRY(workspace_allocate(ctx, &work));
    TRY(solver_status(cusolverDnXlarft(gpu->solver, gpu->solver_params, CUBLAS_DIRECT_FORWARD,
                                       CUBLAS_STOREV_COLUMNWISE, m, k, type, v->data, m, type,
                                       taus->data, type, t.data, k, type, work.device,
                                       work.device_bytes, work.host, work.host_bytes),
                      "larft"));
    TRY(ctx->backend->math.generate(ctx,
                                    &(struct generator){GENERATE_KEEP_UPPER, t, .count = k * k}));

    /* The products give row-major results, so they form the transposes of t·vᴴ and of q. */
    struct gemm weigh = {v_rows, tensor_transposed(&t), weights, .alpha = {1, 0}};

    TRY(ctx_clone(ctx, &weigh.a, v->dtype, ORDER_C, true));
    TRY(gpu_gemm(ctx, &weigh));
    TRY(cuda_status(kernel_unit_diagonal(&gpu->launch, q, false), "forming q"));
    TRY(gpu_gemm(ctx, &(struct gemm){weights, tensor_transposed(v), tensor_transposed(q),
                                     .alpha = {-1, 0}, .beta = {1, 0}}));
    return ctx_copy(ctx, &top, &r, false);
}

static enum status expand(struct ctx *ctx, const struct tensor *a, const struct tensor *q,
                          const struct tensor *taus, int *info)
{
    if (q->shape[1] * (q->shape[2] + ORGQR_BLOCK) <= gpu_of(ctx)->guards.limit[FAULT_ORGQR_SIZE])
        return expand_by_orgqr(ctx, a, q, taus, info);
    for (int64_t i = 0; i < a->shape[0]; i++) {
        struct tensor own_a = tensor_narrowed(a, 0, i, 1), own_q = tensor_narrowed(q, 0, i, 1);
        struct tensor own_taus = tensor_narrowed(taus, 0, i, 1);
        struct cleanup before = ctx->scratch;

        TRY(expand_by_products(ctx, &own_a, &own_q, &own_taus));
        TRY(ctx_rewind(ctx, before));
    }
    return STATUS_OK;
}

enum status gpu_qr(struct ctx *ctx, const struct tensor *a, const struct tensor *q)
{
    struct gpu_context *gpu = gpu_of(ctx);
    cudaDataType type = gpu_data_type(a->dtype);
    int64_t m = a->shape[1], n = a->shape[2];
    struct workspace work;
    struct tensor taus;
    void *info; /* it reports only bad arguments, which the status reports too */

    if (kernel_takes_qr(&gpu->launch, a, q))
        return cuda_status(kernel_qr(&gpu->launch, a, q), "qr");
    TRY(gpu_refuse_capture(ctx));
    TRY(ctx_tensor(ctx, &taus, a->dtype, 2, (int64_t[]){a->shape[0], n}));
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
                                           tensor_at(&taus, i * n), type, work.device,
                                           work.device_bytes, work.host, work.host_bytes, info),
                          "geqrf"));
    }
    return q ? expand(ctx, a, q, &taus, info) : STATUS_OK;
}
