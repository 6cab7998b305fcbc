/* The routes of stored tensors, and their query parameters. They keep no state. */
#pragma once

#include "api/http/request.h"

enum { TENSORS_PERSIST, TENSORS_APPEND, TENSORS_ALL, TENSORS_LIMIT, TENSORS_AFTER, TENSORS_PREFIX };

extern const struct param tensors_params[];

/* Reads `persist` and `ttl_s`, which are the route's parameters. */
enum status tensors_read_policy(const struct request *request, struct change *change);

/* Makes one change that needs no job to run, if the request's preconditions hold. */
enum status tensors_commit(struct request *request, struct scope scope, struct change *change);

enum status handle_put_tensor(struct request *request);
enum status handle_put_tensors(struct request *request);
enum status handle_get_tensor(struct request *request);
enum status handle_patch_tensor(struct request *request);
enum status handle_delete_tensor(struct request *request);
enum status handle_delete_tensors(struct request *request);
enum status handle_update_tensors(struct request *request);
enum status handle_list_tensors(struct request *request);

/* POST /v1/memory/trim frees the memory that is cached beside the tensors. */
enum status handle_trim(struct request *request);
