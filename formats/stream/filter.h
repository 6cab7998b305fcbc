/*
 * Filters pass a stream on as it arrives: one inflates gzip, and one turns UTF-16 into UTF-8. The
 * given arena owns a filter. One thread at a time.
 */
#pragma once

#include "formats/context.h"

enum filter_kind { FILTER_GZIP, FILTER_UTF16 };

struct filter;

/* What it gives to `output` counts as unpacked at `depth`. UTF-16 needs a byte order mark. */
enum status filter_new(struct arena *arena, enum filter_kind kind, struct file_context *context,
                       int depth, struct sink output, struct filter **made);

enum status filter_feed(struct filter *filter, const char *data, int64_t size);

/* Fails if the stream is cut short. */
enum status filter_finish(const struct filter *filter);
