/*
 * Refuses a body that cannot fit as soon as its length or a header inside it shows that, before it
 * uses up the memory. Only the request's thread may call these functions.
 */
#pragma once

#include "api/http/request.h"

/* Checks the Content-Length, before any of the body has arrived. */
enum status body_size_check_length(const struct request *request);

/* Fails if an input of that many bytes cannot fit a device or the store. */
enum status body_size_check_input(const struct request *request, int64_t bytes);

/* Checks JSON or a frame so far. Call it after each piece. For a frame it may set `body`. */
enum status body_size_check_progress(struct request *request);
