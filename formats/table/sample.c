#include "formats/table/sample.h"

#include "core/util.h"
#include "formats/table/numerals.h"

#include <ctype.h>
#include <strings.h>

/* A mark for a missing number is refused later, and must not make its row look like a header. */
static bool is_missing_mark(const char *cell)
{
    return strcasecmp(cell, "n/a") == 0 || strcasecmp(cell, "null") == 0 ||
           strcmp(cell, "#N/A") == 0 || strcmp(cell, "#NV") == 0 ||
           (*cell == '#' && (strpbrk(cell, "!?") || strncmp(cell, "###", 3) == 0));
}

static int64_t count_digits(const char *cell)
{
    int64_t count = 0;

    for (; *cell; cell++)
        count += isdigit((unsigned char)*cell) != 0;
    return count;
}

static enum status describe(struct arena *arena, const struct table_options *options,
                            struct sample_row *described)
{
    struct row *row = &described->row;
    const char *cell = row->cells;
    int64_t digits = 0;
    char *kinds, *copy;

    if (row->width == 0)
        return STATUS_OK;
    TRY(arena_allocate(arena, row->width, &kinds));
    for (int64_t i = 0; i < row->width; i++, cell = next_cell(cell)) {
        if (!*cell)
            continue;
        kinds[i] = cell_is_number(cell, options->decimal) || is_missing_mark(cell) ||
                           cell_is_missing(cell, options->missing)
                       ? CELL_NUMBER
                       : CELL_TEXT;
        ++*(kinds[i] == CELL_NUMBER ? &described->numbers : &described->texts);
        digits += kinds[i] == CELL_NUMBER ? count_digits(cell) : 0;
        described->filled = i + 1;
    }
    /* Among names, NA may be North America. */
    if (described->texts > 0 && digits == 0) {
        described->texts += described->numbers;
        described->numbers = 0;
    }
    described->kinds = kinds;
    TRY(arena_allocate(arena, cell - row->cells, &copy));
    row->cells = memcpy(copy, row->cells, (size_t)(cell - row->cells));
    return STATUS_OK;
}

static enum status split(struct arena *arena, const struct table_options *options,
                         const char *lines, int64_t count, struct sample *sample)
{
    struct splitter *splitter;
    const char *first = lines;

    sample->count = 0;
    TRY(splitter_new(arena, sample->separator, &splitter));
    TRY(arena_allocate(arena, count * (int64_t)sizeof *sample->rows, &sample->rows));
    for (int64_t line = options->skip + 1; line <= options->skip + count;
         line++, lines = next_cell(lines)) {
        struct sample_row *described = &sample->rows[sample->count];
        const struct row *row;
        int64_t size = (int64_t)strlen(lines);
        bool is_comment = !splitter_is_in_quotes(splitter) && comment_text(lines, size);

        TRY(splitter_feed(splitter, line, lines, is_comment ? 0 : size, &row));
        if (!row)
            continue;
        *described = (struct sample_row){*row, first, .is_comment = is_comment};
        TRY(describe(arena, options, described));
        sample->count++;
        first = next_cell(lines);
    }
    return sample->count > 0 ? deadline_check(arena->deadline) : splitter_finish(splitter);
}

/*
 * Counts the digits that splitting has made into numbers. The upper half of the rows may be titles.
 * With `allows_text` false, only rows of nothing but numbers count.
 */
static int64_t score(const struct sample *sample, char mark, bool allows_text)
{
    int64_t total = 0, rows = 0;

    for (int64_t i = 0; i < sample->count; i++)
        rows += sample->rows[i].filled > 0;
    rows = divide_up(rows, 2);
    for (const struct sample_row *at = sample->rows + sample->count; rows > 0;) {
        const char *cell = (--at)->row.cells;

        rows -= at->filled > 0;
        if (at->row.width < 2 || (at->texts > 0 && !allows_text) ||
            (mark == ',' && cell_is_number(at->text, mark)))
            continue;
        for (int64_t i = 0; i < at->row.width; i++, cell = next_cell(cell))
            total += at->kinds[i] == CELL_NUMBER ? max_i64(1, count_digits(cell)) : 0;
    }
    return total;
}

static enum status choose_separator(struct arena *arena, const struct table_options *options,
                                    const char *lines, int64_t count, char *chosen)
{
    char mark = options->decimal;
    int64_t best = 0;

    *chosen = mark == ',' ? ';' : ','; /* for a single column */
    for (const char *separator = "\t;, "; *separator; separator++) {
        struct sample trial = {.separator = *separator};
        struct arena before = *arena;
        const char *line = lines;
        int64_t left = count;

        for (; left > 0 && !strchr(line, *separator); left--)
            line = next_cell(line);
        if (left == 0)
            continue;

        enum status status = split(arena, options, lines, count, &trial);
        /* Spaces also split dates and addresses, so they need more to beat another separator. */
        int64_t points =
            status == STATUS_OK ? score(&trial, mark, *separator != ' ' || best == 0) : 0;

        arena_rewind(arena, before);
        TRY(status == STATUS_MALFORMED_BODY ? STATUS_OK : status);
        if (points > best) {
            best = points;
            *chosen = *separator;
        }
    }
    return STATUS_OK;
}

enum status sample_split(struct arena *arena, const struct table_options *options,
                         const char *lines, int64_t count, struct sample *sample)
{
    *sample = (struct sample){.separator = options->separator};
    if (!sample->separator && count > 0 && strlen(lines) == 5 && strncmp(lines, "sep=", 4) == 0)
        sample->separator = lines[4];
    sample->is_stated = sample->separator;
    if (!sample->separator)
        TRY(choose_separator(arena, options, lines, count, &sample->separator));
    return split(arena, options, lines, count, sample);
}
