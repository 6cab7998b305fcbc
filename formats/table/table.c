#include "formats/table/table.h"

#include "core/util.h"
#include "formats/table/columns.h"
#include "formats/table/lines.h"
#include "formats/table/numerals.h"

#include <math.h>

/* The sample ends after so many lines with digits, or of any kind; sooner if they are long. */
enum { SAMPLE_ROWS = 1024, SAMPLE_LINES = 100000, SAMPLE_LONG_ROWS = 8 };
#define SAMPLE_BYTES (256 * KIB)

struct table {
    struct arena *scratch;
    struct file_context *context;
    struct lines lines;
    struct vector *sample;
    int64_t sampled_lines, sampled_rows, sampled_bytes;

    /* These are set once the sample has been read. */
    struct splitter *splitter;
    char separator;
    struct layout layout;
    struct selection selection;
    bool *is_wanted;
    double *numbers, *picked; /* one row's, for each column and for each that is selected */
    struct numerals numerals;
    struct rope *bytes;
    int64_t rows;
    int64_t gap_line, gap_rows; /* rows with no number, which are dropped if they end the table */
    bool gap_has_cells;
    bool has_doubted_comment;
};

static enum status refuse_empty(int64_t line, int64_t column)
{
    return FAIL_IN_CELL(STATUS_MALFORMED_BODY, line, column, "%s",
                        "is empty; fill or delete it, or give empty=nan to read such cells as NaN");
}

static enum status append_row(struct table *table)
{
    int64_t size = table->selection.count * (int64_t)sizeof(double);

    for (int64_t i = 0; i < table->selection.count; i++)
        table->picked[i] = table->numbers[table->selection.columns[i]];
    table->rows++;
    return rope_append(table->bytes, table->picked, size, size + 4 * table->bytes->size);
}

static enum status fill_gap(struct table *table)
{
    if (!table->context->options.allows_empty)
        return refuse_empty(table->gap_line, table->selection.columns[0]);
    for (int64_t i = 0; i < table->layout.width; i++)
        table->numbers[i] = NAN;
    for (; table->gap_rows > 0; table->gap_rows--)
        TRY(append_row(table));
    return STATUS_OK;
}

static enum status refuse_ragged(const struct table *table, const struct row *row)
{
    int64_t width = table->layout.width;

    return FAIL_IN_CELL(
        STATUS_SHAPE_MISMATCH, row->line, min_i64(row->width, width),
        "is %s: the row begins \"%.40s\" and has %lld cell%s, and others have %lld; "
        "%s",
        row->width < width ? "missing" : "one too many", row->cells, (long long)row->width,
        row->width == 1 ? "" : "s", (long long)width,
        table->separator == ',' && row->width + width == 3
            ? "if the commas are decimal, give decimal=comma"
            : "mend the row, or put \"# \" before a line that is no data");
}

static enum status read_cells(struct table *table, const struct row *row)
{
    const struct table_options *options = &table->context->options;
    const char *cell = row->cells;

    if (row->width < table->layout.width)
        return refuse_ragged(table, row);
    for (int64_t i = 0, size; i < row->width; i++, cell += size + 1) {
        size = (int64_t)strlen(cell);
        if (i >= table->layout.width)
            TRY(size > 0 ? refuse_ragged(table, row) : STATUS_OK);
        else if (!table->is_wanted[i] || cell_is_missing(cell, options->missing) ||
                 (size == 0 && options->allows_empty))
            table->numbers[i] = NAN;
        else if (size == 0)
            return refuse_empty(row->line, i);
        else
            TRY(numerals_read(&table->numerals, cell, size, row->line, i, &table->numbers[i]));
    }
    return STATUS_OK;
}

static bool is_empty(const struct row *row)
{
    for (int64_t i = 0; i < row->width; i++)
        if (row->cells[i])
            return false;
    return true;
}

static enum status read_row(struct table *table, const struct row *row)
{
    const struct table_options *options = &table->context->options;

    /* A spreadsheet writes an empty cell of a single column as a blank line. */
    if (row->width == 0 && table->layout.width > 1)
        return STATUS_OK;
    if (is_empty(row) && (row->width == 0 || !options->allows_empty)) {
        table->gap_line = table->gap_rows++ ? table->gap_line : row->line;
        table->gap_has_cells |= row->width > 0;
        return STATUS_OK;
    }
    TRY(table->gap_rows > 0 ? fill_gap(table) : STATUS_OK);

    enum status status = read_cells(table, row);

    if (status != STATUS_OK && table->rows == 0 && table->layout.may_begin_with_header)
        return FAIL(status,
                    "%.380s; if that line is the header, give header=true, and if it is above "
                    "that, skip=%lld",
                    error_last()->detail, (long long)row->line);
    TRY(status);
    return append_row(table);
}

static const char *skip_spaces(const char *text, const char *end)
{
    while (text < end && *text == ' ')
        text++;
    return text;
}

/* This short cut reads a line of only ordinary numbers, whose ends show where its cells end. */
static bool read_numbers(struct table *table, const char *text, const char *end)
{
    char separator = table->separator;

    if (separator == table->numerals.mark || table->context->options.missing ||
        table->gap_rows > 0 || splitter_is_in_quotes(table->splitter))
        return false;
    for (int64_t i = 0; i < table->layout.width; i++) {
        if (i > 0 && (text == end || *text++ != separator))
            return false;
        text =
            numerals_read_usual(&table->numerals, skip_spaces(text, end), end, &table->numbers[i]);
        if (!text)
            return false;
    }
    return skip_spaces(text, end) == end;
}

/* Decides whether a line that begins as a comment does is a row with a label, such as #2. */
static enum status is_labelled(struct table *table, int64_t line, const char *text, int64_t size,
                               bool *is_row)
{
    const char *after = comment_text(text, size), *end = text + size;
    int64_t cells = 1;

    for (const char *at = text; at < end; at++)
        cells += *at == table->separator;
    *is_row = false;
    if (table->is_wanted[0] || table->separator == ' ' || cells < table->layout.width)
        return STATUS_OK;
    *is_row = after[-1] == '%' || (after < end && *after != ' ');
    if (table->has_doubted_comment)
        return STATUS_OK;
    table->has_doubted_comment = true;
    return file_warn(table->context, AMBIGUOUS_TABLE,
                     "line %lld of the table begins with %c, and was read as %s; put a space after "
                     "the # of a comment, and quotes round a label",
                     (long long)line, after[-1], *is_row ? "data" : "a comment");
}

static enum status read_line(struct table *table, int64_t line, const char *text, int64_t size)
{
    const struct row *row = NULL;
    bool is_row = true;

    if (read_numbers(table, text, text + size))
        return append_row(table);
    if (!splitter_is_in_quotes(table->splitter) && comment_text(text, size))
        TRY(is_labelled(table, line, text, size, &is_row));
    TRY(is_row ? splitter_feed(table->splitter, line, text, size, &row) : STATUS_OK);
    return row ? read_row(table, row) : STATUS_OK;
}

static enum status read_sample(struct table *table)
{
    struct arena *scratch = table->scratch;
    const char *text = table->sample->data;
    struct sample sample;

    TRY(sample_split(scratch, &table->context->options, text, table->sampled_lines, &sample));
    TRY(layout_find(scratch, table->context, &sample, &table->layout));
    TRY(columns_select(scratch, &table->layout, table->context->options.columns,
                       &table->selection));
    TRY(arena_allocate(scratch, table->layout.width, &table->is_wanted));
    TRY(arena_allocate(scratch, table->layout.width * (int64_t)sizeof(double), &table->numbers));
    TRY(arena_allocate(scratch, table->selection.count * (int64_t)sizeof(double), &table->picked));
    for (int64_t i = 0; i < table->selection.count; i++)
        table->is_wanted[table->selection.columns[i]] = true;
    table->separator = sample.separator;
    TRY(splitter_new(scratch, sample.separator, &table->splitter));
    for (int64_t line = table->context->options.skip + 1; line <= table->lines.count;
         line++, text = next_cell(text))
        if (line >= table->layout.first_line)
            TRY(read_line(table, line, text, (int64_t)strlen(text)));
    return STATUS_OK;
}

static enum status take_line(void *target, const char *text, int64_t size)
{
    struct table *table = target;
    int64_t start = table->sample->size;

    if (table->splitter)
        return read_line(table, table->lines.count, text, size);
    if (table->lines.count <= table->context->options.skip)
        return STATUS_OK;
    table->sampled_lines++;
    TRY(vector_append(table->sample, text, size));
    TRY(vector_append(table->sample, "", 1));
    if (!comment_text(text, size) && strpbrk(table->sample->data + start, "0123456789")) {
        table->sampled_rows++;
        table->sampled_bytes += size;
    }
    if (table->sampled_rows == SAMPLE_ROWS || table->sampled_lines == SAMPLE_LINES ||
        (table->sampled_rows >= SAMPLE_LONG_ROWS && table->sampled_bytes >= SAMPLE_BYTES))
        return read_sample(table);
    return STATUS_OK;
}

enum status table_new(struct arena *scratch, struct file_context *context, struct table **made)
{
    char mark = context->options.decimal;

    TRY(arena_allocate(scratch, sizeof **made, made));
    **made = (struct table){scratch,
                            context,
                            {.take = take_line, *made},
                            .numerals = {mark, mark != 0, .groups = mark != 0}};
    context->tables++;
    TRY(arena_vector(scratch, &(*made)->lines.started));
    TRY(arena_vector(scratch, &(*made)->sample));
    return arena_rope(context->arena, &(*made)->bytes);
}

enum status table_feed(struct table *table, const char *data, int64_t size)
{
    TRY(lines_feed(&table->lines, data, size));
    return table->context->check_input(table->context->request, table->bytes->size);
}

/* Without its line ends, a table of integers would be read as one row of wrong numbers. */
static enum status check_line_ends(const struct table *table)
{
    if (table->lines.count > 0 || table->lines.started->size == 0)
        return STATUS_OK;
    if (table->context->may_be_curl_data)
        return FAIL(STATUS_MALFORMED_BODY,
                    "the body is not JSON, nor a table, which has line ends; curl -d takes those "
                    "out of a file, and curl -T keeps them");
    return file_warn(table->context, AMBIGUOUS_TABLE, "%s",
                     "the table has no line end, so it is one row; curl -d takes them out of a "
                     "file, and curl -T keeps them");
}

static enum status copy_names(const struct table *table, struct member *member)
{
    struct arena *arena = table->context->arena;
    int64_t count = table->selection.count, size = 0;
    char *text;

    for (int64_t i = 0; i < count; i++)
        size += (int64_t)strlen(table->layout.names[table->selection.columns[i]]) + 1;
    TRY(arena_allocate(arena, (count + 1) * (int64_t)sizeof(char *), &member->columns));
    TRY(arena_allocate(arena, size, &text));
    for (int64_t i = 0; i < count; i++) {
        member->columns[i] = text;
        text = stpcpy(text, table->layout.names[table->selection.columns[i]]) + 1;
    }
    return STATUS_OK;
}

enum status table_finish(struct table *table, struct member *member)
{
    TRY(check_line_ends(table));
    TRY(lines_finish(&table->lines));
    TRY(table->splitter ? STATUS_OK : read_sample(table));
    TRY(splitter_finish(table->splitter));
    TRY(numerals_finish(&table->numerals, table->separator, table->context));
    if (table->rows == 0)
        return FAIL(STATUS_MALFORMED_BODY, "the table has no row of numbers below its header");
    if (table->gap_has_cells)
        TRY(file_warn(table->context, AMBIGUOUS_TABLE,
                      "the table's rows from line %lld on have only empty cells, and were skipped; "
                      "empty=nan keeps them",
                      (long long)table->gap_line));
    member->input.bytes = table->bytes;
    TRY(tensor_init(&member->input.tensor, DTYPE_FLOAT64, table->selection.count > 1 ? 2 : 1,
                    (int64_t[]){table->rows, table->selection.count}));
    return table->layout.names ? copy_names(table, member) : STATUS_OK;
}
