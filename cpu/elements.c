/* Primitives that look at each element once: scaling, searching, norms and probes. */
#include "core/walk.h"
#include "cpu/primitives.h"

#include <math.h>

static struct scalar load(const struct tensor *t, int64_t offset)
{
    return dtype_load(t->dtype, tensor_at(t, offset));
}

static double magnitude(struct scalar value)
{
    return value.im == 0 ? fabs(value.re) : hypot(value.re, value.im);
}

/* An element of the matrix at `base`, as `part` sees it: 0 where it is not read. */
static struct scalar load_part(const struct tensor *a, int64_t base, enum part part, int64_t row,
                               int64_t column)
{
    if (part != PART_ALL && (part == PART_UPPER ? row > column : row < column))
        return (struct scalar){0, 0};

    struct scalar value =
        load(a, base + row * a->stride[a->rank - 2] + column * a->stride[a->rank - 1]);

    if (part == PART_HERMITIAN && row == column)
        value.im = 0;
    return value;
}

enum status cpu_scale(struct ctx *ctx, const struct tensor *x, double factor)
{
    int64_t count = tensor_count(x);

    (void)ctx;
    for (int64_t i = 0; i < count; i++) {
        struct scalar value = load(x, i);

        dtype_store(x->dtype, tensor_at(x, i),
                    (struct scalar){value.re * factor, value.im * factor});
    }
    return STATUS_OK;
}

static bool passes(enum element_test test, struct scalar value)
{
    if (test == IS_NON_FINITE)
        return !isfinite(value.re) || !isfinite(value.im);
    return scalar_is_zero(value) == (test == IS_ZERO);
}

enum status cpu_find(struct ctx *ctx, const struct tensor *x, enum part part,
                     enum element_test test, int64_t *index)
{
    struct tensor a = *x;

    (void)ctx;
    while (a.rank < 2)
        a = tensor_with_axis(&a, 0);

    struct walk batch = walk_over(a.rank - 2, &a, NULL, NULL);

    *index = 0;
    for (int64_t i = 0; i < batch.count; i++) {
        int64_t base = walk_offset(&batch, 0, i);

        for (int64_t row = 0; row < tensor_rows(&a); row++)
            for (int64_t column = 0; column < tensor_columns(&a); column++, ++*index)
                if (passes(test, load_part(&a, base, part, row, column)))
                    return STATUS_OK;
    }
    *index = -1;
    return STATUS_OK;
}

/* Sums a strip of columns side by side, so that a row-major matrix is read along its rows. */
static double strip_norm(const struct tensor *a, int64_t base, enum part part, int64_t left,
                         int64_t width, double *sums)
{
    double norm = 0;

    for (int64_t i = 0; i < width; i++)
        sums[i] = 0;
    for (int64_t row = 0; row < tensor_rows(a); row++)
        for (int64_t column = left; column < left + width; column++)
            sums[column - left] += magnitude(part == PART_HERMITIAN && row < column
                                                 ? load_part(a, base, part, column, row)
                                                 : load_part(a, base, part, row, column));
    for (int64_t i = 0; i < width; i++)
        norm = isnan(sums[i]) || sums[i] > norm ? sums[i] : norm;
    return norm;
}

enum status cpu_norm1(struct ctx *ctx, const struct tensor *norms, const struct tensor *a,
                      enum part part)
{
    enum { STRIP = 16 };
    struct walk batch = walk_over(a->rank - 2, a, NULL, NULL);
    int64_t columns = tensor_columns(a);
    double *result = norms->data;
    double sums[STRIP];

    (void)ctx;
    for (int64_t i = 0; i < batch.count; i++) {
        result[i] = 0;
        for (int64_t left = 0; left < columns; left += STRIP) {
            double norm = strip_norm(a, walk_offset(&batch, 0, i), part, left,
                                     columns - left < STRIP ? columns - left : STRIP, sums);

            result[i] = isnan(norm) || norm > result[i] ? norm : result[i];
        }
    }
    return STATUS_OK;
}

static int64_t find_peak(const struct tensor *x, int64_t base, int64_t n)
{
    int64_t peak = 0;
    double largest = 0;

    for (int64_t i = 0; i < n; i++) {
        double size = magnitude(load(x, base + i));

        if (size > largest) {
            largest = size;
            peak = i;
        }
    }
    return peak;
}

static struct scalar sign_of(struct scalar value)
{
    double size = magnitude(value);

    return size > 0 ? (struct scalar){value.re / size, value.im / size} : (struct scalar){1, 0};
}

enum status cpu_probe(struct ctx *ctx, const struct tensor *x, enum probe probe,
                      const struct tensor *norms)
{
    int64_t n = x->shape[1];
    int64_t columns = x->shape[2];

    (void)ctx;
    for (int64_t column = 0; column < x->shape[0] * columns; column++) {
        double scale = sqrt(((const double *)norms->data)[column / columns]);
        int64_t base = column * n;
        int64_t one = probe == PROBE_PEAK ? find_peak(x, base, n) : column % columns;

        for (int64_t i = 0; i < n; i++) {
            struct scalar value = {i == one, 0};

            if (probe == PROBE_UNIFORM)
                value.re = 1 / (double)n;
            else if (probe == PROBE_SIGNS)
                value = sign_of(load(x, base + i));
            else if (probe == PROBE_ALTERNATING)
                value.re = (i % 2 ? -2 : 2) * (1 + (double)i / (double)(n - 1)) / (3 * (double)n);
            dtype_store(x->dtype, tensor_at(x, base + i),
                        (struct scalar){value.re * scale, value.im * scale});
        }
    }
    return STATUS_OK;
}
