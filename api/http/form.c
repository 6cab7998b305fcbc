#include "api/http/form.h"

#include "api/http/uploads.h"
#include "api/json/build.h"
#include "api/json/fields.h"
#include "core/util.h"

#include <string.h>

enum { LONGEST_PARAMETER = 4096 };

static bool is_named(const struct form_part *part, const char *const *names)
{
    return names && field_index(part->name, names) >= 0;
}

static enum status keep_bytes(void *rope, const char *data, int64_t size)
{
    return rope_append(rope, data, size, max_i64(size, 4 * ((struct rope *)rope)->size));
}

/* A parameter such as 1,2 must not be taken for a table. */
static bool may_be_file(const struct request *request, const struct form_part *part)
{
    const struct route *route = request->match.route;

    if (route->takes_file)
        return true;
    if (is_named(part, route->code_parts) || is_named(part, request_param_names(request).names))
        return false;
    return request->match.op ? is_named(part, request_member_names(request).names)
                             : route->takes_arguments ||
                                   (route->parts_are_inputs && !is_named(part, route->members));
}

static enum status in_part(const struct request *request, const struct form_part *part,
                           enum status status)
{
    if (status != STATUS_OK && request->files.tables > 0 && strchr(error_last()->detail, '='))
        (void)FAIL(status, "%.480s (options go in the query string)", error_last()->detail);
    return request->match.route->takes_file ? status : error_within(part->name, status);
}

static enum status begin_part(void *target, struct form_part *part)
{
    struct request *request = target;

    for (int i = 0; i < TABLE_PARAM_COUNT && request->match.op; i++)
        if (strcmp(part->name, table_params[i].name) == 0)
            return FAIL_AT(STATUS_INVALID_ARGUMENT, part->name,
                           "give %s in the query string, since a table is read as it arrives",
                           part->name);
    TRY(arena_rope(&request->job->arena, &part->bytes));
    if (!may_be_file(request, part))
        return STATUS_OK;
    request->files.part = request->match.route->takes_file ? NULL : part->name;
    return file_reader_new(
        &request->files,
        (struct file_source){media_is_table(part->declared) ? part->declared : MEDIA_FORM_JSON,
                             .depth = request->body_reader.gzip != NULL,
                             .json = {keep_bytes, part->bytes}},
        &part->file);
}

static enum status feed_part(void *request, struct form_part *part, const char *data, int64_t size)
{
    return part->file ? in_part(request, part, file_reader_feed(part->file, data, size))
                      : keep_bytes(part->bytes, data, size);
}

static enum status end_part(void *request, struct form_part *part)
{
    return part->file ? in_part(request, part, file_reader_finish(part->file, &part->members))
                      : STATUS_OK;
}

enum status form_begin(struct request *request, const char *content_type)
{
    return multipart_new(&request->job->arena, content_type,
                         (struct form_receiver){begin_part, feed_part, end_part, request},
                         &request->body_reader.multipart);
}

static char first_byte(const struct form_part *part)
{
    struct rope_reader reader = rope_begin(part->bytes);
    char first = 0;

    rope_read(&reader, &first, 1);
    return first;
}

static enum status add_parameter(struct request *request, const struct form_part *part)
{
    struct rope_reader reader = rope_begin(part->bytes);
    struct query *query = &request->head.query;
    int64_t size = part->bytes->size;
    char *text;

    if (query_index(query, part->name) >= 0)
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "%s is in both the body and the query string; give it once", part->name);
    if (size > LONGEST_PARAMETER || query->count == MAX_QUERY)
        return FAIL(STATUS_INVALID_ARGUMENT, "a request takes %d parameters of up to %d bytes",
                    MAX_QUERY, LONGEST_PARAMETER);
    TRY(arena_allocate(&request->job->arena, size + 1, &text));
    rope_read(&reader, text, size);
    if ((int64_t)strlen(text) < size)
        return FAIL(STATUS_INVALID_ARGUMENT, "%s is a parameter, and holds binary data",
                    part->name);
    query->names[query->count] = part->name;
    query->values[query->count++] = text;
    query->from_parts++;
    return STATUS_OK;
}

static enum status read_json(struct request *request, const struct form_part *part, json_t **json)
{
    TRY(scanner_feed_rope(&request->source.scanner, rope_begin(part->bytes)));
    rope_release(part->bytes);
    return scanner_finish(&request->source.scanner, json);
}

static enum status read_value(struct request *request, const struct form_part *part, json_t **json)
{
    if (part->members)
        return uploads_attach(request, part->members, json);

    enum status status = read_json(request, part, json);

    if (status != STATUS_MALFORMED_BODY)
        return status;
    return FAIL(status,
                "the part '%s' is not a file of numbers, nor JSON (%.250s); curl sends a file for "
                "-F %.20s=@FILE",
                part->name, error_last()->detail, part->name);
}

static enum status add_member(struct request *request, json_t *object, const struct form_part *part)
{
    struct input *code;
    json_t *value;

    if (is_named(part, request->match.route->code_parts)) {
        TRY(arena_allocate(&request->job->arena, sizeof *code, &code));
        code->bytes = part->bytes;
        TRY(scanner_attach(&request->source.scanner, code, &value));
    } else {
        TRY(read_value(request, part, &value));
    }
    return set_member(object, part->name, value);
}

/* In a program, a part that is not a known field becomes an input of that name. */
static enum status add_program_input(struct request *request, const struct form_part *part)
{
    if (!field_get(request->body, "inputs"))
        TRY(set_member(request->body, "inputs", json_object()));

    json_t *inputs = field_get(request->body, "inputs");

    if (!json_is_object(inputs) || json_object_get(inputs, part->name))
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "'%s' is a part, so inputs must be an object without that name", part->name);
    return add_member(request, inputs, part);
}

enum status form_finish(struct request *request)
{
    const struct multipart *multipart = request->body_reader.multipart;

    TRY(multipart_finish(multipart));
    if (request->match.route->takes_file && multipart->count != 1)
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "the body has %d parts, and this route takes one tensor or file",
                    multipart->count);
    if (request->match.route->takes_file)
        return read_value(request, multipart->first, &request->body);

    struct names params = request_param_names(request), members = request_member_names(request);
    bool is_program = request->match.route->parts_are_inputs;

    request->body = json_object();
    TRY(error_unless_allocated(request->body));
    for (const struct form_part *part = multipart->first; part; part = part->next) {
        bool is_map = strcmp(part->name, "store") == 0 && first_byte(part) == '{';

        if (is_map || is_named(part, members.names) ||
            (request->match.route->takes_arguments && !is_named(part, params.names)))
            TRY(error_within(part->name, add_member(request, request->body, part)));
        else if (is_named(part, params.names))
            TRY(error_within(part->name, add_parameter(request, part)));
        else if (!is_program) /* request_read_params will report that the name is unknown */
            TRY(set_member(request->body, part->name, json_null()));
    }
    for (const struct form_part *part = multipart->first; part && is_program; part = part->next)
        if (!is_named(part, members.names) && !is_named(part, params.names))
            TRY(error_within(part->name, add_program_input(request, part)));
    return STATUS_OK;
}
