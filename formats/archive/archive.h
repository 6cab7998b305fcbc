/*
 * Unpacks the members of a zip or tar archive that is held whole, with libarchive. `scratch` owns
 * the reader. One thread at a time.
 */
#pragma once

#include "formats/context.h"

struct archive_member {
    char name[160];  /* without the ending that gives its format; cut short if it is very long */
    char label[128]; /* for messages */
    bool is_table;   /* by that ending */
    int64_t size;    /* as the archive declares it; or 0 */
};

struct archive_reader;

/* What is unpacked counts at `depth`. */
enum status archive_reader_new(struct arena *scratch, struct file_context *context, int depth,
                               const struct rope *file, struct archive_reader **made);

/* Moves to the next member. It passes over folders, and the files that macOS adds. */
enum status archive_reader_next(struct archive_reader *reader, struct archive_member *member,
                                bool *found);

enum status archive_reader_unpack(struct archive_reader *reader, struct sink sink);
