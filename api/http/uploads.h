/*
 * Connects the readers of files to a request: its options and limits go in, and their tensors come
 * out as attachments (see scan.h). Only the request's thread may call these functions.
 */
#pragma once

#include "api/http/request.h"

/* Sets up the context in which the request's files are read. */
enum status uploads_begin(struct request *request);

/* Makes a placeholder for a file's tensor. Fails for several, unless the route takes them. */
enum status uploads_attach(struct request *request, struct member *members, json_t **placeholder);
