/* gesvd and gesdd. */
#include "clients/c/preload/drivers/driver.h"
#include "clients/c/preload/drivers/rounding.h"

/* A call in gesvd's terms: each job is All, Some, Overwrite or None. */
struct problem {
    int64_t m, n, k;
    char u, vt;
};

static struct problem problem_of(const struct call *call)
{
    int64_t m = call_integer(call, M), n = call_integer(call, N);
    struct problem problem = {m, n, m < n ? m : n, call_letter(call, JOBU),
                              call_letter(call, JOBVT)};

    if (call_has(call, JOBZ))
        problem.u = problem.vt = call_letter(call, JOBZ);
    if (call_letter(call, JOBZ) == 'O')
        *(m >= n ? &problem.vt : &problem.u) = 'S';
    return problem;
}

static int64_t vectors_of(char job, int64_t all, int64_t some)
{
    return job == 'A' ? all : job == 'N' ? 0 : some;
}

static double least_workspace(const struct call *call, double longer, double k)
{
    bool complex = dtype_is_complex(call->dtype);

    switch (call_letter(call, JOBZ)) {
    case 'N':
        return complex ? 2 * k + longer : 3 * k + (longer > 7 * k ? longer : 7 * k);
    case 'O':
        return complex ? 2 * k * k + 2 * k + longer
                       : 3 * k + (longer > 5 * k * k + 4 * k ? longer : 5 * k * k + 4 * k);
    case 'S':
        return complex ? k * k + 3 * k : 4 * k * k + 7 * k;
    case 'A':
        return (complex ? k * k + 2 * k : 4 * k * k + 6 * k) + longer;
    default:
        return complex ? 2 * k + longer : 3 * k + (longer > 2 * k ? longer : 2 * k);
    }
}

static bool measure(const struct call *call, struct size *size)
{
    struct problem p = problem_of(call);
    double m = (double)p.m, n = (double)p.n, k = (double)p.k, longer = m > n ? m : n;
    double vectors = m * (double)vectors_of(p.u, p.m, p.k) + n * (double)vectors_of(p.vt, p.n, p.k);
    bool valid_jobs = call_has(call, JOBZ)
                          ? call_is(call, JOBZ, "ASON")
                          : call_is(call, JOBU, "ASON") && call_is(call, JOBVT, "ASON");

    *size = (struct size){
        .side = p.k,
        .elements = m * n + vectors,
        .local_work = k * (k * (3 * longer + 5 * k) + 5 * vectors),
        .remote_work = k * (k * (8 * longer + 40 * k) + 4 * vectors),
        .local_seconds = (vectors > 0 ? 80e-9 : 40e-9) * k * k,
        /* A GPU finds values alone by a slower method. */
        .remote_seconds = k * (vectors > 0 ? 35e-6 : 40e-6 + 22e-9 * k),
        .least_workspace = least_workspace(call, longer, k),
    };
    return valid_jobs && !(p.u == 'O' && p.vt == 'O') && p.k > 0 && call_holds(call, A, p.m) &&
           call_holds(call, U, p.u == 'A' || p.u == 'S' ? p.m : 1) &&
           call_holds(call, VT, p.vt == 'O' ? 1 : vectors_of(p.vt, p.n, p.k));
}

static void describe(const struct call *call, struct program *program)
{
    struct problem p = problem_of(call);
    int64_t left = vectors_of(p.u, p.m, p.k), right = vectors_of(p.vt, p.n, p.k);

    program_input(program, "a", call_matrix(call, A, p.m, p.n));
    grading_describe(program, "grading", "a", call->dtype, false);
    program_step(program, "f", "svd", "'a':'$a','vectors':%s,'full_matrices':%s",
                 left || right ? "true" : "false", left > p.k || right > p.k ? "true" : "false");
    program_output(program, "f.s", matrix_vector(dtype_real(call->dtype), p.k, call->address[S]));
    if (left)
        program_output(program, "f.u", call_matrix(call, p.u == 'O' ? A : U, p.m, left));
    if (right)
        program_output(program, "f.vh", call_matrix(call, p.vt == 'O' ? A : VT, right, p.n));
}

static bool finish(const struct call *call, struct program *program)
{
    return grading_is_harmless(
        program, "grading",
        matrix_vector(dtype_real(call->dtype), problem_of(call).k, program_result(program, "f.s")));
}

const struct driver driver_gesvd = {measure, describe, finish};
