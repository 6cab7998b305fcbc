/* A request as the handlers see it. api.h has its life cycle. */
#pragma once

#include "api/api.h"
#include "api/frame.h"
#include "api/reply.h"
#include "api/routes.h"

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
    struct scope scope;
    int64_t declared_length; /* 0 if there is none */
    bool body_is_framed, replies_framed;
    struct frame frame;
    struct scanner scanner;
    json_t *body; /* the scanner's */

    /* For one that runs its job. */
    bool is_program;
    bool has_binary_input; /* one that is not lists */
    bool replies_in_lists;
    bool ran;
    double phase_seconds[PHASE_SEND];

    struct reply reply;
};

static inline const char *request_header(const struct request *request, const char *name)
{
    return request->head.header(request->head.watch.client, name);
}

/* Starts a successful reply, in JSON or as a frame. */
static inline enum status request_open_reply(struct request *request, int status)
{
    return reply_open(&request->reply, status, request->replies_framed ? MEDIA_FRAME : MEDIA_JSON);
}
