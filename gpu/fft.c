/* Fourier transforms on cuFFT. Plans are slow to make, so each context keeps its last few. */
#include "core/util.h"
#include "gpu/internal.h"

#include <string.h>

int64_t gpu_fft_length(int64_t least)
{
    int64_t best = INT64_MAX;

    for (int64_t fives = 1; fives / 5 < least; fives *= 5)
        for (int64_t odd = fives; odd / 3 < least; odd *= 3) {
            int64_t length = odd;

            while (length < least)
                length *= 2;
            best = min_i64(best, length);
        }
    return best;
}

static void forget(struct fft_plan *plan)
{
    if (plan->created)
        cufftDestroy(plan->handle);
    *plan = (struct fft_plan){0};
}

void gpu_fft_close(struct gpu_context *gpu)
{
    for (int i = 0; i < FFT_PLANS; i++)
        forget(&gpu->fft_plans[i]);
}

static enum status make(struct fft_plan *plan, const struct tensor *x)
{
    long long lengths[CONV_AXES];
    int rank = 0;

    for (int axis = 1; axis < x->rank; axis++)
        if (x->shape[axis] > 1)
            lengths[rank++] = x->shape[axis];
    TRY(fft_status(cufftCreate(&plan->handle), "planning a transform"));
    plan->created = true;
    TRY(fft_status(cufftSetAutoAllocation(plan->handle, false), "planning a transform"));
    TRY(fft_status(cufftMakePlanMany64(plan->handle, rank, lengths, NULL, 1, 0, NULL, 1, 0,
                                       x->dtype == DTYPE_COMPLEX64 ? CUFFT_C2C : CUFFT_Z2Z,
                                       x->shape[0], &plan->work_bytes),
                   "planning a transform"));
    plan->dtype = x->dtype;
    memcpy(plan->shape, x->shape, sizeof plan->shape);
    return STATUS_OK;
}

static enum status find_plan(struct ctx *ctx, const struct tensor *x, struct fft_plan **plan)
{
    struct gpu_context *gpu = gpu_of(ctx);

    for (*plan = gpu->fft_plans; *plan < gpu->fft_plans + FFT_PLANS; ++*plan)
        if ((*plan)->dtype == x->dtype && !memcmp((*plan)->shape, x->shape, sizeof(*plan)->shape))
            return STATUS_OK;
    *plan = &gpu->fft_plans[gpu->fft_plans_made++ % FFT_PLANS];
    TRY(gpu_sync(ctx)); /* the plan that goes may still be running */
    forget(*plan);
    return make(*plan, x);
}

enum status gpu_fft(struct ctx *ctx, const struct tensor *x, bool inverse)
{
    int direction = inverse ? CUFFT_INVERSE : CUFFT_FORWARD;
    struct fft_plan *plan;
    void *work;

    if (tensor_count(x) == x->shape[0])
        return STATUS_OK;
    TRY(find_plan(ctx, x, &plan));
    TRY(ctx_scratch(ctx, max_i64((int64_t)plan->work_bytes, 1), &work));
    TRY(fft_status(cufftSetWorkArea(plan->handle, work), "a transform"));
    TRY(fft_status(cufftSetStream(plan->handle, gpu_of(ctx)->launch.stream), "a transform"));
    return fft_status(x->dtype == DTYPE_COMPLEX64
                          ? cufftExecC2C(plan->handle, x->data, x->data, direction)
                          : cufftExecZ2Z(plan->handle, x->data, x->data, direction),
                      "a transform");
}
