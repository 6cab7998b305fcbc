/* Finds the columns that a table's `columns` option picks. It keeps no state. */
#pragma once

#include "formats/table/layout.h"

struct selection {
    int64_t count;
    int64_t *columns; /* in the order that they are wanted, each from 0 */
};

/* If `wanted` is NULL, picks every column of numbers. The arena owns the result. */
enum status columns_select(struct arena *arena, const struct layout *layout, const char *wanted,
                           struct selection *selection);
