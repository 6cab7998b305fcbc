/* Reads and checks the lists that give a sparse matrix as csr, csc or coo. It keeps no state. */
#pragma once

#include "formats/sparse.h"

enum sparse_format { SPARSE_CSR, SPARSE_CSC, SPARSE_COO };

/* A matrix has two lists of indices, and its values. */
enum { SPARSE_VALUES = 2, SPARSE_PARTS };

extern const char *const sparse_format_names[]; /* ends with NULL */

/* Returns the name of list 0 or 1. */
const char *sparse_index_name(enum sparse_format format, int part);

/* Reads whole numbers in a range, which may have any type but bool and complex. */
enum status indices_read(const struct input *list, const char *name, int64_t least, int64_t most,
                         int64_t *indices);

/*
 * Allocates entries whose shape and count are set, and fills in their rows and columns. The lists
 * count from `base`.
 */
enum status entries_read_places(struct arena *arena, enum sparse_format format,
                                const struct input *first, const struct input *second, int base,
                                struct entries *entries);

/* Does the same for entries of which only the shape is set, and fills in their values too. */
enum status entries_read(struct arena *arena, enum sparse_format format,
                         const struct input parts[SPARSE_PARTS], int base, struct entries *entries);
