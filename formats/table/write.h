/* Writes a tensor as a table with no header. A vector is a column. It keeps no state. */
#pragma once

#include "core/memory/input.h"

#include <stdio.h>

/* Fails with STATUS_NOT_ACCEPTABLE if a table cannot hold the tensor. */
enum status table_check(const struct tensor *tensor);

/* Returns the most bytes that table_write writes. */
int64_t table_bytes(const struct tensor *tensor);

/* The tensor's bytes must be row-major. */
enum status table_write(const struct arena *arena, FILE *out, char separator,
                        const struct tensor *tensor, const struct rope *bytes);
