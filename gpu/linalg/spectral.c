/*
 * Singular values and eigenvalues. Small matrices go to our own kernels. The rest, and any on which
 * those fail, go to cuSOLVER.
 */
#include "core/util.h"
#include "gpu/linalg/linalg.h"

#include <pthread.h>

/* A kernel that has one multiprocessor beats cuSOLVER on a lone matrix up to this size. */
enum { LARGEST_ALONE = 64 };

/* The batched eigh gets at most this many elements at a time. */
#define MOST_BATCHED (INT64_C(1) << 24)

/* cuSOLVER's arguments for the matrices of a stack from some index on. */
struct problem {
    struct gpu_context *gpu;
    enum dtype dtype;
    cudaDataType type, values_type;
    cusolverEigMode_t mode;
    int n, count;
    void *a, *values, *left, *right;
    int *info;
};

/* Until `work` is allocated, a routine only sets the size of `work`. */
typedef cusolverStatus_t routine(const struct problem *p, struct workspace *work);

static struct problem problem_at(struct ctx *ctx, const struct spectral *args, int64_t index)
{
    int64_t n = args->a.shape[1];

    return (struct problem){
        .gpu = gpu_of(ctx),
        .dtype = args->a.dtype,
        .type = gpu_data_type(args->a.dtype),
        .values_type = gpu_data_type(args->values.dtype),
        .mode = args->right.data ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR,
        .n = (int)n,
        .count = (int)min_i64(max_i64(1, MOST_BATCHED / n / n), args->a.shape[0] - index),
        .a = tensor_at(&args->a, index * n * n),
        .values = tensor_at(&args->values, index * n),
        .left = args->left.data ? tensor_at(&args->left, index * n * n) : NULL,
        .right = args->right.data ? tensor_at(&args->right, index * n * n) : NULL,
        .info = tensor_at(&args->info, index),
    };
}

static cusolverStatus_t gesvd(const struct problem *p, struct workspace *work)
{
    signed char job = p->right ? 'A' : 'N';
    int n = p->n;

    if (!work->allocated)
        return cusolverDnXgesvd_bufferSize(p->gpu->solver, p->gpu->solver_params, job, job, n, n,
                                           p->type, p->a, n, p->values_type, p->values, p->type,
                                           p->left, n, p->type, p->right, n, p->type,
                                           &work->device_bytes, &work->host_bytes);
    return cusolverDnXgesvd(p->gpu->solver, p->gpu->solver_params, job, job, n, n, p->type, p->a, n,
                            p->values_type, p->values, p->type, p->left, n, p->type, p->right, n,
                            p->type, work->device, work->device_bytes, work->host, work->host_bytes,
                            p->info);
}

static cusolverStatus_t syevd(const struct problem *p, struct workspace *work)
{
    if (!work->allocated)
        return cusolverDnXsyevd_bufferSize(
            p->gpu->solver, p->gpu->solver_params, p->mode, CUBLAS_FILL_MODE_LOWER, p->n, p->type,
            p->a, p->n, p->values_type, p->values, p->type, &work->device_bytes, &work->host_bytes);
    return cusolverDnXsyevd(p->gpu->solver, p->gpu->solver_params, p->mode, CUBLAS_FILL_MODE_LOWER,
                            p->n, p->type, p->a, p->n, p->values_type, p->values, p->type,
                            work->device, work->device_bytes, work->host, work->host_bytes,
                            p->info);
}

static cusolverStatus_t geev(const struct problem *p, struct workspace *work)
{
    int n = p->n;

    if (!work->allocated)
        return cusolverDnXgeev_bufferSize(
            p->gpu->solver, p->gpu->solver_params, CUSOLVER_EIG_MODE_NOVECTOR, p->mode, n, p->type,
            p->a, n, p->values_type, p->values, p->type, NULL, n, p->type, p->right, n, p->type,
            &work->device_bytes, &work->host_bytes);
    return cusolverDnXgeev(p->gpu->solver, p->gpu->solver_params, CUSOLVER_EIG_MODE_NOVECTOR,
                           p->mode, n, p->type, p->a, n, p->values_type, p->values, p->type, NULL,
                           n, p->type, p->right, n, p->type, work->device, work->device_bytes,
                           work->host, work->host_bytes, p->info);
}

static cusolverStatus_t syev_batched(const struct problem *p, struct workspace *work)
{
    if (!work->allocated)
        return cusolverDnXsyevBatched_bufferSize(p->gpu->solver, p->gpu->solver_params, p->mode,
                                                 CUBLAS_FILL_MODE_LOWER, p->n, p->type, p->a, p->n,
                                                 p->values_type, p->values, p->type,
                                                 &work->device_bytes, &work->host_bytes, p->count);
    return cusolverDnXsyevBatched(p->gpu->solver, p->gpu->solver_params, p->mode,
                                  CUBLAS_FILL_MODE_LOWER, p->n, p->type, p->a, p->n, p->values_type,
                                  p->values, p->type, work->device, work->device_bytes, work->host,
                                  work->host_bytes, p->info, p->count);
}

/* Runs a routine on each matrix or, given `failures`, on those whose entry in it is nonzero. */
static enum status solve_each(struct ctx *ctx, const struct spectral *args, routine *run,
                              const int32_t *failures)
{
    struct problem p = problem_at(ctx, args, 0);
    struct workspace work = {0};

    TRY(gpu_refuse_capture(ctx));
    if (run(&p, &work) != CUSOLVER_STATUS_SUCCESS)
        return FAIL(STATUS_TOO_LARGE, "cuSOLVER cannot decompose a matrix of %d rows", p.n);
    TRY(workspace_allocate(ctx, &work));
    for (int64_t i = 0; i < args->a.shape[0]; i++) {
        if (failures && !failures[i])
            continue;
        p = problem_at(ctx, args, i);
        TRY(ctx_check(ctx));
        TRY(solver_status(run(&p, &work), "decomposing a matrix"));
    }
    return STATUS_OK;
}

static enum status eigh_in_batches(struct ctx *ctx, const struct spectral *args)
{
    TRY(gpu_refuse_capture(ctx));
    for (int64_t first = 0; first < args->a.shape[0];) {
        struct problem p = problem_at(ctx, args, first);
        struct cleanup before = ctx->scratch;
        struct workspace work = {0};

        TRY(solver_status(syev_batched(&p, &work), "sizing a batch"));
        TRY(workspace_allocate(ctx, &work));
        TRY(solver_status(syev_batched(&p, &work), "decomposing a batch"));
        TRY(ctx_rewind(ctx, before));
        first += p.count;
    }
    return STATUS_OK;
}

/* Sets `failures` to a copy of `info` on the host, or to NULL if it is all zeros. */
static enum status fetch_failures(struct ctx *ctx, const struct spectral *args, void **failures)
{
    int64_t first;

    *failures = NULL;
    TRY(ctx->backend->math.find(ctx, &args->info, PART_ALL, IS_NONZERO, &first));
    if (first < 0)
        return STATUS_OK;
    TRY(ctx_host_scratch(ctx, tensor_bytes(&args->info), failures));
    return ctx_fetch(ctx, *failures, &args->info);
}

static enum status svd_each_with_vectors(struct ctx *ctx, const struct spectral *args)
{
    TRY(gpu_refuse_capture(ctx));
    for (int64_t i = 0; i < args->a.shape[0]; i++) {
        struct spectral one = {
            tensor_narrowed(&args->a, 0, i, 1), tensor_narrowed(&args->values, 0, i, 1),
            tensor_narrowed(&args->left, 0, i, 1), tensor_narrowed(&args->right, 0, i, 1),
            tensor_narrowed(&args->info, 0, i, 1)};
        struct cleanup before = ctx->scratch;
        bool solved = false;
        enum status status = gpu_svd_by_polar(ctx, &one, &solved);

        if (!status_lacks_room(status)) /* on a lack of memory, gesvd may still fit */
            TRY(status);
        TRY(ctx_rewind(ctx, before));
        if (!solved)
            TRY(solve_each(ctx, &one, gesvd, NULL));
        TRY(ctx_rewind(ctx, before));
    }
    return STATUS_OK;
}

static bool suits_own_kernel(const struct tensor *stack)
{
    return stack->shape[1] <= LARGEST_ALONE || gpu_prefers_batched(stack);
}

enum status gpu_svd(struct ctx *ctx, const struct spectral *svd)
{
    const struct launch *launch = &gpu_of(ctx)->launch;
    void *failures;

    if (!suits_own_kernel(&svd->a) || !kernel_takes_jacobi(launch, svd))
        return svd->right.data ? svd_each_with_vectors(ctx, svd)
                               : solve_each(ctx, svd, gesvd, NULL);
    TRY(cuda_status(kernel_jacobi(launch, svd, false), "svd"));
    TRY(fetch_failures(ctx, svd, &failures));
    return failures ? solve_each(ctx, svd, gesvd, failures) : STATUS_OK;
}

enum status gpu_eigh(struct ctx *ctx, const struct spectral *eigh)
{
    const struct launch *launch = &gpu_of(ctx)->launch;

    /* For Hermitian matrices Jacobi's method always converges. cuSOLVER wins on larger stacks. */
    if (eigh->a.shape[1] <= LARGEST_ALONE && kernel_takes_jacobi(launch, eigh))
        return cuda_status(kernel_jacobi(launch, eigh, true), "eigh");
    return gpu_prefers_batched(&eigh->a) ? eigh_in_batches(ctx, eigh)
                                         : solve_each(ctx, eigh, syevd, NULL);
}

enum status gpu_eig(struct ctx *ctx, const struct spectral *eig)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const struct launch *launch = &gpu_of(ctx)->launch;
    void *failures = NULL;

    if (suits_own_kernel(&eig->a) && kernel_takes_eig(launch, eig)) {
        TRY(cuda_status(kernel_eig(launch, eig), "eig"));
        TRY(fetch_failures(ctx, eig, &failures));
        if (!failures)
            return STATUS_OK;
    }
    if (!guards_apply(&gpu_of(ctx)->guards, FAULT_GEEV_RACE))
        return solve_each(ctx, eig, geev, failures);
    pthread_mutex_lock(&lock);

    enum status status = solve_each(ctx, eig, geev, failures);

    pthread_mutex_unlock(&lock);
    return status;
}
