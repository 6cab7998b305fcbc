#include "clients/c/preload/drivers/rounding.h"

#include <math.h>

bool pivot_is_clear(enum linalgd_dtype dtype, int64_t n, double ratio)
{
    double epsilon = dtype_epsilon(dtype);

    return ratio > fmin(sqrt(epsilon), 1024 * (double)n * epsilon);
}

/* Replaces a vector by the ratio of its largest element to its smallest that is not 0. */
static void spread(struct program *program, const char *name)
{
    program_step(program, "top", "max", "'x':'$%s','keepdims':true", name);
    program_step(program, name, "where", "'condition':'$%s','a':'$%s','b':'$top'", name, name);
    program_step(program, name, "min", "'x':'$%s','keepdims':true", name);
    program_step(program, name, "divide", "'a':'$top','b':'$%s'", name);
}

void grading_describe(struct program *program, const char *name, const char *value,
                      enum linalgd_dtype dtype, bool hermitian)
{
    program_step(program, name, "abs", "'x':'$%s'", value);
    program_step(program, "rows", "max", "'x':'$%s','axis':1", name);
    program_step(program, name, "max", "'x':'$%s','axis':0", name);
    if (!hermitian) {
        spread(program, "rows");
        spread(program, name);
    }
    program_step(program, name, "maximum", "'a':'$rows','b':'$%s'", name);
    if (hermitian)
        spread(program, name);
    program_output(program, name, matrix_vector(dtype_real(dtype), 1, NULL));
}

bool grading_is_harmless(const struct program *program, const char *name, struct matrix values)
{
    double least = INFINITY, most = 0;

    for (int64_t i = 0; i < values.rows; i++) {
        least = fmin(least, element_magnitude(values.dtype, values.data, i));
        most = fmax(most, element_magnitude(values.dtype, values.data, i));
    }
    return least > sqrt(dtype_epsilon(values.dtype)) * most ||
           element_real(values.dtype, program_result(program, name), 0) < 1000;
}
