#include "api/api.h"

#include "api/http/access.h"
#include "api/http/body.h"
#include "api/http/problem.h"
#include "api/jobs/routes.h"
#include "api/routes/table.h"
#include "core/util.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

/* An early reply closes the connection, so up to this much of a refused body is read first. */
#define MAX_DISCARDED_BYTES (64 * KIB)

/* A nearby client sends its next request within these times: later after a longer wait. */
#define MIN_POLL_SECONDS 0.4e-3
#define MAX_POLL_SECONDS 1e-3

void api_init(struct api *api, struct jobs *jobs, int64_t max_body, double timeout)
{
    uint64_t instance = 0;

    json_object_seed(0);
    *api = (struct api){.routes = routes,
                        .jobs = jobs,
                        .max_body = max_body,
                        .timeout = timeout,
                        .started = time(NULL)};
    if (getentropy(&instance, sizeof instance) != 0)
        instance = (uint64_t)(clock_now() * 1e9);
    snprintf(api->instance, sizeof api->instance, "%016" PRIx64, instance);
}

static void choose_id(struct request *request)
{
    const char *given = request_header(request, "X-Request-Id");
    size_t length = 0;

    while (given && given[length] >= ' ' && given[length] <= '~')
        length++;
    if (length > 0 && length < sizeof request->id && !given[length])
        memcpy(request->id, given, length);
    else
        write_decimal(stpcpy(mempcpy(request->id, request->api->instance, 8), "-"),
                      ++request->api->request_count);
}

static enum status check_body_size(const struct request *request, uint64_t bytes)
{
    if (bytes <= (uint64_t)request->api->max_body)
        return STATUS_OK;
    return FAIL(STATUS_TOO_LARGE,
                "the body has at least %" PRIu64 " bytes, and the limit is %" PRId64
                " (--max-body)",
                bytes, request->api->max_body);
}

static uint64_t declared_length(const struct request *request)
{
    const char *length = request_header(request, "Content-Length");

    return length ? strtoull(length, NULL, 10) : 0;
}

static enum status choose_reply(struct request *request)
{
    const char *accept = request_header(request, "Accept");
    bool gives_files = request->match.route->gives_files;
    double json = media_preference(accept, MEDIA_FORM_JSON);
    double frame = media_preference(accept, MEDIA_FORM_FRAME);
    bool framed = media_of_body(request_header(request, "Content-Type")) == MEDIA_FORM_FRAME;

    request->reply_form =
        (json == frame ? framed : frame > json) ? MEDIA_FORM_FRAME : MEDIA_FORM_JSON;
    for (enum media form = 0; form <= (gives_files ? MEDIA_FORM_NPZ : MEDIA_FORM_FRAME); form++)
        if (media_preference(accept, form) > 0)
            return STATUS_OK;
    return FAIL(
        STATUS_NOT_ACCEPTABLE,
        "Accept is '%.80s', and this route answers in " MEDIA_JSON "%s or " MEDIA_FRAME, accept,
        gives_files ? ", " MEDIA_NPY ", " MEDIA_NPZ ", " MEDIA_CSV ", " MEDIA_MATRIX_MARKET : "");
}

static enum status read_names(struct request *request)
{
    const char *space = request_header(request, "Linalgd-Namespace");

    request->scope =
        (struct scope){.owner = request->caller.name, .space = space ? space : "default"};
    TRY(name_check(request->scope.space, "the Linalgd-Namespace header"));
    if (request->match.blob)
        return name_check(request->match.blob, "the blob's id");
    if (request->match.program)
        return name_check(request->match.program, "the program's name");
    return request->match.tensor ? name_check(request->match.tensor, "the tensor's name")
                                 : STATUS_OK;
}

static enum status check_port(const struct request *request)
{
    const struct route *route = request->match.route;

    if (request->head.on_probe_port && !route->probe)
        return FAIL(STATUS_NOT_FOUND, "this is the port of --probe-listen, which serves only "
                                      "/healthz, /readyz and /metrics");
    if (!request->head.on_probe_port && route->probe == PROBE_ONLY &&
        request->api->access.has_probe_port)
        return FAIL(STATUS_NOT_FOUND, "%s is served on the port of --probe-listen", route->path);
    /* The status page and preflights come with no key, and an admin needs them most just now. */
    if (request->head.past_limit && !route->probe &&
        !(route->audience == FOR_ANYONE && request->api->access.identify))
        return FAIL(STATUS_OVERLOADED, "the server has as many connections as it takes "
                                       "(--max-connections); try again shortly");
    return STATUS_OK;
}

static enum status find_owner(struct request *request)
{
    struct request_head *head = &request->head;

    TRY(owners_get(&request->api->engine->host.owners, request->caller.name, &request->owner));
    if (head->claim)
        head->past_limit = !head->claim(head->watch.client, request->owner);
    return STATUS_OK;
}

/* A drain lets a transfer in parts finish, which is one call to its client, and jobs be fetched. */
static bool is_served(const struct request *request)
{
    const struct api *api = request->api;

    if (api->state != API_CLOSED)
        return api->state != API_WARMING;
    return request->match.route->is_about_jobs ||
           blobs_are_active(&api->engine->blobs, &request->scope);
}

static enum status admit(struct request *request)
{
    struct api *api = request->api;
    struct error unrouted = {0};

    /* A routing error waits until the caller is authorised. Those checks may overwrite it. */
    if (routes_match(request->head.method, request->head.path, &request->match) != STATUS_OK)
        unrouted = *error_last();
    if (request->head.ambiguity)
        return FAIL(STATUS_MALFORMED_BODY, "%s", request->head.ambiguity);
    TRY(access_check_host(request));
    TRY(access_check_origin(request));
    if (!request->head.on_probe_port)
        TRY(access_identify(request));
    if (*request->caller.name)
        TRY(find_owner(request));
    TRY(check_body_size(request, declared_length(request)));
    if (!request->match.route)
        return (*error_last() = unrouted).status;
    TRY(check_port(request));
    if (!request->match.route->does_work)
        return STATUS_OK;

    request->declared_length = (int64_t)declared_length(request);
    TRY(request->match.route->has_fixed_form ? STATUS_OK : choose_reply(request));
    TRY(read_names(request));
    if (request->match.route->uses_store || request->match.route->audience == FOR_MODULES)
        TRY(access_require_home(request));
    if (!is_served(request))
        return FAIL(STATUS_NOT_READY, "the server is %s",
                    api->state == API_WARMING ? "warming up" : "shutting down");
    request->job = job_new(&api->engine->host, request->owner, request->head.began + api->timeout);
    TRY(error_unless_allocated(request->job));
    request->job->account.is_pageable = jobs_are_preferred(request);
    scanner_init(&request->source.scanner, &request->job->arena);
    request->source.blobs = &api->engine->blobs;
    request->source.scope = request->scope;
    request->job->arena.device_bytes = scheduler_device_limit(&api->engine->scheduler, ANY_DEVICE);
    return request->match.route->body_schema ? body_begin(request) : STATUS_OK;
}

static void set_delays_shutdown(struct request *request, bool delays)
{
    if (delays != request->delays_shutdown)
        request->api->delaying_shutdown += delays ? 1 : -1;
    request->delays_shutdown = delays;
}

struct request *request_begin(struct api *api, const struct request_head *head)
{
    struct request *request = calloc(1, sizeof *request);

    if (!request)
        return NULL;
    api->in_flight++;
    request->api = api;
    set_delays_shutdown(request, true);
    request->head = *head;
    memccpy(request->method, head->method, '\0', sizeof request->method - 1);
    memccpy(request->path, head->path, '\0', sizeof request->path - 1);
    choose_id(request);
    request_record_failure(request, admit(request));
    set_delays_shutdown(request, request->job != NULL);
    return request;
}

bool request_refuses_body(const struct request *request)
{
    enum status status = request->error.status;

    if (status == STATUS_OK)
        return false;
    if (request->head.ambiguity || request_header(request, "Transfer-Encoding"))
        return true;

    uint64_t left = declared_length(request) - (uint64_t)request->bytes_received;

    return left > MAX_DISCARDED_BYTES ||
           (left > 0 && (status == STATUS_TOO_LARGE || status == STATUS_UNAUTHENTICATED ||
                         status == STATUS_FORBIDDEN || status == STATUS_NOT_READY ||
                         status == STATUS_DEADLINE_EXCEEDED || request_header(request, "Expect")));
}

static enum status take_body(struct request *request, const char *data, int64_t size)
{
    TRY(check_body_size(request, (uint64_t)request->bytes_received));
    if (!request->match.route->body_schema)
        return STATUS_OK;
    TRY(deadline_check(&request->job->deadline));
    return body_feed(request, data, size);
}

void request_feed(struct request *request, const char *data, int64_t size)
{
    request->bytes_received += size;
    if (request->error.status == STATUS_OK)
        request_record_failure(request, take_body(request, data, size));
    set_delays_shutdown(request, request->job != NULL);
}

static enum status handle(struct request *request)
{
    if (request->match.route->body_schema)
        TRY(body_finish(request));
    request->received = clock_now();
    return request->match.route->handle(request);
}

static void record_metrics(struct request *request, int status)
{
    request->answered = clock_now();
    counters_request(&request->api->engine->counters, request->match.name, status,
                     request->answered - request->head.began, request->bytes_received);
}

const struct reply_head *request_answer(struct request *request)
{
    struct reply *reply = &request->reply;

    set_delays_shutdown(request, true);
    if (request->error.status == STATUS_OK)
        request_record_failure(request, handle(request));
    if (request->error.status != STATUS_OK &&
        problem_reply(reply, &request->error, request->log) != STATUS_OK)
        return NULL;
    if (request->error.status == STATUS_METHOD_NOT_ALLOWED)
        reply_header(reply, "Allow", request->match.allowed);
    access_add_headers(request);
    /* A draining server closes connections, so that clients move to another replica. */
    reply->head.closes = request->head.past_limit || request->api->state >= API_DRAINING;
    reply_header(reply, "X-Request-Id", request->id);
    reply_header(reply, "Linalgd-Instance", request->api->instance);
    record_metrics(request, reply->head.status);
    return &reply->head;
}

int64_t request_read_reply(struct request *request, char *buffer, int64_t size)
{
    return reply_read(&request->reply, buffer, size);
}

double request_poll_seconds(const struct request *request)
{
    const struct api *api = request->api;

    if (!request->ran || !api->engine->scheduler.polls || api->in_flight > 1)
        return 0;
    return fmin(MAX_POLL_SECONDS, MIN_POLL_SECONDS + request->answered - request->head.began);
}

void request_end(struct request *request, enum status ending,
                 void (*log)(const struct request_record *record))
{
    struct api *api = request->api;
    enum status status = request->error.status == STATUS_OK ? ending : request->error.status;
    bool delivered = ending == STATUS_OK;

    struct request_record record = {
        .id = request->id,
        .method = request->method,
        .path = request->path,
        .caller = api->access.identify ? request->caller.name : "",
        .status = status ? problem_kinds[status].http_status : request->reply.head.status,
        .code = problem_kinds[status].code,
        .seconds = clock_now() - request->head.began,
        .bytes_received = request->bytes_received,
        .bytes_sent =
            delivered && strcmp(request->method, "HEAD") != 0 ? request->reply.head.length : 0,
    };

    if (!request->answered)
        record_metrics(request, record.status);
    counters_sent(&api->engine->counters, record.bytes_sent,
                  request->ran && delivered ? clock_now() - request->answered : -1);
    if (log)
        log(&record);
    reply_release(&request->reply);
    jobs_release(request);
    json_decref(request->log);
    request_release_work(request);
    set_delays_shutdown(request, false);
    free(request);
    api->in_flight--;
}
