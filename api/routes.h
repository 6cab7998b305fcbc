/*
 * The table of routes, from which dispatch and the OpenAPI document are made. Each operation in
 * the registry is a route as well. Constant, so safe on any thread.
 */
#pragma once

#include "ops/op.h"

struct request;

struct route {
    const char *method, *path;
    const char *name; /* in metrics and as the operationId */
    const char *summary;
    /* Writes the reply, or fails. */
    enum status (*handle)(struct request *request);
    bool does_work; /* has a job and a JSON body, and is refused while the server is not ready */
    const char *reply_type;   /* JSON if NULL */
    const char *reply_schema; /* its name among the schemas in schemas.json */
};

/* Ends with a route that has no path. */
extern const struct route routes[];

struct match {
    const struct route *route;
    const struct op *op; /* if the route is an operation */
    const char *name;    /* a constant, also when nothing matches */
    char allowed[48];    /* the methods that the path takes */
};

enum status routes_match(const char *method, const char *path, struct match *match);

enum status handle_operation(struct request *request);
enum status handle_health(struct request *request);
enum status handle_ready(struct request *request);
enum status handle_devices(struct request *request);
enum status handle_stats(struct request *request);
enum status handle_metrics(struct request *request);
enum status handle_openapi(struct request *request);

#define OPERATION_PREFIX "/v1/"
#define MEDIA_METRICS "text/plain; version=0.0.4; charset=utf-8"
