/* Reads Matrix Market files as they arrive, and writes them. See files.h for reading. */
#pragma once

#include "formats/context.h"

#include <stdio.h>

/* Reads the header of a file's start. `size` is the whole length, or 0 if that is unknown. */
enum status matrix_market_preview(struct arena *arena, const struct rope *start, int64_t size,
                                  struct file_needs *needs);

struct matrix_market;

/*
 * `scratch` owns the reader, and `arena` the matrix. `text` is an empty rope, which holds what has
 * not been read yet: that is at least the file's first FILE_PREVIEW_BYTES, until more have come.
 */
enum status matrix_market_new(struct arena *scratch, struct arena *arena, struct rope *text,
                              int64_t size, struct matrix_market **made);
enum status matrix_market_feed(struct matrix_market *file, const char *data, int64_t size);
enum status matrix_market_finish(struct matrix_market *file, struct input *input);

/* Fails with STATUS_NOT_ACCEPTABLE if the format cannot hold the tensor. */
enum status matrix_market_check(const struct tensor *tensor);

/* Writes a "general" file that reads back exactly. A dense tensor's bytes must be column-major. */
enum status matrix_market_write(const struct arena *arena, FILE *out, const struct tensor *tensor,
                                const struct rope *bytes);

/* Returns the most bytes that matrix_market_write writes after its first two lines. */
int64_t matrix_market_bytes(const struct tensor *tensor);
