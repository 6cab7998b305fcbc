/* One HTTP request and its reply, on one of a client's connections. */
#pragma once

#include <jansson.h>

#include "clients/c/client/frame.h"

struct exchange {
    const char *method, *path;
    const char *const *headers; /* up to a NULL; or NULL */
    bool takes_frame;           /* the reply may be a binary frame */
    bool takes_blobs;           /* large outputs may come as blobs */
    bool repeatable;            /* it has no body, and would do no harm if it arrived twice */
    const struct frame *frame;  /* the body is its bytes from `start` to `end` */
    size_t start, end;
    int64_t deadline_ms; /* by http_now_ms, or 0 for none */
    char *into;          /* if set, the reply must have `capacity` bytes, and goes here */
    size_t capacity;

    /* The reply, which http_release frees. */
    json_t *reply_headers; /* by their names in lower case */
    char *body;            /* aligned to 64 bytes */
    size_t size;
};

/* Tensors of this size go in parts. For less, the extra requests cost what the parts save. */
enum { LEAST_BLOB_BYTES = 16 << 20 };

/* Fails unless linalgd answers with a status under 400. Call http_release in either case. */
bool http_exchange(linalgd_client *client, struct exchange *exchange, struct linalgd_error *error);
void http_release(struct exchange *exchange);

int64_t http_now_ms(void);

/* Gives memory for a reply's bytes, to be passed to free. */
char *http_allocate(size_t bytes);
