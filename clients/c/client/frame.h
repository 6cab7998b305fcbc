/* A request's body in the binary frame. It borrows the inputs, and copies no element until it is
 * read. Several threads may read one frame. */
#pragma once

#include "clients/c/linalgd.h"

struct frame {
    char *head; /* the JSON's length, and the JSON */
    size_t head_bytes, raw_bytes;
    const struct linalgd_tensor *inputs;
    size_t count;
};

/* With `blob`, the JSON says that the raw bytes are in that blob. A request with neither fields nor
 * inputs has no bytes. Call frame_free even after a failure. */
bool frame_make(struct frame *frame, const struct linalgd_request *request, const char *blob,
                struct linalgd_error *error);
void frame_free(struct frame *frame);

/* Copies `count` bytes, from byte `start` on, of the head and the raw bytes that follow it. */
void frame_read(const struct frame *frame, size_t start, size_t count, char *into);
