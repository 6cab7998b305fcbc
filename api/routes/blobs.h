/* The routes under /v1/blobs. Each handler runs on its request's thread. */
#pragma once

#include "api/http/request.h"

enum { BLOBS_BYTES, BLOBS_OFFSET, BLOBS_LENGTH };

extern const struct param blobs_params[];

enum status handle_create_blob(struct request *request);
enum status handle_put_blob(struct request *request);
enum status handle_get_blob(struct request *request);
enum status handle_delete_blob(struct request *request);
