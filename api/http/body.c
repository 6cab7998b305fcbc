#include "api/http/body.h"

#include "api/http/body_size.h"
#include "api/json/build.h"
#include "api/json/fields.h"
#include "core/util.h"

#include <string.h>

enum { LONGEST_PARAMETER = 4096 };

static enum status check_route_takes_file(const struct request *request, enum media form)
{
    if (!media_is_file(form) || request->match.tensor)
        return STATUS_OK;
    return FAIL(STATUS_UNSUPPORTED_MEDIA_TYPE,
                "%s is one tensor, and this route takes several fields; send files as the parts of "
                "a form, as curl -F a=@FILE does",
                media_types[form]);
}

enum status body_begin(struct request *request)
{
    struct body_reader *reader = &request->body_reader;
    const char *content_type = request_header(request, "Content-Type");

    TRY(request_apply_timeout(request));
    TRY(media_check_encoding(request_header(request, "Content-Encoding")));
    if (request->match.blob) {
        if (request_header(request, "Content-Range"))
            return FAIL(STATUS_INVALID_ARGUMENT,
                        "Content-Range is not read; give the part's place as ?offset=");
        TRY(request_read_params(request));
        return blob_part_begin(request->source.blobs, request->scope, request->match.blob,
                               &request->job->arena, request->params[0].integer,
                               request->declared_length, &reader->part);
    }
    reader->form = media_of_body(content_type);
    reader->identified = reader->form == MEDIA_FORM_FRAME || reader->form == MEDIA_FORM_MULTIPART;
    if (reader->form == MEDIA_FORM_MULTIPART)
        TRY(multipart_new(&request->job->arena, content_type, &reader->multipart));
    TRY(check_route_takes_file(request, reader->form));
    return body_size_check_length(request);
}

static enum status feed_frame(struct request *request, const char *data, int64_t size)
{
    struct frame *frame = &request->source.frame;
    int64_t declared = request->declared_length, start, end;

    TRY(frame_find_json(frame, data, size, declared, &start, &end));
    TRY(scanner_feed(&request->source.scanner, data + start, end - start));
    return end < size
               ? frame_append_raw(frame, &request->job->arena, data + end, size - end, declared)
               : STATUS_OK;
}

static enum status feed_identified(struct request *request, const char *data, int64_t size)
{
    struct body_reader *reader = &request->body_reader;
    int64_t declared = request->declared_length;

    switch (reader->form) {
    case MEDIA_FORM_JSON:
        return scanner_feed(&request->source.scanner, data, size);
    case MEDIA_FORM_FRAME:
        return feed_frame(request, data, size);
    case MEDIA_FORM_MULTIPART:
        return multipart_feed(reader->multipart, data, size);
    default:
        return rope_append(
            reader->file, data, size,
            max_i64(size, declared ? declared - reader->file->size : 4 * reader->file->size));
    }
}

/* The first bytes override the Content-Type, which curl -T omits and curl -d gets wrong. */
static enum status identify(struct request *request)
{
    struct body_reader *reader = &request->body_reader;
    enum media form;

    reader->identified = true;
    TRY(file_identify(reader->head, reader->head_size, &form));
    if (!media_is_file(form) && media_is_file(reader->form))
        return FAIL(STATUS_MALFORMED_BODY, "the body is declared as %s, but does not begin with %s",
                    media_types[reader->form],
                    reader->form == MEDIA_FORM_NPY ? "\\x93NUMPY" : "%%MatrixMarket");
    if (media_is_file(form)) {
        reader->form = form;
        TRY(check_route_takes_file(request, reader->form));
        TRY(arena_rope(&request->job->arena, &reader->file));
    }
    return feed_identified(request, reader->head, reader->head_size);
}

enum status body_feed(struct request *request, const char *data, int64_t size)
{
    struct body_reader *reader = &request->body_reader;

    if (reader->part)
        return blob_part_write(reader->part, data, size);

    int64_t held = reader->identified ? 0 : min_i64(size, FILE_HEAD_BYTES - reader->head_size);

    memcpy(reader->head + reader->head_size, data, (size_t)held);
    reader->head_size += held;
    if (!reader->identified && (reader->head_size == FILE_HEAD_BYTES || *reader->head == '{'))
        TRY(identify(request));
    if (held < size)
        TRY(feed_identified(request, data + held, size - held));
    return body_size_check_progress(request);
}

static enum status attach_file(struct request *request, enum media form, struct rope *file,
                               json_t **placeholder)
{
    struct input *input;

    TRY(arena_allocate(&request->job->arena, sizeof *input, &input));
    TRY(request_apply_timeout(request));
    TRY(file_read(&request->job->arena, form, file, input));
    return scanner_attach(&request->source.scanner, input, placeholder);
}

static bool is_named(const struct form_part *part, const char *const *names)
{
    return names && field_index(part->name, names) >= 0;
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
    enum media form;

    TRY(file_identify_rope(part->bytes, &form));
    if (media_is_file(form))
        return attach_file(request, form, part->bytes, json);

    enum status status = read_json(request, part, json);

    if (status != STATUS_MALFORMED_BODY)
        return status;
    return FAIL(status,
                "the part '%s' is not .npy, Matrix Market or JSON (%.250s); curl sends a file for "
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

static enum status read_form(struct request *request, const struct multipart *multipart)
{
    if (request->match.tensor && multipart->count != 1)
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "the body has %d parts, and this route takes one tensor", multipart->count);
    if (request->match.tensor)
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

enum status body_finish(struct request *request)
{
    struct body_reader *reader = &request->body_reader;

    if (reader->part)
        return STATUS_OK;
    if (request->match.route->takes_arguments && request->bytes_received == 0)
        return error_unless_allocated(request->body = json_object());
    if (!reader->identified)
        TRY(identify(request));
    if (reader->form == MEDIA_FORM_MULTIPART) {
        TRY(multipart_finish(reader->multipart));
        return read_form(request, reader->multipart);
    }
    if (media_is_file(reader->form))
        return attach_file(request, reader->form, reader->file, &request->body);
    if (reader->form == MEDIA_FORM_FRAME)
        TRY(frame_finish(&request->source.frame, &request->job->arena,
                         request->source.scanner.values));
    return request->body ? STATUS_OK : scanner_finish(&request->source.scanner, &request->body);
}
