/*
 * Splits multipart/form-data into its parts as it arrives, in pieces of any size. The arena owns
 * the parser and the parts. One thread at a time may use it.
 */
#pragma once

#include "core/memory/arena.h"
#include "formats/media.h"

enum { LONGEST_BOUNDARY = 200, LONGEST_PART_NAME = 128, MAX_PARTS = 1024 };

struct form_part {
    char name[LONGEST_PART_NAME + 1];
    enum media declared;
    struct form_part *next;
    /* The receiver may use the rest. */
    struct rope *bytes;
    struct file_reader *file;
    struct member *members;
};

/* It is told of each part's start, its content in pieces, and its end. */
struct form_receiver {
    enum status (*begin)(void *target, struct form_part *part);
    enum status (*feed)(void *target, struct form_part *part, const char *data, int64_t size);
    enum status (*end)(void *target, struct form_part *part);
    void *target;
};

struct multipart {
    struct arena *arena;
    struct form_receiver receiver;
    enum { IN_CONTENT, IN_HEADERS, AFTER_END } state;
    char delimiter[LONGEST_BOUNDARY + 5];
    int64_t length, matched; /* the delimiter's length, and how much of it has been seen */
    char headers[8192];
    int64_t headers_size;
    struct form_part *first, *last;
    int count;
};

/* Makes a parser for the boundary that the Content-Type gives. */
enum status multipart_new(struct arena *arena, const char *content_type,
                          struct form_receiver receiver, struct multipart **made);

enum status multipart_feed(struct multipart *multipart, const char *data, int64_t size);

/* Fails unless the closing delimiter has come. */
enum status multipart_finish(const struct multipart *multipart);
