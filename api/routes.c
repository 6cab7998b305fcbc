#include "api/routes.h"

#include "api/tensors.h"

#include <stdio.h>
#include <string.h>

#define TENSOR "/v1/tensors/" TENSOR_NAME

const struct route routes[] = {
    {"POST", "/v1/program", "program",
     "Runs many operations, keeping what lies between them on the device", handle_program,
     .does_work = true, .gives_files = true, .body_schema = "Program", .reply_schema = "Outputs"},
    {"PUT", TENSOR, "put_tensor", "Stores a tensor, or with a ref as the body copies one shallowly",
     handle_put, .does_work = true,
     .params = {&tensors_params[TENSORS_PERSIST], &tensors_params[TENSORS_TTL]},
     .takes_common_params = true, .body_schema = "Tensor", .reply_schema = "Reference",
     .may_create = true},
    {"GET", TENSOR, "get_tensor", "A stored tensor, or a tile of it", handle_get, .does_work = true,
     .params = {op_slice.params}, .takes_common_params = true, .gives_files = true,
     .reply_schema = "Output"},
    {"PATCH", TENSOR, "patch_tensor", "Writes a tile into a stored tensor, or adds rows",
     handle_patch, .does_work = true,
     .params = {op_write_tile.params, &tensors_params[TENSORS_APPEND]}, .takes_common_params = true,
     .body_schema = "Tensor", .reply_schema = "Reference"},
    {"POST", TENSOR, "post_tensor", "The same as PATCH, for clients that lack it", handle_patch,
     .does_work = true, .params = {op_write_tile.params, &tensors_params[TENSORS_APPEND]},
     .takes_common_params = true, .body_schema = "Tensor", .reply_schema = "Reference"},
    {"DELETE", TENSOR, "delete_tensor", "Deletes a stored tensor", handle_delete,
     .does_work = true},
    {"GET", "/v1/tensors", "list_tensors", "The namespace's tensors, by name", handle_list,
     .does_work = true, .params = {&tensors_params[TENSORS_LIMIT], &tensors_params[TENSORS_AFTER]},
     .reply_schema = "Listing"},
    {"DELETE", "/v1/tensors", "delete_tensors", "Deletes all of the namespace's tensors",
     handle_delete_all, .does_work = true, .params = {&tensors_params[TENSORS_ALL]}},
    {"POST", "/v1/memory/trim", "trim", "Gives cached memory and kept factorisations back",
     handle_trim, FOR_ADMINS, .does_work = true, .reply_schema = "Counts"},
    {"GET", "/healthz", "healthz",
     "200 while the process can work; 503 if a device is lost or hangs", handle_health, FOR_ANYONE,
     PROBE, .reply_schema = "Status"},
    {"GET", "/readyz", "readyz", "200 once warmed up; 503 before that, and while draining",
     handle_ready, FOR_ANYONE, PROBE, .reply_schema = "Status"},
    {"GET", "/metrics", "metrics", "Metrics in Prometheus's text format", handle_metrics,
     FOR_ANYONE, PROBE_APART, .reply_type = MEDIA_METRICS, .reply_schema = "Text"},
    {"GET", "/openapi.json", "openapi", "This specification", handle_openapi, FOR_ANYONE,
     .reply_schema = "Document"},
    {"GET", "/v1/devices", "devices", "The backend, its devices and its libraries' versions",
     handle_devices, .reply_schema = "Devices"},
    {"GET", "/v1/stats", "stats", "Memory, contexts, the queue and counts of operations",
     handle_stats, FOR_ADMINS, .reply_schema = "Stats"},
    {.path = NULL},
};

static const struct route operation_route = {"POST", .handle = handle_operation, .does_work = true,
                                             .gives_files = true, .body_schema = "Document"};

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
    for (const struct route *route = routes; route->path; route++) {
        const char *name = strstr(route->path, TENSOR_NAME);
        size_t fixed = name ? (size_t)(name - route->path) : 0;

        if (name ? strncmp(path, route->path, fixed) == 0 : strcmp(path, route->path) == 0) {
            match->tensor = name ? path + fixed : NULL;
            offer(match, method, route, route->name);
        }
    }
    if (!match->allowed[0] && strncmp(path, OPERATION_PREFIX, prefix) == 0)
        match->op = op_named(path + prefix);
    if (match->op)
        offer(match, method, &operation_route, match->op->name);

    if (match->route)
        return STATUS_OK;
    if (match->allowed[0])
        return FAIL(STATUS_METHOD_NOT_ALLOWED, "%.100s takes %s, not %.20s", path, match->allowed,
                    method);
    return FAIL(STATUS_NOT_FOUND, "there is no route %.100s; /openapi.json lists them all", path);
}
