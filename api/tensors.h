/* The routes of stored tensors, and the query parameters that they declare. */
#pragma once

#include "api/routes.h"

enum { TENSORS_PERSIST, TENSORS_TTL, TENSORS_APPEND, TENSORS_ALL, TENSORS_LIMIT, TENSORS_AFTER };

extern const struct param tensors_params[];

enum status handle_put(struct request *request);
enum status handle_get(struct request *request);
enum status handle_patch(struct request *request);
enum status handle_delete(struct request *request);
enum status handle_delete_all(struct request *request);
enum status handle_list(struct request *request);
enum status handle_trim(struct request *request);
