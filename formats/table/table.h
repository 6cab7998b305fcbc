/*
 * Reads a table of numbers, such as CSV, as it arrives. Its first lines are held until they have
 * shown its layout, and after that each row goes straight into the tensor. One thread at a time.
 */
#pragma once

#include "formats/context.h"

struct table;

/* `scratch` owns the reader, and the context's arena the result. */
enum status table_new(struct arena *scratch, struct file_context *context, struct table **made);

enum status table_feed(struct table *table, const char *data, int64_t size);

/* Sets the member's columns, and its input: a float64 matrix, or for one column a vector. */
enum status table_finish(struct table *table, struct member *member);
