/* liblinalgd: the C client of linalgd. Build with `pkg-config --cflags --libs linalgd`.
 *
 *     struct linalgd_error error;
 *     linalgd_client *client = linalgd_open(NULL, &error);
 *     double a[] = {2, 1, 0, 4}, b[] = {4, 8};
 *     struct linalgd_tensor inputs[] = {
 *         {.name = "a", .dtype = LINALGD_FLOAT64, .rank = 2, .shape = {2, 2}, .data = a},
 *         {.name = "b", .dtype = LINALGD_FLOAT64, .rank = 1, .shape = {2}, .data = b},
 *     };
 *     linalgd_reply *reply = linalgd_call(client, "solve", NULL, inputs, 2, &error);
 *     if (reply)
 *         printf("%g\n", ((const double *)linalgd_output(reply, "result")->data)[0]);
 *     else
 *         fprintf(stderr, "%s: %s\n", error.code, error.detail);
 *     linalgd_free(reply);
 *     linalgd_close(client);
 *
 * The server's manual, and its /openapi.json, name each operation's inputs, parameters and outputs.
 *
 * Ownership. No function keeps or changes what it is given. What a reply gives lives until that
 * reply is freed, and a reply may outlive its client.
 *
 * Threads. Any number of threads, and forked children, may use one client at once. They may also
 * read one reply at once. Only linalgd_close and linalgd_free need the other users to have ended.
 *
 * Errors. A function that fails returns NULL or false, and fills `error` unless that is NULL. The
 * library prints nothing, and never sends again a request that the server may have received. So
 * after `connection_failed` or `timed_out`, a change to stored tensors was made once or not at all.
 *
 * Paths. Inputs and the parts of a reply are named by their keys in the JSON, joined by "/". A
 * number is a place in a list. So "a" is an input of `solve`, "inputs/x" one of a program,
 * "tensors/0" the first of `stack`, "a/indptr" a part of a sparse matrix, and "meta/rcond" a
 * number in a reply. */
#ifndef LINALGD_H
#define LINALGD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct linalgd_client linalgd_client;
typedef struct linalgd_reply linalgd_reply;

/* ---- Errors ---- */

/* `code` is the server's, such as "singular_matrix", or one of the library's own:
 *
 *     invalid_argument   with status 0: the library refused the call, and sent nothing
 *     connection_failed  the server could not be reached or trusted, or the connection broke
 *     timed_out          connect_timeout_ms or timeout_ms passed
 *     http_error         a proxy answered with an error
 *     bad_reply          what answered is not linalgd, or its reply cannot be read
 *     no_memory          this process has no memory for the request or the reply
 *
 * After status 503 with the server's own code, nothing was done, and the call may be repeated. */
struct linalgd_error {
    int status;        /* HTTP's, or 0 if no error came from the network */
    int retry_after_s; /* how long the server asks you to wait, or 0 */
    char code[64];
    char pointer[256]; /* the JSON pointer of the field at fault, or "" */
    char detail[1024]; /* what was found, and what would work */
};

/* ---- Clients ---- */

/* A member that is 0 or NULL takes its default, and an empty variable counts as unset. */
struct linalgd_options {
    const char *url;        /* LINALGD_URL, or else http://127.0.0.1:8080 */
    const char *api_key;    /* LINALGD_API_KEY, or else none. "" is none */
    const char *ca_file;    /* your authority's certificate for https: LINALGD_CA_FILE, or else the
                               system's. The server's certificate is always checked */
    const char *space;      /* the namespace of stored things: "default" */
    int connect_timeout_ms; /* 10,000 */
    int timeout_ms;         /* for a whole call, transfers included: none */
    int connections;        /* how many one call may use for 16 MiB or more, up to 16: 4. Give 1
                               behind a load balancer that ignores namespaces */
};

/* Makes a client, without connecting yet. `options` may be NULL. The client keeps its connections
 * alive between calls, and ignores proxy settings in the environment. */
linalgd_client *linalgd_open(const struct linalgd_options *options, struct linalgd_error *error);

/* Accepts NULL. */
void linalgd_close(linalgd_client *client);

/* ---- Tensors ---- */

enum linalgd_dtype {
    LINALGD_BOOL = 1, /* one byte */
    LINALGD_INT8,
    LINALGD_INT16,
    LINALGD_INT32,
    LINALGD_INT64,
    LINALGD_UINT8,
    LINALGD_UINT16,
    LINALGD_UINT32,
    LINALGD_UINT64,
    LINALGD_FLOAT16,
    LINALGD_BFLOAT16,
    LINALGD_FLOAT32,
    LINALGD_FLOAT64,
    LINALGD_COMPLEX64, /* float _Complex */
    LINALGD_COMPLEX128,
};

enum { LINALGD_MAX_RANK = 8 };

/* An array in this process, or a stored tensor. Elements travel as they are, in the binary frame.
 * An output is a valid input once you have given a copy of this struct the input's name. */
struct linalgd_tensor {
    const char *name; /* its path */
    enum linalgd_dtype dtype;
    int rank;
    int64_t shape[LINALGD_MAX_RANK];
    bool column_major; /* outputs are so if the call has the field "order": "F" */
    int64_t leading;   /* for a block of a larger matrix, the elements from one row's start to the
                          next's, or one column's if column_major. 0 means packed, as outputs are */
    const void *data;
    const char *ref; /* a stored tensor's name. An input with one needs only `name` besides, and an
                        output with one has no `data` */
};

/* The server's name for a type, such as "float64", and an element's bytes. NULL and 0 for none. */
const char *linalgd_dtype_name(enum linalgd_dtype dtype);
size_t linalgd_dtype_size(enum linalgd_dtype dtype);

/* ---- Calls ---- */

/* Runs `operation`, such as "gemm", "program" or, for a saved program, "programs/NAME". `fields` is
 * a JSON object of the parameters, such as "{\"k\": 5, \"store\": {\"u\": \"basis\"}}", or NULL.
 * The `count` inputs are added to it. Free the reply with linalgd_free. */
linalgd_reply *linalgd_call(linalgd_client *client, const char *operation, const char *fields,
                            const struct linalgd_tensor *inputs, size_t count,
                            struct linalgd_error *error);

/* Store, download and delete the tensor `name`, which may end in a query such as "?ttl_s=60" or
 * "?slice=0:10&order=F". linalgd_put ignores tensor->name. The output of linalgd_get is "result",
 * or for a sparse matrix "indptr", "indices" and "values". */
bool linalgd_put(linalgd_client *client, const char *name, const struct linalgd_tensor *tensor,
                 struct linalgd_error *error);
linalgd_reply *linalgd_get(linalgd_client *client, const char *name, struct linalgd_error *error);
bool linalgd_delete(linalgd_client *client, const char *name, struct linalgd_error *error);

/* Any other request whose body is JSON or absent: saving a program, PATCH, jobs, statistics. */
struct linalgd_request {
    const char *method; /* such as "PUT" */
    const char *path;   /* such as "/v1/programs/fit?batch=true" */
    const char *fields; /* as for linalgd_call */
    /* An input whose name is "" is the body itself, as in PUT and PATCH of a tensor. */
    const struct linalgd_tensor *inputs;
    size_t count;
    const char *const *headers; /* such as "Prefer: respond-async", up to a NULL; or NULL */
    int timeout_ms;             /* replaces the client's, unless 0 */
};

linalgd_reply *linalgd_send(linalgd_client *client, const struct linalgd_request *request,
                            struct linalgd_error *error);

/* ---- Replies ---- */

/* These give NULL, or NaN, if the reply has no such thing at that path. An operation's only output
 * is "result". An output has the type that the server chose, so look at `dtype` before `data`.
 * A single number, such as the "iterations" of `cg`, is an output too, of rank 0. */
const struct linalgd_tensor *linalgd_output(const linalgd_reply *reply, const char *path);
double linalgd_number(const linalgd_reply *reply, const char *path); /* true is 1, and false 0 */
const char *linalgd_text(const linalgd_reply *reply, const char *path);

/* Gives whether the reply has a warning with this index, counted from 0, and if so its code and
 * detail, where those are not NULL. Look for them: `ill_conditioned` means that the result may have
 * no correct digit. */
bool linalgd_warning(const linalgd_reply *reply, size_t index, const char **code,
                     const char **detail);

/* A header's value, such as that of "ETag", or NULL. */
const char *linalgd_header(const linalgd_reply *reply, const char *name);

/* The reply's JSON, which has no tensor's elements; or its text, as of /metrics; or "". */
const char *linalgd_json(const linalgd_reply *reply);

/* Accepts NULL. */
void linalgd_free(linalgd_reply *reply);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
