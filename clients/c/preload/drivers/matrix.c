#include "clients/c/preload/drivers/matrix.h"

#include <float.h>
#include <math.h>
#include <string.h>

struct matrix matrix_vector(enum linalgd_dtype dtype, int64_t length, const void *data)
{
    return (struct matrix){dtype, length, 1, length, (void *)data, .is_vector = true};
}

void matrix_copy(const struct matrix *shape, const void *from, int64_t from_leading, void *to,
                 int64_t to_leading)
{
    int64_t size = dtype_size(shape->dtype);

    for (int64_t j = 0; j < shape->columns; j++) {
        int64_t first = shape->triangle == 'L' ? j : 0;
        int64_t end = shape->triangle == 'U' ? j + 1 : shape->rows;
        char *column = (char *)to + j * to_leading * size;

        memcpy(column + first * size, (const char *)from + (j * from_leading + first) * size,
               (end - first) * size);
        if (shape->real_diagonal && dtype_is_complex(shape->dtype))
            memset(column + j * size + size / 2, 0, size / 2);
    }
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
