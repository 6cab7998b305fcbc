/*
 * Reads a JSON body as it arrives, in pieces of any size. A long string under the key "data" is a
 * payload, and is decoded from base64 straight into a rope in the arena. The numbers of a long list
 * are packed. The rest is kept as text, charged to the allocator, and parsed by jansson at the end.
 *
 * A payload, an attachment, an integer beyond int64 or a stretch of packed items appears in the
 * tree as a placeholder: a string that begins with NUL, which clients cannot send. One thread at a
 * time may use a scanner.
 */
#pragma once

#include "api/json/packed.h"
#include "core/memory/input.h"
#include "formats/base64/base64.h"

#include <jansson.h>

enum { MAX_JSON_VALUES = 8000000, MAX_JSON_DEPTH = 32 };

/* A rewrite marks where the kept text differs in length from the body. */
struct rewrite {
    int64_t text_end, body_end;
    void *payload; /* a decoder or an attachment; NULL for a number */
};

struct open_list {
    bool packs, has_packed;
    int64_t mark; /* where in the text the items begin that may be packed next; 0 before a comma */
    int64_t values, node_bytes, rewrite_bytes; /* as they were there */
};

struct scanner {
    struct arena *arena;
    enum { SCAN_BETWEEN, SCAN_WORD, SCAN_STRING, SCAN_PAYLOAD } state;
    int64_t position; /* the offset in the body */

    struct vector text;
    int64_t token; /* where in `text` the current word or string began */
    struct vector rewrites;
    int64_t first_rewrite; /* the current document's first */

    int depth;
    uint64_t objects; /* a bit for each open container, the innermost lowest */
    struct open_list lists[MAX_JSON_DEPTH + 1]; /* for each depth */
    struct arena packed;
    bool at_key;
    bool at_tensors; /* the items of the next list are separate tensors, and are not packed together
                      */
    bool at_data;    /* the next or current string may be a payload */
    int escape;      /* characters seen of the current escape */
    unsigned escaped;
    struct base64_decoder *payload;

    int64_t values;
    int64_t node_bytes; /* the memory that jansson will need for those values */
    int64_t charged;
};

void scanner_init(struct scanner *scanner, struct arena *arena);

enum status scanner_feed(struct scanner *scanner, const char *data, int64_t size);
enum status scanner_feed_rope(struct scanner *scanner, struct rope_reader text);

/*
 * Parses the kept text. The scanner can then read another document, which counts toward the same
 * limits. The caller owns the tree, and must free it before releasing the scanner.
 */
enum status scanner_finish(struct scanner *scanner, json_t **root);

/* Frees the text and what is packed. Payloads last as long as the arena. It may be called again. */
void scanner_release(struct scanner *scanner);

/* Returns a placeholder's decoder, on which the caller must call base64_decode_end; or NULL. */
struct base64_decoder *scanner_payload(const struct scanner *scanner, const json_t *value);

/* The first makes a placeholder for a pointer. The second returns that pointer, or NULL. */
enum status scanner_attach(struct scanner *scanner, void *attachment, json_t **value);
void *scanner_attachment(const struct scanner *scanner, const json_t *value);

/* Returns the digits of a placeholder for an integer beyond int64, or NULL for any other value. */
const char *scanner_big_integer(const json_t *value);

/* Returns the items that one item of a list stands for, or NULL if it is only itself. */
const struct packed *scanner_packed(const json_t *value);

/* Counts a list's items, including those that are packed. */
int64_t scanner_list_length(const json_t *list);
