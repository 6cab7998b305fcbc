/*
 * Lists the entries of chosen rows of a sparse matrix, one row after another. That is most of
 * taking rows, and of a product of two sparse matrices. See entries.h.
 */
#pragma once

#include "ops/entries.h"

/* Makes the matrix of the rows `picks`, a vector of int64 in range, which may repeat. */
enum status entries_take_rows(struct ctx *ctx, const struct entries *a, const struct tensor *picks,
                              struct entries *result);

/*
 * Multiplies two matrices whose values have one wide type. It works within the call's budget and
 * its limit on work. An entry whose terms cancel stays.
 */
enum status entries_product(struct ctx *ctx, struct call *call, const struct entries *a,
                            const struct entries *b, struct entries *result);
