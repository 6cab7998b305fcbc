#include "api/routes/outputs.h"

#include "api/json/lists.h"
#include "api/json/text.h"
#include "api/routes/downloads.h"
#include "core/util.h"
#include "formats/number.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* An output takes at most this much of a reply, besides its name and its data. */
enum { OUTPUT_BYTES = 512 };

enum status outputs_check_name(const char *name)
{
    if (strcmp(name, "meta") != 0)
        return STATUS_OK;
    return FAIL(STATUS_INVALID_ARGUMENT,
                "the reply has a meta of its own; give this output another name");
}

static int64_t values_in(const struct tensor *tensor)
{
    if (!tensor->sparse)
        return lists_value_count(tensor);
    return tensor->shape[0] + 1 + tensor->entries * (dtype_is_complex(tensor->dtype) ? 4 : 2);
}

enum status outputs_reserve(const struct request *request)
{
    struct job *job = request->job;
    int64_t values = 0, names = 0;

    for (int i = 0; i < job_program(job)->output_count && values <= MAX_JSON_VALUES; i++)
        if (request->replies_in_lists && !job->invocation.results[i].change)
            values += values_in(&job->invocation.results[i].tensor);
    if (values > MAX_JSON_VALUES)
        return FAIL(STATUS_TOO_LARGE,
                    "as lists the reply would hold more than %d JSON values; ask for \"encoding\": "
                    "\"base64\"",
                    MAX_JSON_VALUES);
    /* JSON takes up to 6 characters for one. */
    for (const struct member *member = request->members; member; member = member->next)
        for (const char **name = member->columns; name && *name; name++)
            names += 6 * (int64_t)strlen(*name) + 4;
    /* The charge is doubled because the text is copied as it grows. */
    return allocator_charge(job->arena.allocator,
                            2 * (names + values * NUMBER_TEXT_BYTES +
                                 (int64_t)job_program(job)->output_count * OUTPUT_BYTES));
}

static void write_description(FILE *out, const struct tensor *tensor)
{
    fputs("\"dtype\": \"", out);
    fputs(dtype_names[tensor->dtype], out);
    fputs("\", \"shape\": ", out);
    fputs(tensor_shape_text(tensor).text, out);
    if (tensor->sparse)
        fputs(", \"format\": \"csr\"", out);
}

void outputs_begin_reference(FILE *out, const char *name, const struct tensor *tensor)
{
    fputs("{\"ref\": ", out);
    text_write_json(out, name);
    fputs(", ", out);
    write_description(out, tensor);
}

static void write_layout(const struct request *request, const struct tensor *tensor)
{
    write_description(request->reply.out, tensor);
    if (request->job->invocation.order == ORDER_F)
        fputs(", \"order\": \"F\"", request->reply.out);
}

/* Writes the JSON members of a dense tensor whose bytes begin at `start`. */
static enum status write_dense(struct request *request, const struct tensor *tensor,
                               const struct rope *rope, int64_t start)
{
    struct reply *reply = &request->reply;
    int64_t size = tensor_bytes(tensor), offset;
    struct rope_reader bytes = rope_range(rope, start, size);

    write_layout(request, tensor);
    if (reply->framed) {
        TRY(reply_attach(reply, bytes, size, &offset));
        fprintf(reply->out, ", \"offset\": %" PRId64, offset);
    } else if (request->replies_in_lists) {
        fputs(", \"data\": ", reply->out);
        TRY(lists_write(&request->job->arena, reply->out, tensor, bytes));
    } else {
        fputs(", \"data\": \"", reply->out);
        TRY(reply_splice(reply, bytes, size));
        fputc('"', reply->out);
    }
    return STATUS_OK;
}

static enum status write_sparse(struct request *request, const struct tensor *tensor,
                                const struct rope *rope)
{
    struct csr_layout at = tensor_csr_layout(tensor);
    const struct {
        const char *name;
        enum dtype dtype;
        int64_t length, start;
    } parts[] = {
        {"indptr", DTYPE_INT64, tensor->shape[0] + 1, at.starts},
        {"indices", DTYPE_INT64, tensor->entries, at.indices},
        {"values", tensor->dtype, tensor->entries, 0},
    };

    write_description(request->reply.out, tensor);
    for (int i = 0; i < COUNT_OF(parts); i++) {
        struct tensor part = {parts[i].dtype, 1, .shape = {parts[i].length}};

        fprintf(request->reply.out, ", \"%s\": {", parts[i].name);
        TRY(write_dense(request, &part, rope, parts[i].start));
        fputc('}', request->reply.out);
    }
    return STATUS_OK;
}

/* An output that finds no room in a blob is sent in the reply after all. */
static bool moves_to_blob(struct request *request, const struct result *output, struct blob_id *id)
{
    return request->blob_bytes > 0 && !output->tensor.sparse &&
           output->bytes->size >= request->blob_bytes &&
           blob_adopt(request->source.blobs, request->scope, output->bytes, id) == STATUS_OK;
}

static enum status write_output(struct request *request, const struct result *output)
{
    const struct tensor *tensor = &output->tensor;
    FILE *out = request->reply.out;
    struct blob_id id;

    if (output->change) {
        outputs_begin_reference(out, output->change->name, tensor);
    } else if (moves_to_blob(request, output, &id)) {
        fputc('{', out);
        write_layout(request, tensor);
        fprintf(out, ", \"blob\": \"%s\"", id.text);
    } else {
        fputc('{', out);
        TRY(tensor->sparse ? write_sparse(request, tensor, output->bytes)
                           : write_dense(request, tensor, output->bytes, 0));
    }
    fputc('}', out);
    return STATUS_OK;
}

static void write_warning(const struct request *request, const struct warning *warning)
{
    FILE *out = request->reply.out;

    fputs("{\"code\": ", out);
    text_write_json(out, warning->code);
    fputs(", \"detail\": ", out);
    text_write_json(out, warning->detail);
    if (request->is_program && warning->step >= 0)
        fprintf(out, ", \"step\": %d", warning->step);
    fputc('}', out);
}

static void write_warnings(const struct request *request)
{
    const struct notes *notes = &request->job->invocation.notes;

    fputs("\"warnings\": [", request->reply.out);
    for (int i = 0; i < notes->warning_count; i++) {
        fputs(i ? ", " : "", request->reply.out);
        write_warning(request, &notes->warnings[i]);
    }
    fputc(']', request->reply.out);
}

/* Every reply has these, so they avoid printf, which would be a tenth of a small request's work. */
static void write_timing(FILE *out, enum phase phase, double seconds)
{
    int64_t microseconds = llround(fmax(seconds, 0) * 1e6);
    char text[64], *end = stpcpy(stpcpy(text, phase ? ", \"" : "\""), phase_names[phase]);

    end = write_decimal(stpcpy(end, "\": "), microseconds / 1000);
    write_decimal(end, 1000 + microseconds % 1000); /* the point replaces the leading 1 */
    *end = '.';
    fputs(text, out);
}

static void write_meta(const struct request *request)
{
    static const char *const factorizations[] = {NULL, "reused", "refactored", "computed"};
    const struct notes *notes = &request->job->invocation.notes;
    FILE *out = request->reply.out;
    char device[24];

    write_decimal(device, request->job->device);
    fputs("{\"backend\": \"", out);
    fputs(request->api->engine->backend->name, out);
    fputs("\", \"device\": ", out);
    fputs(device, out);
    fputs(", ", out);
    if (notes->has_rcond && isfinite(notes->rcond))
        fprintf(out, "\"rcond\": %.6g, ", notes->rcond);
    if (notes->factorization != FACTORIZATION_NONE)
        fprintf(out, "\"factorization\": \"%s\", ", factorizations[notes->factorization]);
    if (request->job->batch.size > 0)
        fprintf(out, "\"batch_size\": %d, ", request->job->batch.size);
    if (notes->graph_passes > 0)
        fprintf(out, "\"graph_passes\": %" PRId64 ", ", notes->graph_passes);
    if (notes->approximate)
        fputs("\"approximate\": true, ", out);
    if (notes->method) {
        fputs("\"method\": ", out);
        text_write_json(out, notes->method);
        fputs(", ", out);
    }
    if (notes->library)
        fprintf(out, "\"library\": \"%s\", ", notes->library);
    if (notes->geometry.block[0] > 0)
        fprintf(out, "\"launch\": {\"grid\": %s, \"block\": %s, \"shared_bytes\": %" PRId64 "}, ",
                shape_text(3, notes->geometry.grid).text, shape_text(3, notes->geometry.block).text,
                notes->geometry.shared_bytes);
    write_warnings(request);
    fputs(", \"timing_ms\": {", out);
    for (int phase = 0; phase < PHASE_SEND; phase++)
        write_timing(out, phase, request->phase_seconds[phase]);
    fputs("}}", out);
}

enum status outputs_write_all(struct request *request)
{
    const struct job *job = request->job;
    FILE *out = request->reply.out;

    fputc('{', out);
    for (int i = 0; i < job_program(job)->output_count; i++) {
        text_write_json(out, job_program(job)->outputs[i].name);
        fputs(": ", out);
        TRY(write_output(request, &job->invocation.results[i]));
        fputs(", ", out);
    }
    fputs("\"meta\": ", out);
    write_meta(request);
    fputc('}', out);
    return STATUS_OK;
}

void outputs_warn(struct request *request)
{
    struct notes *notes = &request->job->invocation.notes;
    char *codes = request->warning_codes;

    for (const struct file_warning *warning = request->files.warnings;
         warning && notes->warning_count < MAX_WARNINGS; warning = warning->next) {
        notes_warn(notes, warning->code, "%s", warning->detail);
        notes->warnings[notes->warning_count - 1].step = -1;
    }
    for (int i = 0; i < notes->warning_count; i++) {
        size_t length = strlen(codes);
        int first = 0;

        while (strcmp(notes->warnings[first].code, notes->warnings[i].code) != 0)
            first++;
        if (first == i)
            snprintf(codes + length, sizeof request->warning_codes - length, "%s%s",
                     length ? ", " : "", notes->warnings[i].code);
    }
    if (*codes)
        reply_header(&request->reply, "Linalgd-Warnings", codes);
}

static void write_columns(FILE *out, const struct member *member)
{
    if (!member || !member->columns)
        return;
    fputs(", \"columns\": [", out);
    for (int64_t i = 0; member->columns[i]; i++) {
        fputs(i ? ", " : "", out);
        text_write_json(out, member->columns[i]);
    }
    fputc(']', out);
}

/* Describes the tensors that a PUT or a PATCH has stored: one, or for an archive a listing. */
static void write_stored(const struct request *request)
{
    const struct job *job = request->job;
    const struct member *member = request->members;
    bool lists = request->match.route->takes_archive;
    FILE *out = request->reply.out;

    fputs(lists ? "{\"tensors\": [" : "", out);
    for (int i = 0; i < job_program(job)->output_count; i++) {
        const struct result *output = &job->invocation.results[i];

        fputs(i ? ", " : "", out);
        outputs_begin_reference(out, output->change->name, &output->tensor);
        write_columns(out, member);
        if (lists)
            fprintf(out, ", \"bytes\": %" PRId64 ", \"location\": \"device\"}",
                    tensor_bytes(&output->tensor));
        member = member ? member->next : NULL;
    }
    fputs(lists ? "]" : "", out);
    if (request->files.warnings) {
        fputs(", ", out);
        write_warnings(request);
    }
    fputc('}', out);
}

enum status outputs_reply(struct request *request)
{
    const struct route *route = request->match.route; /* NULL for a detached job */
    bool is_file = media_is_file(request->reply_form);

    TRY(request_open_reply(request));
    if (is_file || request->files.warnings)
        outputs_warn(request);
    if (is_file)
        TRY(downloads_write(request));
    else if (route && route->takes_file)
        write_stored(request);
    else
        TRY(request->match.tensor ? write_output(request, request->job->invocation.results)
                                  : outputs_write_all(request));
    return reply_close(&request->reply);
}
