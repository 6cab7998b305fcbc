#include "api/http/request.h"

#include "api/http/hints.h"
#include "api/json/fields.h"

#include <math.h>
#include <string.h>

static const char *const encodings[] = {"base64", "list", NULL};
static const char *const priorities[] = {"normal", "high", NULL};
static const char *const promotions[] = {"floating", "standard", NULL};
static const char *const empties[] = {"error", "nan", NULL};
static const char *const precisions[] = {"highest", "tf32", NULL};

const struct param common_params[COMMON_COUNT] = {
    [COMMON_ENCODING] =
        {"encoding", PARAM_CHOICE,
         "The form of the outputs; by default list if there are inputs and all are lists",
         .choices = encodings, .no_default = true},
    [COMMON_ORDER] = {"order", PARAM_CHOICE,
                      "The layout of base64 and raw outputs: by rows or by columns",
                      .choices = order_names},
    [COMMON_DEVICE] =
        {"device", PARAM_INTEGER,
         "The device to run on; by default where the stored inputs are, else the least busy",
         .max = MAX_DEVICES - 1, .no_default = true},
    [COMMON_PRIORITY] =
        {"priority", PARAM_CHOICE,
         "The place in the queue, and the CUDA stream's priority; high is for admins",
         .choices = priorities},
    [COMMON_TIMEOUT] = {"timeout_ms", PARAM_INTEGER,
                        "Shortens the server's deadline, counted from the request's start",
                        .min = 1, .max = INT32_MAX, .no_default = true},
    [COMMON_PRECISION] = {"precision", PARAM_CHOICE,
                          "tf32 lets a GPU round float32 factors of products to 11 bits",
                          .choices = precisions},
    [COMMON_PROMOTION] = {"promotion", PARAM_CHOICE,
                          "Whether integers become floats, or stay as in the array API standard",
                          .choices = promotions},
    [COMMON_KEEP_SPARSE] = {"keep_sparse", PARAM_BOOL,
                            .doc =
                                "Whether sums, products and parts of sparse matrices are sparse"},
};

const struct param table_params[TABLE_PARAM_COUNT] = {
    [TABLE_COLUMNS] = {"columns", PARAM_TEXT,
                       "A table's columns to take, by name or by number from 1, such as x,y or 2-5",
                       .no_default = true},
    [TABLE_EMPTY] = {"empty", PARAM_CHOICE, "What a table's empty cells give", .choices = empties},
    [TABLE_MISSING] = {"missing", PARAM_TEXT,
                       "The cells of a table that stand for NaN, such as n/a,-999",
                       .no_default = true},
    [TABLE_SKIP] = {"skip", PARAM_INTEGER, "How many of a table's first lines to leave out",
                    .max = INT32_MAX},
    [TABLE_HEADER] = {"header", PARAM_BOOL, "Whether a line names a table's columns",
                      .no_default = true},
    [TABLE_SEPARATOR] = {"separator", PARAM_TEXT,
                         "What splits a table's cells: tab, semicolon, comma, space, | or :",
                         .no_default = true},
    [TABLE_DECIMAL] = {"decimal", PARAM_TEXT, "A table's decimal mark: point or comma",
                       .no_default = true},
};

void request_shorten_deadline(const struct request *request, const struct param_value *timeout)
{
    struct deadline *deadline = &request->job->deadline;

    if (timeout->given)
        deadline->time =
            fmin(deadline->time, request->head.began + (double)timeout->integer / 1000);
}

enum status request_apply_timeout(const struct request *request)
{
    /* The body of a tensor has no such field, and a definition's is meant for its calls. */
    bool in_body = !request->match.route->takes_file &&
                   (!request->match.program || request->match.route->takes_arguments);
    struct param_value timeout;

    TRY(params_read(&common_params[COMMON_TIMEOUT], 1, in_body ? request->body : NULL,
                    &request->head.query, &timeout));
    request_shorten_deadline(request, &timeout);
    return STATUS_OK;
}

struct names request_member_names(const struct request *request)
{
    struct names members = {0};

    if (request->match.op)
        names_add_inputs(&members, request->match.op);
    else if (request->match.route->takes_arguments)
        members = request->arguments;
    else
        names_add_all(&members, request->match.route->members);
    return members;
}

static int common_count(const struct route *route)
{
    return route->takes_common_params || route->takes_store ? COMMON_COUNT : 0;
}

struct names request_param_names(const struct request *request)
{
    const struct route *route = request->match.route;
    const struct op *op = request->match.op;
    struct names params = {0};

    if (op)
        names_add_params(&params, op->params, op_param_count(op));
    for (int i = 0; i < MAX_ROUTE_PARAMS && route->params[i]; i++)
        names_add_params(&params, route->params[i], 1);
    names_add_params(&params, common_params, common_count(route));
    if (route->takes_store)
        names_add(&params, "store");
    return params;
}

static enum status refuse_parameter(const struct request *request, const char *name,
                                    const char *const *known)
{
    TRY(hint_method(request->api->routes, request->match.route, name));
    for (int i = 0; i < TABLE_PARAM_COUNT && request->files.arena; i++)
        if (strcmp(name, table_params[i].name) == 0)
            return FAIL(STATUS_INVALID_ARGUMENT,
                        "the query parameter %s is for a table, such as CSV, and the body has none",
                        name);
    if (request->match.route->names_tensor && strcmp(name, "prefix") == 0)
        return FAIL(STATUS_INVALID_ARGUMENT, "prefix belongs to PUT /v1/tensors, with no name");
    return hint_field(request->match.op, "query parameter", name, known);
}

enum status request_check_query(const struct request *request, bool has_table)
{
    const struct query *query = &request->head.query;
    struct names known;

    if (query->count == 0)
        return STATUS_OK;
    known = request_param_names(request);
    names_add_params(&known, table_params, has_table ? TABLE_PARAM_COUNT : 0);
    for (int i = 0; i < query->count; i++) {
        if (field_index(query->names[i], known.names) < 0)
            return refuse_parameter(request, query->names[i], known.names);
        if (query_index(query, query->names[i]) != i)
            return FAIL(STATUS_INVALID_ARGUMENT, "%s is in the query string twice",
                        query->names[i]);
    }
    return STATUS_OK;
}

enum status request_read_params(struct request *request)
{
    const struct route *route = request->match.route;
    const struct query *query = &request->head.query;
    json_t *object =
        request->match.op || route->members || route->takes_arguments ? request->body : NULL;
    struct names known = request_param_names(request);

    if (object && !json_is_object(object))
        return FAIL(STATUS_MALFORMED_BODY,
                    "the body is %s, and must be an object of inputs and parameters",
                    field_text(object).text);
    TRY(request_check_query(request, request->files.tables > 0));
    if (object) {
        names_add_all(&known, request_member_names(request).names);
        TRY(hint_fields(request->match.op, object, known.names));
    }
    for (int i = 0; i < MAX_ROUTE_PARAMS && route->params[i]; i++)
        TRY(params_read(route->params[i], 1, object, query, &request->params[i]));
    TRY(request_apply_timeout(request));
    return params_read(common_params, common_count(route), object, query, request->common);
}

void request_release_body(struct request *request)
{
    json_decref(request->body);
    json_decref(request->definition);
    request->body = request->definition = NULL;
    scanner_release(&request->source.scanner);
}

void request_release_work(struct request *request)
{
    request_release_body(request);
    if (request->job) {
        transaction_end(&request->job->transaction);
        job_drop(request->job);
    }
    request->job = NULL;
}

/* A failed request frees its memory at once, though its body may still be arriving. */
void request_record_failure(struct request *request, enum status status)
{
    if (status == STATUS_OK)
        return;
    /* "Overloaded" invites a retry, which could append the same rows twice. */
    if (status == STATUS_OVERLOADED && request->job && request->job->transaction.committed)
        (void)FAIL(
            STATUS_INTERNAL,
            "the stored tensors were changed as asked, but there was no memory for the reply");
    request->error = *error_last();
    request->error.has_step &= request->is_program;
    request_release_work(request);
}
