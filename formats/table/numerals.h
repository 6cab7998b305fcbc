/* Reads a table's cells as numbers, and finds out its decimal mark. It allocates nothing. */
#pragma once

#include "formats/context.h"
#include "formats/decimal.h"

struct cell_place {
    int64_t line, column; /* from 1 and from 0 */
    char text[44];
};

/* How a table writes its numbers, as far as its options and its cells have shown. */
struct numerals {
    char mark;      /* a point, a comma, or 0 while no cell has had one */
    bool is_proved; /* that is the decimal mark, and does not separate thousands */
    bool groups;    /* the other mark separates thousands */
    struct cell_place first_marked, first_rounded;
};

/* Returns whether a cell is a number with that decimal mark, or with either if it is 0. */
bool cell_is_number(const char *cell, char mark);

/* Returns whether a cell is one of `marks`, which has commas between them or is NULL. */
bool cell_is_missing(const char *cell, const char *marks);

/* Returns whether a cell is only digits, after any minus sign. */
bool cell_is_integer(const char *cell);

/*
 * Reads the number that begins a text, and returns its end. Returns NULL for one that numerals_read
 * would have to take note of, and for anything else.
 */
static inline const char *numerals_read_usual(const struct numerals *numerals, const char *text,
                                              const char *end, double *number)
{
    char mark = (char)(numerals->mark ? numerals->mark : '.');

    end = decimal_read(text, end, mark, number);
    return end > text && fabs(*number) < 0x1p53 &&
                   (numerals->is_proved || !memchr(text, mark, (size_t)(end - text)))
               ? end
               : NULL;
}

/* Reads a cell that is not empty. Fails unless it is a number that is written like the others. */
enum status numerals_read(struct numerals *numerals, const char *cell, int64_t size, int64_t line,
                          int64_t column, double *number);

/* Fails if the mark may separate thousands after all, and warns of integers that were rounded. */
enum status numerals_finish(const struct numerals *numerals, char separator,
                            struct file_context *context);
