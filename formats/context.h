/*
 * What the readers of one request's files share: its limits, its options, and the warnings that
 * they leave. The arena owns all that they make. One thread at a time.
 */
#pragma once

#include "core/memory/input.h"

/* This many bytes hold any .npy header that is read, and most Matrix Market headers. */
enum { FILE_PREVIEW_BYTES = 65 * 1024 };

/* Packings nest at most this deep, as Content-Encoding round .tar.gz round UTF-16 does. */
enum { MAX_PACKINGS = 4 };

/* An archive may have this many members. */
enum { MAX_MEMBERS = 10000 };

/* Takes bytes in pieces of any size. */
struct sink {
    enum status (*feed)(void *target, const char *data, int64_t size);
    void *target;
};

/* Zeroed options leave everything to be worked out from the table. */
struct table_options {
    const char *columns, *missing;
    int64_t skip;
    bool allows_empty;
    enum { HEADER_UNKNOWN, HEADER_ABSENT, HEADER_PRESENT } header;
    char separator, decimal;
};

struct file_warning {
    const char *code;
    char detail[320];
    struct file_warning *next;
};

struct file_context {
    struct arena *arena;
    struct table_options options;
    bool may_be_curl_data; /* the body's type is that of curl -d, which removes line ends */
    /* Fails if an input of that many bytes could never be used. */
    enum status (*check_input)(void *request, int64_t bytes);
    void *request;
    int64_t max_unpacked, unpacked[MAX_PACKINGS]; /* the latter is for each depth of packing */

    const char *part;       /* the name of the form's part that is being read; or NULL */
    bool json_may_be_table; /* a route that takes only JSON was sent what looks like one */
    int tables;             /* how many have been read */
    struct file_warning *warnings;
};

/* One tensor of a file. */
struct member {
    const char *name; /* in an archive; otherwise empty */
    struct input input;
    const char **columns; /* a table's column names, which end with NULL; or NULL */
    char word[8];         /* if it is not empty, the member is this short string and no tensor */
    struct member *next;
};

/* Each field is a lower bound in bytes, and is 0 if a file's header does not show it. */
struct file_needs {
    int64_t held;   /* how much of the file must be held at once */
    int64_t host;   /* host memory to read it, including that */
    int64_t device; /* device memory for its tensor */
};

/* Counts bytes that were unpacked at a depth, from 0. Fails past the limit or the deadline. */
enum status file_count_unpacked(struct file_context *context, int depth, int64_t bytes);

enum status file_warn(struct file_context *context, const char *code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
