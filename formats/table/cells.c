#include "formats/table/cells.h"

#include "core/util.h"

#include <csv.h>
#include <ctype.h>

/* libcsv's own buffer holds one cell and is not charged, so this bounds it. */
enum { LONGEST_CELL = 64 * 1024 };

struct splitter {
    struct csv_parser csv;
    char separator;
    struct vector *cells;
    struct row row;
    bool is_open;
    int64_t quotes;     /* in the lines of a row that is open */
    enum status status; /* libcsv's callbacks cannot return one */
};

static void free_parser(void *csv)
{
    csv_free(csv);
}

enum status splitter_new(struct arena *arena, char separator, struct splitter **made)
{
    TRY(arena_allocate(arena, sizeof **made, made));
    (*made)->separator = separator;
    csv_init(&(*made)->csv, CSV_APPEND_NULL | CSV_EMPTY_IS_NULL | CSV_REPALL_NL);
    csv_set_delim(&(*made)->csv, (unsigned char)separator);
    TRY(cleanup_add(&arena->owned, free_parser, &(*made)->csv));
    return arena_vector(arena, &(*made)->cells);
}

/* `text` is NULL for a cell that is empty and not quoted. */
static void take_cell(void *text, size_t size, void *target)
{
    struct splitter *splitter = target;

    if (splitter->status != STATUS_OK || (!text && splitter->separator == ' '))
        return;
    splitter->status = vector_append(splitter->cells, text ? text : "", (int64_t)size + 1);
    splitter->row.width++;
}

static void end_row(int terminator, void *splitter)
{
    (void)terminator;
    ((struct splitter *)splitter)->is_open = false;
}

static enum status split(struct splitter *splitter, const char *text, int64_t size)
{
    for (int64_t at = 0, count; at < size; at += count) {
        count = min_i64(size - at, LONGEST_CELL);
        if (csv_parse(&splitter->csv, text + at, (size_t)count, take_cell, end_row, splitter) <
            (size_t)count)
            return error_unless_allocated(NULL);
        TRY(splitter->status);
        if (csv_get_buffer_size(&splitter->csv) > LONGEST_CELL)
            return FAIL_IN_CELL(STATUS_MALFORMED_BODY, splitter->row.line, splitter->row.width,
                                "has more than %d bytes, or a quote that is never closed",
                                LONGEST_CELL);
    }
    return STATUS_OK;
}

/* Spreadsheets write errors such as #N/A, #¡DIV/0! and ######, which must not pass for comments. */
const char *comment_text(const char *line, int64_t size)
{
    const char *end = line + size;

    while (line < end && (*line == ' ' || *line == '\t'))
        line++;
    if (line == end || (*line != '#' && *line != '%'))
        return NULL;

    const char *word = line + 1, *after = word;

    while (after < end &&
           (isupper((unsigned char)*after) || (*after & 0x80) || strchr("/_0#", *after)))
        after++;

    bool is_error = after > word + 1 && *word != '0' &&
                    (after == end ? *word != '#' : strchr("!?,;\t", *after) != NULL);

    return *line == '#' && is_error ? NULL : word;
}

enum status splitter_feed(struct splitter *splitter, int64_t line, const char *text, int64_t size,
                          const struct row **row)
{
    const char *start = text, *end = text + size;

    if (!splitter->is_open) {
        splitter->cells->size = splitter->quotes = 0;
        splitter->row = (struct row){.line = line};
    }
    splitter->is_open = true;
    /* libcsv takes one separator, so it is given a space for each tab. */
    for (const char *tab;
         splitter->separator == ' ' && (tab = memchr(text, '\t', (size_t)(end - text)));
         text = tab + 1) {
        TRY(split(splitter, text, tab - text));
        TRY(split(splitter, " ", 1));
    }
    TRY(split(splitter, text, end - text));
    TRY(split(splitter, "\n", 1));
    for (; splitter->is_open && start < end; start++)
        splitter->quotes += *start == '"';
    /* After text that follows a closing quote, libcsv would take the next lines as that cell's. */
    if (splitter->is_open && splitter->quotes % 2 == 0)
        csv_fini(&splitter->csv, take_cell, end_row, splitter);
    splitter->row.cells = splitter->cells->data;
    *row = splitter->is_open ? NULL : &splitter->row;
    return splitter->status;
}

bool splitter_is_in_quotes(const struct splitter *splitter)
{
    return splitter->is_open;
}

enum status splitter_finish(const struct splitter *splitter)
{
    if (!splitter->is_open)
        return STATUS_OK;
    return FAIL_IN_CELL(STATUS_MALFORMED_BODY, splitter->row.line, splitter->row.width, "%s",
                        "has a quote that is never closed");
}
