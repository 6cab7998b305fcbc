/* Tests of whether the local library might do better than the server, by rounding alone. */
#pragma once

#include "clients/c/preload/drivers/program.h"

/* Whether a pivot of a factorisation with n rows is too large, beside the elements that it was
 * computed from, to be a zero that rounding has hidden. */
bool pivot_is_clear(enum linalgd_dtype dtype, int64_t n, double ratio);

/* The server's eigenvalues and singular values are accurate beside the largest. For a graded
 * matrix, whose rows or columns differ greatly in scale, LAPACK often gets the small ones right
 * too.
 *
 * The first adds the output `name`, with how far the scales of the program's `value` differ. That
 * is a lower triangle if `hermitian`. The second says whether this may have cost the smallest of
 * `values` digits that matter. */
void grading_describe(struct program *program, const char *name, const char *value,
                      enum linalgd_dtype dtype, bool hermitian);
bool grading_is_harmless(const struct program *program, const char *name, struct matrix values);
