#include "formats/table/columns.h"

#include "formats/table/numerals.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { AS_NAME = 1, AS_NUMBER = 2 };

/* Counts the columns that have a name, and sets the last of them. */
static int64_t find_name(const struct layout *layout, const char *name,
                         int (*compare)(const char *, const char *), int64_t *column)
{
    int64_t found = 0;

    for (int64_t i = 0; layout->names && i < layout->width; i++)
        if (compare(layout->names[i], name) == 0) {
            *column = i;
            found++;
        }
    return found;
}

/* Reads 3, 3-5 or 3-, which count from 1. */
static bool read_range(const char *item, int64_t width, int64_t *first, int64_t *last)
{
    char *end;

    if (!isdigit((unsigned char)*item))
        return false;
    *first = *last = strtoll(item, &end, 10) - 1;
    if (*end == '-' && isdigit((unsigned char)*++end))
        *last = strtoll(end, &end, 10) - 1;
    else if (end[-1] == '-')
        *last = width - 1;
    return !*end && *first >= 0 && *first <= *last && *last < width;
}

static enum status refuse(const struct layout *layout, const char *item)
{
    char names[260] = "";
    size_t length = 0;

    for (int64_t i = layout->first_column; layout->names && i < layout->width && length < 200; i++)
        length += (size_t)snprintf(names + length, sizeof names - length, "%s%.40s",
                                   length ? ", " : "", layout->names[i]);
    return FAIL(STATUS_INVALID_ARGUMENT,
                "columns has '%.60s', and the table's are numbered from 1 to %lld, and %s%s%s",
                item, (long long)layout->width,
                layout->names ? "named "
                              : "have no names (skip= leaves out lines above the header)",
                names, length >= 200 ? ", ..." : "");
}

/* Sets the bit of `ways` that says how an item which could be a number was taken. */
static enum status find_item(const struct layout *layout, const char *item, int64_t *first,
                             int64_t *last, int *ways)
{
    int64_t found = *item ? find_name(layout, item, strcmp, first) : 0;

    if (found == 0 && *item)
        found = find_name(layout, item, strcasecmp, first);
    *last = *first;
    if (found > 1)
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "%lld of the table's columns are named '%.60s'; pick one by its number, from 1",
                    (long long)found, item);
    *ways |= !cell_is_integer(item) ? 0 : found ? AS_NAME : AS_NUMBER;
    if (*ways == (AS_NAME | AS_NUMBER))
        return FAIL(
            STATUS_INVALID_ARGUMENT,
            "columns has some numbers that name columns of the table, and some that do not; "
            "give only names, or ranges such as 2-2");
    return found || read_range(item, layout->width, first, last) ? STATUS_OK : refuse(layout, item);
}

static enum status add_range(struct vector *columns, int64_t first, int64_t last)
{
    for (int64_t column = first; column <= last; column++)
        TRY(vector_append(columns, &column, sizeof column));
    return STATUS_OK;
}

static enum status add_items(struct arena *arena, const struct layout *layout, const char *wanted,
                             struct vector *columns)
{
    struct splitter *splitter;
    const struct row *items;
    int64_t first = 0, last;
    int ways = 0;

    /* One name needs no quotes, whatever it holds. */
    if (*wanted && find_name(layout, wanted, strcmp, &first) == 1)
        return add_range(columns, first, first);
    TRY(splitter_new(arena, ',', &splitter));
    TRY(splitter_feed(splitter, 1, wanted, (int64_t)strlen(wanted), &items));
    if (!items || items->width == 0 || strpbrk(wanted, "\r\n"))
        return refuse(layout, wanted);

    const char *item = items->cells;

    for (int64_t i = 0; i < items->width; i++, item = next_cell(item)) {
        TRY(find_item(layout, item, &first, &last, &ways));
        TRY(add_range(columns, first, last));
    }
    return STATUS_OK;
}

enum status columns_select(struct arena *arena, const struct layout *layout, const char *wanted,
                           struct selection *selection)
{
    struct vector *columns;

    TRY(arena_vector(arena, &columns));
    TRY(wanted ? add_items(arena, layout, wanted, columns)
               : add_range(columns, layout->first_column, layout->width - 1));
    *selection =
        (struct selection){columns->size / (int64_t)sizeof(int64_t), (void *)columns->data};
    return STATUS_OK;
}
