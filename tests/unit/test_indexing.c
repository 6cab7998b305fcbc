/* Tests sorts, scans and indexing on both sides of each size limit, on data whose answer is exact.
 */
#include "ops/indexing.h"
#include "tests/unit/rig.h"

static const enum dtype dtypes[] = {DTYPE_UINT8,   DTYPE_FLOAT16, DTYPE_INT32,
                                    DTYPE_FLOAT32, DTYPE_INT64,   DTYPE_FLOAT64};
static const int64_t sizes[][2] = {{1, 1},    {301, 3},  {9, 64},   {5, 65},   {3, 257},
                                   {2, 1025}, {1, 4096}, {3, 4097}, {1, 20011}};

static struct array below(struct ctx *ctx, int64_t bound, enum dtype dtype, int rank,
                          const int64_t *shape)
{
    struct array array = array_zeros(ctx, dtype, rank, shape);

    for (int64_t i = 0; i < tensor_count(&array.layout); i++)
        array.at[i] = (double)random_below(bound);
    return array;
}

/* Runs an operation on up to three inputs, with the axis unless that is negative. */
static struct array run(struct ctx *ctx, const char *name, int axis,
                        const struct array *const inputs[3])
{
    struct array result;
    struct call call;

    call_init(&call, op_named(name));
    call.is_standard = true;
    for (int i = 0; i < 3 && inputs[i]; i++)
        rig_input(ctx, &call, i, inputs[i]);
    if (axis >= 0)
        rig_param(&call, "axis")->integer = axis;
    OK(rig_run(ctx, &call, &result));
    return result;
}

#define RUN(name, axis, ...) run(ctx, name, axis, (const struct array *[3]){__VA_ARGS__})

BACKEND_TEST(sorts_agree_with_their_indices)
{
    for (int i = 0; i < COUNT_OF(dtypes) * COUNT_OF(sizes); i++) {
        struct array x =
            below(ctx, 200, dtypes[i / COUNT_OF(sizes)], 2, sizes[i % COUNT_OF(sizes)]);
        struct array sorted = RUN("sort", 1, &x), order = RUN("argsort", 1, &x);
        struct array taken = RUN("take_along_axis", 1, &x, &order);

        for (int64_t at = 0; at < tensor_count(&x.layout); at++)
            REQUIRE(taken.at[at] == sorted.at[at] &&
                        (at % x.layout.shape[1] == 0 ||
                         creal(sorted.at[at - 1]) < creal(sorted.at[at]) ||
                         (sorted.at[at - 1] == sorted.at[at] &&
                          creal(order.at[at - 1]) < creal(order.at[at]))),
                    "%s %s, element %ld", dtype_names[x.layout.dtype],
                    tensor_shape_text(&x.layout).text, (long)at);
        rig_reset(ctx);
    }
}

BACKEND_TEST(scans_along_either_axis)
{
    static const enum dtype summed[] = {DTYPE_INT8, DTYPE_FLOAT32, DTYPE_FLOAT64, DTYPE_COMPLEX64};

    for (int i = 0; i < 2 * COUNT_OF(summed) * COUNT_OF(sizes); i++) {
        struct array x =
            below(ctx, 9, summed[i / 2 / COUNT_OF(sizes)], 2, sizes[i / 2 % COUNT_OF(sizes)]);
        struct array sums = RUN("cumulative_sum", i % 2, &x);
        int64_t stride = x.layout.stride[i % 2], length = x.layout.shape[i % 2];

        for (int64_t at = 0; at < tensor_count(&x.layout); at++)
            REQUIRE(sums.at[at] == x.at[at] + (at / stride % length ? sums.at[at - stride] : 0),
                    "%s %s, axis %d", dtype_names[x.layout.dtype],
                    tensor_shape_text(&x.layout).text, i % 2);
        rig_reset(ctx);
    }
}

BACKEND_TEST(scatter_replaces_the_rows_that_take_reads)
{
    for (int i = 0; i < COUNT_OF(dtypes) * COUNT_OF(sizes); i++) {
        const int64_t *shape = sizes[i % COUNT_OF(sizes)];
        struct array x = below(ctx, 200, dtypes[i / COUNT_OF(sizes)], 2, shape);
        struct array rows = below(ctx, shape[0], DTYPE_INT16, SHAPE(7));
        struct array values = below(ctx, 200, x.layout.dtype, SHAPE(7, shape[1]));
        struct array changed = RUN("scatter", 0, &x, &rows, &values),
                     taken = RUN("take", 0, &changed, &rows);

        for (int64_t at = 0; at < 7 * shape[1]; at++)
            x.at[(int64_t)creal(rows.at[at / shape[1]]) * shape[1] + at % shape[1]] = values.at[at];
        for (int64_t at = 0; at < tensor_count(&x.layout); at++)
            REQUIRE(changed.at[at] == x.at[at], "scatter, element %ld", (long)at);
        for (int64_t at = 0; at < 7 * shape[1]; at++)
            REQUIRE(taken.at[at] ==
                        x.at[(int64_t)creal(rows.at[at / shape[1]]) * shape[1] + at % shape[1]],
                    "take, element %ld", (long)at);
        rig_reset(ctx);
    }
}

BACKEND_TEST(reduce_many_terms_by_scattering_them)
{
    for (int i = 0; i < 2 * COUNT_OF(dtypes); i++) {
        int64_t width = i % 2 ? 45 : 3, count = i % 2 ? 4001 : 70001;
        /* Most terms are 0, so that even the narrowest type holds the sums. */
        struct array x = below(ctx, 9, dtypes[i / 2], SHAPE(7, width));
        struct array terms = below(ctx, count / 700, dtypes[i / 2], SHAPE(count, width));
        struct array rows = below(ctx, 7, DTYPE_INT16, SHAPE(count));

        for (int64_t j = 0; j < count * width; j++)
            terms.at[j] = terms.at[j] == 0;

        struct tensor from = rig_upload(ctx, &x), out = rig_upload(ctx, &x);
        struct tensor at = rig_upload(ctx, &rows), values = rig_upload(ctx, &terms);

        tensor_pack(&out, ORDER_C);
        OK(array_scatter(ctx, SCATTER_ADD, &out, &from, &at, &values, 0));

        struct array sums = rig_download(ctx, &out);

        for (int64_t j = 0; j < tensor_count(&values); j++)
            x.at[(int64_t)creal(rows.at[j / width]) * width + j % width] += terms.at[j];
        for (int64_t j = 0; j < tensor_count(&out); j++)
            REQUIRE(sums.at[j] == x.at[j], "element %ld", (long)j);
        rig_reset(ctx);
    }
}

BACKEND_TEST(indices_out_of_range_reach_no_memory)
{
    static const double wrong[] = {3, -4, 1e6, -0x1p62};

    for (int i = 0; i < COUNT_OF(wrong); i++) {
        struct array x = below(ctx, 9, DTYPE_FLOAT32, SHAPE(3)),
                     indices = below(ctx, 3, DTYPE_INT64, SHAPE(3));

        indices.at[1] = wrong[i];

        struct tensor from = rig_upload(ctx, &x), at = rig_upload(ctx, &indices),
                      out = rig_upload(ctx, &x);

        cr_assert_eq(array_take(ctx, &out, &from, &at, 0), STATUS_INDEX_OUT_OF_RANGE);
        for (enum scatter_mode mode = SCATTER_POSITION; mode <= SCATTER_MAX; mode++)
            cr_assert_eq(array_scatter(ctx, mode, &out, &from, &at, &from, 0),
                         STATUS_INDEX_OUT_OF_RANGE);
        rig_reset(ctx);
    }
}

BACKEND_TEST(nonzero_and_unique_find_every_element)
{
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        struct array x = below(ctx, 3, DTYPE_FLOAT32, 2, sizes[i]);
        struct array places = RUN("nonzero", -1, &x), distinct = RUN("unique", -1, &x);
        struct array numbers = RUN("searchsorted", -1, &distinct, &x);
        int64_t row = 0;

        for (int64_t at = 0; at < tensor_count(&x.layout); row += x.at[at++] != 0)
            REQUIRE(distinct.at[(int64_t)creal(numbers.at[at])] == x.at[at] &&
                        (x.at[at] == 0 || creal(places.at[2 * row]) * (double)sizes[i][1] +
                                                  creal(places.at[2 * row + 1]) ==
                                              (double)at),
                    "element %ld", (long)at);
        cr_assert_eq(places.layout.shape[0], row);
        rig_reset(ctx);
    }
}
