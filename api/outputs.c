#include "api/outputs.h"

#include "api/lists.h"

#include <inttypes.h>

/* The most that an output takes of a reply besides its name and its data. */
enum { OUTPUT_BYTES = 512 };

enum status outputs_reserve(const struct request *request)
{
    struct job *job = request->job;
    int64_t values = 0;

    for (int i = 0; i < job->output_count && values <= MAX_JSON_VALUES; i++)
        if (request->replies_in_lists && !job->outputs[i].change)
            values += lists_value_count(&job->slots[job->outputs[i].slot].tensor);
    if (values > MAX_JSON_VALUES)
        return FAIL(STATUS_TOO_LARGE,
                    "as lists the reply would hold more than %d JSON values; ask for \"encoding\": "
                    "\"base64\"",
                    MAX_JSON_VALUES);
    /* Twice, because the text is copied as it grows. */
    return account_charge(
        &job->account, 2 * (values * LIST_VALUE_BYTES + (int64_t)job->output_count * OUTPUT_BYTES));
}

static void write_description(FILE *out, const struct tensor *tensor)
{
    fprintf(out, "\"dtype\": \"%s\", \"shape\": %s", dtype_names[tensor->dtype],
            tensor_shape_text(tensor).text);
}

void outputs_begin_reference(FILE *out, const char *name, const struct tensor *tensor)
{
    fprintf(out, "{\"ref\": \"%s\", ", name);
    write_description(out, tensor);
}

static enum status write_data(struct request *request, const struct tensor *tensor,
                              const struct rope *bytes)
{
    struct reply *reply = &request->reply;
    int64_t offset;

    if (reply->framed) {
        TRY(reply_attach(reply, bytes, &offset));
        fprintf(reply->out, ", \"offset\": %" PRId64, offset);
    } else if (request->replies_in_lists) {
        fputs(", \"data\": ", reply->out);
        lists_write(reply->out, tensor, bytes);
    } else {
        fputs(", \"data\": \"", reply->out);
        TRY(reply_splice(reply, bytes));
        fputc('"', reply->out);
    }
    return STATUS_OK;
}

enum status outputs_write(struct request *request, const struct output *output)
{
    const struct tensor *tensor = &request->job->slots[output->slot].tensor;
    FILE *out = request->reply.out;

    if (output->change) {
        outputs_begin_reference(out, output->change->name, tensor);
    } else {
        fputc('{', out);
        write_description(out, tensor);
        if (request->job->order == ORDER_F)
            fputs(", \"order\": \"F\"", out);
        TRY(write_data(request, tensor, output->bytes));
    }
    fputc('}', out);
    return STATUS_OK;
}

/* Warnings are our own words, with nothing in them that JSON would need to escape. */
static void write_warning(const struct request *request, const struct warning *warning)
{
    FILE *out = request->reply.out;

    fprintf(out, "{\"code\": \"%s\", \"detail\": \"%s\"", warning->code, warning->detail);
    if (request->is_program)
        fprintf(out, ", \"step\": %d", warning->step);
    fputc('}', out);
}

static void write_meta(const struct request *request)
{
    const struct notes *notes = &request->job->notes;
    FILE *out = request->reply.out;

    fprintf(out, "{\"backend\": \"%s\", \"device\": %d, ", request->api->engine->backend->name,
            request->job->device);
    if (notes->has_rcond)
        fprintf(out, "\"rcond\": %.6g, ", notes->rcond);
    if (notes->factored || notes->reused_factors)
        fprintf(out, "\"factorization\": \"%s\", ", notes->factored ? "computed" : "reused");
    fputs("\"warnings\": [", out);
    for (int i = 0; i < notes->warning_count; i++) {
        fputs(i ? ", " : "", out);
        write_warning(request, &notes->warnings[i]);
    }
    fputs("], \"timing_ms\": {", out);
    for (int phase = 0; phase < PHASE_SEND; phase++)
        fprintf(out, "%s\"%s\": %.3f", phase ? ", " : "", phase_names[phase],
                request->phase_seconds[phase] * 1e3);
    fputs("}}", out);
}

/* A program's client chooses the names. */
static enum status write_name(FILE *out, const char *name)
{
    json_t *string = json_string_nocheck(name);
    int failed = json_dumpf(string, out, JSON_ENCODE_ANY);

    json_decref(string);
    return failed ? error_unless_allocated(NULL) : STATUS_OK;
}

enum status outputs_write_all(struct request *request)
{
    const struct job *job = request->job;
    FILE *out = request->reply.out;

    fputc('{', out);
    for (int i = 0; i < job->output_count; i++) {
        TRY(write_name(out, job->outputs[i].name));
        fputs(": ", out);
        TRY(outputs_write(request, &job->outputs[i]));
        fputs(", ", out);
    }
    fputs("\"meta\": ", out);
    write_meta(request);
    fputc('}', out);
    return STATUS_OK;
}
