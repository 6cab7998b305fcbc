/*
 * A route's declaration, which drives dispatch, validation and the OpenAPI document. Routes are
 * constant, so safe on any thread. api/routes/table.c holds them.
 */
#pragma once

#include "engine/store/names.h"
#include "ops/op.h"

struct request;

enum { MAX_ROUTE_PARAMS = 3 };

/* FOR_MODULES needs an admin key and a server that allows modules. */
enum audience { FOR_KEYS, FOR_ANYONE, FOR_ADMINS, FOR_MODULES };

/* The schema fields name entries of schemas.json. */
struct route {
    const char *method,
        *path;        /* a path may have PATH_ID, or end in PATH_NAME and maybe PATH_KERNEL */
    const char *name; /* its label in metrics, and its operationId */
    const char *summary;
    /* The handler writes the reply, or fails. */
    enum status (*handle)(struct request *request);
    enum audience audience;
    /* A PROBE is served on --probe-listen too. If that port exists, a PROBE_ONLY is only there. */
    enum { NOT_PROBE, PROBE, PROBE_ONLY } probe;
    /* Such a route has a job and a namespace, may reply in a frame, and needs a ready server. */
    bool does_work;
    bool gives_files;                             /* it may reply in a file */
    const struct param *params[MAX_ROUTE_PARAMS]; /* its own query parameters */
    bool takes_common_params;                     /* its query takes common_params too */
    bool takes_store; /* it takes `store` and the common parameters, in the query or the body */
    const char *body_schema;    /* NULL if it reads no body; a body needs does_work */
    const char *const *members; /* the fields of its body, unless an operation declares them */
    const char *reply_type;     /* JSON if NULL */
    const char *reply_schema;   /* NULL for 204 */
    bool is_static;             /* its reply is public and constant, so a cache may keep it */
    bool is_unlisted;           /* the OpenAPI document omits it */
    bool may_create;            /* it may answer 201 */
    bool uses_store;            /* every request uses stored tensors */
    bool names_tensor;          /* its path ends in a stored tensor's name */
    bool names_program;         /* or in a saved program's */
    bool names_blob;            /* or in a blob's id; its body or reply is raw bytes */
    bool names_caller;          /* or in a key's name */
    bool is_about_jobs;         /* it reads or ends detached jobs */
    bool has_fixed_form;        /* Accept has no say in its reply */
    bool takes_arguments;       /* its body's members are that program's arguments */
    bool takes_file;            /* its body is one tensor, which may be a file */
    bool takes_archive;         /* that file may hold several */
    bool replaces_tensor;  /* its body becomes that tensor, so the body must fit in the store */
    bool parts_are_inputs; /* a form part that is no field of the body is a program's input */
    const char *const *code_parts; /* the form parts that hold code and not tensors; or NULL */
};

#define BLOB_BYTES_HEADER "Linalgd-Blob-Bytes"
#define RESPOND_ASYNC "respond-async"
#define JOBS_PATH "/v1/jobs"
#define PATH_ID "{id}"
#define PATH_NAME "{name}"
#define PATH_KERNEL "/{kernel}"

struct match {
    const struct route *route;
    const struct op *op; /* NULL unless the route is an operation */
    const char *name;    /* the label in metrics; a constant, even if nothing matches */
    /* These names come from the path, and have not been checked. */
    const char *tensor, *program, *blob, *caller, *kernel; /* NULL if absent */
    char module[MAX_NAME + 2]; /* one spare byte, so that an overlong name stays invalid */
    char job[40];              /* longer than any id */
    char allowed[48];          /* the methods that the path takes */
};

#define OPERATION_PREFIX "/v1/"
