/*
 * Reads a multipart form into a request's JSON tree and query. A file is read as its part arrives,
 * and the other parts at the end. Only the request's thread may call these functions.
 */
#pragma once

#include "api/http/request.h"

/* Makes the request's multipart parser, for this Content-Type. */
enum status form_begin(struct request *request, const char *content_type);

/* Sets the request's `body`, once the parser has had everything. */
enum status form_finish(struct request *request);
