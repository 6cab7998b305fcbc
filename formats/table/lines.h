/* Cuts pieces of text into lines, which end in LF, CRLF or CR. One thread at a time. */
#pragma once

#include "core/memory/arena.h"

/* It is ready once the first three are set and the rest is zero. */
struct lines {
    /* Takes a line without its end. */
    enum status (*take)(void *target, const char *text, int64_t size);
    void *target;
    struct vector *started; /* holds a line that a piece ends in */
    int64_t count;          /* of those taken, including the one being taken */
    int64_t returns;        /* CRs in a row; each ends a line, unless an LF follows them */
};

/* Fails for a NUL. */
enum status lines_feed(struct lines *lines, const char *data, int64_t size);

/* Takes a last line that has no end. */
enum status lines_finish(struct lines *lines);
