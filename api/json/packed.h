/*
 * A stretch of a long JSON list, held as 8 bytes for each number where jansson would take 56 and
 * more. Its items are all numbers, or all lists of one shape. It is immutable, and an arena owns
 * it.
 */
#pragma once

#include "core/memory/arena.h"

#include <jansson.h>

enum { MAX_PACKED_NUMBERS = 2048 };

struct packed {
    int rank;
    int64_t shape[MAX_RANK + 1]; /* the number of items, and then the shape of each */
    bool has_real, has_number,
        has_bool; /* the first means that one was not written as an integer */
    int64_t count;
    double numbers[];
};

/*
 * Packs items that each follow a comma. Leaves `made` NULL unless they are valid JSON, regular, and
 * hold only what a double holds exactly: numbers, bools, and words such as "NaN".
 */
enum status packed_new(struct arena *arena, const char *text, const char *end,
                       struct packed **made);

/* Returns a new list of the items, which gives the same tensor; or NULL if memory is short. */
json_t *packed_expand(const struct packed *packed);
