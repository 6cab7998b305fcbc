/* A tensor's bytes, and its description in JSON. */
#pragma once

#include <jansson.h>

#include "clients/c/linalgd.h"

/* Checks an input that has a name and no `ref`. */
bool tensor_check(const struct linalgd_tensor *tensor, struct linalgd_error *error);

/* Gives its packed size, or -1 if a length is negative or the size overflows. */
int64_t tensor_bytes(const struct linalgd_tensor *tensor);

/* Copies `count` bytes of its packed form, from byte `start` on. */
void tensor_gather(const struct linalgd_tensor *tensor, size_t start, size_t count, char *into);

/* Gives a new object with `dtype`, `shape` and `order`, or NULL. */
json_t *tensor_to_json(const struct linalgd_tensor *tensor);

/* Reads those three, and gives whether they are valid. */
bool tensor_from_json(json_t *object, struct linalgd_tensor *tensor);
