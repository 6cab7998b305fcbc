/*
 * What every request that runs a job shares: the fields that any operation takes, running, and
 * the reply with its outputs and `meta`.
 */
#pragma once

#include "api/request.h"

enum {
    COMMON_ENCODING,
    COMMON_ORDER,
    COMMON_DEVICE,
    COMMON_PRIORITY,
    COMMON_TIMEOUT,
    COMMON_PRECISION,
    COMMON_COUNT
};

enum { ENCODING_BASE64, ENCODING_LIST };
enum { PRIORITY_NORMAL, PRIORITY_HIGH };
enum { PRECISION_HIGHEST, PRECISION_TF32 };

extern const struct param common_params[COMMON_COUNT];

/* Runs the request's job, whose program is whole, and writes the reply. Frees the body first. */
enum status run_and_reply(struct request *request, const struct param_value common[COMMON_COUNT]);
