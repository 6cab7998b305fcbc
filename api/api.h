/*
 * The service as an HTTP server sees it: give it a request's head and body, and read its reply.
 * An `api` is shared by all connections; a request belongs to its connection's thread, and every
 * request that begins must end.
 */
#pragma once

#include "engine/engine.h"

enum api_state { API_WARMING, API_READY, API_DRAINING, API_CLOSED };

/* Whose tensors a request sees, and what it may do. */
struct caller {
    char name[MAX_NAME + 1];
    bool is_admin;
};

#define DEFAULT_CALLER "default"

/* Zeroed, it admits every caller as an admin, and no foreign origin or host name. */
struct access {
    /* Sets `caller`, or fails if the key is not known. Called on any thread. */
    enum status (*identify)(void *keys, const char *key, size_t length, struct caller *caller);
    void *keys;
    const char *origins, *hosts; /* each is NULL or a list joined by commas; "*" is any */
    bool tls;
    bool has_probe_port;
};

/* Kept by the HTTP server, for the metrics. */
struct connection_counts {
    _Atomic int64_t open, cut;
};

struct api {
    struct engine *engine;
    struct access access;
    const char *replica_name; /* as a load balancer knows this server; or NULL */
    struct connection_counts connections;
    int64_t max_body;
    double timeout;
    _Atomic enum api_state state; /* work is taken while ready or draining */
    _Atomic int in_flight;
    _Atomic int owed;  /* of those, all but the ones that have no work and await their body's end */
    int64_t started;   /* in Unix time */
    char instance[17]; /* tells this process from any other */
    _Atomic uint64_t request_count;
};

/* Call before any thread starts. */
void api_init(struct api *api, int64_t max_body, double timeout);

/* More than any route takes, so that of a longer query string the first ones already fail. */
enum { MAX_QUERY = 40 };

struct query {
    int count;
    int from_parts; /* this many at the end came as parts of a multipart body */
    const char *names[MAX_QUERY], *values[MAX_QUERY];
};

/* All of it lasts until the request is answered. */
struct request_head {
    const char *method, *path;
    double began; /* by clock_now, with its first line */
    bool on_probe_port;
    bool past_limit;       /* its connection is beyond --max-connections */
    const char *ambiguity; /* what in its headers could be read in two ways; or NULL */
    struct query query;
    const char *(*header)(void *client, const char *name); /* NULL if absent */
    struct watch watch;                                    /* holds the client */
};

enum { MAX_REPLY_HEADERS = 12 };

struct reply_head {
    int status;
    int64_t length;
    bool closes; /* the connection should end with it */
    int header_count;
    struct {
        const char *name, *value;
    } headers[MAX_REPLY_HEADERS];
};

/* What the log says of a request. Its strings are the client's, unescaped. */
struct request_record {
    const char *id, *method, *path;
    const char *caller; /* the key's name; empty if none was shown */
    int status;
    const char *code; /* NULL on success */
    double seconds;
    int64_t bytes_received, bytes_sent;
};

struct request;

/* NULL if memory is short. */
struct request *request_begin(struct api *api, const struct request_head *head);

/*
 * Whether the request is refused in a way that should not wait for the rest of its body. Ask after
 * the head and after each piece.
 */
bool request_refuses_body(const struct request *request);

void request_feed(struct request *request, const char *data, int64_t size);

/* Does the work, however long it takes. NULL if not even an error could be written. */
const struct reply_head *request_answer(struct request *request);

/* The next bytes of the reply's body; less than `size` only at its end. */
int64_t request_read_reply(struct request *request, char *buffer, int64_t size);

/*
 * For how long its connection should poll for another request once the reply is sent, which is 0
 * unless this one ran alone on a GPU. It is never longer than this one took.
 */
double request_poll_seconds(const struct request *request);

/* `ending` is STATUS_OK if the whole reply was sent, and otherwise why not. `log` may be NULL. */
void request_end(struct request *request, enum status ending,
                 void (*log)(const struct request_record *record));
