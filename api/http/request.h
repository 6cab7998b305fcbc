/*
 * The state of one request, and its declared parameters. api/api.c creates and frees it, and only
 * its connection's thread may use it. A detached job has one of its own, with no connection.
 */
#pragma once

#include "api/http/reply.h"
#include "api/http/route.h"
#include "api/json/dense.h"
#include "api/json/params.h"
#include "formats/multipart.h"
#include "formats/stream/files.h"
#include "formats/stream/filter.h"

/* These parameters are taken by every route that runs a job. */
enum {
    COMMON_ENCODING,
    COMMON_ORDER,
    COMMON_DEVICE,
    COMMON_PRIORITY,
    COMMON_TIMEOUT,
    COMMON_PRECISION, /* this and those after it may also stand in a step */
    COMMON_PROMOTION,
    COMMON_KEEP_SPARSE,
    COMMON_COUNT,
    STEP_COMMON_COUNT = COMMON_COUNT - COMMON_PRECISION
};

enum { ENCODING_BASE64, ENCODING_LIST };
enum { PRIORITY_NORMAL, PRIORITY_HIGH };
enum { PRECISION_HIGHEST, PRECISION_TF32 };
enum { PROMOTION_FLOATING, PROMOTION_STANDARD };

extern const struct param common_params[COMMON_COUNT];

/* These query parameters are taken by a request that has a table. */
enum {
    TABLE_COLUMNS,
    TABLE_EMPTY,
    TABLE_MISSING,
    TABLE_SKIP,
    TABLE_HEADER,
    TABLE_SEPARATOR,
    TABLE_DECIMAL,
    TABLE_PARAM_COUNT
};

extern const struct param table_params[TABLE_PARAM_COUNT];

/* This is the state of body.c and body_size.c. It starts zeroed. */
struct body_reader {
    enum media form;     /* as it is declared */
    struct filter *gzip; /* for the Content-Encoding; or NULL */
    /* One of these three reads the body, or none if it is a frame. */
    struct multipart *multipart;
    struct file_reader *file;
    struct blob_part *part;
    const struct rope *previewed; /* the last rope whose declared size has been checked */
};

enum { REQUEST_ID_SIZE = 129 };

struct request {
    struct api *api;
    struct request_head head;
    char id[REQUEST_ID_SIZE];
    char method[16], path[200]; /* copies for the log, which outlives the head */
    struct match match;
    struct caller caller;
    struct owner *owner;        /* the caller's; NULL on a route that needs no key */
    const char *allowed_origin; /* the value of Access-Control-Allow-Origin; or NULL */
    double received, answered;  /* by clock_now; 0 until then */
    int64_t bytes_received;
    struct error error;   /* once set, the rest of the body is discarded */
    json_t *log;          /* the compiler's output, if a module does not compile */
    bool delays_shutdown; /* false while it has no work, and only discards its body */

    /* These fields are used only if the route does work. */
    struct job *job;
    struct scope scope;
    int64_t declared_length; /* 0 if there is none */
    struct body_reader body_reader;
    struct file_context files;
    struct member *members; /* of the last file that was read; or NULL */
    struct tensor_source source;
    json_t *body;
    struct param_value params[MAX_ROUTE_PARAMS], common[COMMON_COUNT]; /* see request_read_params */
    struct detached_job *detached; /* the one that its path names, once it has been found */
    char etag[40], location[48];   /* the values of those headers */
    enum media reply_form;         /* it becomes a file only once the output is known to fit one */

    /* These fields are used only if the request runs its job. */
    bool is_program;
    json_t *definition;       /* of the saved program that it calls; or NULL */
    struct names arguments;   /* of that, or of the one that it saves */
    bool has_binary_argument; /* some argument of that program was not given as lists */
    bool replies_in_lists;
    int64_t blob_bytes; /* an output of at least this size is left in a blob; 0 for none */
    const struct result *file_output; /* the output that a reply in a file holds */
    bool ran;
    char warning_codes[128]; /* the value of Linalgd-Warnings */
    double phase_seconds[PHASE_SEND];

    struct reply reply;
};

static inline const char *request_header_at(const struct request *request, const char *name,
                                            int index)
{
    return request->head.header(request->head.watch.client, name, index);
}

static inline const char *request_header(const struct request *request, const char *name)
{
    return request_header_at(request, name, 0);
}

/* Applies `timeout_ms`, if it has arrived yet. Call it before anything that may take long. */
enum status request_apply_timeout(const struct request *request);

void request_shorten_deadline(const struct request *request, const struct param_value *timeout);

/* Members may appear only in the body. Parameters may appear in the query string too. */
struct names request_member_names(const struct request *request);
struct names request_param_names(const struct request *request);

/* Fails for a query parameter that is unknown or repeated. */
enum status request_check_query(const struct request *request, bool has_table);

/*
 * Refuses any query parameter or body field that the route does not declare. Then reads the route's
 * own parameters into `params`, in their declared order, and the common ones into `common`.
 */
enum status request_read_params(struct request *request);

/* Frees the body's JSON, once everything has been read from it. It may be called again. */
void request_release_body(struct request *request);

/* Frees the body, ends the transaction and drops the job. It may be called again. */
void request_release_work(struct request *request);

/* Unless the status is STATUS_OK, makes the thread's error the request's, and releases its work. */
void request_record_failure(struct request *request, enum status status);

/* Starts a 200 reply, in the form that the client prefers. */
static inline enum status request_open_reply(struct request *request)
{
    return reply_open(&request->reply, 200, media_types[request->reply_form]);
}

/* Writes such a reply whole, as reply_json does. */
static inline enum status request_reply_json(struct request *request, json_t *value)
{
    return reply_json(&request->reply, 200, media_types[request->reply_form], value);
}
