/* Every exported function, made from the table in routines.h. Each routine has a symbol for each of
 * its types under each of these decorations:
 *
 *     dgesv_             cblas_dgemm              R, Octave, and whatever links a system's library
 *     dgesv_64_          cblas_dgemm64_           NumPy 1's wheels
 *     scipy_dgesv_       scipy_cblas_dgemm        SciPy's wheels
 *     scipy_dgesv_64_    scipy_cblas_dgemm64_     NumPy 2's wheels
 *
 * There are hundreds, so this is the one file in which macros define functions. */
#include <stdarg.h>

#include "clients/c/preload/intercept.h"
#include "clients/c/preload/routines.h"
#include "clients/c/preload/settings.h"

#define DTYPE_s LINALGD_FLOAT32
#define DTYPE_d LINALGD_FLOAT64
#define DTYPE_c LINALGD_COMPLEX64
#define DTYPE_z LINALGD_COMPLEX128

#define SD(EACH, ...) EACH(s, __VA_ARGS__) EACH(d, __VA_ARGS__)
#define CZ(EACH, ...) EACH(c, __VA_ARGS__) EACH(z, __VA_ARGS__)
#define SDCZ(EACH, ...) SD(EACH, __VA_ARGS__) CZ(EACH, __VA_ARGS__)

/* EACH takes a prefix, Fortran's suffix and CBLAS's. */
#define DECORATED(EACH, ...)                                                                       \
    EACH(, _, , __VA_ARGS__)                                                                       \
    EACH(, _64_, 64_, __VA_ARGS__)                                                                 \
    EACH(scipy_, _, , __VA_ARGS__)                                                                 \
    EACH(scipy_, _64_, 64_, __VA_ARGS__)

#define EXPORTED __attribute__((visibility("default")))

#define SYMBOL(function, prefix, suffix, type, name, routine)                                      \
    static struct history history;                                                                 \
    static struct symbol symbol = {                                                                \
        &(routine), #type #name, DTYPE_##type, {#function, #prefix, #suffix, NULL}, &history}

/* ---- Fortran ---- */

static void call_fortran(struct symbol *symbol, const void *caller, void *first, va_list rest)
{
    const unsigned char *name = symbol->routine->arguments;
    struct interception it;

    intercept_begin(&it, symbol, caller);
    call_bind(&it.call, *name, first);
    while (*++name != NO_ARGUMENT)
        call_bind(&it.call, *name, va_arg(rest, void *));
    if (!intercept_send(&it)) {
        intercept_call_locally(&it, &it.call);
        intercept_end(&it);
    }
}

/* On Linux, pointers are passed to a variadic function just as to any other. */
#define FORTRAN(prefix, suffix, unused, type, name, routine)                                       \
    EXPORTED void prefix##type##name##suffix(void *first, ...)                                     \
    {                                                                                              \
        SYMBOL(prefix##type##name##suffix, prefix, suffix, type, name, routine);                   \
        va_list rest;                                                                              \
                                                                                                   \
        va_start(rest, first);                                                                     \
        call_fortran(&symbol, __builtin_return_address(0), first, rest);                           \
        va_end(rest);                                                                              \
    }

#define FORTRAN_TYPE(type, name, routine) DECORATED(FORTRAN, type, name, routine)

#define ROW(types, name, driver, ...)                                                              \
    static const struct routine types##_##name = {&driver_##driver, {__VA_ARGS__}};                \
    types(FORTRAN_TYPE, name, types##_##name)

ROUTINES(ROW)

/* ---- CBLAS ----
 *
 * A call is bound as the Fortran one that does the same. A row-major matrix is the transpose of a
 * column-major one. Integers are declared wide, since each fills a register or a stack slot either
 * way, and only the low half is read of a narrow one. */

enum { ROW_MAJOR = 101, COLUMN_MAJOR = 102, FIRST_TRANSPOSE = 111, FIRST_TRIANGLE = 121 };

/* Gives the letter for an enumerator, or one that no routine accepts. */
static const char *letter(int layout, int value, int first, const char *by_columns,
                          const char *by_rows)
{
    const char *letters = layout == ROW_MAJOR ? by_rows : layout == COLUMN_MAJOR ? by_columns : "";

    while (*letters && first++ != value)
        letters++;
    return letters;
}

struct operand {
    int trans;
    const int64_t *length, *leading;
    const void *data;
};

static void bind_gemm(struct call *call, int layout, struct operand a, struct operand b)
{
    struct operand left = layout == ROW_MAJOR ? b : a, right = layout == ROW_MAJOR ? a : b;

    call_bind(call, TRANSA, letter(layout, left.trans, FIRST_TRANSPOSE, "NTC", "NTC"));
    call_bind(call, TRANSB, letter(layout, right.trans, FIRST_TRANSPOSE, "NTC", "NTC"));
    call_bind(call, M, left.length);
    call_bind(call, N, right.length);
    call_bind(call, A, left.data);
    call_bind(call, LDA, left.leading);
    call_bind(call, B, right.data);
    call_bind(call, LDB, right.leading);
}

static void bind_update(struct call *call, int layout, int uplo, struct operand a, bool hermitian)
{
    const char *flipped = hermitian ? "C?N" : dtype_is_complex(call->dtype) ? "TN?" : "TNN";

    call_bind(call, UPLO, letter(layout, uplo, FIRST_TRIANGLE, "UL", "LU"));
    call_bind(call, TRANS, letter(layout, a.trans, FIRST_TRANSPOSE, "NTC", flipped));
    call_bind(call, N, a.length);
    call_bind(call, A, a.data);
    call_bind(call, LDA, a.leading);
}

static bool send_product(struct interception *it, const int64_t *k, const void *alpha,
                         const void *beta, void *c, const int64_t *ldc)
{
    call_bind(&it->call, K, k);
    call_bind(&it->call, ALPHA, alpha);
    call_bind(&it->call, BETA, beta);
    call_bind(&it->call, C, c);
    call_bind(&it->call, LDC, ldc);
    return intercept_send(it);
}

/* Real factors come by value, and complex ones by address. */
typedef const void *address;
#define ADDRESS(factor) _Generic((factor), address : (factor), default : &(factor))

/* An 8 by 8 product takes so little time that binding its arguments would show. This is a short cut
 * to what intercept_send would decide. Cutting an integer short can only keep a call local. */
static inline bool is_small(const struct local *local, int64_t m, int64_t n, int64_t k)
{
    return !local->usable || ((uint32_t)(m | n | k) < 64 && settings.min_side < 0);
}

#define GEMM(prefix, suffix, c_suffix, type, name, routine, factor)                                \
    EXPORTED void prefix##cblas_##type##name##c_suffix(                                            \
        int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k, factor alpha,       \
        address a, int64_t lda, address b, int64_t ldb, factor beta, void *c, int64_t ldc)         \
    {                                                                                              \
        SYMBOL(prefix##cblas_##type##name##c_suffix, prefix, suffix, type, name, routine);         \
        struct interception it;                                                                    \
                                                                                                   \
        intercept_begin(&it, &symbol, __builtin_return_address(0));                                \
        if (!is_small(it.local, m, n, k)) {                                                        \
            bind_gemm(&it.call, layout, (struct operand){trans_a, &m, &lda, a},                    \
                      (struct operand){trans_b, &n, &ldb, b});                                     \
            if (send_product(&it, &k, ADDRESS(alpha), ADDRESS(beta), c, &ldc))                     \
                return;                                                                            \
        }                                                                                          \
        ((__typeof__(&prefix##cblas_##type##name##c_suffix))it.local->function)(                   \
            layout, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);               \
        intercept_end(&it);                                                                        \
    }

#define UPDATE(prefix, suffix, c_suffix, type, name, routine, factor)                              \
    EXPORTED void prefix##cblas_##type##name##c_suffix(                                            \
        int layout, int uplo, int trans, int64_t n, int64_t k, factor alpha, address a,            \
        int64_t lda, factor beta, void *c, int64_t ldc)                                            \
    {                                                                                              \
        SYMBOL(prefix##cblas_##type##name##c_suffix, prefix, suffix, type, name, routine);         \
        struct interception it;                                                                    \
                                                                                                   \
        intercept_begin(&it, &symbol, __builtin_return_address(0));                                \
        if (!is_small(it.local, n, n, k)) {                                                        \
            bind_update(&it.call, layout, uplo, (struct operand){trans, &n, &lda, a},              \
                        (routine).driver == &driver_herk);                                         \
            if (send_product(&it, &k, ADDRESS(alpha), ADDRESS(beta), c, &ldc))                     \
                return;                                                                            \
        }                                                                                          \
        ((__typeof__(&prefix##cblas_##type##name##c_suffix))it.local->function)(                   \
            layout, uplo, trans, n, k, alpha, a, lda, beta, c, ldc);                               \
        intercept_end(&it);                                                                        \
    }

#define PRODUCTS(type, factor)                                                                     \
    DECORATED(GEMM, type, gemm, SDCZ_gemm, factor)                                                 \
    DECORATED(UPDATE, type, syrk, SDCZ_syrk, factor)

PRODUCTS(s, float)
PRODUCTS(d, double)
PRODUCTS(c, address)
PRODUCTS(z, address)
DECORATED(UPDATE, c, herk, CZ_herk, float)
DECORATED(UPDATE, z, herk, CZ_herk, double)
