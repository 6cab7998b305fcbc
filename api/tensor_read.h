/* Turns a tensor in a request, in any of its forms, into an input slot of the request's job. */
#pragma once

#include "api/request.h"

extern const char *const order_names[];

enum status tensor_read(struct request *request, json_t *json, int *slot);

/* The same, but untyped lists of integers are not rounded to float64 on their way to a cast. */
enum status tensor_read_exactly(struct request *request, json_t *json, int *slot);
