#include "formats/table/ambiguity.h"

#include "core/util.h"
#include "formats/table/numerals.h"

#define GIVE_HEADER "; give header=true if it is the header, or else header=false"
#define GIVE_SEPARATOR                                                                             \
    "; give separator=comma for several columns, or for one separator=tab and decimal=comma or "   \
    "point"

enum { FIRST_YEAR = 1800, LAST_YEAR = 2200, LONGEST_UNIT = 4 };

/* What the numbers of one row are like. */
struct pattern {
    bool are_integers, are_years;
    bool run_one_way; /* each is larger than the last, or each smaller */
    bool is_even;     /* they are integers, each `step` more than the last */
    int64_t start, step;
    bool has_comma;
};

/* The result is small enough to subtract. */
static int64_t integer_of(const char *cell)
{
    return max_i64(INT32_MIN, min_i64(strtoll(cell, NULL, 10), INT32_MAX));
}

static struct pattern pattern_of(const struct sample_row *row)
{
    struct pattern pattern = {true, row->numbers > 0, true, .is_even = true, .step = 1};
    const char *cell = row->row.cells;
    int64_t seen = 0, last = 0, rises = 0;

    for (int64_t i = 0; i < row->filled; i++, cell = next_cell(cell)) {
        int64_t number = integer_of(cell);

        if (row->kinds[i] != CELL_NUMBER)
            continue;
        pattern.are_integers &= cell_is_integer(cell);
        pattern.are_years &= cell_is_integer(cell) && number >= FIRST_YEAR && number <= LAST_YEAR;
        pattern.start = seen ? pattern.start : number;
        pattern.step = seen == 1 ? number - last : pattern.step;
        pattern.is_even &= !seen || (pattern.step != 0 && number - last == pattern.step);
        pattern.has_comma |= strchr(cell, ',') != NULL;
        pattern.run_one_way &= !seen || number != last;
        rises += seen++ && number > last;
        last = number;
    }
    pattern.is_even &= pattern.are_integers;
    pattern.run_one_way &= rises == 0 || rises == seen - 1;
    return pattern;
}

static bool ends_in_quote(const struct sample_row *row)
{
    return row->text[strlen(row->text) - 1] == '"';
}

static bool counts_from(struct pattern pattern, int64_t start)
{
    return pattern.is_even && pattern.step == 1 && pattern.start == start;
}

/* What the first cells of some rows are like. */
struct first_cells {
    bool are_texts, are_quoted; /* the latter means that the rows' last cells are not */
    bool rise;                  /* they are integers, each larger than the last */
    bool count;                 /* there are several, which count from 0 or 1 */
};

static struct first_cells first_cells_of(const struct sample_row *row, const struct sample_row *end)
{
    struct first_cells cells = {true, true, true, true};
    int64_t seen = 0, last = 0;

    for (; row < end; row++) {
        if (row->filled == 0)
            continue;

        int64_t number = integer_of(row->row.cells);

        cells.are_texts &= row->kinds[0] == CELL_TEXT;
        cells.are_quoted &=
            *row->text == '"' && !ends_in_quote(row) && !strchr(row->row.cells, ',');
        cells.rise &= cell_is_integer(row->row.cells) && (!seen || number > last);
        cells.count &= seen++ ? number == last + 1 : number == 0 || number == 1;
        last = number;
    }
    cells.count &= cells.rise && seen > 1;
    return cells;
}

enum status table_check_labels(struct file_context *context, const struct extent *data,
                               bool *is_header)
{
    const struct sample_row *row = data->first, *next = row + 1;
    bool rest_are_integers = true;

    while (next < data->end && next->numbers == 0)
        next++;
    if (next == data->end || row->numbers == 0)
        return STATUS_OK;
    for (const struct sample_row *later = next; later < data->end; later++)
        rest_are_integers &= pattern_of(later).are_integers;

    struct pattern own = pattern_of(row), below = pattern_of(next);
    struct first_cells names = first_cells_of(next, data->end);
    bool are_years = own.are_years && own.run_one_way && !below.are_years;
    /* pandas numbers the columns from 0 unless they have names. */
    bool are_indices = counts_from(own, 0) && row->texts == 0 && !counts_from(below, row->numbers);
    bool are_steps = own.are_integers && own.run_one_way && !rest_are_integers &&
                     (row->texts > 0 ? row->numbers > 1 : own.is_even && row->numbers > 2);
    bool has_corner = row->kinds[0] == CELL_EMPTY && next->kinds[0] != CELL_EMPTY;

    *is_header =
        (are_years && row->texts > 0 && (row->numbers > 1 || row->texts > next->texts)) ||
        (has_corner && (are_years || counts_from(own, 0) || names.count || names.are_texts)) ||
        (*row->text == '"' && ends_in_quote(row) && !ends_in_quote(next) && !own.has_comma);
    if (*is_header || !(are_years || are_indices || are_steps))
        return STATUS_OK;
    if (row->numbers > 1 && (are_years || (are_indices && !rest_are_integers)))
        return FAIL_IN_ROW(STATUS_INVALID_ARGUMENT, row->row.line,
                           "is \"%.60s\", which may be a header of %s" GIVE_HEADER, row->text,
                           are_years ? "years" : "column numbers, as pandas writes");
    return file_warn(context, AMBIGUOUS_TABLE,
                     "line %lld of the table, \"%.60s\", was read as data, but may be a header of "
                     "numbers" GIVE_HEADER,
                     (long long)row->row.line, row->text);
}

/* Returns the first row that commas split, if each could be one number, as 1,5 could. */
static const struct sample_row *find_split_number(const struct table_options *options,
                                                  const struct sample *sample,
                                                  const struct extent *data)
{
    const struct sample_row *found = NULL;

    if (sample->separator != ',' || sample->is_stated || options->decimal)
        return NULL;
    for (const struct sample_row *row = data->first; row < data->end; row++) {
        if (row->filled > 0 && (row->numbers != row->row.width || !cell_is_number(row->text, 0) ||
                                (row->numbers == 2 && strchr(row->row.cells, '.'))))
            return NULL;
        found = found || row->filled < 2 ? found : row;
    }
    return found;
}

enum status table_check_row_names(struct file_context *context, const struct sample *sample,
                                  const struct extent *data, bool *has_row_names)
{
    const struct sample_row *above = data->first - 1;
    struct first_cells names = first_cells_of(data->first, data->end);
    bool is_stated = context->options.header == HEADER_PRESENT;

    if (above->texts == 0 || above->row.width != data->filled - 1 ||
        above->filled < above->row.width || context->options.header == HEADER_ABSENT)
        return STATUS_OK;
    *has_row_names = names.are_texts || names.are_quoted ||
                     (is_stated && names.rise && data->first + 1 < data->end &&
                      !pattern_of(data->first).are_years);
    if (*has_row_names || is_stated || find_split_number(&context->options, sample, data))
        return STATUS_OK;
    if (names.count && above->row.width == 1)
        return FAIL_IN_ROW(STATUS_INVALID_ARGUMENT, above->row.line, "%s",
                           "may be a title, or may name the second column while the first numbers "
                           "the rows; give header=false for a title, or else header=true");
    *has_row_names = names.count;
    /* Only spaces split a title into as many cells as names would have. */
    if (sample->separator != ' ' || !names.rise || above->row.width == 1 ||
        data->first + 1 == data->end)
        return STATUS_OK;
    return file_warn(
        context, AMBIGUOUS_TABLE,
        "the table's first column was %s; give header=true if it numbers the rows below "
        "the names \"%.60s\", or header=false if that is a title",
        names.count ? "skipped" : "read as data", above->text);
}

/* Returns whether something shows that such rows are more likely one column than several. */
static bool look_like_one_column(const struct sample *sample, const struct extent *data)
{
    bool are_halves = true; /* or quarters, and so on */

    if (data->first > sample->rows && data->first[-1].row.width == 1)
        return true;
    for (const struct sample_row *row = data->first; row < data->end; row++) {
        if (row->filled == 0)
            continue;
        if (row->filled != data->width || row->filled == 1)
            return true;

        const char *after = next_cell(row->row.cells);

        if (strpbrk(after, "eE") || (after[0] == '0' && after[1]))
            return true;
        are_halves &= row->filled == 2 && cell_is_integer(after) && after[strlen(after) - 1] == '5';
    }
    return are_halves;
}

enum status table_check_split(struct file_context *context, const struct sample *sample,
                              const struct extent *data)
{
    const struct sample_row *above = data->first > sample->rows ? data->first - 1 : NULL;
    const struct sample_row *split = find_split_number(&context->options, sample, data);

    if (split && look_like_one_column(sample, data))
        return FAIL_IN_ROW(STATUS_INVALID_ARGUMENT, split->row.line,
                           "is \"%.60s\", which may be one number or several" GIVE_SEPARATOR,
                           split->text);
    if (split)
        return file_warn(
            context, AMBIGUOUS_TABLE,
            "rows such as \"%.60s\" were split, but may each be one number" GIVE_SEPARATOR,
            split->text);
    if (data->width == 1 && above && above->row.width == 0 && !above->is_comment)
        return file_warn(context, AMBIGUOUS_TABLE,
                         "line %lld of the table is blank, and was skipped; if it is the column's "
                         "first cell, write NA in it",
                         (long long)above->row.line);
    if (data->width > 1 && !context->options.columns &&
        first_cells_of(data->first, data->end).are_quoted)
        return file_warn(
            context, AMBIGUOUS_TABLE, "%s",
            "the table's first column was read as data, but is quoted as R's row names "
            "are; columns=2- leaves it out");
    if (!above || above->filled < 2 || above->row.width == data->width ||
        above->row.width == data->first->row.width || above->numbers > 0 ||
        sample->separator == ' ' || context->options.header != HEADER_UNKNOWN)
        return STATUS_OK;
    return FAIL_IN_ROW(STATUS_SHAPE_MISMATCH, above->row.line,
                       "has %lld names, and line %lld has %lld cells; numbers with decimal commas "
                       "need another separator, and skip= leaves out lines above the table",
                       (long long)above->filled, (long long)data->first->row.line,
                       (long long)data->first->row.width);
}

bool row_has_units(const struct sample_row *row)
{
    const char *cell = row->row.cells;

    for (int64_t i = 0; i < row->filled; i++, cell = next_cell(cell))
        if (strlen(cell) > LONGEST_UNIT && !strpbrk(cell, "[(/"))
            return false;
    return true;
}

enum status table_check_units(struct file_context *context, const struct sample_row *header,
                              const struct extent *data)
{
    for (const struct sample_row *row = header + 1; row < data->first; row++)
        if (context->options.header == HEADER_UNKNOWN &&
            (row->is_comment || row->numbers > 0 || !row_has_units(row)))
            return file_warn(
                context, AMBIGUOUS_TABLE,
                "line %lld of the table, \"%.60s\", was skipped as part of the header, "
                "but may be data; write NA for numbers that are missing, or else give "
                "header=true",
                (long long)row->row.line, row->text);
    return STATUS_OK;
}
