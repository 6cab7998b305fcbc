/*
 * Element types: one table of traits, the promotion rule, and reading and writing single
 * elements in host memory. Nothing here has state.
 */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* Marks a function that kernels call too. */
#ifdef __CUDACC__
#define HOST_AND_DEVICE __host__ __device__
#else
#define HOST_AND_DEVICE
#endif

enum dtype {
    DTYPE_BOOL,
    DTYPE_INT8,
    DTYPE_INT16,
    DTYPE_INT32,
    DTYPE_INT64,
    DTYPE_UINT8,
    DTYPE_UINT16,
    DTYPE_UINT32,
    DTYPE_UINT64,
    DTYPE_FLOAT16,
    DTYPE_BFLOAT16,
    DTYPE_FLOAT32,
    DTYPE_FLOAT64,
    DTYPE_COMPLEX64,
    DTYPE_COMPLEX128,
    DTYPE_COUNT,
    DTYPE_FIRST_COMPUTING = DTYPE_FLOAT16
};

enum dtype_kind { KIND_BOOL, KIND_SIGNED, KIND_UNSIGNED, KIND_REAL, KIND_COMPLEX };

enum { DTYPE_MAX_SIZE = 16 };

/* Holds every value of every integer type. */
typedef __int128 wide_int;

struct dtype_traits {
    int64_t size;
    enum dtype_kind kind;
    int digits;   /* bits of the significand; 0 for integers */
    int exponent; /* bits of the exponent; 0 for integers */
};

struct scalar {
    double re, im;
};

extern const struct dtype_traits dtype_traits[DTYPE_COUNT];
extern const char *const dtype_names[DTYPE_COUNT + 1]; /* ends with NULL */

static inline int64_t dtype_size(enum dtype dtype)
{
    return dtype_traits[dtype].size;
}

/* Rounds a size up, so that what follows it is aligned for any type. */
static inline int64_t dtype_aligned(int64_t bytes)
{
    return (bytes + DTYPE_MAX_SIZE - 1) / DTYPE_MAX_SIZE * DTYPE_MAX_SIZE;
}

static inline bool dtype_is_computing(enum dtype dtype)
{
    return dtype >= DTYPE_FIRST_COMPUTING;
}

static inline bool dtype_is_complex(enum dtype dtype)
{
    return dtype_traits[dtype].kind == KIND_COMPLEX;
}

static inline bool dtype_is_half(enum dtype dtype)
{
    return dtype == DTYPE_FLOAT16 || dtype == DTYPE_BFLOAT16;
}

/* The type that sums are kept in: float32 for the half types. */
static inline enum dtype dtype_widened(enum dtype dtype)
{
    return dtype_is_half(dtype) ? DTYPE_FLOAT32 : dtype;
}

/* The type of a complex type's parts. */
static inline enum dtype dtype_real(enum dtype dtype)
{
    if (!dtype_is_complex(dtype))
        return dtype;
    return dtype == DTYPE_COMPLEX64 ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
}

static inline bool scalar_is_zero(struct scalar value)
{
    return value.re == 0 && value.im == 0;
}

HOST_AND_DEVICE static inline bool scalar_is_finite(struct scalar x)
{
    return isfinite(x.re) && isfinite(x.im);
}

/* The gap between 1 and the next number, as numpy.finfo has it. */
double dtype_epsilon(enum dtype dtype);

/* A floating type's largest finite number, and its least that has all its digits. */
double dtype_largest(enum dtype dtype);
double dtype_least_normal(enum dtype dtype);

/* The smallest computing type that holds every value of two computing types. */
enum dtype dtype_promote(enum dtype a, enum dtype b);

/* The range of bool or an integer type. */
wide_int dtype_lowest(enum dtype dtype);
wide_int dtype_highest(enum dtype dtype);

/*
 * Single elements. Stores round to nearest even. A store to an integer type saturates and turns
 * NaN into 0; a store to a real type drops the imaginary part.
 */
struct scalar dtype_load(enum dtype dtype, const void *element);
void dtype_store(enum dtype dtype, void *element, struct scalar value);

/* The same without rounding, for bool and the integer types. */
wide_int dtype_load_integer(enum dtype dtype, const void *element);
void dtype_store_integer(enum dtype dtype, void *element, wide_int value);

/*
 * A 64-bit integer as a double from which it rounds to `dtype` as it would directly. For a narrower
 * type the bits that a double has no room for are kept as one low bit, or they could pass for a
 * tie.
 */
HOST_AND_DEVICE static inline double dtype_from_integer(enum dtype dtype, wide_int value)
{
    uint64_t size = (uint64_t)(value < 0 ? -value : value);

    if (dtype != DTYPE_FLOAT64 && dtype != DTYPE_COMPLEX128 && size >> 53 && size % 2048 != 0)
        size = (size - size % 2048) | 2048;
    return value < 0 ? -(double)size : (double)size;
}
