#include "api/routes/saved.h"

#include "api/http/conditions.h"
#include "api/json/fields.h"
#include "api/json/text.h"
#include "api/json/tree.h"
#include "api/routes/outputs.h"
#include "api/routes/reader.h"
#include "api/routes/run.h"
#include "api/routes/tensors.h"
#include "engine/store/texts.h"

#include <string.h>

/*
 * A saved program is a text of two lines. The first is the members `arguments` and `outputs` of its
 * entry in a listing, and the second is its definition.
 */
enum { MOST_ARGUMENTS = 64, PAGE = 64 };

static const struct param batch_param = {"batch", .type = PARAM_BOOL};

static enum status not_found(const struct request *request)
{
    return FAIL(
        STATUS_NOT_FOUND,
        "namespace '%s' of this server holds no program '%s'; PUT /v1/programs/%s saves one",
        request->scope.space, request->match.program, request->match.program);
}

static enum status read_argument_name(struct request *request, const json_t *definition,
                                      json_t *json)
{
    struct names reserved = {1, {"store"}};
    const char *name;

    names_add_params(&reserved, common_params, COMMON_COUNT);
    TRY(field_string(json, "an argument's name", &name));
    if (field_index(name, reserved.names) >= 0)
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "every call takes a field '%s'; give the argument another name", name);
    if (*name == '$')
        return FAIL(STATUS_INVALID_ARGUMENT, "write the name '%.70s' here without its $", name);
    if (field_index(name, request->arguments.names) >= 0 ||
        json_object_get(field_get(definition, "inputs"), name))
        return FAIL(STATUS_INVALID_ARGUMENT, "'%.70s' is already an argument or an input", name);
    names_add(&request->arguments, name);
    return STATUS_OK;
}

static enum status read_argument_names(struct request *request, const json_t *definition)
{
    json_t *list = field_get(definition, "arguments");

    if (json_is_string(list))
        return read_argument_name(request, definition, list);
    TRY(field_container(list, "arguments", JSON_ARRAY));
    if (json_array_size(list) > MOST_ARGUMENTS)
        return FAIL(STATUS_TOO_LARGE, "the program has %zu arguments, and may have %d",
                    json_array_size(list), MOST_ARGUMENTS);
    for (int i = 0; i < (int)json_array_size(list); i++)
        TRY(error_within_item(i, read_argument_name(request, definition, json_array_get(list, i))));
    return STATUS_OK;
}

static void write_summary(const struct request *request, FILE *out)
{
    const struct program *program = job_program(request->job);

    fputs("\"arguments\": [", out);
    for (int i = 0; i < request->arguments.count; i++) {
        fputs(i ? ", " : "", out);
        text_write_json(out, request->arguments.names[i]);
    }
    fputs("], \"outputs\": [", out);
    for (int i = 0; i < program->output_count; i++) {
        fputs(i ? ", " : "", out);
        text_write_json(out, program->outputs[i].name);
    }
    fputc(']', out);
}

static ssize_t append_to_rope(void *rope, const char *data, size_t size)
{
    int64_t expected = (int64_t)size + ((struct rope *)rope)->size;

    return rope_append(rope, data, (int64_t)size, expected) == STATUS_OK ? (ssize_t)size : 0;
}

static enum status write_text(struct request *request, struct rope *text)
{
    FILE *out = fopencookie(text, "w", (cookie_io_functions_t){.write = append_to_rope});

    TRY(error_unless_allocated(out));
    write_summary(request, out);
    fputc('\n', out);
    json_object_del(request->body, "persist");
    json_object_del(request->body, "ttl_s");

    enum status status = tree_write(&request->source, out, request->body);
    bool failed = ferror(out);

    return fclose(out) != 0 || failed ? error_last()->status : status;
}

/* Moves past a line, and returns its length. Unless `out` is NULL, the line is copied there. */
static int64_t pass_line(struct rope_reader *reader, FILE *out)
{
    const uint8_t *end = NULL;
    int64_t total = 0;

    for (struct span next; !end && (next = rope_peek(reader)).size;) {
        end = memchr(next.data, '\n', (size_t)next.size);
        next.size = end ? end - next.data : next.size;
        if (out)
            fwrite(next.data, 1, (size_t)next.size, out);
        reader->offset += next.size + (end != NULL);
        total += next.size;
    }
    return total;
}

static enum status write_line(struct request *request, struct rope_reader reader)
{
    struct rope_reader ahead = reader;

    /* The charge is doubled because the reply's text is copied as it grows. */
    TRY(allocator_charge(request->job->arena.allocator, 2 * pass_line(&ahead, NULL)));
    pass_line(&reader, request->reply.out);
    return STATUS_OK;
}

static enum status write_entry(struct request *request, const char *name, const struct rope *text)
{
    fprintf(request->reply.out, "{\"name\": \"%s\", ", name);
    TRY(write_line(request, rope_begin(text)));
    fputc('}', request->reply.out);
    return STATUS_OK;
}

static enum status check_definition(struct request *request)
{
    struct param_value batch;

    TRY(params_read(&batch_param, 1, request->body, NULL, &batch));
    TRY(params_read(common_params, COMMON_COUNT, request->body, NULL, request->common));
    TRY(error_within("arguments", read_argument_names(request, request->body)));
    TRY(point_at_step(read_program(request, request->body, true)));
    return run_check_fields(request);
}

enum status handle_put_program(struct request *request)
{
    struct job *job = request->job;
    struct program_space space;
    struct change change = {0};
    struct rope *text;

    TRY(request_read_params(request));
    TRY(tensors_read_policy(request, &change));
    request->source.keeps_bytes = true;
    TRY(check_definition(request));
    TRY(arena_rope(&job->arena, &text));
    TRY(write_text(request, text));
    TRY(request_open_reply(request));
    outputs_warn(request);
    TRY(write_entry(request, request->match.program, text));
    TRY(text_new(&request->api->engine->store, text, &job->arena, &change.value));
    snprintf(change.name, sizeof change.name, "%s", request->match.program);
    change.bytes = text->size;
    TRY(tensors_commit(request, program_scope(request->scope, &space), &change));
    request->reply.head.status = change.existed ? 200 : 201;
    conditions_tag_reply(request, change.version);
    return reply_close(&request->reply);
}

/* Finds the saved program, and sets `definition` to read its second line. */
static enum status open_named(struct request *request, struct value **value,
                              struct rope_reader *definition, uint64_t *version)
{
    struct program_space space;
    enum status status =
        text_find(&request->api->engine->store, program_scope(request->scope, &space),
                  request->match.program, true, &request->job->arena, value, version);

    TRY(status == STATUS_TENSOR_NOT_FOUND ? not_found(request) : status);
    *definition = rope_begin(text_bytes(*value));
    pass_line(definition, NULL);
    return STATUS_OK;
}

static enum status read_definition(struct request *request, struct value **value)
{
    struct scanner *scanner = &request->source.scanner;
    struct rope_reader reader;

    TRY(open_named(request, value, &reader, NULL));
    TRY(scanner_feed_rope(scanner, reader));
    TRY(scanner_finish(scanner, &request->definition));
    return read_argument_names(request, request->definition);
}

enum status handle_call_program(struct request *request)
{
    struct param_value *common = request->common, batch;
    struct job *job = request->job;
    struct value *value;

    TRY(read_definition(request, &value));
    TRY(request_read_params(request));
    for (int i = 0; i < COMMON_COUNT; i++)
        if (!common[i].given)
            TRY(params_read(&common_params[i], 1, request->definition, NULL, &common[i]));
    request_shorten_deadline(request, &common[COMMON_TIMEOUT]);
    TRY(params_read(&batch_param, 1, request->definition, NULL, &batch));
    job->batch.key = batch.integer ? value : NULL;
    for (int i = COMMON_PRECISION; i < COMMON_COUNT; i++) /* each of these has two values */
        job->batch.variant = 2 * job->batch.variant + (int)common[i].integer;
    job->batch.size = 1;
    TRY(point_at_step(read_program(request, request->definition, false)));
    return point_at_step(run_and_reply(request));
}

enum status handle_get_program(struct request *request)
{
    struct rope_reader definition;
    struct value *value;
    uint64_t version;
    bool replied;

    TRY(request_read_params(request));
    TRY(open_named(request, &value, &definition, &version));
    TRY(conditions_check_read(request, version, &replied));
    if (replied)
        return STATUS_OK;
    TRY(request_open_reply(request));
    conditions_tag_reply(request, version);
    TRY(write_line(request, definition));
    return reply_close(&request->reply);
}

enum status handle_delete_program(struct request *request)
{
    struct change change = {.deletes = true};
    struct program_space space;

    TRY(request_read_params(request));
    snprintf(change.name, sizeof change.name, "%s", request->match.program);
    TRY(tensors_commit(request, program_scope(request->scope, &space), &change));
    return change.existed ? reply_no_content(&request->reply) : not_found(request);
}

enum status handle_list_programs(struct request *request)
{
    struct store *store = &request->api->engine->store;
    struct program_space space;
    struct scope scope = program_scope(request->scope, &space);
    char after[MAX_NAME + 1] = "";
    const char *separator = "";
    struct listing *page;

    TRY(request_read_params(request));
    TRY(arena_allocate(&request->job->arena, PAGE * (int64_t)sizeof *page, &page));
    TRY(request_open_reply(request));
    fputs("{\"programs\": [", request->reply.out);
    for (int count; (count = store_list(store, scope, after, PAGE, page)) > 0;) {
        for (int i = 0; i < count; i++) {
            struct value *value;
            enum status status =
                text_find(store, scope, page[i].name, false, &request->job->arena, &value, NULL);

            if (status == STATUS_TENSOR_NOT_FOUND) /* it has gone meanwhile */
                continue;
            TRY(status);
            fputs(separator, request->reply.out);
            TRY(write_entry(request, page[i].name, text_bytes(value)));
            separator = ", ";
        }
        memcpy(after, page[count - 1].name, sizeof after);
    }
    fputs("]}", request->reply.out);
    return reply_close(&request->reply);
}
