#include "api/http/uploads.h"

#include "api/http/body_size.h"

#include <string.h>

static enum status read_mark(const char *name, const char *given, const char *choices, char *mark)
{
    static const char *const words[] = {"point", "comma", "semicolon", "tab", "\\t", "space"};
    static const char marks[] = ".,;\t\t ";

    *mark = (char)(given[0] && !given[1] ? given[0] : 0);
    for (int i = 0; marks[i]; i++)
        if (strcmp(given, words[i]) == 0)
            *mark = marks[i];
    if (*mark && strchr(choices, *mark))
        return STATUS_OK;
    return FAIL(STATUS_INVALID_ARGUMENT, "in the query string, %s is \"%.40s\", and must be %s",
                name, given,
                *choices == '.' ? "point or comma" : "tab, semicolon, comma, space, | or :");
}

static enum status read_options(const struct request *request, struct table_options *options)
{
    struct param_value given[TABLE_PARAM_COUNT];

    /* A mistaken option is named before the table fails for the lack of it. */
    TRY(request->match.route->takes_file ? request_check_query(request, true) : STATUS_OK);
    TRY(params_read(table_params, TABLE_PARAM_COUNT, NULL, &request->head.query, given));
    options->columns = given[TABLE_COLUMNS].text;
    options->missing = given[TABLE_MISSING].text;
    options->skip = given[TABLE_SKIP].integer;
    options->allows_empty = given[TABLE_EMPTY].integer;
    if (given[TABLE_HEADER].given)
        options->header = given[TABLE_HEADER].integer ? HEADER_PRESENT : HEADER_ABSENT;
    if (given[TABLE_SEPARATOR].given)
        TRY(read_mark("separator", given[TABLE_SEPARATOR].text, "\t;, |:", &options->separator));
    return given[TABLE_DECIMAL].given
               ? read_mark("decimal", given[TABLE_DECIMAL].text, ".,", &options->decimal)
               : STATUS_OK;
}

static enum status check_input(void *request, int64_t bytes)
{
    return body_size_check_input(request, bytes);
}

enum status uploads_begin(struct request *request)
{
    const char *type = request_header(request, "Content-Type");
    struct file_context *context = &request->files;

    context->arena = &request->job->arena;
    context->may_be_curl_data = type && media_names_type(type, "application/x-www-form-urlencoded");
    context->check_input = check_input;
    context->request = request;
    context->max_unpacked = request->api->max_body;
    return request->head.query.count > 0 ? read_options(request, &context->options) : STATUS_OK;
}

enum status uploads_attach(struct request *request, struct member *members, json_t **placeholder)
{
    request->members = members;
    if (members->next && !request->match.route->takes_archive)
        return FAIL(
            STATUS_INVALID_ARGUMENT,
            "the file holds several tensors ('%.60s', '%.60s'%s), and one belongs here; PUT "
            "/v1/tensors?prefix=P stores each under P and its name",
            members->name, members->next->name, members->next->next ? ", ..." : "");
    return scanner_attach(&request->source.scanner, &members->input, placeholder);
}
