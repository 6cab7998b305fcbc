/* syev, syevd, syevr, sygv and sygvd, and their Hermitian forms. */
#include <inttypes.h>

#include "clients/c/preload/drivers/driver.h"
#include "clients/c/preload/drivers/rounding.h"

/* The indices of the wanted eigenvalues, from 0. */
struct range {
    int64_t first, count;
};

static struct range range_of(const struct call *call)
{
    if (call_letter(call, RANGE) != 'I')
        return (struct range){0, call_integer(call, N)};
    return (struct range){call_integer(call, IL) - 1,
                          call_integer(call, IU) - call_integer(call, IL) + 1};
}

static bool wants_vectors(const struct call *call)
{
    return call_letter(call, JOBZ) == 'V';
}

static double least_workspace(const struct call *call, double n)
{
    bool complex = dtype_is_complex(call->dtype);

    if (call_has(call, RANGE))
        return complex ? 2 * n : 26 * n;
    if (!call_has(call, IWORK))
        return (complex ? 2 : 3) * n - 1;
    if (wants_vectors(call))
        return complex ? 2 * n + n * n : 1 + 6 * n + 2 * n * n;
    return (complex ? 1 : 2) * n + 1;
}

/* A range of values stays local: rounding could change how many lie in it, and the caller may have
 * room for no more than the local library finds. */
static bool has_valid_arguments(const struct call *call, int64_t n, struct range range)
{
    return call_is(call, JOBZ, "NV") && call_is(call, UPLO, "UL") && n > 0 &&
           call_holds(call, A, n) &&
           (!call_has(call, RANGE) ||
            (call_is(call, RANGE, "AI") && call_holds(call, Z, wants_vectors(call) ? n : 1))) &&
           range.first >= 0 && range.count > 0 && range.count <= n - range.first &&
           (!call_has(call, B) || (call_integer(call, ITYPE) == 1 && call_holds(call, B, n)));
}

static bool measure(const struct call *call, struct size *size)
{
    struct range range = range_of(call);
    double n = (double)call_integer(call, N),
           vectors = wants_vectors(call) ? (double)range.count : 0;

    *size = (struct size){
        .side = call_integer(call, N),
        .elements = n * ((call_has(call, B) ? 3 : 1) * n + vectors),
        .local_work = n * n * (3 * n + 6 * vectors),
        .remote_work = (wants_vectors(call) ? 20 : 14) * n * n * n,
        .local_seconds = n * (20e-9 * n + 15e-9 * vectors),
        .remote_seconds = 12e-6 * n,
        .least_workspace = least_workspace(call, n),
    };
    return has_valid_arguments(call, size->side, range);
}

static void describe(const struct call *call, struct program *program)
{
    struct range range = range_of(call);
    int64_t end = range.first + range.count;

    program_input_lower(program, "a", call_triangle(call, A, true));
    grading_describe(program, "grading", "a", call->dtype, true);
    if (call_has(call, B)) {
        program_input_lower(program, "b", call_triangle(call, B, true));
        grading_describe(program, "grading_b", "b", call->dtype, true);
        cholesky_describe(call, program, B, "b");
    }
    program_step(program, "e", "eigh", "'a':'$a','b':%s,'vectors':%s",
                 call_has(call, B) ? "'$b'" : "null", wants_vectors(call) ? "true" : "false");
    program_step(program, "w", "slice", "'x':'$e.eigenvalues','slice':'%" PRId64 ":%" PRId64 "'",
                 range.first, end);
    program_output(program, "w",
                   matrix_vector(dtype_real(call->dtype), range.count, call->address[W]));
    program_output(program, "e.eigenvalues",
                   matrix_vector(dtype_real(call->dtype), call_integer(call, N), NULL));
    if (!wants_vectors(call))
        return;
    program_step(program, "z", "slice", "'x':'$e.eigenvectors','slice':':,%" PRId64 ":%" PRId64 "'",
                 range.first, end);
    program_output(
        program, "z",
        call_matrix(call, call_has(call, Z) ? Z : A, call_integer(call, N), range.count));
}

static bool finish(const struct call *call, struct program *program)
{
    int64_t n = call_integer(call, N), count = range_of(call).count;
    struct matrix values =
        matrix_vector(dtype_real(call->dtype), n, program_result(program, "e.eigenvalues"));

    if (!grading_is_harmless(program, "grading", values))
        return false;
    if (call_has(call, B))
        return grading_is_harmless(program, "grading_b", values) &&
               cholesky_is_clear(call, program, B);
    if (!call_has(call, RANGE))
        return true;
    /* LAPACK sets the vectors' supports only when it finds them all. */
    for (int64_t j = 0; wants_vectors(call) && count == n && j < n; j++) {
        call_set(call, ISUPPZ, 2 * j, 1);
        call_set(call, ISUPPZ, 2 * j + 1, n);
    }
    call_set(call, M, 0, count);
    return true;
}

const struct driver driver_syev = {measure, describe, finish};
