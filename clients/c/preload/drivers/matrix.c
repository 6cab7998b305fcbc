#include "clients/c/preload/drivers/matrix.h"

#include <float.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "clients/c/common/threads.h"

enum { PIECE_BYTES = 2 << 20, COPYING_THREADS = 8 };

struct matrix matrix_vector(enum linalgd_dtype dtype, int64_t length, const void *data)
{
    return (struct matrix){dtype, length, 1, length, (void *)data, .is_vector = true};
}

struct copy {
    const struct matrix *shape;
    const char *from;
    char *to;
    int64_t from_leading, to_leading;
    int64_t width; /* the columns that a thread takes at a time */
    _Atomic int64_t next;
};

static void copy_column(const struct copy *copy, int64_t j)
{
    const struct matrix *shape = copy->shape;
    int64_t size = dtype_size(shape->dtype), first = shape->triangle == 'L' ? j : 0;
    int64_t end = shape->triangle == 'U' ? j + 1 : shape->rows;
    char *column = copy->to + j * copy->to_leading * size;

    memcpy(column + first * size, copy->from + (j * copy->from_leading + first) * size,
           (end - first) * size);
    if (shape->real_diagonal && dtype_is_complex(shape->dtype))
        memset(column + j * size + size / 2, 0, size / 2);
}

static void *copy_columns(void *data)
{
    struct copy *copy = data;
    int64_t columns = copy->shape->columns, first;

    while ((first = atomic_fetch_add(&copy->next, copy->width)) < columns)
        for (int64_t j = first; j < first + copy->width && j < columns; j++)
            copy_column(copy, j);
    return NULL;
}

/* One thread, with the faults on fresh pages, takes longer than a fast link does. */
void matrix_copy(const struct matrix *shape, const void *from, int64_t from_leading, void *to,
                 int64_t to_leading)
{
    int64_t width = 1 + PIECE_BYTES / (shape->rows * dtype_size(shape->dtype));
    int64_t pieces = shape->columns / width;

    threads_run(pieces < COPYING_THREADS ? (int)pieces : COPYING_THREADS, copy_columns,
                &(struct copy){shape, from, to, from_leading, to_leading, .width = width});
}

const char *dtype_name(enum linalgd_dtype dtype)
{
    if (dtype_is_complex(dtype))
        return dtype_is_single(dtype) ? "complex64" : "complex128";
    return dtype_is_single(dtype) ? "float32" : "float64";
}

double dtype_epsilon(enum linalgd_dtype dtype)
{
    return dtype_is_single(dtype) ? FLT_EPSILON : DBL_EPSILON;
}

static double part(enum linalgd_dtype dtype, const void *array, int64_t index)
{
    return dtype_is_single(dtype) ? ((const float *)array)[index] : ((const double *)array)[index];
}

double element_real(enum linalgd_dtype dtype, const void *array, int64_t index)
{
    return part(dtype, array, dtype_is_complex(dtype) ? 2 * index : index);
}

double element_imaginary(enum linalgd_dtype dtype, const void *array, int64_t index)
{
    return dtype_is_complex(dtype) ? part(dtype, array, 2 * index + 1) : 0;
}

double element_magnitude(enum linalgd_dtype dtype, const void *array, int64_t index)
{
    return hypot(element_real(dtype, array, index), element_imaginary(dtype, array, index));
}
