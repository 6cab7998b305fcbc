/* Tells a file's format by its first bytes. It keeps no state. */
#pragma once

#include "formats/media.h"

/* The first is enough for every format but tar and tables, which need the second. */
enum { FILE_MAGIC_BYTES = 16, FILE_HEAD_BYTES = 512 };

enum file_format {
    FORMAT_UNDECIDED,
    FORMAT_JSON, /* or anything else that is no file */
    FORMAT_GZIP,
    FORMAT_UTF16,
    FORMAT_NPY,
    FORMAT_MATRIX_MARKET,
    FORMAT_TABLE,
    FORMAT_ARCHIVE,
    FORMAT_SAFETENSORS,
};

/* Each is a noun with its article. */
extern const char *const format_names[];

struct file_head {
    char bytes[FILE_HEAD_BYTES + 1]; /* a NUL follows those that have come */
    int64_t size;
    bool is_whole; /* the file has no more */
    enum media declared;
};

/*
 * Sets the format, which is decided at the latest when the head is full or whole. Fails with advice
 * for formats that are known but not read, such as a pickle.
 */
enum status file_identify(const struct file_head *head, enum file_format *format);
