/*
 * Reads a file of any format as it arrives, in pieces of any size: identifies it, unpacks it, and
 * calls that format's reader. The context's arena owns the reader and its tensors. One thread at a
 * time.
 */
#pragma once

#include "formats/context.h"
#include "formats/media.h"

struct file_source {
    enum media declared;
    int64_t length; /* 0 if it is unknown */
    int depth;      /* how many packings have been taken off it */
    /* This takes the bytes if they are no file, and so should be JSON. */
    struct sink json;
    bool takes_only_json; /* a file is refused, unless it is a packing round JSON */
};

struct file_reader;

enum status file_reader_new(struct file_context *context, struct file_source source,
                            struct file_reader **made);

enum status file_reader_feed(struct file_reader *reader, const char *data, int64_t size);

/* Sets `members` to the file's tensors, of which there is at least one; or to NULL for JSON. */
enum status file_reader_finish(struct file_reader *reader, struct member **members);
