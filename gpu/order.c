/* Gives the kernels of sort and topk their workspace, and finishes a topk with a large k. */
#include "gpu/internal.h"

static enum status take_workspace(struct ctx *ctx, int64_t bytes, void **workspace)
{
    *workspace = gpu_of(ctx)->workspace;
    return bytes > WORKSPACE_BYTES ? ctx_scratch(ctx, bytes, workspace) : STATUS_OK;
}

enum status gpu_sort(struct ctx *ctx, const struct sort *sort)
{
    const struct launch *launch = &gpu_of(ctx)->launch;
    void *workspace;
    int64_t bytes;

    TRY(cuda_status(kernel_sort(launch, sort, NULL, &bytes), "sort"));
    TRY(take_workspace(ctx, bytes, &workspace));
    return cuda_status(kernel_sort(launch, sort, workspace, &bytes), "sort");
}

static enum status select_best(struct ctx *ctx, const struct sort *topk)
{
    void *workspace;

    TRY(take_workspace(ctx, kernel_topk_bytes(topk), &workspace));
    return cuda_status(kernel_topk(&gpu_of(ctx)->launch, topk, workspace), "topk");
}

/* Gives `own` new outputs of `count` columns. */
static enum status with_scratch(struct ctx *ctx, struct sort *own, int64_t count)
{
    const int64_t shape[] = {own->x.shape[0], count};

    TRY(ctx_tensor(ctx, &own->values, own->x.dtype, 2, shape));
    return ctx_tensor(ctx, &own->indices, DTYPE_INT64, 2, shape);
}

static enum status select_and_sort(struct ctx *ctx, const struct sort *topk)
{
    struct sort selected = *topk, sorted = *topk;

    TRY(with_scratch(ctx, &selected, topk->values.shape[1]));
    TRY(select_best(ctx, &selected));
    sorted.x = selected.values;
    TRY(ctx_tensor(ctx, &sorted.indices, DTYPE_INT64, 2, topk->indices.shape));
    TRY(gpu_sort(ctx, &sorted));

    struct tensor to = tensor_with_axis(&topk->indices, 2);
    struct tensor from = tensor_with_axis(&selected.indices, 2);

    return ctx->backend->math.permute_rows(ctx, &to, &from, &sorted.indices, false);
}

static enum status sort_whole_rows(struct ctx *ctx, const struct sort *topk)
{
    int64_t k = topk->values.shape[1];
    struct sort whole = *topk;

    TRY(with_scratch(ctx, &whole, topk->x.shape[1]));
    TRY(gpu_sort(ctx, &whole));
    whole.values = tensor_narrowed(&whole.values, 1, 0, k);
    whole.indices = tensor_narrowed(&whole.indices, 1, 0, k);
    TRY(ctx_copy(ctx, &topk->values, &whole.values, false));
    return ctx_copy(ctx, &topk->indices, &whole.indices, false);
}

enum status gpu_topk(struct ctx *ctx, const struct sort *topk)
{
    if (!kernel_takes_topk(topk))
        return sort_whole_rows(ctx, topk);
    return topk->values.shape[1] <= MOST_RANKED_BY_TOPK ? select_best(ctx, topk)
                                                        : select_and_sort(ctx, topk);
}
