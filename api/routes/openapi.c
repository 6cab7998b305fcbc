#include "api/routes/openapi.h"

#include "api/http/problem.h"
#include "api/json/build.h"
#include "ops/registry.h"
#include "program/loop.h"

#include <string.h>

/* The build embeds schemas.json as this string. */
extern const char openapi_schemas[];

static json_t *reference(const char *schema)
{
    return json_pack("{s:s+}", "$ref", "#/components/schemas/", schema);
}

static json_t *choice_schema(const char *const *choices)
{
    json_t *list = json_array();

    for (; *choices; choices++)
        list = with_item(list, json_string(*choices));
    return json_pack("{s:s, s:o}", "type", "string", "enum", list);
}

static json_t *integer_schema(const struct param *param)
{
    return json_pack("{s:s, s:I, s:I}", "type", "integer", "minimum", (json_int_t)param->min,
                     "maximum", (json_int_t)param->max);
}

static json_t *list_schema(json_t *items, int least, int most)
{
    return json_pack("{s:s, s:o, s:i, s:i}", "type", "array", "items", items, "minItems", least,
                     "maxItems", most);
}

static json_t *any_of(json_t *one, json_t *other)
{
    return json_pack("{s:[o, o]}", "anyOf", one, other);
}

static json_t *type_schema(const struct param *param)
{
    switch (param->type) {
    case PARAM_BOOL:
        return json_pack("{s:s}", "type", "boolean");
    case PARAM_INTEGER:
        return integer_schema(param);
    case PARAM_SECONDS:
        return json_pack("{s:s, s:i, s:I}", "type", "number", "exclusiveMinimum", 0, "maximum",
                         (json_int_t)param->max);
    case PARAM_TEXT:
        return json_pack("{s:s}", "type", "string");
    case PARAM_NUMBER:
        return json_pack("{s:s}", "type", "number");
    case PARAM_SCALAR:
        return any_of(json_pack("{s:s}", "type", "number"),
                      list_schema(json_pack("{s:s}", "type", "number"), 2, 2));
    case PARAM_ELEMENT:
        return reference("Element");
    case PARAM_REAL:
        return json_pack("{s:s, s:I, s:I}", "type", "number", "minimum", (json_int_t)param->min,
                         "maximum", (json_int_t)param->max);
    case PARAM_ORDER:
        return json_pack("{s:[{s:s}, o, o]}", "anyOf", "type", "number",
                         choice_schema(param->choices),
                         choice_schema((const char *[]){"Infinity", "-Infinity", NULL}));
    case PARAM_CHOICE:
        return choice_schema(param->choices);
    case PARAM_INTEGERS:
        return any_of(integer_schema(param), list_schema(integer_schema(param), 0, MAX_RANK));
    case PARAM_PER_AXIS:
        return any_of(integer_schema(param), list_schema(integer_schema(param), 1, MAX_RANK));
    default:
        return json_pack(
            "{s:[o, o*, o]}", "anyOf", integer_schema(param),
            param->choices ? choice_schema(param->choices) : NULL,
            list_schema(any_of(integer_schema(param), list_schema(integer_schema(param), 2, 2)), 1,
                        MAX_RANK));
    }
}

static json_t *default_json(const struct param *param)
{
    struct param_value value = param_default(param);

    switch (param->type) {
    case PARAM_BOOL:
        return json_boolean(value.integer);
    case PARAM_SCALAR:
        return json_real(value.scalar.re);
    case PARAM_CHOICE:
        return json_string(param->choices[value.integer]);
    default:
        return json_integer(value.integer);
    }
}

static json_t *with_description(json_t *schema, const char *description)
{
    return with_member(schema, "description", json_string(description));
}

static json_t *param_schema(const struct param *param)
{
    json_t *schema = with_description(type_schema(param), param->doc);

    return param->no_default || param->required
               ? schema
               : with_member(schema, "default", default_json(param));
}

static json_t *with_params(json_t *properties, const struct param *params, int count)
{
    for (const struct param *param = params; param < params + count; param++)
        properties = with_member(properties, param->name, param_schema(param));
    return properties;
}

/* Adds what every body that runs a job may hold. */
static json_t *with_common(json_t *properties)
{
    return with_member(with_params(properties, common_params, COMMON_COUNT), "store",
                       reference("Store"));
}

/* Returns the schema of an object that has these tensors and the properties in `others`. */
static json_t *object_schema(const struct port *ports, int count, const char *tensor_schema,
                             json_t *others)
{
    json_t *properties = json_object();
    json_t *required = json_array();

    for (const struct port *port = ports; port < ports + count; port++) {
        json_t *schema = port->is_list ? json_pack("{s:s, s:o, s:i}", "type", "array", "items",
                                                   reference(tensor_schema), "minItems", 1)
                                       : reference(tensor_schema);

        properties = with_member(properties, port->name, with_description(schema, port->doc));
        if (!port->optional)
            required = with_item(required, json_string(port->name));
    }
    return json_pack("{s:s, s:o, s:o}", "type", "object", "properties",
                     with_members(properties, others), "required", required);
}

static json_t *inputs_schema(const struct op *op, const char *tensor_schema, json_t *others)
{
    json_t *params = with_params(json_object(), op->params, op_param_count(op));
    json_t *schema =
        object_schema(op->inputs, op_input_count(op), tensor_schema, with_members(params, others));

    for (int i = 0; i < op_param_count(op); i++)
        if (op->params[i].required)
            schema =
                build_checked(schema, json_array_append_new(json_object_get(schema, "required"),
                                                            json_string(op->params[i].name)));
    return with_member(schema, "additionalProperties", json_false());
}

/* Adds a media type to the forms in which a body or a reply may come. */
static json_t *with_form(json_t *forms, const char *media_type, json_t *schema)
{
    return with_member(forms, media_type, json_pack("{s:o}", "schema", schema));
}

static json_t *with_files(json_t *forms)
{
    for (enum media form = MEDIA_FORM_NPY; media_is_file(form); form++)
        forms = with_form(forms, media_types[form], reference("File"));
    return forms;
}

static json_t *with_request_body(json_t *operation, json_t *forms)
{
    if (json_object_get(forms, MEDIA_JSON)) {
        forms = with_form(forms, MEDIA_FRAME, reference("Frame"));
        forms = with_form(forms, MEDIA_MULTIPART, reference("Form"));
    }
    return with_member(operation, "requestBody",
                       json_pack("{s:b, s:o}", "required", true, "content", forms));
}

static json_t *response(const struct route *route, const char *description, json_t *schema)
{
    json_t *forms =
        with_form(json_object(), route->reply_type ? route->reply_type : MEDIA_JSON, schema);

    if (route->does_work && !route->names_blob)
        forms = with_form(forms, MEDIA_FRAME, reference("Frame"));
    if (route->gives_files)
        forms = with_files(forms);
    return json_pack("{s:s, s:o}", "description", description, "content", forms);
}

static json_t *parameter(const char *location, const char *name, json_t *schema)
{
    return json_pack("{s:s, s:s, s:b, s:b, s:o}", "name", name, "in", location, "required",
                     strcmp(location, "path") == 0, "explode", false, "schema", schema);
}

static json_t *with_query(json_t *parameters, const struct param *param)
{
    return with_item(parameters, with_member(parameter("query", param->name, param_schema(param)),
                                             "required", json_boolean(param->required)));
}

static bool has_etag(const struct route *route)
{
    return route->names_tensor || (route->names_program && !route->takes_arguments);
}

static json_t *route_parameters(const struct route *route)
{
    json_t *parameters = json_array();

    if (route->does_work)
        parameters =
            with_item(parameters, parameter("header", "Linalgd-Namespace", reference("Name")));
    if (route->gives_files && !route->is_about_jobs)
        parameters =
            with_item(parameters, parameter("header", BLOB_BYTES_HEADER, reference("BlobBytes")));
    if (route->takes_store)
        parameters = with_item(parameters, parameter("header", "Prefer", reference("Prefer")));
    if (has_etag(route)) {
        parameters = with_item(parameters, parameter("header", "If-Match", reference("ETags")));
        parameters =
            with_item(parameters, parameter("header", "If-None-Match", reference("ETags")));
    }
    if (strstr(route->path, PATH_ID))
        parameters = with_item(parameters, parameter("path", "id", reference("Name")));
    if (strstr(route->path, PATH_NAME))
        parameters = with_item(parameters, parameter("path", "name", reference("Name")));
    if (strstr(route->path, PATH_KERNEL))
        parameters = with_item(parameters, parameter("path", "kernel", reference("Text")));
    for (int i = 0; i < MAX_ROUTE_PARAMS && route->params[i]; i++)
        parameters = with_query(parameters, route->params[i]);
    for (int i = 0; i < COMMON_COUNT && route->takes_common_params; i++)
        parameters = with_query(parameters, &common_params[i]);
    for (int i = 0; i < TABLE_PARAM_COUNT && route->takes_file; i++)
        parameters = with_query(parameters, &table_params[i]);
    return parameters;
}

/* Describes a route's name, its parameters, and these successful responses beside an error. */
static json_t *endpoint(const struct route *route, json_t *responses)
{
    json_t *problem = with_form(json_object(), MEDIA_PROBLEM, reference("Problem"));

    if (route->takes_store)
        responses = with_member(responses, "202",
                                response(&(struct route){.does_work = true},
                                         "A job, which Prefer asked for", reference("Job")));
    if (has_etag(route) && strcmp(route->method, "GET") == 0)
        responses = with_member(responses, "304",
                                json_pack("{s:s}", "description", "If-None-Match has its ETag"));
    responses = with_member(responses, "default",
                            json_pack("{s:s, s:o}", "description", "An error", "content", problem));
    return json_pack("{s:s, s:s, s:o, s:o}", "operationId", route->name, "summary", route->summary,
                     "parameters", route_parameters(route), "responses", responses);
}

static json_t *operation_json(const struct op *op, const char *path)
{
    struct route route = {"POST",
                          path,
                          op->name,
                          op->summary,
                          .does_work = true,
                          .gives_files = true,
                          .takes_store = true};
    json_t *reply = object_schema(op->outputs, op_output_count(op), "Output",
                                  json_pack("{s:o}", "meta", reference("Meta")));
    json_t *json = endpoint(&route, json_pack("{s:o}", "200", response(&route, "Success", reply)));
    json_t *body = json_pack("{s:{s:o, s:o}}", MEDIA_JSON, "schema",
                             inputs_schema(op, "Tensor", with_common(json_object())), "example",
                             json_loads(op->example, 0, NULL));

    json = with_description(
        json, "Any field that is not a tensor may be given in the query string instead.");
    json = with_request_body(json, body);
    return with_member(json, "x-example-result",
                       json_loads(op->example_result, JSON_DECODE_ANY, NULL));
}

static json_t *route_json(const struct route *route)
{
    const char *schema = route->reply_schema;
    json_t *responses =
        schema ? json_pack("{s:o}", "200", response(route, "Success", reference(schema)))
               : json_pack("{s:{s:s}}", "204", "description", "Done");

    if (route->may_create)
        responses =
            with_member(responses, "201", response(route, "The name is new", reference(schema)));

    json_t *json = endpoint(route, responses);

    if (route->audience == FOR_ANYONE)
        json = with_member(json, "security", json_array());
    if (route->audience == FOR_ADMINS)
        json = with_description(json, "Needs an admin key, if the server has keys.");
    if (route->audience == FOR_MODULES)
        json = with_description(json,
                                "Needs an admin key, and a server with --allow-modules and a GPU.");
    if (!route->body_schema)
        return json;

    json_t *forms = with_form(json_object(),
                              route->names_blob || route->takes_archive ? MEDIA_BYTES : MEDIA_JSON,
                              reference(route->body_schema));

    return with_request_body(json, route->takes_file ? with_files(forms) : forms);
}

/* Adds a schema for each operation's step to `schemas`, and returns references to them. */
static json_t *add_step_schemas(json_t **schemas)
{
    json_t *steps = json_pack("[o]", reference("Step_repeat"));
    char name[64];

    for (int i = 0; op_at(i); i++) {
        json_t *own =
            json_pack("{s:{s:s}, s:{s:s}}", "op", "const", op_at(i)->name, "as", "type", "string");

        own = with_params(own, &common_params[COMMON_PRECISION], STEP_COMMON_COUNT);
        snprintf(name, sizeof name, "Step_%s", op_at(i)->name);
        *schemas = with_member(*schemas, name, inputs_schema(op_at(i), "Operand", own));
        steps = with_item(steps, reference(name));
    }
    return steps;
}

static json_t *with_path(json_t *paths, const char *path, const char *method, json_t *operation)
{
    json_t *item = json_incref(json_object_get(paths, path));
    char lower[8] = "";

    for (size_t i = 0; method[i] && i < sizeof lower - 1; i++)
        lower[i] = (char)(method[i] - 'A' + 'a');
    return with_member(paths, path, with_member(item ? item : json_object(), lower, operation));
}

static json_t *paths_json(const struct route *routes)
{
    json_t *paths = json_object();
    char path[64];

    for (int i = 0; op_at(i); i++) {
        snprintf(path, sizeof path, OPERATION_PREFIX "%s", op_at(i)->name);
        paths = with_path(paths, path, "POST", operation_json(op_at(i), path));
    }
    for (const struct route *route = routes; route->path; route++)
        if (!route->is_unlisted)
            paths = with_path(paths, route->path, route->method, route_json(route));
    return paths;
}

/* Completes schemas.json with the parts that come from the server's own tables. */
static json_t *schemas_json(void)
{
    json_t *schemas = json_loads(openapi_schemas, 0, NULL);
    json_t *program =
        json_pack("{s:{s:{s:o}}}", "steps", "items", "anyOf", add_step_schemas(&schemas));
    json_t *launch = json_pack("{s:{s:i}}", "args", "maxItems", MAX_ARGUMENTS);
    json_t *codes = json_array();

    /* The codes are examples and not an enum, because clients must accept new ones. */
    for (int status = STATUS_OK + 1; status <= STATUS_OUT_OF_MEMORY; status++)
        codes = with_item(codes, json_string(problem_kinds[status].code));

    json_auto_t *parts =
        json_pack("{s:{s:o}, s:{s:o}, s:{s:o}, s:o}", "Code", "examples", codes, "Program",
                  "properties", with_common(program), "Launch", "properties", with_common(launch),
                  "DType", choice_schema(dtype_names));

    json_t *repeat =
        with_params(with_params(json_object(), op_repeat.params, op_param_count(&op_repeat)),
                    &common_params[COMMON_PRECISION], STEP_COMMON_COUNT);

    parts = with_members(parts,
                         json_pack("{s:{s:o}, s:{s:o}, s:{s:o}}", "Step_repeat", "properties",
                                   repeat, "Definition", "properties", with_common(json_object()),
                                   "Call", "properties", with_common(json_object())));
    return build_checked(schemas, json_object_update_recursive(schemas, parts));
}

enum status handle_openapi(struct request *request)
{
    json_t *security = request->api->access.identify ? json_pack("[{s:[]}]", "key") : json_array();
    json_t *components = json_pack("{s:o, s:{s:{s:s, s:s}}}", "schemas", schemas_json(),
                                   "securitySchemes", "key", "type", "http", "scheme", "bearer");

    return request_reply_json(
        request, json_pack("{s:s, s:{s:s, s:s, s:s}, s:o, s:o, s:o}", "openapi", "3.1.0", "info",
                           "title", "linalgd", "version", LINALGD_VERSION, "summary",
                           "A GPU's linear algebra over HTTP", "security", security, "paths",
                           paths_json(request->api->routes), "components", components));
}
