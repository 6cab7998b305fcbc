#include "api/run.h"

#include "api/lists.h"
#include "api/tensor_read.h"

#include <inttypes.h>
#include <math.h>

static const char *const encodings[] = {"base64", "list", NULL};
static const char *const priorities[] = {"normal", "high", NULL};
static const char *const precisions[] = {"highest", "tf32", NULL};

const struct param common_params[COMMON_COUNT] = {
    [COMMON_ENCODING] = {"encoding", PARAM_CHOICE,
                         "The form of the outputs; by default list if every input was a list",
                         .choices = encodings, .no_default = true},
    [COMMON_ORDER] = {"order", PARAM_CHOICE, "The layout of base64 outputs: by rows or by columns",
                      .choices = order_names},
    [COMMON_DEVICE] = {"device", PARAM_INTEGER, "The device to run on; by default the least busy",
                       .max = MAX_DEVICES - 1, .no_default = true},
    [COMMON_PRIORITY] = {"priority", PARAM_CHOICE,
                         "The place in the queue, and the CUDA stream's priority",
                         .choices = priorities},
    [COMMON_TIMEOUT] = {"timeout_ms", PARAM_INTEGER,
                        "Shortens the server's deadline, counted from the request's start",
                        .min = 1, .max = INT32_MAX, .no_default = true},
    [COMMON_PRECISION] = {"precision", PARAM_CHOICE,
                          "tf32 lets a GPU round float32 factors of products to 11 bits",
                          .choices = precisions},
};

static enum status apply_common(struct request *request, const struct param_value *common)
{
    struct job *job = request->job;
    int devices = request->api->engine->device_count;

    if (common[COMMON_DEVICE].given && common[COMMON_DEVICE].integer >= devices)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "device",
                       "device is %" PRId64 ", and this server has devices 0 to %d",
                       common[COMMON_DEVICE].integer, devices - 1);
    if (common[COMMON_DEVICE].given)
        job->device = (int)common[COMMON_DEVICE].integer;
    if (common[COMMON_TIMEOUT].given)
        job->deadline =
            fmin(job->deadline, request->started + (double)common[COMMON_TIMEOUT].integer / 1000);
    job->high_priority = common[COMMON_PRIORITY].integer == PRIORITY_HIGH;
    return STATUS_OK;
}

/* Lists are written out before they are sent, so their text is charged before the run. */
static enum status reserve_lists(struct job *job)
{
    int64_t values = 0;

    for (int i = 0; i < job->output_count && values <= MAX_JSON_VALUES; i++)
        values += lists_value_count(&job->slots[job->outputs[i].slot].tensor);
    if (values > MAX_JSON_VALUES)
        return FAIL(STATUS_TOO_LARGE,
                    "as lists the reply would hold more than %d JSON values; ask for \"encoding\": "
                    "\"base64\"",
                    MAX_JSON_VALUES);
    /* Twice, because the text is copied as it grows. */
    return account_charge(&job->account, 2 * values * LIST_VALUE_BYTES);
}

static enum status write_tensor(struct request *request, const struct output *output, bool as_list)
{
    struct job *job = request->job;
    const struct tensor *tensor = &job->slots[output->slot].tensor;
    FILE *out = request->reply.out;

    fprintf(out, "{\"dtype\": \"%s\", \"shape\": %s, %s\"data\": ", dtype_names[tensor->dtype],
            tensor_shape_text(tensor).text, job->order == ORDER_F ? "\"order\": \"F\", " : "");
    if (as_list) {
        lists_write(out, tensor, output->bytes);
    } else {
        fputc('"', out);
        TRY(reply_splice(&request->reply, job, output->bytes));
        fputc('"', out);
    }
    fputc('}', out);
    return STATUS_OK;
}

/* Warnings are our own words, with nothing in them that JSON would need to escape. */
static void write_meta(const struct request *request, const double seconds[PHASE_SEND])
{
    const struct notes *notes = &request->job->notes;
    FILE *out = request->reply.out;

    fprintf(out, "{\"backend\": \"%s\", \"device\": %d, ", request->api->engine->backend->name,
            request->job->device);
    if (notes->has_rcond)
        fprintf(out, "\"rcond\": %.6g, ", notes->rcond);
    fputs("\"warnings\": [", out);
    for (int i = 0; i < notes->warning_count; i++)
        fprintf(out, "%s{\"code\": \"%s\", \"detail\": \"%s\"}", i ? ", " : "",
                notes->warnings[i].code, notes->warnings[i].detail);
    fputs("], \"timing_ms\": {", out);
    for (int phase = 0; phase < PHASE_SEND; phase++)
        fprintf(out, "%s\"%s\": %.3f", phase ? ", " : "", phase_names[phase], seconds[phase] * 1e3);
    fputs("}}", out);
}

static enum status write_reply(struct request *request, bool as_list)
{
    const struct job *job = request->job;
    struct reply *reply = &request->reply;
    double seconds[PHASE_SEND] = {
        [PHASE_RECEIVE] = request->received - request->started,
        [PHASE_QUEUE] = job->queue_seconds,
        [PHASE_TO_DEVICE] = job->seconds_to[MARK_UPLOADED],
        [PHASE_COMPUTE] = job->seconds_to[MARK_COMPUTED],
        [PHASE_TO_HOST] = job->seconds_to[MARK_DOWNLOADED],
    };

    request->ran = true;
    counters_run(&request->api->engine->counters, seconds);
    TRY(reply_open(reply, 200, MEDIA_JSON));
    fputc('{', reply->out);
    for (int i = 0; i < job->output_count; i++) {
        fprintf(reply->out, "\"%s\": ", job->outputs[i].name);
        TRY(write_tensor(request, &job->outputs[i], as_list));
        fputs(", ", reply->out);
    }
    fputs("\"meta\": ", reply->out);
    write_meta(request, seconds);
    fputs("}\n", reply->out);
    return reply_close(reply);
}

enum status run_and_reply(struct request *request, const struct param_value common[COMMON_COUNT])
{
    bool as_list = common[COMMON_ENCODING].given ? common[COMMON_ENCODING].integer == ENCODING_LIST
                                                 : !request->has_binary_input;

    scanner_release(&request->scanner);
    TRY(apply_common(request, common));
    if (as_list)
        TRY(reserve_lists(request->job));
    else
        request->job->order = common[COMMON_ORDER].integer;
    TRY(engine_run(request->api->engine, request->job, request->head.watch));
    return write_reply(request, as_list);
}
