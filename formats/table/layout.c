#include "formats/table/layout.h"

#include "core/util.h"
#include "formats/table/ambiguity.h"

#include <stdio.h>

/* Returns how many columns a row names, if it could be the header; or 0. */
static int64_t count_names(const struct extent *data, const struct sample_row *row)
{
    const char *cell = row->row.cells, *before = "";
    int64_t count = 0;

    if (row->row.width < data->filled || row->filled > data->width)
        return 0;
    for (int64_t i = 0; i < row->row.width; i++, before = cell, cell = next_cell(cell))
        count += *cell && (i == 0 || strcmp(cell, before) != 0);
    if (row->filled >= data->filled)
        return count;
    return count > 1 && *row->row.cells ? count : 0;
}

/* Finds the header in the block of lines above the data, which may also have groups and units. */
static const struct sample_row *find_header(const struct sample *sample, const struct extent *data)
{
    const struct sample_row *best = NULL, *end = data->first;
    int64_t most = 0;

    while (end > sample->rows && end[-1].filled == 0)
        end--;
    for (const struct sample_row *row = end; row > sample->rows && (--row)->filled > 0;) {
        int64_t count = row->numbers == 0 ? count_names(data, row) : 0;
        /* Of two equals, the lower has units; but two columns may well be below a list of settings.
         */
        bool is_above_units = best == row + 1 && sample->separator != ' ' &&
                              (data->filled > 2 || (data->filled == 2 && row_has_units(best)));

        if (count > most || (count == most && is_above_units)) {
            most = count;
            best = row;
        }
    }
    return best;
}

/* Finds the row that names the columns, if there is one. That may move the start of the data. */
static enum status choose_header(struct file_context *context, const struct sample *sample,
                                 struct extent *data, const struct sample_row **header,
                                 bool *is_short)
{
    bool is_header = context->options.header == HEADER_PRESENT;

    *header = find_header(sample, data);
    if (data->first > sample->rows && *header != data->first - 1)
        TRY(table_check_row_names(context, sample, data, is_short));
    if (*is_short)
        *header = data->first - 1;
    if (context->options.header == HEADER_ABSENT) {
        data->first = *header ? *header : data->first;
        *header = NULL;
        return STATUS_OK;
    }
    if (*header || *is_short)
        return STATUS_OK;
    if (!is_header)
        TRY(table_check_labels(context, data, &is_header));
    if (!is_header)
        return STATUS_OK;
    *is_short = data->first->row.width == data->filled - 1;
    *header = *is_short || count_names(data, data->first) ? data->first : NULL;
    data->first++;
    return STATUS_OK;
}

static enum status set_names(struct arena *arena, const struct row *header, int64_t unnamed,
                             struct layout *layout)
{
    const char *cell = header->cells;

    TRY(arena_allocate(arena, layout->width * (int64_t)sizeof *layout->names, &layout->names));
    for (int64_t i = 0; i < layout->width; i++) {
        bool is_named = i >= unnamed && i - unnamed < header->width;

        layout->names[i] = is_named ? cell : "";
        cell = is_named ? next_cell(cell) : cell;
    }
    return STATUS_OK;
}

/* numpy.savetxt writes its header as a comment. */
static enum status name_from_comment(struct arena *arena, char separator,
                                     const struct sample_row *comment, struct layout *layout)
{
    const char *text = comment_text(comment->text, (int64_t)strlen(comment->text));
    struct splitter *splitter;
    const struct row *row;

    TRY(splitter_new(arena, separator, &splitter));
    TRY(splitter_feed(splitter, comment->row.line, text, (int64_t)strlen(text), &row));
    return row && row->width == layout->width ? set_names(arena, row, 0, layout) : STATUS_OK;
}

static enum status warn_of_skipping(struct file_context *context, const struct sample *sample,
                                    const struct extent *data, const struct layout *layout)
{
    const struct sample_row *first = sample->rows;
    char lines[64];

    while (first < data->first && first->filled == 0 && !first->is_comment)
        first++;
    if (first == data->first)
        return STATUS_OK;
    snprintf(lines, sizeof lines, layout->first_line > 2 ? "lines 1 to %lld, from" : "line %lld,",
             (long long)layout->first_line - 1);
    return file_warn(context, "header_skipped", "skipped the table's %s \"%.60s\"%s", lines,
                     first->text,
                     layout->first_column > 0 && !context->options.columns
                         ? ", and its row names, which stand under no name"
                         : "");
}

enum status layout_find(struct arena *arena, struct file_context *context,
                        const struct sample *sample, struct layout *layout)
{
    const struct sample_row *header;
    bool is_short = false;
    struct extent data;

    TRY(extent_find(&context->options, sample, &data));
    TRY(choose_header(context, sample, &data, &header, &is_short));
    if (data.first == data.end)
        return FAIL(STATUS_MALFORMED_BODY, "the table has no row of numbers below its header");
    *layout = (struct layout){data.first->row.line,
                              .width = context->options.allows_empty ? data.width : data.filled};
    if (header) {
        layout->width = max_i64(data.filled, header->filled + is_short);
        TRY(set_names(arena, &header->row, is_short, layout));
        while (layout->first_column < layout->width - 1 && !*layout->names[layout->first_column])
            layout->first_column++;
    } else if (data.first > sample->rows && data.first[-1].is_comment) {
        TRY(name_from_comment(arena, sample->separator, data.first - 1, layout));
    }
    layout->may_begin_with_header =
        context->options.header == HEADER_UNKNOWN && (!header || data.first->numbers == 0);
    if (!layout->names || layout->width == 1)
        TRY(table_check_split(context, sample, &data));
    TRY(warn_of_skipping(context, sample, &data, layout));
    return header ? table_check_units(context, header, &data) : STATUS_OK;
}
