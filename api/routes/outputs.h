/* Writes a job's outputs into the reply, which borrows their bytes. Use the request's thread. */
#pragma once

#include "api/http/request.h"

/* Fails for a name that the reply uses itself. */
enum status outputs_check_name(const char *name);

/* Charges the reply's text before the run, so that the budget cannot refuse it after a commit. */
enum status outputs_reserve(const struct request *request);

/* Writes {"ref", "dtype", "shape" without the closing brace, so that the caller can add members. */
void outputs_begin_reference(FILE *out, const char *name, const struct tensor *tensor);

/* Writes an object with every output under its name, and `meta`. */
enum status outputs_write_all(struct request *request);

/* Adds the warnings of the request's files to the job's, and puts all their codes in a header. */
void outputs_warn(struct request *request);

/* Replies with the chosen file, a tensor route's own form, or else outputs_write_all. */
enum status outputs_reply(struct request *request);
