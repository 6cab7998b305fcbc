/* gelsd. It is built on the server's svd, because its lstsq gives no singular values. */
#include <math.h>
#include <string.h>

#include "clients/c/preload/drivers/driver.h"
#include "clients/c/preload/drivers/rounding.h"

static bool measure(const struct call *call, struct size *size)
{
    int64_t rows = call_integer(call, M), columns = call_integer(call, N);
    int64_t side = rows < columns ? rows : columns, longer = rows < columns ? columns : rows;
    double k = (double)side, l = (double)longer, sides = (double)call_integer(call, NRHS);

    *size = (struct size){
        .side = side,
        .elements = k * l + (k + l) * sides,
        .local_work = k * (k * (3 * l + 5 * k) + 4 * l * sides),
        .remote_work = k * (k * (12 * l + 44 * k) + 6 * l * sides),
        .local_seconds = 70e-9 * k * k,
        .remote_seconds = 35e-6 * k,
    };
    return side > 0 && sides > 0 && call_holds(call, A, rows) && call_holds(call, B, longer);
}

/* Singular values up to this share of the largest count as zeros. */
static double cut_off(const struct call *call)
{
    double rcond = element_real(dtype_real(call->dtype), call->address[RCOND], 0);

    return rcond <= 0 || rcond >= 1 ? dtype_epsilon(call->dtype) / 2 : rcond;
}

static void describe(const struct call *call, struct program *program)
{
    int64_t m = call_integer(call, M), n = call_integer(call, N), sides = call_integer(call, NRHS);
    enum linalgd_dtype real = dtype_real(call->dtype);

    program->failed |= isnan(cut_off(call));
    program_input(program, "a", call_matrix(call, A, m, n));
    program_input(program, "b", call_matrix(call, B, m, sides));
    grading_describe(program, "grading", "a", call->dtype, false);
    program_step(program, "f", "svd", "'a':'$a'");
    program_step(program, "c", "gemm", "'a':'$f.u','b':'$b','transpose_a':true,'conjugate_a':true");
    program_step(program, "s", "reshape", "'x':'$f.s','shape':[-1,1]");
    program_step(program, "least", "slice", "'x':'$s','slice':'0'");
    program_step(program, "least", "multiply", "'a':'$least','b':%.17e", cut_off(call));
    program_step(program, "kept", "greater", "'a':'$s','b':'$least'");
    program_step(program, "x", "divide", "'a':'$c','b':'$s'");
    program_step(program, "x", "where", "'condition':'$kept','a':'$x','b':0");
    program_step(program, "x", "gemm",
                 "'a':'$f.vh','b':'$x','transpose_a':true,'conjugate_a':true");
    program_step(program, "b", "gemm", "'a':'$f.u','b':'$c','c':'$b','alpha':-1");
    program_step(program, "residual", "norm", "'x':'$b','axis':0");
    program_output(program, "x", call_matrix(call, B, n, sides));
    program_output(program, "f.s", matrix_vector(real, m < n ? m : n, call->address[S]));
    program_output(program, "residual", matrix_vector(real, sides, NULL));
}

/* Gives -1 if a singular value is so near the cut-off that rounding decides the rank. */
static int64_t find_rank(const struct call *call, const void *values)
{
    int64_t m = call_integer(call, M), n = call_integer(call, N), rank = 0;
    enum linalgd_dtype real = dtype_real(call->dtype);
    double noise = 2 * sqrt((double)(m > n ? m : n)) * dtype_epsilon(real);

    for (int64_t i = 0; i < m && i < n; i++) {
        double above =
            element_real(real, values, i) / element_real(real, values, 0) - cut_off(call);

        if (!(fabs(above) > noise))
            return -1;
        rank += above > 0;
    }
    return rank;
}

static bool finish(const struct call *call, struct program *program)
{
    int64_t m = call_integer(call, M), n = call_integer(call, N), size = dtype_size(call->dtype);
    int64_t rank = find_rank(call, program_result(program, "f.s"));
    struct matrix b = call_matrix(call, B, m, call_integer(call, NRHS));
    enum linalgd_dtype real = dtype_real(call->dtype);
    const char *residuals = program_result(program, "residual");

    if (rank < 0 ||
        !grading_is_harmless(program, "grading",
                             matrix_vector(real, m < n ? m : n, program_result(program, "f.s"))))
        return false;
    for (int64_t j = 0; j < b.columns; j++)
        if (!isfinite(element_real(real, residuals, j)))
            return false;
    /* Below the solution, LAPACK leaves elements whose squares sum to the residual's. */
    for (int64_t j = 0; m > n && j < b.columns; j++) {
        char *below = (char *)b.data + (j * b.leading + n) * size;

        memset(below, 0, (m - n) * size);
        memcpy(below, residuals + j * dtype_size(real), dtype_size(real));
    }
    call_set(call, RANK, 0, rank);
    return true;
}

const struct driver driver_gelsd = {measure, describe, finish};
