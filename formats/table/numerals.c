#include "formats/table/numerals.h"

#include "core/util.h"
#include "formats/number.h"
#include "formats/table/cells.h"

#include <math.h>
#include <stdio.h>
#include <strings.h>

#define DIGITS "0123456789"

enum { LONGEST_GROUPED = 64 };

static char other_mark(char mark)
{
    return mark == '.' ? ',' : '.';
}

/* Returns the length of a no-break space or an apostrophe that separates thousands here, or 0. */
static size_t gap_length(const char *text)
{
    static const char *const gaps[] = {"\xe2\x80\xaf", "\xc2\xa0", "\xa0", "'", "\xe2\x80\x99"};

    for (int i = 0; i < COUNT_OF(gaps); i++)
        if (strncmp(text, gaps[i], strlen(gaps[i])) == 0)
            return strspn(text + strlen(gaps[i]), DIGITS) == 3 ? strlen(gaps[i]) : 0;
    return 0;
}

/* Those gaps are no decimal mark anywhere, so they are simply left out. */
static bool read_plain(const char *cell, char mark, double *number)
{
    const char *at = cell + strspn(cell, "+-" DIGITS);
    char joined[LONGEST_GROUPED];

    if (at > cell && at - cell <= 4 && gap_length(at) && strlen(cell) < sizeof joined) {
        char *out = mempcpy(joined, cell, (size_t)(at - cell));

        for (size_t gap; (gap = gap_length(at)); at += gap + 3)
            out = mempcpy(out, at + gap, 3);
        memcpy(out, at, strlen(at) + 1);
        cell = joined;
    }

    const char *end = cell + strlen(cell);

    if (strcasecmp(cell, "NA") == 0) {
        *number = NAN;
        return true;
    }
    cell += cell[0] == '+' && cell[1] != '-';
    return cell < end && decimal_read(cell, end, mark, number) == end;
}

/* Returns the end of an integer whose thousands `separator` divides, or NULL if none is there. */
static const char *groups_end(const char *cell, char separator)
{
    const char *at = cell + (*cell == '-' || *cell == '+');
    size_t leading = strspn(at, DIGITS);

    if (leading < 1 || leading > 3 || *at == '0' || at[leading] != separator)
        return NULL;
    for (at += leading; *at == separator; at += 4)
        if (strspn(at + 1, DIGITS) != 3)
            return NULL;
    return at;
}

static bool read_grouped(const char *cell, char mark, double *number)
{
    const char *end = groups_end(cell, other_mark(mark));
    char joined[LONGEST_GROUPED], *out = joined;

    if (!end || (*end && *end != mark) || strlen(cell) >= sizeof joined)
        return false;
    for (; *cell; cell++)
        if (cell >= end || *cell != other_mark(mark))
            *out++ = *cell;
    *out = '\0';
    return read_plain(joined, mark, number);
}

bool cell_is_number(const char *cell, char mark)
{
    double number;

    if (!mark)
        return cell_is_number(cell, '.') || cell_is_number(cell, ',');
    return read_plain(cell, mark, &number) || read_grouped(cell, mark, &number);
}

bool cell_is_missing(const char *cell, const char *marks)
{
    for (size_t length; marks; marks = marks[length] ? marks + length + 1 : NULL) {
        length = strcspn(marks, ",");
        if (strncmp(cell, marks, length) == 0 && !cell[length])
            return true;
    }
    return false;
}

bool cell_is_integer(const char *cell)
{
    cell += *cell == '-';
    return *cell && !cell[strspn(cell, DIGITS)];
}

static void remember(struct cell_place *place, const char *cell, int64_t line, int64_t column)
{
    if (place->line)
        return;
    *place = (struct cell_place){.line = line, column};
    snprintf(place->text, sizeof place->text, "%.40s", cell);
}

/* Reads a cell with one mark, and notes what that shows. */
static bool read_with(struct numerals *numerals, const char *cell, char mark, double *number)
{
    if (read_plain(cell, mark, number)) {
        const char *end = groups_end(cell, mark);

        if (strchr(cell, mark)) {
            numerals->mark = mark;
            numerals->is_proved |= !end || *end;
        }
        return true;
    }
    /* 1,234.5 shows that there are groups, and 1,234 alone does not. */
    if ((!numerals->groups && read_plain(cell, other_mark(mark), number)) ||
        !read_grouped(cell, mark, number))
        return false;
    numerals->mark = mark;
    numerals->is_proved = numerals->groups = true;
    return true;
}

static enum status refuse(const struct numerals *numerals, const char *cell, int64_t line,
                          int64_t column)
{
    const struct cell_place *first = &numerals->first_marked;

    if (!cell_is_number(cell, 0))
        return FAIL_IN_CELL(
            STATUS_MALFORMED_BODY, line, column,
            "has \"%.40s\", which is not a number; write one, or NA if it is "
            "missing, or list it in missing=, or pick the other columns with columns=",
            cell);
    if (!first->line)
        return FAIL_IN_CELL(STATUS_MALFORMED_BODY, line, column,
                            "has \"%.40s\", which is not a number with decimal=%c", cell,
                            numerals->mark);
    return FAIL_IN_CELL(STATUS_MALFORMED_BODY, line, column,
                        "has \"%.40s\", but line %lld has \"%s\", with another decimal mark; use "
                        "one throughout, or if one separates thousands, name the other with "
                        "decimal=point or decimal=comma",
                        cell, (long long)first->line, first->text);
}

enum status numerals_read(struct numerals *numerals, const char *cell, int64_t size, int64_t line,
                          int64_t column, double *number)
{
    char mark = (char)(numerals->mark ? numerals->mark : '.');
    bool had_mark = numerals->mark;

    if (numerals_read_usual(numerals, cell, cell + size, number) == cell + size)
        return STATUS_OK;
    if (!read_with(numerals, cell, mark, number) &&
        (had_mark || !read_with(numerals, cell, ',', number)))
        return refuse(numerals, cell, line, column);
    if (numerals->mark && !had_mark)
        remember(&numerals->first_marked, cell, line, column);
    if (isinf(*number) && strpbrk(cell, DIGITS))
        return FAIL_IN_CELL(STATUS_INVALID_ARGUMENT, line, column,
                            "has %.40s, which is too large for float64", cell);
    if (number_is_rounded_integer(cell, *number))
        remember(&numerals->first_rounded, cell, line, column);
    return STATUS_OK;
}

enum status numerals_finish(const struct numerals *numerals, char separator,
                            struct file_context *context)
{
    const struct cell_place *marked = &numerals->first_marked, *rounded = &numerals->first_rounded;

    /* Semicolons go with decimal commas, and every other separator with points. */
    if (numerals->mark && !numerals->is_proved && (numerals->mark == ',') != (separator == ';'))
        return FAIL_IN_CELL(STATUS_INVALID_ARGUMENT, marked->line, marked->column,
                            "has \"%s\", and no cell shows whether such a mark is the decimal one "
                            "or separates thousands; give decimal=point or decimal=comma",
                            marked->text);
    /* Tabs are used with either. */
    if (numerals->mark && !numerals->is_proved && separator == '\t')
        TRY(file_warn(context, AMBIGUOUS_TABLE,
                      "points such as that of \"%s\" were read as decimal, but may all separate "
                      "thousands; give decimal=point or decimal=comma",
                      marked->text));
    if (!rounded->line)
        return STATUS_OK;
    return file_warn(
        context, "precision_lost",
        "line %lld, column %lld of the table has the integer %s, which float64 rounds; "
        ".npy and JSON can hold int64",
        (long long)rounded->line, (long long)rounded->column + 1, rounded->text);
}
