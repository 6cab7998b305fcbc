/* potrf and posv, which factor; potrs and potri, which are given the factor. */
#include <inttypes.h>

#include "clients/c/preload/drivers/driver.h"
#include "clients/c/preload/drivers/rounding.h"

void cholesky_describe(const struct call *call, struct program *program, enum argument name,
                       const char *value)
{
    program_step(program, "l", "cholesky", "'a':'$%s'", value);
    if (call_letter(call, UPLO) == 'U')
        program_adjoint(program, "factor", "l");
    else
        program_step(program, "factor", "slice", "'x':'$l','slice':':'");
    program_output(program, "factor", call_triangle(call, name, true));
}

bool cholesky_is_clear(const struct call *call, const struct program *program, enum argument name)
{
    struct matrix given = call_triangle(call, name, true);
    const void *factor = program_result(program, "factor");

    for (int64_t j = 0; j < given.rows; j++) {
        double root = element_real(call->dtype, factor, j * given.rows + j);
        double diagonal = element_real(call->dtype, given.data, j * given.leading + j);

        if (!pivot_is_clear(call->dtype, given.rows, root / diagonal * root))
            return false;
    }
    return true;
}

static bool has_valid_arguments(const struct call *call)
{
    int64_t n = call_integer(call, N);

    return call_is(call, UPLO, "UL") && n > 0 && call_holds(call, A, n) &&
           (!call_has(call, B) || (call_integer(call, NRHS) > 0 && call_holds(call, B, n)));
}

static void solve(const struct call *call, struct program *program)
{
    struct matrix b = call_matrix(call, B, call_integer(call, N), call_integer(call, NRHS));

    program_input(program, "b", b);
    program_substitute(program, "l", "lower", false);
    program_step(program, "l", "conj", "'x':'$l'");
    program_substitute(program, "l", "lower", true);
    program_output(program, "b", b);
}

static bool measure_potrf(const struct call *call, struct size *size)
{
    double n = (double)call_integer(call, N), sides = (double)call_integer(call, NRHS);
    double flops = n * n * (n / 3 + 2 * sides);

    *size = (struct size){.side = call_integer(call, N),
                          .elements = 2 * n * (n + sides),
                          .local_work = 1.5 * flops,
                          .remote_work = 2 * flops,
                          .remote_seconds = 2e-6 * n};
    return has_valid_arguments(call);
}

static void describe_potrf(const struct call *call, struct program *program)
{
    program_input_lower(program, "a", call_triangle(call, A, true));
    cholesky_describe(call, program, A, "a");
    if (call_has(call, B))
        solve(call, program);
}

static bool finish_potrf(const struct call *call, struct program *program)
{
    return cholesky_is_clear(call, program, A);
}

static bool measure_potrs(const struct call *call, struct size *size)
{
    bool inverts = !call_has(call, B);
    double n = (double)call_integer(call, N),
           sides = inverts ? n : (double)call_integer(call, NRHS);

    *size = (struct size){.side = call_integer(call, N),
                          .elements = n * n + (inverts ? 1 : 2) * n * sides,
                          .local_work = (inverts ? 1 : 2) * n * n * sides,
                          .remote_work = 4 * n * n * sides,
                          .remote_seconds = 1e-6 * n};
    return has_valid_arguments(call);
}

static void describe_potrs(const struct call *call, struct program *program)
{
    program_input_lower(program, "l", call_triangle(call, A, false));
    if (call_has(call, B)) {
        solve(call, program);
        return;
    }
    program_step(program, "b", "eye", "'shape':%" PRId64 ",'dtype':'%s'", call_integer(call, N),
                 dtype_name(call->dtype));
    program_substitute(program, "l", "lower", false);
    program_step(program, "b", "gemm", "'a':'$b','b':'$b','transpose_a':true,'conjugate_a':true");
    program_output(program, "b", call_triangle(call, A, true));
}

const struct driver driver_potrf = {measure_potrf, describe_potrf, finish_potrf};
const struct driver driver_potrs = {measure_potrs, describe_potrs, NULL};
