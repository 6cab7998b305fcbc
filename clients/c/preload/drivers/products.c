/* gemm, syrk and herk. */
#include <math.h>
#include <stdio.h>

#include "clients/c/preload/drivers/driver.h"

struct scalar {
    double real, imaginary;
};

static struct scalar scalar_of(const struct call *call, enum argument name, bool is_real)
{
    enum linalgd_dtype dtype = is_real ? dtype_real(call->dtype) : call->dtype;

    return (struct scalar){element_real(dtype, call->address[name], 0),
                           element_imaginary(dtype, call->address[name], 0)};
}

static bool is_zero(struct scalar x)
{
    return x.real == 0 && x.imaginary == 0;
}

/* With an alpha of 0, BLAS reads neither operand. */
static bool measure_product(const struct call *call, int64_t m, bool real_scalars,
                            struct size *size)
{
    int64_t n = call_integer(call, N), k = call_integer(call, K), side = m < n ? m : n;

    if (side < 1 || k < 1 || !call_holds(call, C, m))
        return false;

    struct scalar alpha = scalar_of(call, ALPHA, real_scalars);
    struct scalar beta = scalar_of(call, BETA, real_scalars);
    double product = (double)m * (double)n, flops = 2 * product * (double)k;
    bool general = call_has(call, B);

    *size = (struct size){
        .side = side < k ? side : k,
        .elements = (double)k * (double)(general ? m + n : n) + (is_zero(beta) ? 1 : 2) * product,
        .local_work = (general ? 0.75 : 0.375) * flops,
        .remote_work = flops,
    };
    return isfinite(alpha.real) && isfinite(alpha.imaginary) && isfinite(beta.real) &&
           isfinite(beta.imaginary) && !is_zero(alpha);
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

/* With a beta of 0, BLAS does not read c. */
static void multiply(const struct call *call, struct program *program, const char *b,
                     const char trans[2], bool real_scalars, struct matrix c)
{
    struct scalar alpha = scalar_of(call, ALPHA, real_scalars);
    struct scalar beta = scalar_of(call, BETA, real_scalars);
    char factors[128];

    if (dtype_is_complex(call->dtype))
        snprintf(factors, sizeof factors, "'alpha':[%.17e,%.17e],'beta':[%.17e,%.17e]", alpha.real,
                 alpha.imaginary, beta.real, beta.imaginary);
    else
        snprintf(factors, sizeof factors, "'alpha':%.17e,'beta':%.17e", alpha.real, beta.real);
    if (!is_zero(beta))
        program_input(program, "c", c);
    program_step(program, "c", "gemm",
                 "'a':'$a','transpose_a':%s,'conjugate_a':%s,"
                 "'b':'$%s','transpose_b':%s,'conjugate_b':%s,'c':%s,%s",
                 truth(trans[0] != 'N'), truth(trans[0] == 'C'), b, truth(trans[1] != 'N'),
                 truth(trans[1] == 'C'), is_zero(beta) ? "null" : "'$c'", factors);
    program_output(program, "c", c);
}

/* The argument `name`, which is `rows` by `columns` once `trans` has been applied. */
static struct matrix operand(const struct call *call, enum argument name, enum argument trans,
                             enum argument rows, enum argument columns)
{
    bool plain = call_letter(call, trans) == 'N';

    return call_matrix(call, name, call_integer(call, plain ? rows : columns),
                       call_integer(call, plain ? columns : rows));
}

static bool measure_gemm(const struct call *call, struct size *size)
{
    return call_is(call, TRANSA, "NTC") && call_is(call, TRANSB, "NTC") &&
           call_holds(call, A, operand(call, A, TRANSA, M, K).rows) &&
           call_holds(call, B, operand(call, B, TRANSB, K, N).rows) &&
           measure_product(call, call_integer(call, M), false, size);
}

static void describe_gemm(const struct call *call, struct program *program)
{
    program_input(program, "a", operand(call, A, TRANSA, M, K));
    program_input(program, "b", operand(call, B, TRANSB, K, N));
    multiply(call, program, "b", (char[]){call_letter(call, TRANSA), call_letter(call, TRANSB)},
             false, call_matrix(call, C, call_integer(call, M), call_integer(call, N)));
}

static bool measure_update(const struct call *call, bool hermitian, struct size *size)
{
    const char *allowed = hermitian ? "NC" : dtype_is_complex(call->dtype) ? "NT" : "NTC";

    return call_is(call, UPLO, "UL") && call_is(call, TRANS, allowed) &&
           call_holds(call, A, operand(call, A, TRANS, N, K).rows) &&
           measure_product(call, call_integer(call, N), hermitian, size);
}

static void describe_update(const struct call *call, bool hermitian, struct program *program)
{
    bool plain = call_letter(call, TRANS) == 'N';

    program_input(program, "a", operand(call, A, TRANS, N, K));
    multiply(call, program, "a", hermitian ? (plain ? "NC" : "CN") : (plain ? "NT" : "TN"),
             hermitian, call_triangle(call, C, hermitian));
}

static bool measure_syrk(const struct call *call, struct size *size)
{
    return measure_update(call, false, size);
}

static void describe_syrk(const struct call *call, struct program *program)
{
    describe_update(call, false, program);
}

static bool measure_herk(const struct call *call, struct size *size)
{
    return measure_update(call, true, size);
}

static void describe_herk(const struct call *call, struct program *program)
{
    describe_update(call, true, program);
}

const struct driver driver_gemm = {measure_gemm, describe_gemm, NULL};
const struct driver driver_syrk = {measure_syrk, describe_syrk, NULL};
const struct driver driver_herk = {measure_herk, describe_herk, NULL};
