#include "api/routes/repeat.h"

#include "api/json/build.h"
#include "api/json/fields.h"

#include <string.h>

enum { MAX_LOOP_NAMES = 256 };

/* R writes a list of one name as that name. */
int count_names(const json_t *list)
{
    return json_is_string(list) ? 1 : (int)(json_array_size(list) + json_object_size(list));
}

/* Adds a name that a loop gives to something to the set of those that it has. */
static enum status take_name(const char *name, json_t *taken)
{
    if (*name == '$')
        return FAIL(STATUS_INVALID_ARGUMENT, "write the name '%.70s' here without its $", name);
    if (json_object_get(taken, name))
        return FAIL(STATUS_INVALID_ARGUMENT,
                    strcmp(name, LOOP_PASSES_NAME) == 0
                        ? "'%.70s' is the loop's own output; choose another name"
                        : "the loop lists '%.70s' twice; to collect a carried value too, name its "
                          "rows, as in \"collect\": {\"history\": \"$x\"}",
                    name);
    return set_member(taken, name, json_true());
}

/* `value` is NULL if the name stands in a list. */
typedef enum status name_visitor(struct loop_reader *in, int index, const char *name,
                                 json_t *value);

/* Visits `carry` or `collect`, which is a list of names or an object. */
static enum status visit_names(struct loop_reader *in, json_t *json, const char *field,
                               name_visitor *visit)
{
    json_t *names = field_get(json, field), *value;
    const char *name;
    int index = 0;

    json_object_foreach (names, name, value)
        TRY(error_within(field, error_within(name, visit(in, index++, name, value))));
    for (; index < count_names(names); index++) {
        enum status status = field_string(
            json_is_string(names) ? names : json_array_get(names, (size_t)index), "a name", &name);

        TRY(error_within(
            field,
            error_within_item(index, status == STATUS_OK ? visit(in, index, name, NULL) : status)));
    }
    return STATUS_OK;
}

static enum status begin_carry(struct loop_reader *in, int index, const char *name, json_t *pair)
{
    struct carry *carry = &in->loop->carries[index];
    enum reading reading = named_reading(in->reader);

    TRY(take_name(carry->name = name, in->taken));
    if (pair && json_array_size(pair) != 2)
        return FAIL(STATUS_INVALID_ARGUMENT, "found %s where a pair [first, \"$next\"] belongs",
                    field_text(pair).text);
    if (pair)
        return error_within_item(
            0, read_operand(in->reader, reading, json_array_get(pair, 0), &carry->first));
    if (read_variable(in->reader, name, reading, &carry->first) == STATUS_OK)
        return STATUS_OK;
    error_prefix_detail("a carried value needs its first value before the loop");
    return error_last()->status;
}

static enum status end_carry(struct loop_reader *in, int index, const char *name, json_t *pair)
{
    const struct bindings *bindings = &in->reader->bindings;
    int *next = &in->loop->carries[index].next;

    return pair ? error_within_item(1,
                                    bindings_find_variable(bindings, json_array_get(pair, 1), next))
                : bindings_find(bindings, name, next);
}

static enum status read_collection(struct loop_reader *in, int index, const char *name,
                                   json_t *variable)
{
    const struct bindings *bindings = &in->reader->bindings;
    struct collection *collection = &in->loop->collections[index];

    TRY(take_name(collection->name = name, in->taken));
    return variable ? bindings_find_variable(bindings, variable, &collection->row)
                    : bindings_find(bindings, name, &collection->row);
}

/* Opens the body's scope, which has the index and the carried values. */
static enum status bind_loop(struct loop_reader *in, json_t *json)
{
    struct bindings *bindings = &in->reader->bindings;
    const struct loop *loop = in->loop;
    const char *index;

    TRY(visit_names(in, json, "carry", begin_carry));
    TRY(bindings_open_scope(bindings));
    for (int i = 0; i < loop->carry_count; i++)
        TRY(bindings_add_slot(bindings, loop->carries[i].name, loop->carries[i].current));
    if (!field_get(json, "index"))
        return STATUS_OK;
    TRY(error_within("index", field_string(field_get(json, "index"), "index", &index)));
    TRY(error_within("index", take_name(index, in->taken)));
    json_object_del(in->taken, index); /* it may be collected */
    return bindings_add_slot(bindings, index, loop->index);
}

enum status loop_read_end(struct loop_reader *in, json_t *json)
{
    json_t *until = field_get(json, "until");

    TRY(visit_names(in, json, "carry", end_carry));
    TRY(visit_names(in, json, "collect", read_collection));
    return until ? error_within("until", bindings_find_variable(&in->reader->bindings, until,
                                                                &in->loop->until))
                 : STATUS_OK;
}

enum status loop_read_start(struct loop_reader *in, json_t *json, int step_count)
{
    struct reader *reader = in->reader;
    struct param_value params[MAX_PARAMS];

    if (reader->builder.place.depth == MAX_LOOP_DEPTH)
        return FAIL(STATUS_INVALID_ARGUMENT, "loops nest only %d deep", MAX_LOOP_DEPTH);
    TRY(read_params(reader, &op_repeat, json, params));
    TRY(check_given(&(struct step){&op_repeat, .params = params}));
    if (!field_get(json, "steps"))
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "steps", "repeat needs steps, as in %s",
                       op_repeat.example);
    TRY(error_within("steps", field_container(field_get(json, "steps"), "steps", JSON_ARRAY)));
    for (const char *const *name = (const char *[]){"carry", "collect", NULL}; *name; name++)
        if (!json_is_string(field_get(json, *name)) && !json_is_object(field_get(json, *name)))
            TRY(error_within(*name, field_container(field_get(json, *name), *name, JSON_ARRAY)));
    if (count_names(field_get(json, "carry")) + count_names(field_get(json, "collect")) >
        MAX_LOOP_NAMES)
        return FAIL(STATUS_TOO_LARGE,
                    "a loop may carry and collect %d names in all; stack values to have fewer",
                    MAX_LOOP_NAMES);
    TRY(read_common(reader, json, reader->common));
    TRY(builder_begin_loop(&reader->builder, params,
                           (struct loop_size){step_count, count_names(field_get(json, "carry")),
                                              count_names(field_get(json, "collect"))},
                           &in->loop));
    in->loop->carries_by_key = json_is_object(field_get(json, "carry"));
    in->loop->collects_by_key = json_is_object(field_get(json, "collect"));
    return bind_loop(in, json);
}
