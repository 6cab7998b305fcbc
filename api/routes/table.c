#include "api/routes/table.h"

#include "api/http/hints.h"
#include "api/jobs/routes.h"
#include "api/page/page.h"
#include "api/routes/blobs.h"
#include "api/routes/callers.h"
#include "api/routes/launch.h"
#include "api/routes/metrics.h"
#include "api/routes/modules.h"
#include "api/routes/monitor.h"
#include "api/routes/openapi.h"
#include "api/routes/program.h"
#include "api/routes/run.h"
#include "api/routes/saved.h"
#include "api/routes/tensors.h"
#include "ops/registry.h"

#include <stdio.h>
#include <string.h>

#define TENSORS "/v1/tensors"
#define TENSOR TENSORS "/" PATH_NAME
#define PROGRAM "/v1/programs/" PATH_NAME
#define BLOB "/v1/blobs/" PATH_NAME
#define JOB JOBS_PATH "/" PATH_ID
#define MODULE "/v1/modules/" PATH_NAME

static const char *const program_members[] = {"inputs", "steps", "outputs", NULL};
static const char *const definition_members[] = {
    "inputs",    "steps",       "outputs", "arguments", "batch",      "store",
    "encoding",  "order",       "device",  "priority",  "timeout_ms", "precision",
    "promotion", "keep_sparse", "shapes",  NULL};
static const char *const update_members[] = {"delete", "renew", NULL};
static const char *const module_members[] = {"source", "ptx", "cubin", "link", "options", NULL};
static const char *const launch_members[] = {"args", "launch", NULL};

const struct route routes[] = {
    {"POST", "/v1/program", "program",
     "Runs many operations, keeping what lies between them on the device", handle_program,
     .does_work = true, .gives_files = true, .body_schema = "Program", .members = program_members,
     .takes_store = true, .parts_are_inputs = true, .reply_schema = "Outputs"},
    {"PUT", PROGRAM, "put_program", "Saves a program, to be called by name", handle_put_program,
     .does_work = true, .uses_store = true, .names_program = true,
     .params = {&tensors_params[TENSORS_PERSIST], &ttl_param}, .body_schema = "Definition",
     .members = definition_members, .parts_are_inputs = true, .reply_schema = "SavedProgram",
     .may_create = true},
    {"POST", PROGRAM, "call_program", "Runs a saved program on the arguments in the body",
     handle_call_program, .does_work = true, .uses_store = true, .names_program = true,
     .takes_arguments = true, .gives_files = true, .body_schema = "Call", .takes_store = true,
     .reply_schema = "Outputs"},
    {"GET", PROGRAM, "get_program", "A saved program's definition", handle_get_program,
     .does_work = true, .uses_store = true, .names_program = true, .reply_schema = "Document"},
    {"DELETE", PROGRAM, "delete_program", "Deletes a saved program", handle_delete_program,
     .does_work = true, .uses_store = true, .names_program = true},
    {"GET", "/v1/programs", "list_programs", "The namespace's saved programs, by name",
     handle_list_programs, .does_work = true, .uses_store = true, .reply_schema = "SavedPrograms"},
    {"PUT", TENSOR, "put_tensor", "Stores a tensor, or with a ref as the body copies one shallowly",
     handle_put_tensor, .does_work = true, .uses_store = true, .names_tensor = true,
     .takes_file = true, .replaces_tensor = true,
     .params = {&tensors_params[TENSORS_PERSIST], &ttl_param}, .takes_common_params = true,
     .body_schema = "Tensor", .reply_schema = "Reference", .may_create = true},
    {"GET", TENSOR, "get_tensor", "A stored tensor, or a tile of it", handle_get_tensor,
     .does_work = true, .uses_store = true, .names_tensor = true, .params = {op_slice.params},
     .takes_common_params = true, .gives_files = true, .reply_schema = "Output"},
    {"PATCH", TENSOR, "patch_tensor", "Writes a tile into a stored tensor, or adds rows",
     handle_patch_tensor, .does_work = true, .uses_store = true, .names_tensor = true,
     .params = {op_write_tile.params, &tensors_params[TENSORS_APPEND]}, .takes_common_params = true,
     .takes_file = true, .body_schema = "Tensor", .reply_schema = "Reference"},
    {"POST", TENSOR, "post_tensor", "The same as PATCH, for clients that lack it",
     handle_patch_tensor, .does_work = true, .uses_store = true, .names_tensor = true,
     .params = {op_write_tile.params, &tensors_params[TENSORS_APPEND]}, .takes_common_params = true,
     .takes_file = true, .body_schema = "Tensor", .reply_schema = "Reference"},
    {"DELETE", TENSOR, "delete_tensor", "Deletes a stored tensor", handle_delete_tensor,
     .does_work = true, .uses_store = true, .names_tensor = true},
    {"GET", TENSORS, "list_tensors", "The namespace's tensors, by name", handle_list_tensors,
     .does_work = true, .uses_store = true,
     .params = {&tensors_params[TENSORS_LIMIT], &tensors_params[TENSORS_AFTER]},
     .reply_schema = "Listing"},
    {"PUT", TENSORS, "put_tensors", "Stores every tensor of an archive, or none",
     handle_put_tensors, .does_work = true, .uses_store = true, .takes_file = true,
     .takes_archive = true, .replaces_tensor = true,
     .params = {&tensors_params[TENSORS_PERSIST], &ttl_param, &tensors_params[TENSORS_PREFIX]},
     .takes_common_params = true, .body_schema = "File", .reply_schema = "Listing"},
    {"POST", TENSORS, "update_tensors", "Deletes some tensors, and keeps others from expiring",
     handle_update_tensors, .does_work = true, .uses_store = true, .body_schema = "Update",
     .members = update_members},
    {"DELETE", TENSORS, "delete_tensors", "Deletes all of the namespace's tensors",
     handle_delete_tensors, .does_work = true, .uses_store = true,
     .params = {&tensors_params[TENSORS_ALL]}},
    {"GET", JOB, "get_job", "A job's state and progress", handle_get_job, .does_work = true,
     .uses_store = true, .is_about_jobs = true, .params = {&jobs_params[JOBS_WAIT]},
     .reply_schema = "Job"},
    {"GET", JOB "/result", "get_result",
     "The reply or the error that the job's request would have had", handle_get_result,
     .does_work = true, .uses_store = true, .is_about_jobs = true, .has_fixed_form = true,
     .gives_files = true, .params = {&jobs_params[JOBS_WAIT]}, .reply_schema = "Outputs"},
    {"DELETE", JOB, "delete_job", "Cancels a job, or forgets one that has ended", handle_delete_job,
     .does_work = true, .uses_store = true, .is_about_jobs = true,
     .params = {&jobs_params[JOBS_CANCEL]}},
    {"GET", JOBS_PATH, "list_jobs", "The namespace's jobs, the unfinished ones first",
     handle_list_jobs, .does_work = true, .uses_store = true, .is_about_jobs = true,
     .params = {&jobs_params[JOBS_LIMIT]}, .reply_schema = "Jobs"},
    {"POST", "/v1/blobs", "create_blob", "Makes room for bytes that are to be sent in parts",
     handle_create_blob, .does_work = true, .uses_store = true,
     .params = {&blobs_params[BLOBS_BYTES]}, .reply_schema = "Blob"},
    {"PUT", BLOB, "put_blob", "Writes one part of a blob", handle_put_blob, .does_work = true,
     .uses_store = true, .names_blob = true, .has_fixed_form = true,
     .params = {&blobs_params[BLOBS_OFFSET]}, .body_schema = "Bytes"},
    {"GET", BLOB, "get_blob", "A blob, or a part of it", handle_get_blob, .does_work = true,
     .uses_store = true, .names_blob = true, .has_fixed_form = true,
     .params = {&blobs_params[BLOBS_OFFSET], &blobs_params[BLOBS_LENGTH]},
     .reply_type = MEDIA_BYTES, .reply_schema = "Bytes"},
    {"DELETE", BLOB, "delete_blob", "Deletes a blob", handle_delete_blob, .does_work = true,
     .uses_store = true, .names_blob = true, .has_fixed_form = true},
    {"PUT", MODULE, "put_module", "Compiles and links CUDA C++, PTX or a cubin", handle_put_module,
     FOR_MODULES, .does_work = true, .params = {&common_params[COMMON_TIMEOUT]},
     .body_schema = "ModuleCode", .members = module_members, .code_parts = code_forms,
     .reply_schema = "Module", .may_create = true},
    {"GET", MODULE, "get_module", "A module's kernels and its compiler's log", handle_get_module,
     FOR_MODULES, .does_work = true, .reply_schema = "Module"},
    {"DELETE", MODULE, "delete_module", "Deletes a module", handle_delete_module, FOR_MODULES,
     .does_work = true},
    {"GET", "/v1/modules", "list_modules", "Every module, by name", handle_list_modules,
     FOR_MODULES, .does_work = true, .reply_schema = "Modules"},
    {"POST", MODULE PATH_KERNEL, "launch", "Launches a custom kernel on copies of tensors",
     handle_launch, FOR_MODULES, .does_work = true, .gives_files = true, .body_schema = "Launch",
     .members = launch_members, .takes_store = true, .reply_schema = "Outputs"},
    {"POST", "/v1/memory/trim", "trim",
     "Gives back cached memory, kept factorisations and idle workers", handle_trim, FOR_ADMINS,
     .does_work = true, .reply_schema = "Counts"},
    {"DELETE", "/v1/callers/" PATH_NAME, "delete_caller",
     "Deletes a key name's tensors, programs, blobs and jobs, in all its namespaces",
     handle_delete_caller, FOR_ADMINS, .does_work = true, .names_caller = true},
    {"GET", "/healthz", "healthz",
     "200 while the process can work; 503 if a device is lost or hangs", handle_health, FOR_ANYONE,
     PROBE, .reply_schema = "Status"},
    {"GET", "/readyz", "readyz", "200 once warmed up; 503 before that, and while draining",
     handle_ready, FOR_ANYONE, PROBE, .reply_schema = "Status"},
    {"GET", "/metrics", "metrics", "Metrics in Prometheus's text format", handle_metrics,
     FOR_ANYONE, PROBE_ONLY, .reply_type = MEDIA_METRICS, .reply_schema = "Text"},
    {"GET", "/openapi.json", "openapi", "This specification", handle_openapi, FOR_ANYONE,
     .reply_schema = "Document", .is_static = true},
    {"GET", "/", "page", "The status page", handle_page, FOR_ANYONE, .reply_type = MEDIA_PAGE,
     .reply_schema = "Text", .is_static = true},
    {"GET", "/page/" PATH_NAME, "page_file", .handle = handle_page, FOR_ANYONE, .is_static = true,
     .is_unlisted = true},
    {"GET", "/v1/devices", "devices", "The backend, its devices and its libraries' versions",
     handle_devices, .reply_schema = "Devices"},
    {"GET", "/v1/stats", "stats",
     "Memory, contexts, the queue, each key name's use and counts of operations", handle_stats,
     FOR_ADMINS, .reply_schema = "Stats"},
    {.path = NULL},
};

static const struct route operation_route = {"POST",
                                             .handle = handle_operation,
                                             .does_work = true,
                                             .gives_files = true,
                                             .takes_store = true,
                                             .body_schema = "Document"};

/* Returns whether the path matches the route's, and if so records the names in it. */
static bool match_path(const struct route *route, const char *path, struct match *match)
{
    const char *name = strchr(route->path, *PATH_NAME);

    if (!name)
        return strcmp(path, route->path) == 0;
    if (strncmp(path, route->path, (size_t)(name - route->path)) != 0)
        return false;
    path += name - route->path;
    if (route->names_tensor) {
        match->tensor = path;
        return true;
    }
    if (route->is_about_jobs) {
        int length = (int)strcspn(path, "/");

        snprintf(match->job, sizeof match->job, "%.*s", length, path);
        return strcmp(path + length, name + strlen(PATH_ID)) == 0;
    }
    match->caller = route->names_caller ? path : NULL;
    match->blob = route->names_blob ? path : NULL;
    match->program = route->names_program ? path : NULL;
    if (route->audience != FOR_MODULES)
        return true;

    const char *slash = strchr(path, '/');

    if (!slash != !strstr(name, PATH_KERNEL))
        return false;
    snprintf(match->module, sizeof match->module, "%.*s", (int)strcspn(path, "/"), path);
    match->kernel = slash ? slash + 1 : NULL;
    return true;
}

/* Adds the route's method to `allowed`, and selects the route if that is the request's method. */
static void match_method(struct match *match, const char *method, const struct route *route,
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
        if (match_path(route, path, match))
            match_method(match, method, route, route->name);
    if (!match->allowed[0] && strncmp(path, OPERATION_PREFIX, prefix) == 0)
        match->op = op_named(path + prefix);
    if (match->op)
        match_method(match, method, &operation_route, match->op->name);

    if (match->route)
        return STATUS_OK;
    if (match->allowed[0])
        return FAIL(STATUS_METHOD_NOT_ALLOWED, "%.100s takes %s, not %.20s", path, match->allowed,
                    method);
    return hint_route(routes, path);
}
