/*
 * Splits a table's lines into cells, with libcsv. The arena owns a splitter. One thread at a time.
 */
#pragma once

#include "core/memory/arena.h"

#include <string.h>

/* One line of a table, or several if a quoted cell has line breaks. */
struct row {
    int64_t line;      /* in which it begins, from 1 */
    int64_t width;     /* 0 for a blank line */
    const char *cells; /* each ends with a NUL, and has no quotes or spaces round it */
};

struct splitter;

/* With a space as the separator, any run of spaces and tabs is one. */
enum status splitter_new(struct arena *arena, char separator, struct splitter **made);

/*
 * Takes a line without its end. Sets `row`, which lasts until the next call; or NULL if a quoted
 * cell goes on in the next line.
 */
enum status splitter_feed(struct splitter *splitter, int64_t line, const char *text, int64_t size,
                          const struct row **row);

bool splitter_is_in_quotes(const struct splitter *splitter);

/* Fails if a quoted cell is still open. */
enum status splitter_finish(const struct splitter *splitter);

/* Returns where the text of a comment begins, or NULL if the line is none. */
const char *comment_text(const char *line, int64_t size);

static inline const char *next_cell(const char *cell)
{
    return cell + strlen(cell) + 1;
}

#define AMBIGUOUS_TABLE "ambiguous_table"

/* Fails with a message that begins by naming the row's line, or the cell's line and column. */
#define FAIL_IN_ROW(status, line, format, ...)                                                     \
    FAIL(status, "line %lld of the table " format, (long long)(line), __VA_ARGS__)
#define FAIL_IN_CELL(status, line, column, format, ...)                                            \
    FAIL(status, "line %lld, column %lld of the table " format, (long long)(line),                 \
         (long long)(column) + 1, __VA_ARGS__)
