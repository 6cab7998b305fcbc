#include "api/json/params.h"

#include "api/json/fields.h"

#include <math.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_QUERY_VALUE = 256 };

void names_add(struct names *names, const char *name)
{
    names->names[names->count++] = name;
}

void names_add_params(struct names *names, const struct param *params, int count)
{
    for (int i = 0; i < count; i++)
        names_add(names, params[i].name);
}

void names_add_all(struct names *names, const char *const *more)
{
    for (; *more; more++)
        names_add(names, *more);
}

void names_add_inputs(struct names *names, const struct op *op)
{
    for (int i = 0; i < op_input_count(op); i++)
        names_add(names, op->inputs[i].name);
}

static enum status read_real(const struct param *param, json_t *json, struct param_value *value)
{
    double *number = &value->scalar.re;
    bool is_seconds = param->type == PARAM_SECONDS;

    if (field_number(json, number) && (is_seconds ? *number > 0 : *number >= (double)param->min) &&
        *number <= (double)param->max)
        return STATUS_OK;
    if (is_seconds)
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "%s is %s, and must be a number of seconds above 0 and up to %lld", param->name,
                    field_text(json).text, (long long)param->max);
    return FAIL(STATUS_INVALID_ARGUMENT, "%s is %s, and must be a number from %lld to %lld",
                param->name, field_text(json).text, (long long)param->min, (long long)param->max);
}

static enum status read_order(const struct param *param, json_t *json, struct param_value *value)
{
    if (field_number(json, &value->scalar.re) && !isnan(value->scalar.re))
        return STATUS_OK;
    value->is_choice = true;
    if (field_choice(json, param->name, param->choices, &value->integer) == STATUS_OK)
        return STATUS_OK;
    return FAIL(STATUS_INVALID_ARGUMENT, "%.400s, a number, \"Infinity\" or \"-Infinity\"",
                error_last()->detail);
}

static enum status read_scalar(const struct param *param, json_t *json, struct param_value *value)
{
    struct scalar *scalar = &value->scalar;
    bool any = param->type == PARAM_ELEMENT, read;

    value->whole = json_is_true(json);
    *scalar = (struct scalar){(double)value->whole, 0};
    if (json_array_size(json) == 2 && param->type != PARAM_NUMBER)
        read = field_number(json_array_get(json, 0), &scalar->re) &&
               field_number(json_array_get(json, 1), &scalar->im);
    else
        read = (any && json_is_boolean(json)) || field_number(json, &scalar->re);
    field_whole_number(json, &value->whole);
    if (read && (any || (isfinite(scalar->re) && isfinite(scalar->im))))
        return STATUS_OK;
    return FAIL(STATUS_INVALID_ARGUMENT, "%s is %s, and must be a %snumber%s", param->name,
                field_text(json).text, any ? "" : "finite ",
                param->type == PARAM_NUMBER ? "" : " or [re, im]");
}

static enum status read_axis(const struct param *param, json_t *json, struct param_value *value,
                             int axis)
{
    bool paired = param->type == PARAM_PADDING && json_array_size(json) == 2;

    value->paired |= paired;
    for (int side = 0; side < 2; side++)
        TRY(field_integer(paired ? json_array_get(json, side) : json, param->name, param->min,
                          param->max, &value->pairs[axis][side]));
    return STATUS_OK;
}

static enum status read_per_axis(const struct param *param, json_t *json, struct param_value *value)
{
    bool is_list = param->type == PARAM_INTEGERS;

    value->is_choice = param->choices && json_is_string(json);
    if (value->is_choice)
        return field_choice(json, param->name, param->choices, &value->integer);
    if (!json_is_array(json)) {
        value->axes = is_list;
        return field_integer(json, param->name, param->min, param->max,
                             is_list ? value->pairs[0] : &value->integer);
    }
    if (json_array_size(json) < !is_list || json_array_size(json) > MAX_RANK)
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "%s is %s, and needs an entry for each axis, of at most %d", param->name,
                    field_text(json).text, MAX_RANK);

    value->axes = (int)json_array_size(json);
    for (int i = 0; i < value->axes; i++)
        TRY(error_within_item(i, read_axis(param, json_array_get(json, i), value, i)));
    return STATUS_OK;
}

static enum status read_value(const struct param *param, json_t *json, struct param_value *value)
{
    json = field_unboxed(json);
    value->given = true;
    switch (param->type) {
    case PARAM_BOOL:
        value->integer = json_is_true(json);
        if (json_is_boolean(json))
            return STATUS_OK;
        return FAIL(STATUS_INVALID_ARGUMENT, "%s is %s, and must be true or false", param->name,
                    field_text(json).text);
    case PARAM_INTEGER:
        return field_integer(json, param->name, param->min, param->max, &value->integer);
    case PARAM_SECONDS:
    case PARAM_REAL:
        return read_real(param, json, value);
    case PARAM_TEXT:
        return field_string(json, param->name, &value->text);
    case PARAM_ORDER:
        return read_order(param, json, value);
    case PARAM_NUMBER:
    case PARAM_SCALAR:
    case PARAM_ELEMENT:
        return read_scalar(param, json, value);
    case PARAM_CHOICE:
        return field_choice(json, param->name, param->choices, &value->integer);
    default:
        return read_per_axis(param, json, value);
    }
}

/* Converts a query value to JSON. It may be JSON, a list without brackets, or a bare word. */
static json_t *query_json(const struct param *param, const char *text)
{
    char bracketed[LONGEST_QUERY_VALUE + 3];
    json_t *json = NULL;

    /* Case is ignored because Python writes True and False. */
    if (param->type == PARAM_BOOL && (!strcasecmp(text, "true") || !strcmp(text, "1")))
        return json_true();
    if (param->type == PARAM_BOOL && (!strcasecmp(text, "false") || !strcmp(text, "0")))
        return json_false();
    if (param->type != PARAM_CHOICE && *text && strlen(text) <= LONGEST_QUERY_VALUE) {
        snprintf(bracketed, sizeof bracketed, "[%s]", text);
        json = json_loads(text, JSON_DECODE_ANY, NULL);
        json = json ? json : json_loads(bracketed, 0, NULL);
    }
    return json ? json : json_string_nocheck(text);
}

static enum status read_from_query(const struct param *param, const char *text, bool from_part,
                                   struct param_value *value)
{
    if (param->type == PARAM_TEXT) {
        value->given = true;
        value->text = text;
        return STATUS_OK;
    }

    json_auto_t *json = query_json(param, text);

    TRY(error_unless_allocated(json));

    enum status status = read_value(param, json, value);

    if (from_part)
        return error_within(param->name, status);
    if (status != STATUS_OK) /* the error has no pointer, since the value is not in the body */
        return FAIL(status, "in the query string, %s", error_last()->detail);
    return STATUS_OK;
}

int query_index(const struct query *query, const char *name)
{
    for (int i = 0; query && i < query->count; i++)
        if (strcmp(query->names[i], name) == 0)
            return i;
    return -1;
}

enum status params_read(const struct param *params, int count, const json_t *object,
                        const struct query *query, struct param_value *values)
{
    for (int i = 0; i < count; i++) {
        const struct param *param = &params[i];
        json_t *json = field_get(object, param->name);
        int index = query_index(query, param->name);

        values[i] = param_default(param);
        if (json && index >= 0)
            return FAIL_AT(STATUS_INVALID_ARGUMENT, param->name,
                           "%s is in both the body and the query string; give it once",
                           param->name);
        if (json)
            TRY(error_within(param->name, read_value(param, json, &values[i])));
        else if (index >= 0)
            TRY(read_from_query(param, query->values[index],
                                index >= query->count - query->from_parts, &values[i]));
    }
    return STATUS_OK;
}
