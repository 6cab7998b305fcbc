/* Reductions and topk. Neither uses atomics, so a result is the same every time. */
#include "kernels/formula.cuh"

#include "core/formula_fold.h"

namespace
{

/* A thread should have this many elements before another is worth its merge. */
constexpr int64_t LEAST_SHARE = 8;
constexpr int64_t MOST_PARTS = 2048;

/*
 * Each output's elements are dealt out to `parts` groups of `lanes` neighbouring threads. Lanes
 * coalesce where those elements are contiguous; elsewhere neighbouring outputs do.
 */
struct split {
    int lanes;
    int64_t parts;
    partial *partials; /* [outputs, parts], unless there is one part */
};

__device__ partial merge_lanes(fold_kind kind, partial own, int lanes)
{
    for (int distance = lanes / 2; distance > 0; distance /= 2)
        own = fold_merge(kind, own,
                         partial_of(__shfl_down_sync(WHOLE_WARP, own.value.re, distance),
                                    __shfl_down_sync(WHOLE_WARP, own.value.im, distance),
                                    __shfl_down_sync(WHOLE_WARP, own.extra.re, distance),
                                    __shfl_down_sync(WHOLE_WARP, own.extra.im, distance)));
    return own;
}

/* Sums in runs, so that the rounding error grows with far less than the thread's whole share. */
__device__ partial fold_share(const fold &f, offsets base, int64_t first, int64_t step)
{
    partial all = fold_nothing(f.kind);

    for (int64_t i = first; i < f.folded.count;) {
        partial run = fold_nothing(f.kind);

        for (int taken = 0; taken < 64 && i < f.folded.count; taken++, i += step)
            run = fold_merge(f.kind, run, fold_element(&f, base, walk_offsets(&f.folded, i), i));
        all = fold_merge(f.kind, all, run);
    }
    return all;
}

__global__ void fold_parts(const __grid_constant__ fold f, split how)
{
    int64_t items = f.kept.count * how.parts * how.lanes;

    for (int64_t i = first_item(); i < (items + WARP - 1) / WARP * WARP; i += item_stride()) {
        int64_t output = i / how.lanes % f.kept.count, part = i / how.lanes / f.kept.count;
        offsets base = walk_offsets(&f.kept, output);
        int64_t first = i < items ? part * how.lanes + i % how.lanes : f.folded.count;
        partial own =
            merge_lanes(f.kind, fold_share(f, base, first, how.parts * how.lanes), how.lanes);

        if (i >= items || i % how.lanes)
            continue;
        if (how.parts == 1)
            fold_finish(&f, base, own);
        else
            how.partials[output * how.parts + part] = own;
    }
}

/* A warp takes one output. */
__global__ void merge_parts(const __grid_constant__ fold f, split how)
{
    for (int64_t i = first_item(); i < f.kept.count * WARP; i += item_stride()) {
        partial own = fold_nothing(f.kind);

        for (int64_t part = i % WARP; part < how.parts; part += WARP)
            own = fold_merge(f.kind, own, how.partials[i / WARP * how.parts + part]);
        own = merge_lanes(f.kind, own, WARP);
        if (i % WARP == 0)
            fold_finish(&f, walk_offsets(&f.kept, i / WARP), own);
    }
}

/* Rows cut into pieces of `span` elements, of which the first `kept` in topk's order are listed. */
struct runs {
    int64_t span, kept, per_row;
    int64_t *indices; /* [rows, per_row, kept]; none while the pieces are single elements */
};

__device__ int64_t run_length(const runs &r, int64_t run, int64_t n)
{
    return run < r.per_row ? min(r.kept, n - run * r.span) : 0;
}

__device__ int64_t run_index(const runs &r, int64_t row, int64_t run, int64_t place)
{
    return r.indices ? r.indices[(row * r.per_row + run) * r.kept + place] : run;
}

/* An element's place among two runs is its place in its own plus how many of the other precede it.
 */
__global__ void merge_runs(const __grid_constant__ topk t, runs from, runs to)
{
    int64_t n = t.x.shape[1];

    for (int64_t i = first_item(); i < t.x.shape[0] * from.per_row * from.kept;
         i += item_stride()) {
        int64_t place = i % from.kept, run = i / from.kept % from.per_row;
        int64_t row = i / from.kept / from.per_row;

        if (place >= run_length(from, run, n))
            continue;

        int64_t index = run_index(from, row, run, place);
        double value = element_load(&t.x, row * n + index).re;
        int64_t low = 0;

        for (int64_t high = run_length(from, run ^ 1, n); low < high;) {
            int64_t middle = (low + high) / 2, other = run_index(from, row, run ^ 1, middle);

            if (topk_precedes(t.largest, element_load(&t.x, row * n + other).re, other, value,
                              index))
                low = middle + 1;
            else
                high = middle;
        }
        if (place + low >= to.kept)
            continue;
        to.indices[(row * to.per_row + run / 2) * to.kept + place + low] = index;
        if (to.per_row == 1)
            element_store(&t.values, row * to.kept + place + low, {value, 0});
    }
}

} // namespace

cudaError_t kernel_fold(const launch *where, const fold *f, void *workspace, int64_t bytes)
{
    int64_t threads = int64_t{where->multiprocessors} * where->threads_per_multiprocessor;
    int64_t length = f->folded.count, outputs = f->kept.count;
    bool contiguous = f->folded.rank > 0 && f->folded.stride[0][f->folded.rank - 1] == 1;
    split how = {1, 1, static_cast<partial *>(workspace)};

    while (how.lanes < WARP && (contiguous || outputs < WARP) && 2 * how.lanes <= length)
        how.lanes *= 2;
    how.parts = min_i64(divide_up(threads, outputs * how.lanes), length / how.lanes / LEAST_SHARE);
    how.parts = min_i64(how.parts, bytes / int64_t{sizeof(partial)} / outputs);
    how.parts = max_i64(1, min_i64(how.parts, MOST_PARTS));

    cudaError_t error = launch_over(where, outputs * how.parts * how.lanes, fold_parts, *f, how);

    if (error != cudaSuccess || how.parts == 1)
        return error;
    return launch_over(where, outputs * WARP, merge_parts, *f, how);
}

int64_t kernel_topk_indices(int64_t n, int64_t k)
{
    return 2 * (n + k);
}

cudaError_t kernel_topk(const launch *where, const topk *t, int64_t *workspace)
{
    int64_t rows = t->x.shape[0], n = t->x.shape[1], k = t->values.shape[1];
    runs from = {1, 1, n, nullptr};

    for (int round = 0;; round++) {
        runs to = {2 * from.span, min_i64(2 * from.span, k), divide_up(n, 2 * from.span),
                   workspace + round % 2 * rows * (n + k)};

        if (to.per_row == 1)
            to.indices = static_cast<int64_t *>(t->indices.data);

        cudaError_t error =
            launch_over(where, rows * from.per_row * from.kept, merge_runs, *t, from, to);

        if (error != cudaSuccess || to.per_row == 1)
            return error;
        from = to;
    }
}
