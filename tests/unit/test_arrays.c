/* Tests maps, reductions, topk, windows and sparse products on both sides of each size limit. */
#include "ops/arrays.h"
#include "tests/unit/rig.h"

static const int64_t sizes[][2] = {{1, 1}, {2, 31}, {33, 2}, {257, 33}, {3, 20011}, {20011, 3}};

BACKEND_TEST(reduce_sums_along_either_axis)
{
    for (enum dtype dtype = DTYPE_FIRST_COMPUTING; dtype < DTYPE_COUNT; dtype++)
        for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
            const int64_t *shape = sizes[i / 2];
            struct array x = array_random(ctx, dtype, 2, shape), sums;
            struct call call;
            int axis = i % 2;

            call_init(&call, op_named("sum"));
            rig_input(ctx, &call, 0, &x);
            *rig_param(&call, "axis") = (struct param_value){true, .axes = 1, .pairs = {{axis}}};
            OK(rig_run(ctx, &call, &sums));
            for (int64_t kept = 0; kept < shape[!axis]; kept++) {
                long double scale = 0;
                exact sum = 0;

                for (int64_t k = 0; k < shape[axis]; k++) {
                    exact term = x.at[kept * x.layout.stride[!axis] + k * x.layout.stride[axis]];

                    sum += term;
                    scale += cabsl(term);
                }
                REQUIRE(product_ratio(sums.at[kept], sum, scale, dtype) < PRODUCT_LIMIT,
                        "%s %s, axis %d", dtype_names[dtype], shape_text(2, shape).text, axis);
            }
            rig_reset(ctx);
        }
}

static bool comes_before(const double complex *row, int64_t i, int64_t j)
{
    return creal(row[i]) > creal(row[j]) || (row[i] == row[j] && i < j);
}

BACKEND_TEST(reduce_topk_leaves_out_only_what_comes_later)
{
    /* Rows, their length and k. Long rows are searched by groups, and a large k is sorted apart. */
    static const int64_t cases[][3] = {
        {1, 1, 1},      {2, 31, 5},     {2011, 3, 3},     {33, 64, 9},     {257, 65, 1},
        {150, 700, 99}, {3, 512, 512},  {3, 513, 1},      {3, 20011, 512}, {2, 20011, 513},
        {3, 41473, 10}, {1, 99001, 70}, {1, 300007, 520}, {2, 5003, 5003}, {1, 70001, 500}};
    static const enum dtype dtypes[] = {DTYPE_BFLOAT16 /* many ties */, DTYPE_FLOAT32,
                                        DTYPE_FLOAT64};

    for (int i = 0; i < COUNT_OF(dtypes) * COUNT_OF(cases); i++) {
        const int64_t *sides = cases[i % COUNT_OF(cases)], rows = sides[0], n = sides[1],
                      k = sides[2];
        struct array x = array_random(ctx, dtypes[i / COUNT_OF(cases)], SHAPE(rows, n)), values;
        struct call call;

        call_init(&call, op_named("topk"));
        rig_input(ctx, &call, 0, &x);
        rig_param(&call, "k")->integer = k;
        OK(rig_run(ctx, &call, &values));

        struct array indices = rig_download(ctx, &call.out[1]);

        for (int64_t row = 0; row < rows; row++) {
            const double complex *own = x.at + row * n;
            int64_t last = -1, earlier = 0;

            for (int64_t at = row * k; at < (row + 1) * k; at++) {
                int64_t index = (int64_t)creal(indices.at[at]);

                REQUIRE(index >= 0 && index < n && own[index] == values.at[at] &&
                            (last < 0 || comes_before(own, last, index)),
                        "out of order for k = %ld of %ld", (long)k, (long)n);
                last = index;
            }
            for (int64_t j = 0; j < n; j++)
                earlier += comes_before(own, j, last);
            REQUIRE(earlier == k - 1, "one is missing for k = %ld of %ld", (long)k, (long)n);
        }
        rig_reset(ctx);
    }
}

/* Convolves two images of the given size with a kernel of 4 by 9. */
static void check_convolve(struct ctx *ctx, enum dtype dtype, int method, int64_t rows,
                           int64_t columns)
{
    struct array x = array_random(ctx, dtype, SHAPE(2, rows, columns)), y;
    struct array w = array_random(ctx, dtype, SHAPE(4, 9));
    int64_t height = rows + 3, width = columns + 8;
    struct call call;

    call_init(&call, &op_convolve);
    rig_input(ctx, &call, 0, &x);
    rig_input(ctx, &call, 1, &w);
    rig_param(&call, "method")->integer = method;
    OK(rig_run(ctx, &call, &y));
    for (int64_t i = 0; i < 2 * height * width; i++) {
        exact sum = 0;

        for (int64_t tap = 0; tap < 36; tap++) {
            int64_t row = i / width % height - tap / 9, column = i % width - tap % 9;

            if (row >= 0 && row < rows && column >= 0 && column < columns)
                sum +=
                    (exact)w.at[tap] * x.at[(i / width / height * rows + row) * columns + column];
        }
        /* On average, the magnitudes of the terms of a real sum add up to 9. */
        REQUIRE(product_ratio(y.at[i], sum, 9, dtype) < PRODUCT_LIMIT, "%s, method %d",
                dtype_names[dtype], method);
    }
    rig_reset(ctx);
}

BACKEND_TEST(convolve_by_either_method)
{
    for (enum dtype dtype = DTYPE_FIRST_COMPUTING; dtype < DTYPE_COUNT; dtype++)
        for (int method = 1; method <= 2; method++) {
            check_convolve(ctx, dtype, method, 33, 7);
            check_convolve(ctx, dtype, method, 67, 121);
        }
}

BACKEND_TEST(convolve_long_lines)
{
    static const int64_t cases[][3] = {{3, 64, 1}, {5, 301, 46}, {2, 2311, 7}, {1, 600, 512}};

    for (enum dtype dtype = DTYPE_FIRST_COMPUTING; dtype < DTYPE_COUNT; dtype++)
        for (int i = 0; i < COUNT_OF(cases); i++) {
            int64_t lines = cases[i][0], n = cases[i][1], taps = cases[i][2], full = n + taps - 1;
            struct array x = array_random(ctx, dtype, SHAPE(lines, n)), y;
            struct array w = array_random(ctx, dtype, SHAPE(taps));
            struct call call;

            call_init(&call, &op_convolve);
            rig_input(ctx, &call, 0, &x);
            rig_input(ctx, &call, 1, &w);
            rig_param(&call, "method")->integer = 1;
            OK(rig_run(ctx, &call, &y));
            for (int64_t at = 0; at < lines * full; at++) {
                long double scale = 0;
                exact sum = 0;

                for (int64_t j = max_i64(0, at % full - taps + 1); j < n && j <= at % full; j++) {
                    exact term = (exact)w.at[at % full - j] * x.at[at / full * n + j];

                    sum += term;
                    scale += cabsl(term);
                }
                REQUIRE(product_ratio(y.at[at], sum, scale, dtype) < PRODUCT_LIMIT, "%s, %ld taps",
                        dtype_names[dtype], (long)taps);
            }
            rig_reset(ctx);
        }
}

BACKEND_TEST(reduce_to_the_softmax_of_rows)
{
    for (enum dtype dtype = DTYPE_FLOAT16; dtype <= DTYPE_FLOAT64; dtype++)
        for (int i = 0; i <= COUNT_OF(sizes); i++) {
            const int64_t *shape = i < COUNT_OF(sizes) ? sizes[i] : (int64_t[]){5, 1031};
            struct array x = array_random(ctx, dtype, 2, shape), y;
            struct call call;

            call_init(&call, op_named("softmax"));
            rig_input(ctx, &call, 0, &x);
            OK(rig_run(ctx, &call, &y));
            for (int64_t first = 0; first < shape[0] * shape[1]; first += shape[1]) {
                long double sum = 0;

                for (int64_t at = first; at < first + shape[1]; at++)
                    sum += exp(creal(x.at[at]));
                for (int64_t at = first; at < first + shape[1]; at++) {
                    long double wanted = exp(creal(x.at[at])) / sum;

                    REQUIRE(product_ratio(y.at[at], wanted, wanted, dtype) < PRODUCT_LIMIT, "%s %s",
                            dtype_names[dtype], shape_text(2, shape).text);
                }
            }
            rig_reset(ctx);
        }
}

BACKEND_TEST(reduce_windows_to_their_maxima)
{
    static const int64_t cases[][3] = {{2, 2, 2}, {33, 67, 3}, {7, 7, 7}, {40, 301, 13}};

    for (enum dtype dtype = DTYPE_FLOAT16; dtype <= DTYPE_FLOAT64; dtype++)
        for (int i = 0; i < COUNT_OF(cases); i++) {
            int64_t height = cases[i][0], width = cases[i][1], side = cases[i][2];
            int64_t rows = height / side, columns = width / side;
            struct array x = array_random(ctx, dtype, SHAPE(1, 3, height, width)), y;
            struct call call;

            call_init(&call, op_named("max_pool"));
            rig_input(ctx, &call, 0, &x);
            *rig_param(&call, "kernel") =
                (struct param_value){true, .axes = 2, .pairs = {{side}, {side}}};
            OK(rig_run(ctx, &call, &y));
            for (int64_t at = 0; at < 3 * rows * columns; at++) {
                int64_t top = at / columns / rows * height + at / columns % rows * side;
                const double complex *corner = x.at + top * width + at % columns * side;
                double largest = -INFINITY;

                for (int64_t tap = 0; tap < side * side; tap++)
                    largest = fmax(largest, creal(corner[tap / side * width + tap % side]));
                REQUIRE(y.at[at] == largest, "%s, side %ld", dtype_names[dtype], (long)side);
            }
            rig_reset(ctx);
        }
}

BACKEND_TEST(map_broadcasts_rows_and_columns)
{
    for (enum dtype dtype = DTYPE_FIRST_COMPUTING; dtype < DTYPE_COUNT; dtype++)
        for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
            int64_t rows = sizes[i / 2][0], n = sizes[i / 2][1];
            struct array a = array_random(ctx, dtype, SHAPE(rows, n)), sums;
            struct array b = array_random(ctx, dtype, SHAPE(i % 2 ? rows : 1, i % 2 ? 1 : n));
            struct call call;

            call_init(&call, op_named("add"));
            rig_input(ctx, &call, 0, &a);
            rig_input(ctx, &call, 1, &b);
            OK(rig_run(ctx, &call, &sums));
            for (int64_t at = 0; at < rows * n; at++)
                a.at[at] += b.at[i % 2 ? at / n : at % n];
            array_round(&a);
            for (int64_t at = 0; at < rows * n; at++)
                REQUIRE(sums.at[at] == a.at[at], "%s, element %ld", dtype_names[dtype], (long)at);
            rig_reset(ctx);
        }
}

/* Zeroes about three quarters of `a`, and uploads the rest as a sparse matrix. */
static struct tensor upload_sparse(struct ctx *ctx, struct array *a)
{
    int64_t columns = a->layout.shape[1], count = tensor_count(&a->layout), entry = 0;
    struct tensor host = a->layout;

    host.sparse = true;
    for (int64_t i = 0; i < count; i++) {
        a->at[i] *= random_below(4) == 0;
        host.entries += a->at[i] != 0;
    }
    OK(ctx_host_scratch(ctx, tensor_bytes(&host), &host.data));

    struct csr parts = tensor_csr(&host);
    struct tensor device = host;

    *(int64_t *)parts.starts = 0;
    for (int64_t i = 0; i < count; i++) {
        if (a->at[i] != 0) {
            dtype_store(host.dtype, tensor_at(&host, entry),
                        (struct scalar){creal(a->at[i]), cimag(a->at[i])});
            ((int64_t *)parts.indices)[entry++] = i % columns;
        }
        ((int64_t *)parts.starts)[i / columns + 1] = entry;
    }
    OK(ctx_scratch(ctx, tensor_bytes(&host), &device.data));
    OK(ctx->backend->upload(ctx, device.data, host.data, tensor_bytes(&host)));
    return device;
}

LIBRARY_TEST(sparse_products_and_densifying)
{
    for (enum dtype dtype = DTYPE_FIRST_COMPUTING; dtype < DTYPE_COUNT; dtype++)
        for (int64_t n = 1; n <= 3; n += 2) {
            struct array a = array_random(ctx, dtype, SHAPE(33, 5)), c;
            struct array b = array_random(ctx, dtype, SHAPE(5, n));
            struct tensor dense = upload_sparse(ctx, &a);
            struct call call;

            call_init(&call, &op_gemm);
            call.operand[0].given = true;
            call.in[0] = dense;
            rig_input(ctx, &call, 1, &b);
            OK(rig_run(ctx, &call, &c));
            for (int64_t i = 0; i < 33 * n; i++) {
                long double scale = 0;
                exact sum = 0;

                for (int64_t k = 0; k < 5; k++) {
                    exact term = (exact)a.at[i / n * 5 + k] * b.at[k * n + i % n];

                    sum += term;
                    scale += cabsl(term);
                }
                REQUIRE(product_ratio(c.at[i], sum, scale, dtype) < PRODUCT_LIMIT, "%s",
                        dtype_names[dtype]);
            }

            struct tensor wide;

            OK(ctx_tensor(ctx, &wide, DTYPE_COMPLEX128, 2, dense.shape));
            OK(array_densify(ctx, &wide, &dense));
            c = rig_download(ctx, &wide);
            for (int64_t i = 0; i < tensor_count(&dense); i++)
                REQUIRE(c.at[i] == a.at[i], "element %ld changed", (long)i);
            rig_reset(ctx);
        }
}
