/* getrf and gesv, which factor; getrs and getri, which are given the factors. */
#include <inttypes.h>

#include "clients/c/preload/drivers/driver.h"
#include "clients/c/preload/drivers/rounding.h"

static int64_t rows_of(const struct call *call)
{
    return call_integer(call, call_has(call, M) ? M : N);
}

static int64_t pivots_of(const struct call *call)
{
    return rows_of(call) < call_integer(call, N) ? rows_of(call) : call_integer(call, N);
}

static bool has_valid_sizes(const struct call *call)
{
    return pivots_of(call) > 0 && call_holds(call, A, rows_of(call)) &&
           (!call_has(call, B) ||
            (call_integer(call, NRHS) > 0 && call_holds(call, B, rows_of(call))));
}

static struct matrix right_sides(const struct call *call)
{
    return call_matrix(call, B, call_integer(call, N), call_integer(call, NRHS));
}

static bool measure_getrf(const struct call *call, struct size *size)
{
    double m = (double)rows_of(call), n = (double)call_integer(call, N);
    double k = (double)pivots_of(call), sides = (double)call_integer(call, NRHS);
    double factoring = k * k * ((m > n ? m : n) - k / 3), solving = 2 * n * n * sides;

    *size = (struct size){.side = pivots_of(call),
                          .elements = 2 * (m + sides) * n,
                          .local_work = 2 * factoring + solving,
                          .remote_work = 2 * (factoring + solving),
                          .remote_seconds = 4e-6 * k};
    return has_valid_sizes(call);
}

static void describe_getrf(const struct call *call, struct program *program)
{
    int64_t m = rows_of(call), n = call_integer(call, N), k = pivots_of(call);
    const char *larger = m > n ? "l" : "f.u", *square = m > n ? "f.u" : "l";

    program_input(program, "a", call_matrix(call, A, m, n));
    program_step(program, "f", "lu", "'a':'$a'");
    if (call_has(call, B)) {
        program_input(program, "b", right_sides(call));
        program_step(program, "b", "take", "'x':'$b','indices':'$f.perm'");
        program_substitute(program, "f.l", "lower", false);
        program_substitute(program, "f.u", "upper", false);
        program_output(program, "b", right_sides(call));
    }
    program_step(program, "largest", "abs", "'x':'$f.u'");
    program_step(program, "largest", "max", "'x':'$largest','axis':0");

    /* LAPACK keeps both factors in one matrix. */
    program_step(program, "l", "tril", "'x':'$f.l','k':-1");
    program_step(program, "a", "slice", "'x':'$%s','slice':':%" PRId64 ",:%" PRId64 "'", larger, k,
                 k);
    program_step(program, "a", "add", "'a':'$a','b':'$%s'", square);
    if (m != n)
        program_step(program, "a", "assign",
                     "'x':'$%s','slice':':%" PRId64 ",:%" PRId64 "','values':'$a'", larger, k, k);
    program_output(program, "a", call_matrix(call, A, m, n));
    program_output(program, "f.perm", matrix_vector(LINALGD_INT64, m, NULL));
    program_output(program, "largest", matrix_vector(dtype_real(call->dtype), n, NULL));
}

/* Finds the swaps that bring the rows into the server's order. */
static bool write_pivots(const struct call *call, struct program *program)
{
    int64_t m = rows_of(call), k = pivots_of(call);
    const int64_t *order = program_result(program, "f.perm");
    int64_t *row_at = program_scratch(program, (2 * m + k) * sizeof *row_at);

    if (!row_at)
        return false;

    int64_t *place_of = row_at + m, *swaps = place_of + m;

    for (int64_t i = 0; i < m; i++)
        row_at[i] = place_of[i] = i;
    for (int64_t i = 0; i < k; i++) {
        if (order[i] < 0 || order[i] >= m || place_of[order[i]] < i)
            return false;
        swaps[i] = place_of[order[i]];
        row_at[swaps[i]] = row_at[i];
        place_of[row_at[i]] = swaps[i];
        place_of[order[i]] = i;
    }
    for (int64_t i = 0; i < k; i++)
        call_set(call, IPIV, i, swaps[i] + 1);
    return true;
}

static bool finish_getrf(const struct call *call, struct program *program)
{
    const void *factors = program_result(program, "a");
    const void *largest = program_result(program, "largest");
    int64_t m = rows_of(call), k = pivots_of(call);

    for (int64_t j = 0; j < k; j++)
        if (!pivot_is_clear(call->dtype, k,
                            element_magnitude(call->dtype, factors, j * m + j) /
                                element_real(dtype_real(call->dtype), largest, j)))
            return false;
    return write_pivots(call, program);
}

static bool measure_getrs(const struct call *call, struct size *size)
{
    bool inverts = !call_has(call, B);
    double n = (double)call_integer(call, N),
           sides = inverts ? n : (double)call_integer(call, NRHS);

    *size = (struct size){.side = call_integer(call, N),
                          .elements = n * n + (inverts ? 1 : 2) * n * sides,
                          .local_work = 2 * n * n * sides,
                          .remote_work = 4 * n * n * sides,
                          .remote_seconds = 1e-6 * n,
                          .least_workspace = n};
    return has_valid_sizes(call) && (inverts || call_is(call, TRANS, "NTC"));
}

/* Makes `order` the rows as IPIV's swaps leave them, or as undoing those does. */
static void input_order(const struct call *call, struct program *program, bool undo)
{
    int64_t n = call_integer(call, N), *order = program_scratch(program, n * sizeof *order);

    if (!order)
        return;
    for (int64_t i = 0; i < n; i++)
        order[i] = i;
    for (int64_t step = 0; step < n; step++) {
        int64_t i = undo ? n - 1 - step : step, other = call_element(call, IPIV, i) - 1;
        int64_t row = order[i];

        if (other < 0 || other >= n) {
            program->failed = true;
            return;
        }
        order[i] = order[other];
        order[other] = row;
    }
    program_input(program, "order", matrix_vector(LINALGD_INT64, n, order));
}

/* getri solves x·a = 1, as LAPACK does, so that the same residual is the small one. */
static void describe_getrs(const struct call *call, struct program *program)
{
    int64_t n = call_integer(call, N);
    bool inverts = !call_has(call, B), transposed = call_letter(call, TRANS) != 'N';

    program_input(program, "a", call_matrix(call, A, n, n));
    input_order(call, program, transposed);
    if (call_letter(call, TRANS) == 'C')
        program_step(program, "a", "conj", "'x':'$a'");
    program_step(program, "one", "eye", "'shape':%" PRId64 ",'dtype':'%s'", n,
                 dtype_name(call->dtype));
    program_step(program, "l", "tril", "'x':'$a','k':-1");
    program_step(program, "l", "add", "'a':'$l','b':'$one'");
    program_step(program, "u", "triu", "'x':'$a'");
    if (inverts)
        program_step(program, "b", "transpose", "'x':'$one'");
    else
        program_input(program, "b", right_sides(call));
    if (transposed) {
        program_substitute(program, "u", "upper", true);
        program_substitute(program, "l", "lower", true);
    }
    program_step(program, "b", "take", "'x':'$b','indices':'$order'");
    if (!transposed) {
        program_substitute(program, "l", "lower", false);
        program_substitute(program, "u", "upper", false);
    }
    if (inverts)
        program_step(program, "b", "transpose", "'x':'$b'");
    program_output(program, "b", inverts ? call_matrix(call, A, n, n) : right_sides(call));
}

const struct driver driver_getrf = {measure_getrf, describe_getrf, finish_getrf};
const struct driver driver_getrs = {measure_getrs, describe_getrs, NULL};
