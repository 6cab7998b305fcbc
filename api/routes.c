#include "api/routes.h"

#include <stdio.h>
#include <string.h>

const struct route routes[] = {
    {"GET", "/healthz", "healthz", "200 while the process can work; 503 once a device is lost",
     handle_health, .reply_schema = "Status"},
    {"GET", "/readyz", "readyz", "200 once warmed up; 503 before that, and while draining",
     handle_ready, .reply_schema = "Status"},
    {"GET", "/metrics", "metrics", "Metrics in Prometheus's text format", handle_metrics,
     .reply_type = MEDIA_METRICS, .reply_schema = "Text"},
    {"GET", "/openapi.json", "openapi", "This specification", handle_openapi,
     .reply_schema = "Document"},
    {"GET", "/v1/devices", "devices", "The backend, its devices and its libraries' versions",
     handle_devices, .reply_schema = "Devices"},
    {"GET", "/v1/stats", "stats", "Memory, contexts, the queue and counts of operations",
     handle_stats, .reply_schema = "Stats"},
    {.path = NULL},
};

static const struct route operation_route = {"POST", .handle = handle_operation, .does_work = true};

/* Considers a route whose path matches. */
static void offer(struct match *match, const char *method, const struct route *route,
                  const char *name)
{
    bool is_get = strcmp(route->method, "GET") == 0;
    size_t length = strlen(match->allowed);

    snprintf(match->allowed + length, sizeof match->allowed - length, "%s%s%s", length ? ", " : "",
             route->method, is_get ? ", HEAD" : "");
    if (!match->route)
        match->name = name;
    if (strcmp(method, route->method) == 0 || (is_get && strcmp(method, "HEAD") == 0))
        match->route = route;
}

enum status routes_match(const char *method, const char *path, struct match *match)
{
    size_t prefix = strlen(OPERATION_PREFIX);

    *match = (struct match){.name = "unknown"};
    for (const struct route *route = routes; route->path; route++)
        if (strcmp(path, route->path) == 0)
            offer(match, method, route, route->name);
    for (const struct op *const *op = op_registry; *op; op++)
        if (strncmp(path, OPERATION_PREFIX, prefix) == 0 && !strcmp(path + prefix, (*op)->name)) {
            match->op = *op;
            offer(match, method, &operation_route, (*op)->name);
        }

    if (match->route)
        return STATUS_OK;
    if (match->allowed[0])
        return FAIL(STATUS_METHOD_NOT_ALLOWED, "%.100s takes %s, not %.20s", path, match->allowed,
                    method);
    return FAIL(STATUS_NOT_FOUND, "there is no route %.100s; /openapi.json lists them all", path);
}
