#include "api/routes/run.h"

#include "api/http/access.h"
#include "api/http/conditions.h"
#include "api/jobs/routes.h"
#include "api/json/build.h"
#include "api/json/fields.h"
#include "api/json/tensor.h"
#include "api/routes/downloads.h"
#include "api/routes/outputs.h"
#include "engine/schedule/submit.h"

#include <inttypes.h>
#include <string.h>

const struct param ttl_param = {"ttl_s", PARAM_SECONDS, "Expire it after this many seconds unused",
                                .max = INT32_MAX, .no_default = true};

enum status run_add_input(struct request *request, json_t *json, enum reading reading, int *slot)
{
    struct tensor_operand operand;
    const struct tensor_header *expected = &operand.expected;

    TRY(tensor_read(&request->source, json, reading, &operand));
    *slot = operand.ref
                ? job_add_reference(request->job,
                                    &(struct reference){operand.ref, expected->tensor,
                                                        expected->has_dtype, expected->has_shape})
                : job_add_input(request->job, &operand.input);
    return STATUS_OK;
}

/* Stores an output under `name`. The search for the output starts at index `first`. */
static enum status store_output(struct job *job, int first, const char *output, const char *name)
{
    struct names known = {0};

    TRY(name_check(name, "the name to store under"));
    for (int i = first; i < job_program(job)->output_count; i++)
        if (strcmp(job_program(job)->outputs[i].name, output) == 0) {
            job_store_output(job, i, name);
            return STATUS_OK;
        }
    for (int i = 0; i < job_program(job)->output_count && i < MAX_KNOWN_NAMES; i++)
        names_add(&known, job_program(job)->outputs[i].name);
    return field_unknown("output", output, known.names);
}

/* Reads a name, or an object with a `name` and a `ttl_s`. Without the latter, `ttl` is 0. */
static enum status read_destination(json_t *json, const char **name, double *ttl)
{
    struct param_value seconds;

    *ttl = 0;
    if (!json_is_object(json))
        return field_string(json, "the name to store under", name);
    TRY(fields_known(json, (const char *[]){"name", "ttl_s", NULL}));
    if (!field_get(json, "name"))
        return FAIL(STATUS_INVALID_ARGUMENT, "give the name to store under as \"name\"");
    TRY(params_read(&ttl_param, 1, json, NULL, &seconds));
    *ttl = seconds.given ? seconds.scalar.re : 0;
    return error_within("name", field_string(field_get(json, "name"), "name", name));
}

static enum status store_all(struct job *job, json_t *store)
{
    json_auto_t *indexes = json_object(); /* maps each output's name to its index */
    json_auto_t *used = json_object();    /* the set of names stored so far */
    const char *output, *name;
    json_t *value;

    for (int i = 0; i < job_program(job)->output_count; i++)
        TRY(set_member(indexes, job_program(job)->outputs[i].name, json_integer(i)));
    json_object_foreach (store, output, value) {
        int index = (int)json_integer_value(json_object_get(indexes, output));
        struct change *change = &job->transaction.changes[job->transaction.change_count];
        double ttl;

        if (json_is_null(value))
            continue;
        TRY(error_within(output, read_destination(value, &name, &ttl)));
        if (json_object_get(used, name))
            return FAIL_AT(STATUS_INVALID_ARGUMENT, output,
                           "store gives the name '%s' to two outputs", name);
        TRY(error_within(output, store_output(job, index, output, name)));
        TRY(set_member(used, name, json_true()));
        change->has_policy = ttl > 0;
        change->policy.ttl = ttl;
    }
    return STATUS_OK;
}

static json_t *store_map(json_t *store, const char *name)
{
    return name    ? json_pack("{s:o}", "result", json_string_nocheck(name))
           : store ? with_members(json_object(), json_incref(store))
                   : json_object();
}

/* A call's `store` adds to its definition's, and overrides that for the outputs that it names. */
static enum status store_with_defaults(struct request *request, json_t *store, const char *name)
{
    json_t *saved = field_get(request->definition, "store");
    json_auto_t *map = with_members(store_map(saved, json_string_value(field_unboxed(saved))),
                                    store_map(store, name));

    TRY(error_unless_allocated(map));
    return store_all(request->job, map);
}

static enum status read_store(struct request *request)
{
    static const struct param single = {"store", PARAM_TEXT, .no_default = true};
    json_t *store = field_get(request->body, "store");
    struct param_value name;

    TRY(params_read(&single, 1, json_is_object(store) ? NULL : request->body, &request->head.query,
                    &name));
    if (name.given && json_is_object(store))
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "store",
                       "store is in both the body and the query string; give it once");
    if (field_get(request->definition, "store"))
        return error_within("store", store_with_defaults(request, store, name.text));
    if (!store) /* a name from the query string has no JSON pointer */
        return name.given ? store_output(request->job, 0, "result", name.text) : STATUS_OK;
    if (name.given)
        return error_within("store", store_output(request->job, 0, "result", name.text));
    return error_within("store", store_all(request->job, store));
}

static enum status apply_common(struct request *request)
{
    const struct param_value *common = request->common;
    struct job *job = request->job;
    int devices = request->api->engine->device_count;

    if (common[COMMON_DEVICE].given && common[COMMON_DEVICE].integer >= devices)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "device",
                       "device is %" PRId64 ", and this server has devices 0 to %d",
                       common[COMMON_DEVICE].integer, devices - 1);
    if (common[COMMON_DEVICE].given)
        job->device = (int)common[COMMON_DEVICE].integer;
    job->invocation.high_priority = common[COMMON_PRIORITY].integer == PRIORITY_HIGH;
    if (job->invocation.high_priority)
        return error_within("priority", access_require_admin(request, "high priority"));
    return STATUS_OK;
}

enum status run_check_fields(struct request *request)
{
    TRY(read_store(request));
    return apply_common(request);
}

/* Points the thread's error at the first reference to its tensor. Returns whether there is one. */
static bool point_at_reference(const struct request *request, json_t *json, bool is_root)
{
    const char *ref = json_string_value(field_unboxed(json_object_get(json, "ref")));
    const char *key;
    json_t *member;

    if (ref && strcmp(ref, error_last()->ref) == 0)
        return true;
    json_object_foreach (json, key, member) {
        bool is_steps = request->is_program && strcmp(key, "steps") == 0;

        if (point_at_reference(request, member, false)) {
            error_prefix(key);
            return true;
        }
        /* Only these lists hold tensors; any other is a tensor's own data. */
        for (size_t i = 0;
             (is_root || is_steps || strcmp(key, "tensors") == 0) && i < json_array_size(member);
             i++) {
            if (!point_at_reference(request, json_array_get(member, i), false))
                continue;
            if (is_root && is_steps) {
                error_in_step((int)i, error_last()->status);
            } else {
                error_prefix_index((int64_t)i);
                error_prefix(key);
            }
            return true;
        }
    }
    return false;
}

enum status point_at_step(enum status status)
{
    if (status != STATUS_OK && error_last()->has_step) {
        error_prefix_index(error_last()->step);
        error_prefix("steps");
    }
    return status;
}

static void count_phases(struct request *request)
{
    const struct job *job = request->job;
    double *seconds = request->phase_seconds;

    seconds[PHASE_RECEIVE] = request->received - request->head.began;
    seconds[PHASE_QUEUE] = job->started - job->submitted;
    seconds[PHASE_TO_DEVICE] = job->invocation.seconds_to[MARK_UPLOADED];
    seconds[PHASE_COMPUTE] = job->invocation.seconds_to[MARK_COMPUTED];
    seconds[PHASE_TO_HOST] = job->invocation.seconds_to[MARK_DOWNLOADED];
    request->ran = true;
    counters_run(&request->api->engine->counters, seconds);
}

static bool has_only_lists(const struct request *request)
{
    const struct job *job = request->job;

    if (request->arguments.count > 0)
        return !request->has_binary_argument;
    for (int i = 0; i < job_program(job)->argument_count; i++)
        if (!job->invocation.arguments[i].read)
            return !request->source.has_binary_input;
    return false;
}

static enum status read_blob_bytes(struct request *request)
{
    static const struct param header = {BLOB_BYTES_HEADER, PARAM_INTEGER, .min = 1,
                                        .max = INT64_MAX};
    struct query given = {1, .names = {header.name}, {request_header(request, header.name)}};
    struct param_value bytes;

    if (!*given.values)
        return STATUS_OK;
    if (params_read(&header, 1, NULL, &given, &bytes) != STATUS_OK)
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "the header " BLOB_BYTES_HEADER " is '%.40s', and must be an integer from 1",
                    *given.values);
    /* The caller's next requests have to reach this server. */
    if (request->api->state == API_READY && access_require_home(request) == STATUS_OK &&
        !request->job->is_detached && !request->replies_in_lists &&
        strcmp(request->method, "HEAD") != 0)
        request->blob_bytes = bytes.integer;
    return STATUS_OK;
}

static enum status check_reply(void *request)
{
    TRY(downloads_check(request));
    return outputs_reserve(request);
}

static enum status detach(struct request *request)
{
    const struct job_limits *limits = &request->api->jobs->limits;
    struct job *job = request->job;

    if (request->api->state != API_READY)
        return FAIL(STATUS_NOT_READY, "the server is shutting down, and takes no more jobs");
    job_detach(job);
    job->invocation.counts_one_pass = limits->counts_one_pass;
    return STATUS_OK;
}

enum status run_prepare(struct request *request)
{
    const struct param_value *encoding = &request->common[COMMON_ENCODING];
    struct engine *engine = request->api->engine;
    struct job *job = request->job;

    if (request->match.route->takes_store)
        TRY(read_store(request));
    if (request->match.route->takes_store && job->transaction.change_count > 0)
        TRY(conditions_refuse(request));
    TRY(frame_check_overlap(&request->source.frame));
    TRY(apply_common(request));
    if (jobs_are_preferred(request))
        TRY(detach(request));
    if (job->is_detached || job->transaction.read_count > 0 || job->transaction.change_count > 0)
        TRY(access_require_home(request));

    enum status status = job_plan(job, &engine->store, request->scope);

    if (status != STATUS_OK && error_last()->ref[0] &&
        !point_at_reference(request, request->body, true))
        point_at_reference(request, request->definition, true);
    TRY(status);
    request_release_body(request);
    if (request->match.route->gives_files)
        TRY(downloads_choose(request));

    request->replies_in_lists =
        request->reply_form == MEDIA_FORM_JSON &&
        (encoding->given ? encoding->integer == ENCODING_LIST : has_only_lists(request));
    if (!request->replies_in_lists)
        job->invocation.order = request->common[COMMON_ORDER].integer;
    if (request->reply_form == MEDIA_FORM_MATRIX_MARKET || media_is_table(request->reply_form))
        job->invocation.order = media_is_table(request->reply_form) ? ORDER_C : ORDER_F;
    return read_blob_bytes(request);
}

static enum status finish(struct request *request)
{
    struct job *job = request->job;

    job->check_reply = check_reply;
    job->reply = request;
    TRY(submit_prepared(&request->api->engine->scheduler, job, request->head.watch));
    count_phases(request);
    return outputs_reply(request);
}

static enum status finish_detached(struct request *request)
{
    enum status status = finish(request);

    return request->is_program ? point_at_step(status) : status;
}

enum status run_prepared(struct request *request)
{
    struct job *job = request->job;

    TRY(outputs_reserve(request));
    TRY(submit_prepare(&request->api->engine->scheduler, job));
    if (!job->is_detached)
        return finish(request);
    job->deadline.time = request->head.began + request->api->jobs->limits.timeout;
    request_shorten_deadline(request, &request->common[COMMON_TIMEOUT]);
    return jobs_start(request, finish_detached, jobs_announce);
}
