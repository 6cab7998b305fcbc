/*
 * Splits a table's first lines, choosing the separator if need be, and describes each row. The
 * arena owns the result. It keeps no state.
 */
#pragma once

#include "formats/context.h"
#include "formats/table/cells.h"

enum cell_kind { CELL_EMPTY, CELL_NUMBER, CELL_TEXT };

struct sample_row {
    struct row row;
    const char *text; /* its first line, as it was written */
    bool is_comment;
    const char *kinds; /* an enum cell_kind for each cell */
    int64_t numbers, texts;
    int64_t filled; /* the width without any empty cells at its end */
};

struct sample {
    char separator;
    bool is_stated; /* an option or a first line such as sep=; gave that */
    struct sample_row *rows;
    int64_t count;
};

/* `lines` has `count` lines, after any to skip. Each ends with a NUL, and outlasts the sample. */
enum status sample_split(struct arena *arena, const struct table_options *options,
                         const char *lines, int64_t count, struct sample *sample);
