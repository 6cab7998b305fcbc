/* Tests factorisations and least squares by their residuals in extended precision. */
#include "tests/unit/rig.h"

enum { SVD_LIMIT = 50, EIGH_LIMIT = 60 };

/* Each shape is batch, rows and columns. A GPU has its own kernels for the small ones. */
static const int64_t shapes[][3] = {{1, 1, 1},  {1, 2, 2},  {1, 33, 33}, {5, 31, 31},
                                    {2, 40, 7}, {2, 7, 40}, {5, 67, 3},  {5, 3, 9},
                                    {1, 0, 3},  {99, 5, 5}, {1, 67, 67}, {4, 901, 17}};

struct view {
    const struct array *array;
    int64_t index;
    bool adjoint;
};

static int64_t length(struct view v, int side)
{
    const struct tensor *t = &v.array->layout;

    return t->shape[1 + (side != v.adjoint)];
}

static exact at(struct view v, int64_t row, int64_t column)
{
    const double complex *own = v.array->at + v.index * v.array->layout.stride[0];
    int64_t width = v.array->layout.stride[1];

    return v.adjoint ? conj(own[column * width + row]) : own[row * width + column];
}

static exact product_at(struct view a, const double complex *diagonal, struct view b, int64_t row,
                        int64_t column)
{
    exact sum = 0;

    for (int64_t k = 0; k < length(a, 1); k++)
        sum += at(a, row, k) * (diagonal ? diagonal[k] : 1) * at(b, k, column);
    return sum;
}

/* Requires a·diag·b to equal `wanted` with its rows in the order `rows`, or if NULL, I. */
static void require_product(struct view a, const double complex *diagonal, struct view b,
                            const struct view *wanted, const double complex *rows, double limit)
{
    long double error = 0, size = 0;

    for (int64_t i = 0; i < length(a, 0); i++)
        for (int64_t j = 0; j < length(b, 1); j++) {
            exact element = wanted ? at(*wanted, rows ? (int64_t)creal(rows[i]) : i, j) : i == j;

            error += cabsl(product_at(a, diagonal, b, i, j) - element);
            size += cabsl(element);
        }

    long double unit = size * dtype_epsilon(a.array->layout.dtype) *
                       (double)max_i64(length(a, 1), max_i64(length(a, 0), length(b, 1)));

    REQUIRE(error == 0 || error / unit < limit, "%s %s: the ratio is %Lg",
            dtype_names[a.array->layout.dtype], tensor_shape_text(&a.array->layout).text,
            error / unit);
}

static void require_orthonormal(struct view q, double limit)
{
    require_product((struct view){q.array, q.index, !q.adjoint}, NULL, q, NULL, NULL, limit);
}

/* A judge checks the outputs for one matrix. */
typedef void judge(struct view a, struct view out[MAX_OUTPUTS]);

static const double complex *vector_of(struct view v)
{
    return v.array->at + v.index * v.array->layout.shape[1];
}

static struct view adjoint_of(struct view v)
{
    return (struct view){v.array, v.index, !v.adjoint};
}

static void make_definite(struct array *a)
{
    int64_t n = a->layout.shape[1];

    for (int64_t i = 0; i < tensor_count(&a->layout); i++) {
        int64_t row = i / n % n, column = i % n;

        if (row >= column)
            a->at[i] = row == column ? 2 * (double)n : conj(a->at[i + (column - row) * (n - 1)]);
    }
}

static void check_shape(struct ctx *ctx, const int64_t shape[3], const char *name, bool definite,
                        judge *check)
{
    for (enum dtype dtype = DTYPE_FLOAT32; dtype <= DTYPE_COMPLEX128; dtype++) {
        struct array a = array_random(ctx, dtype, 3, shape), out[MAX_OUTPUTS];
        struct view views[MAX_OUTPUTS];
        struct call call;

        if (definite)
            make_definite(&a);
        call_init(&call, op_named(name));
        rig_input(ctx, &call, 0, &a);
        OK(rig_run(ctx, &call, &out[0]));
        for (int o = 1; o < op_output_count(call.op); o++)
            out[o] = rig_download(ctx, &call.out[o]);
        for (int64_t index = 0; index < shape[0]; index++) {
            for (int o = 0; o < MAX_OUTPUTS; o++)
                views[o] = (struct view){&out[o], index, false};
            check((struct view){&a, index, false}, views);
        }
        rig_reset(ctx);
    }
}

static void check_all(struct ctx *ctx, const char *name, bool square, bool definite, judge *check)
{
    for (int i = 0; i < COUNT_OF(shapes); i++)
        if (!square || shapes[i][1] == shapes[i][2])
            check_shape(ctx, shapes[i], name, definite, check);
}

static void judge_lu(struct view a, struct view out[MAX_OUTPUTS])
{
    require_product(out[1], NULL, out[2], &a, vector_of(out[0]), SOLVE_LIMIT);
}

static void judge_cholesky(struct view a, struct view out[MAX_OUTPUTS])
{
    require_product(out[0], NULL, adjoint_of(out[0]), &a, NULL, SOLVE_LIMIT);
}

static void judge_qr(struct view a, struct view out[MAX_OUTPUTS])
{
    require_orthonormal(out[0], SOLVE_LIMIT);
    require_product(out[0], NULL, out[1], &a, NULL, SOLVE_LIMIT);
}

static void judge_svd(struct view a, struct view out[MAX_OUTPUTS])
{
    require_orthonormal(out[0], SVD_LIMIT);
    require_orthonormal(adjoint_of(out[2]), SVD_LIMIT);
    require_product(out[0], vector_of(out[1]), out[2], &a, NULL, SVD_LIMIT);
}

static void judge_eigh(struct view a, struct view out[MAX_OUTPUTS])
{
    require_orthonormal(out[1], EIGH_LIMIT);
    require_product(out[1], vector_of(out[0]), adjoint_of(out[1]), &a, NULL, EIGH_LIMIT);
}

static void judge_eig(struct view a, struct view out[MAX_OUTPUTS])
{
    int64_t n = length(a, 0);

    for (int64_t j = 0; j < n; j++) {
        long double error = 0, size = 0;

        for (int64_t i = 0; i < n; i++) {
            error +=
                cabsl(product_at(a, NULL, out[1], i, j) - at(out[1], i, j) * vector_of(out[0])[j]);
            size += cabsl(at(out[1], i, j));
        }
        REQUIRE(error / (size * (double)n * dtype_epsilon(a.array->layout.dtype)) < SOLVE_LIMIT,
                "eigenvector %ld of %ld is wrong", (long)j, (long)n);
    }
}

static void judge_inverse(struct view a, struct view out[MAX_OUTPUTS])
{
    require_product(out[0], NULL, a, NULL, NULL, SOLVE_LIMIT);
}

LIBRARY_TEST(decompose_into_triangles)
{
    check_all(ctx, "lu", false, false, judge_lu);
    check_all(ctx, "cholesky", true, true, judge_cholesky);
    check_all(ctx, "qr", false, false, judge_qr);
}

LIBRARY_TEST(decompose_into_spectra)
{
    check_all(ctx, "svd", false, false, judge_svd);
    check_all(ctx, "eigh", true, true, judge_eigh);
    check_all(ctx, "eig", true, false, judge_eig);
}

/* On a GPU these reach only kernels of ours, which is what racecheck needs. */
BACKEND_TEST(decompose_small_stacks)
{
    static const int64_t stacks[][3] = {{37, 3, 3}, {3, 12, 12}, {2, 35, 35}};

    for (int i = 0; i < COUNT_OF(stacks); i++) {
        check_shape(ctx, stacks[i], "qr", false, judge_qr);
        check_shape(ctx, stacks[i], "svd", false, judge_svd);
        check_shape(ctx, stacks[i], "eigh", true, judge_eigh);
        check_shape(ctx, stacks[i], "eig", false, judge_eig);
    }
}

BACKEND_TEST(decompose_to_invert)
{
    check_all(ctx, "inv", true, true, judge_inverse);
    check_all(ctx, "pinv", true, true, judge_inverse);
}

BACKEND_TEST(decompose_or_iterate_to_solve)
{
    static const char *const names[] = {"lstsq", "cg", "gmres"};

    for (enum dtype dtype = DTYPE_FLOAT32; dtype <= DTYPE_COMPLEX128; dtype++)
        for (int i = 0; i < COUNT_OF(names); i++) {
            struct array a = array_random(ctx, dtype, SHAPE(4, 33, 33)), x;
            struct array b = array_random(ctx, dtype, SHAPE(4, 33, 2));
            struct call call;

            make_definite(&a);
            call_init(&call, op_named(names[i]));
            rig_input(ctx, &call, 0, &a);
            rig_input(ctx, &call, 1, &b);
            if (i > 0)
                rig_param(&call, "rtol")->scalar.re = dtype_epsilon(dtype);
            OK(rig_run(ctx, &call, &x));
            for (int64_t index = 0; index < 4; index++)
                require_product((struct view){&a, index, false}, NULL,
                                (struct view){&x, index, false}, &(struct view){&b, index, false},
                                NULL, SOLVE_LIMIT);
            rig_reset(ctx);
        }
}
