#include "formats/table/extent.h"

#include "core/util.h"

#include <ctype.h>
#include <strings.h>

/* Only so many rows propose a width, since each proposal takes a pass. */
enum { MOST_PROPOSALS = 64 };

struct finder {
    const struct table_options *options;
    const struct sample *sample;
    const struct sample_row *typical; /* a row that is surely data */
};

/* Finds the row with the most numbers in the lower half of those that have any. */
static const struct sample_row *find_typical(const struct sample *sample)
{
    const struct sample_row *best = NULL;
    int64_t left = 0;

    for (int64_t i = 0; i < sample->count; i++)
        left += sample->rows[i].numbers > 0;
    left = divide_up(left, 2);
    for (const struct sample_row *row = sample->rows + sample->count; left > 0;) {
        left -= (--row)->numbers > 0;
        if (row->numbers > (best ? best->numbers : 0))
            best = row;
    }
    return best;
}

/* Returns whether a text stands for a number, as <0.01, (1.5), 5% and None do, and is no name. */
static bool is_failed_number(const char *cell, bool row_is_full)
{
    static const char *const words[] = {"none", "n.d.", "nd", "missing", "?", ".", "--", "---"};
    static const char *const signs[] = {"\xe2\x88\x92", "\xe2\x82\xac", "\xc2\xa3"}; /* − € £ */

    for (int i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(cell, words[i]) == 0)
            return row_is_full;
    if (strcmp(cell, "-") == 0 || strncmp(cell, "Err:", 4) == 0)
        return row_is_full;
    for (int i = 0; i < COUNT_OF(signs); i++)
        cell += strncmp(cell, signs[i], strlen(signs[i])) == 0 ? strlen(signs[i]) : 0;
    cell += strspn(cell, "(<>=~$+-. ");
    if (!isdigit((unsigned char)*cell))
        return false;
    while (*cell && !isalpha((unsigned char)*cell))
        cell++;
    return !*cell;
}

static bool is_time(const char *cell)
{
    const char *mark = strpbrk(cell, "-/.:");

    return isdigit((unsigned char)*cell) && mark && (*mark == ':' || strchr(mark + 1, *mark));
}

/* Where the data begins with dates or times, those tell its rows from all others. */
static bool has_times(const struct finder *finder)
{
    return finder->typical->kinds[0] == CELL_TEXT && is_time(finder->typical->row.cells);
}

/* Returns whether a row could be data: it has the width, and no names where numbers belong. */
static bool fits(const struct finder *finder, const struct sample_row *row)
{
    const char *cell = row->row.cells;

    if (row->row.width != finder->typical->row.width)
        return false;
    if (has_times(finder) && row->kinds[0] == CELL_TEXT)
        return is_time(cell);
    for (int64_t i = 0; i < row->row.width; i++, cell = next_cell(cell))
        if (row->kinds[i] == CELL_TEXT && finder->typical->kinds[i] == CELL_NUMBER &&
            (finder->options->header == HEADER_PRESENT ||
             !is_failed_number(cell, row->numbers + row->texts >= finder->typical->filled)))
            return false;
    return true;
}

/* Returns whether two rows have the same words where numbers belong, as no header and units do. */
static bool are_alike(const struct finder *finder, const struct sample_row *a,
                      const struct sample_row *b)
{
    const char *left = a->row.cells, *right = b->row.cells;
    bool alike = a->row.width == finder->typical->row.width && b->row.width == a->row.width &&
                 a->texts > 0 && finder->options->header != HEADER_PRESENT;

    for (int64_t i = 0; alike && i < a->row.width;
         i++, left = next_cell(left), right = next_cell(right))
        alike = finder->typical->kinds[i] != CELL_NUMBER || (*left && strcmp(left, right) == 0);
    return alike;
}

/* Returns whether a row has numbers only as a title such as "Run 7" or "Rate,1000" does. */
static bool is_title(const struct finder *finder, const struct sample_row *row)
{
    if (has_times(finder) && !fits(finder, row))
        return row->texts > 0 && !is_time(row->row.cells);
    if (row->kinds[0] != CELL_TEXT || fits(finder, row))
        return false;
    if (row->filled != finder->typical->filled && finder->typical->kinds[0] != CELL_TEXT &&
        (finder->sample->separator == ' ' || row->filled <= 2))
        return true;
    for (row++; row < finder->typical && !fits(finder, row); row++)
        if (row->numbers == 0)
            return true;
    return row < finder->typical && row->filled == 0;
}

/* Starts the data at the first row of numbers, or at any rows above it that have lost theirs. */
static const struct sample_row *find_first(const struct finder *finder)
{
    const struct sample_row *top = finder->sample->rows, *numbers = top, *first;

    while (numbers->numbers == 0 || is_title(finder, numbers))
        numbers++;
    for (first = numbers; first > top; first--)
        if (!fits(finder, first - 1) && !are_alike(finder, first - 1, first) &&
            !(first - 1 > top && are_alike(finder, first - 1, first - 2)))
            break;
    /* A spreadsheet pads a title, and the gap below it, with separators. */
    return first == top || first[-1].filled >= finder->typical->filled ? first : numbers;
}

/* Takes the width that most rows have, so that a ragged row is blamed even if it is the first. */
static void find_width(const struct sample *sample, struct extent *extent)
{
    const struct sample_row *first = extent->first, *end = extent->end;
    int64_t most = 0, proposals = 0;

    for (const struct sample_row *row = first; row < end && proposals < MOST_PROPOSALS; row++) {
        int64_t votes = first > sample->rows && first[-1].row.width == row->row.width;

        if (row->numbers == 0 || row->row.width == extent->width)
            continue;
        proposals++;
        for (const struct sample_row *other = row; other < end; other++)
            votes += other->numbers > 0 && other->row.width == row->row.width ? 2 : 0;
        if (votes > most) {
            most = votes;
            extent->width = row->row.width;
        }
    }
    for (const struct sample_row *row = first; row < end; row++)
        if (row->row.width == extent->width)
            extent->filled = max_i64(extent->filled, row->filled);
}

enum status extent_find(const struct table_options *options, const struct sample *sample,
                        struct extent *extent)
{
    struct finder finder = {options, sample, find_typical(sample)};

    if (!finder.typical)
        return FAIL(STATUS_MALFORMED_BODY,
                    "the table has no row of numbers%s; if something other than tabs, semicolons, "
                    "commas or spaces splits its cells, give separator=",
                    sample->count > 100 ? " near its start" : "");
    *extent = (struct extent){find_first(&finder), .end = sample->rows + sample->count};
    find_width(sample, extent);
    return STATUS_OK;
}
