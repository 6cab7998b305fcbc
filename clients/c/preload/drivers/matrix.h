/* A column-major matrix in the caller's memory, or a part of one, and LAPACK's four types. */
#pragma once

#include "clients/c/linalgd.h"

struct matrix {
    enum linalgd_dtype dtype;
    int64_t rows, columns, leading;
    void *data;
    bool is_vector;     /* it has one column, and the server sees one axis */
    char triangle;      /* 'U' or 'L' if only that may be touched, and else 0 */
    bool real_diagonal; /* the diagonal's imaginary parts count as zeros */
};

struct matrix matrix_vector(enum linalgd_dtype dtype, int64_t length, const void *data);

/* Copies what may be touched of `shape`, between two arrays with these leading dimensions. */
void matrix_copy(const struct matrix *shape, const void *from, int64_t from_leading, void *to,
                 int64_t to_leading);

static inline bool dtype_is_complex(enum linalgd_dtype dtype)
{
    return dtype == LINALGD_COMPLEX64 || dtype == LINALGD_COMPLEX128;
}

static inline bool dtype_is_single(enum linalgd_dtype dtype)
{
    return dtype == LINALGD_FLOAT32 || dtype == LINALGD_COMPLEX64;
}

static inline enum linalgd_dtype dtype_real(enum linalgd_dtype dtype)
{
    return dtype_is_single(dtype) ? LINALGD_FLOAT32 : LINALGD_FLOAT64;
}

/* Also of int64, which pivots have. */
static inline int64_t dtype_size(enum linalgd_dtype dtype)
{
    return (dtype_is_single(dtype) ? 4L : 8L) * (dtype_is_complex(dtype) ? 2 : 1);
}

const char *dtype_name(enum linalgd_dtype dtype);
double dtype_epsilon(enum linalgd_dtype dtype);

/* The parts of the element `index` of an array. */
double element_real(enum linalgd_dtype dtype, const void *array, int64_t index);
double element_imaginary(enum linalgd_dtype dtype, const void *array, int64_t index);
double element_magnitude(enum linalgd_dtype dtype, const void *array, int64_t index);
