/* A request as the handlers see it. api.h has its life cycle. */
#pragma once

#include "api/api.h"
#include "api/reply.h"
#include "api/routes.h"
#include "api/scan.h"

struct request {
    struct api *api;
    struct request_head head;
    char id[129];
    char method[16], path[200]; /* for the log: the head may be gone when the request ends */
    struct match match;
    double started, received, answered; /* by clock_now; 0 until then */
    int64_t bytes_received;
    struct error error; /* once set, the rest of the body is discarded */

    /* For a route that does work. */
    struct job *job;
    struct scanner scanner;
    json_t *body; /* the scanner's */
    bool has_binary_input;
    bool ran;

    struct reply reply;
};

static inline const char *request_header(const struct request *request, const char *name)
{
    return request->head.header(request->head.watch.client, name);
}
