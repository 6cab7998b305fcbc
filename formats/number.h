/* Numbers as text. What is written reads back to the same bits. It keeps no state. */
#pragma once

#include "core/dtype.h"

#include <stdio.h>

/* This is the most text that one number takes, with its separator. */
enum { NUMBER_TEXT_BYTES = 26 };

/* Millions of numbers take seconds to write, so writers check the deadline this often. */
enum { VALUES_BETWEEN_CHECKS = 4096 };

/* A format spells the non-finite values, and separates a complex number's parts, in its own way. */
struct number_style {
    const char *nan, *infinity, *negative_infinity, *separator;
};

/* Writes one element. A bool is written as 0 or 1. */
void number_write(FILE *out, enum dtype dtype, const void *element,
                  const struct number_style *style);

/* JSON has these strings for what it cannot write. The list ends with NULL. */
extern const char *const number_words[];
extern const double number_word_values[];

/* Returns where the JSON number that begins a text ends: at `text` if there is none. */
const char *number_json_end(const char *text, const char *end);

/* Returns whether the word is an integer that differs from `number`, its nearest float64. */
bool number_is_rounded_integer(const char *word, double number);
