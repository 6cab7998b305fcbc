/*
 * LU factorisation uses our own kernels for small matrices and for stacks, and cuSOLVER for each
 * large matrix. One that cuSOLVER cannot be given whole is factored a panel of columns at a time.
 */
#include "core/util.h"
#include "gpu/linalg/linalg.h"

enum { LARGEST_FOR_A_WARP = 128, PANEL_FOR_A_WARP = 16 };

/* One multiprocessor factors a panel, which pays if the stack has a matrix for each so many rows.
 */
enum { ROWS_PER_MATRIX = 384 };

static enum status by_own_kernel(struct ctx *ctx, const struct tensor *a, void *swaps)
{
    return cuda_status(kernel_getrf(&gpu_of(ctx)->launch, a, swaps), "getrf");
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

/* Updates what lies below and after a panel, once its rows of u are known. */
static enum status update_rest(struct ctx *ctx, const struct tensor *a, int64_t first,
                               int64_t width)
{
    int64_t next = first + width, below = a->shape[1] - next, beyond = a->shape[2] - next;
    struct tensor lower = gpu_block(a, next, below, first, width);
    struct tensor upper = gpu_block(a, first, width, next, beyond);
    struct tensor rest = gpu_block(a, next, below, next, beyond);

    if (beyond == 0 || below == 0)
        return STATUS_OK;
    return gpu_gemm(ctx,
                    &(struct gemm){tensor_transposed(&upper), tensor_transposed(&lower),
                                   tensor_transposed(&rest), .alpha = {-1, 0}, .beta = {1, 0}});
}

static enum status whole_stack_by_panels(struct ctx *ctx, const struct tensor *a,
                                         const struct tensor *perm)
{
    const struct launch *launch = &gpu_of(ctx)->launch;
    int64_t steps = min_i64(a->shape[1], a->shape[2]);
    struct tensor moves;

    TRY(ctx_tensor(ctx, &moves, DTYPE_INT32, 2, (int64_t[]){a->shape[0], PANEL_MOVES}));
    TRY(ctx->backend->math.generate(
        ctx, &(struct generator){GENERATE_COUNT_UP, *perm, .count = tensor_count(perm)}));
    for (struct panel panel = {*a, perm->data, .moves = moves.data}; panel.first < steps;
         panel.first += panel.width) {
        panel.width = (int)min_i64(kernel_panel_width(launch, a, panel.first), steps - panel.first);
        TRY(cuda_status(kernel_panel(launch, &panel), "getrf"));
        TRY(update_rest(ctx, a, panel.first, panel.width));
    }
    return STATUS_OK;
}

/* Updates all other columns after the panel that starts at column `first` has been factored. */
static enum status eliminate(struct ctx *ctx, const struct tensor *a, const struct tensor *swaps,
                             int64_t first, int64_t width)
{
    int64_t beyond = a->shape[2] - first - width;
    struct tensor corner = gpu_block(a, first, width, first, width);
    struct tensor upper = gpu_block(a, first, width, first + width, beyond);

    TRY(cuda_status(kernel_apply_swaps(&gpu_of(ctx)->launch, a, swaps, first, width), "pivoting"));
    if (beyond > 0)
        TRY(gpu_trsm(ctx, &corner, (struct triangle){.unit_diagonal = true}, &upper));
    return update_rest(ctx, a, first, width);
}

/* Our own kernel factors the panels if `swaps` is int32, and cuSOLVER does so otherwise. */
static enum status by_panels(struct ctx *ctx, const struct tensor *a, const struct tensor *swaps,
                             int *info, int64_t widest)
{
    for (int64_t i = 0; i < a->shape[0]; i++) {
        struct tensor one = tensor_narrowed(a, 0, i, 1), own = tensor_narrowed(swaps, 0, i, 1);

        for (int64_t first = 0; first < own.shape[1]; first += widest) {
            int64_t width = min_i64(widest, own.shape[1] - first);
            struct tensor panel = gpu_block(&one, first, a->shape[1] - first, first, width);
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
    const struct launch *launch = &gpu_of(ctx)->launch;
    struct tensor swaps, info;

    if (!divides && kernel_takes_small_factor(launch, a))
        return cuda_status(kernel_small_factor(launch, a, perm->data, NULL), "getrf");
    if (!divides && m <= ROWS_PER_MATRIX * a->shape[0] && kernel_panel_width(launch, a, 0) > 0)
        return whole_stack_by_panels(ctx, a, perm);
    TRY(gpu_refuse_capture(ctx));
    if (m > INT32_MAX && (divides || m > limit))
        return FAIL(STATUS_TOO_LARGE, "LU on a GPU takes at most 2^31 - 1 rows");
    TRY(ctx_tensor(ctx, &swaps, divides ? DTYPE_INT32 : DTYPE_INT64, 2,
                   (int64_t[]){a->shape[0], min_i64(m, n)}));
    TRY(ctx_tensor(ctx, &info, DTYPE_INT32, 1, a->shape));
    if (divides && gpu_prefers_batched(a) && n <= LARGEST_FOR_A_WARP)
        TRY(by_own_kernel(ctx, a, swaps.data));
    else if (divides || m * n > limit)
        TRY(by_panels(ctx, a, &swaps, info.data,
                      divides ? PANEL_FOR_A_WARP : max_i64(1, limit / m)));
    else
        TRY(by_cusolver(ctx, a, &swaps, info.data));
    return cuda_status(kernel_swaps_to_perm(launch, perm, &swaps), "ordering pivots");
}
