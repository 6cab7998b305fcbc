/* Gives the kernels of sort and topk their workspace, and finishes a topk with a large k. */
#include "core/util.h"
#include "gpu/internal.h"

/* Where topk sorts, it takes rows for this many elements at a time, and at least one. */
#define MOST_SORTED (INT64_C(1) << 22)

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
    bool selects = kernel_takes_topk(topk);
    int64_t rows = topk->x.shape[0], k = topk->values.shape[1];
    int64_t together = max_i64(1, MOST_SORTED / (selects ? k : topk->x.shape[1]));

    if (selects && k <= MOST_RANKED_BY_TOPK)
        return select_best(ctx, topk);
    for (int64_t first = 0; first < rows; first += together) {
        int64_t count = min_i64(together, rows - first);
        struct sort some = {tensor_narrowed(&topk->x, 0, first, count),
                            tensor_narrowed(&topk->values, 0, first, count),
                            tensor_narrowed(&topk->indices, 0, first, count), topk->descending};
        struct cleanup before = ctx->scratch;

        TRY(selects ? select_and_sort(ctx, &some) : sort_whole_rows(ctx, &some));
        TRY(first + count < rows ? ctx_rewind(ctx, before) : STATUS_OK);
    }
    return STATUS_OK;
}
