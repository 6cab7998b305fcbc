/* A BLAS or LAPACK call's arguments, by their names in LAPACK's manual. The same code reads them
 * for every type and for both widths of integer. */
#pragma once

#include "clients/c/preload/drivers/matrix.h"

// clang-format off
enum argument {
    NO_ARGUMENT,
    ITYPE, JOBZ, JOBU, JOBVT, RANGE, UPLO, TRANS, TRANSA, TRANSB,
    M, N, K, NRHS, ALPHA, BETA, VL, VU, IL, IU, ABSTOL, RCOND, RANK,
    A, LDA, B, LDB, C, LDC, U, LDU, VT, LDVT, Z, LDZ, S, W, IPIV, ISUPPZ,
    WORK, LWORK, RWORK, LRWORK, IWORK, LIWORK, INFO,
    ARGUMENTS
};
// clang-format on

struct call {
    enum linalgd_dtype dtype;
    bool wide;              /* integers have 64 bits */
    unsigned long long has; /* a bit for each argument that the routine takes */
    void *address[ARGUMENTS];
};

static inline bool call_has(const struct call *call, enum argument name)
{
    return call->has >> name & 1;
}

/* A workspace query may pass NULL for an array, so the address does not say whether it is taken. */
static inline void call_bind(struct call *call, enum argument name, const void *address)
{
    call->has |= 1ULL << name;
    call->address[name] = (void *)address;
}

static inline int64_t call_element(const struct call *call, enum argument name, int64_t index)
{
    const void *array = call->address[name];

    return call->wide ? ((const int64_t *)array)[index] : ((const int32_t *)array)[index];
}

/* These two give 0 for an argument that the routine does not take. */
static inline int64_t call_integer(const struct call *call, enum argument name)
{
    return call_has(call, name) ? call_element(call, name, 0) : 0;
}

static inline char call_letter(const struct call *call, enum argument name)
{
    return (char)(call_has(call, name) ? *(const char *)call->address[name] & ~0x20 : 0);
}

static inline void call_set(const struct call *call, enum argument name, int64_t index,
                            int64_t value)
{
    if (call->wide)
        ((int64_t *)call->address[name])[index] = value;
    else
        ((int32_t *)call->address[name])[index] = (int32_t)value;
}

/* Whether the argument is one of `letters`, in either case. */
static inline bool call_is(const struct call *call, enum argument name, const char *letters)
{
    char letter = call_letter(call, name);

    while (*letters && *letters != letter)
        letters++;
    return *letters != '\0';
}

/* Whether the leading dimension of the matrix `name`, which follows it, allows for `rows`. */
static inline bool call_holds(const struct call *call, enum argument name, int64_t rows)
{
    return call_integer(call, name + 1) >= (rows > 1 ? rows : 1);
}

static inline struct matrix call_matrix(const struct call *call, enum argument name, int64_t rows,
                                        int64_t columns)
{
    return (struct matrix){.dtype = call->dtype,
                           .rows = rows,
                           .columns = columns,
                           .leading = call_integer(call, name + 1),
                           .data = call->address[name]};
}

/* The triangle that UPLO names, of an N by N matrix. */
static inline struct matrix call_triangle(const struct call *call, enum argument name,
                                          bool real_diagonal)
{
    struct matrix matrix = call_matrix(call, name, call_integer(call, N), call_integer(call, N));

    matrix.triangle = call_letter(call, UPLO);
    matrix.real_diagonal = real_diagonal;
    return matrix;
}
