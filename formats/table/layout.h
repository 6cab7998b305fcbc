/*
 * Works out from a table's first rows where its numbers are, and which line names its columns. It
 * fails or warns where the rows can be read in two ways. It keeps no state.
 */
#pragma once

#include "formats/table/sample.h"

struct layout {
    int64_t first_line;         /* of the numbers */
    int64_t first_column;       /* those before it have row names, or nothing */
    int64_t width;              /* any cells after it must be empty */
    const char **names;         /* one for each column, which may be empty; or NULL */
    bool may_begin_with_header; /* an error in the first line may be that it is no data */
};

/* `arena` owns the names, some of which point into the sample. */
enum status layout_find(struct arena *arena, struct file_context *context,
                        const struct sample *sample, struct layout *layout);
