#include "api/routes/reader.h"

#include "api/http/hints.h"
#include "api/json/fields.h"
#include "api/routes/outputs.h"
#include "api/routes/repeat.h"
#include "api/routes/run.h"
#include "ops/registry.h"

#include <string.h>

/* The first also limits a program's inputs and its outputs. */
enum { MAX_STEPS = 10000, MAX_LISTED = 10000 };

/* Counts the tensors in an operation's list, which is its last input. */
static int count_listed(const struct op *op, const json_t *json)
{
    const struct port *last =
        op && op_input_count(op) ? op_input(op, op_input_count(op) - 1) : NULL;
    size_t size = last && last->is_list ? json_array_size(field_get(json, last->name)) : 0;

    return size > MAX_LISTED ? 0 : (int)size;
}

static enum status read_list(struct reader *reader, const char *name, enum reading reading,
                             json_t *list, int *slots)
{
    TRY(field_container(list, name, JSON_ARRAY));
    if (json_array_size(list) == 0)
        return FAIL(STATUS_INVALID_ARGUMENT, "%s is empty, and needs at least one tensor", name);
    if (json_array_size(list) > MAX_LISTED)
        return FAIL(STATUS_TOO_LARGE, "%s has %zu items, and may have %d", name,
                    json_array_size(list), MAX_LISTED);
    for (int i = 0; i < (int)json_array_size(list); i++)
        TRY(error_within_item(i,
                              read_operand(reader, reading, json_array_get(list, i), &slots[i])));
    return STATUS_OK;
}

static enum status read_op(json_t *step, const struct op **op)
{
    json_t *json = field_get(step, "op");
    const char *name;

    if (!json_is_object(step) || !json)
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "a step is an object with an \"op\", its inputs and parameters, and \"as\"");
    TRY(error_within("op", field_string(json, "op", &name)));
    *op = strcmp(name, op_repeat.name) == 0 ? &op_repeat : op_named(name);
    return *op ? STATUS_OK : error_within("op", hint_operation(name));
}

/* Adds a step whose inputs and parameters are members of `json`. */
static enum status add_step(struct reader *reader, const struct op *op, json_t *json,
                            struct step *step)
{
    struct param_value params[MAX_PARAMS], common[COMMON_COUNT];
    int listed = count_listed(op, json), inputs[MAX_INPUTS + listed];

    TRY(read_params(reader, op, json, params));
    TRY(read_common(reader, json, common));
    *step = program_step(op, params, inputs);
    step->tf32 = common[COMMON_PRECISION].integer == PRECISION_TF32;
    step->is_standard = common[COMMON_PROMOTION].integer == PROMOTION_STANDARD;
    step->keeps_sparse = common[COMMON_KEEP_SPARSE].integer;
    step->input_count += listed ? listed - 1 : 0;
    for (int i = 0; i < op_input_count(op); i++) {
        const struct port *port = &op->inputs[i];
        json_t *operand = field_get(json, port->name);
        enum reading reading = port->is_index      ? READ_WHOLE
                               : step->is_standard ? READ_AS_WRITTEN
                                                   : op->reading;

        inputs[i] = NO_SLOT;
        if (operand)
            TRY(error_within(port->name,
                             port->is_list
                                 ? read_list(reader, port->name, reading, operand, &inputs[i])
                                 : read_operand(reader, reading, operand, &inputs[i])));
    }
    TRY(reader->only_checks ? check_given(step) : STATUS_OK);
    return builder_add_step(&reader->builder, step);
}

/* Adds up what a list of steps needs, at any depth, without checking it. */
static void measure(json_t *steps, struct program_size *size)
{
    for (size_t i = 0; i < json_array_size(steps) && size->steps <= MAX_STEPS; i++) {
        const json_t *step = json_array_get(steps, i);
        const char *name = json_string_value(field_unboxed(field_get(step, "op")));

        size->steps++;
        size->arguments += MAX_INPUTS;
        /* Few steps have a list, and looking an operation up takes a while. */
        if (name && field_get(step, "tensors"))
            size->arguments += count_listed(op_named(name), step);
        if (!name || strcmp(name, op_repeat.name) != 0)
            continue;
        size->arguments += (int)json_object_size(field_get(step, "carry"));
        size->loop_slots += loop_slot_count((struct loop_size){
            0, count_names(field_get(step, "carry")), count_names(field_get(step, "collect"))});
        measure(field_get(step, "steps"), size);
    }
}

static enum status read_steps(struct reader *reader, json_t *steps);

static enum status add_loop(struct reader *reader, json_t *json, struct step *step)
{
    json_auto_t *taken = json_pack("{s:b}", LOOP_PASSES_NAME, true);
    struct reader outside = *reader;
    const struct place *place = &outside.builder.place;
    struct program_size inside = {0};
    struct loop_reader in = {reader, .taken = taken};

    TRY(error_unless_allocated(taken));
    measure(field_get(json, "steps"), &inside);
    TRY(error_at_place(place, loop_read_start(&in, json, inside.steps)));
    TRY(read_steps(reader, field_get(json, "steps")));
    TRY(error_at_place(place, loop_read_end(&in, json)));
    bindings_close_scope(&reader->bindings);
    memcpy(reader->common, outside.common, sizeof reader->common);
    return builder_end_loop(&reader->builder, step);
}

static enum status check_fields(json_t *json, const struct op **op, const char **name)
{
    struct names known = {2, {"op", "as"}};

    TRY(read_op(json, op));
    names_add_inputs(&known, *op);
    names_add_params(&known, (*op)->params, op_param_count(*op));
    names_add_params(&known, &common_params[COMMON_PRECISION], STEP_COMMON_COUNT);
    if (*op == &op_repeat)
        names_add_all(&known,
                      (const char *[]){"steps", "carry", "index", "until", "collect", NULL});
    TRY(hint_fields(*op, json, known.names));
    return field_get(json, "as")
               ? error_within("as", field_string(field_get(json, "as"), "as", name))
               : STATUS_OK;
}

static enum status read_steps(struct reader *reader, json_t *steps)
{
    for (size_t i = 0; i < json_array_size(steps); i++) {
        struct place place = reader->builder.place;
        json_t *json = json_array_get(steps, i);
        const struct op *op = NULL;
        const char *name = NULL;
        struct step step;
        enum status status = check_fields(json, &op, &name);

        if (status == STATUS_OK && op == &op_repeat)
            TRY(add_loop(reader, json, &step));
        else if (status == STATUS_OK)
            status = add_step(reader, op, json, &step);
        if (status != STATUS_OK && op && place.depth > 0)
            error_prefix_detail(op->name);
        TRY(error_at_place(&place, status));
        TRY(name ? bindings_add_step(&reader->bindings, name, &step) : STATUS_OK);
    }
    return STATUS_OK;
}

static enum status read_named(struct reader *reader, const char *name, json_t *tensor)
{
    int slot;

    TRY(run_add_input(reader->request, tensor, named_reading(reader), &slot));
    return bindings_add_slot(&reader->bindings, name, slot);
}

static enum status read_argument(struct reader *reader, const char *name, int index)
{
    json_t *tensor = field_get(reader->request->body, name);

    if (reader->only_checks)
        return bindings_add_slot(&reader->bindings, name,
                                 job_add_input(reader->request->job, &(struct input){0}));
    if (!tensor)
        return FAIL(STATUS_INVALID_ARGUMENT, "the program needs the argument '%.128s'", name);
    TRY(read_named(reader, name, tensor));
    argument_at(reader, index)->role =
        argument_at(reader, index)->read || argument_at(reader, index)->input.tensor.rank == 0
            ? ARGUMENT_FIXED
            : ARGUMENT_ROWS;
    return STATUS_OK;
}

static enum status read_pattern(struct reader *reader, const char *name, json_t *list)
{
    int64_t index = field_index(name, reader->request->arguments.names);
    struct shape_pattern *pattern;

    if (index < 0)
        return field_unknown("argument", name, reader->request->arguments.names);
    if (!json_is_array(list) || json_array_size(list) > MAX_RANK)
        return FAIL(STATUS_INVALID_ARGUMENT, "a shape is a list of up to %d lengths", MAX_RANK);
    TRY(arena_allocate(&reader->request->job->arena, sizeof *pattern, &pattern));
    snprintf(pattern->name, sizeof pattern->name, "%s", name);
    pattern->rank = (int)json_array_size(list);
    for (int i = 0; i < pattern->rank; i++)
        TRY(error_within_item(i, field_integer(json_array_get(list, i), "a length", -1, INT64_MAX,
                                               &pattern->shape[i])));
    argument_at(reader, (int)index)->accepts = pattern;
    return STATUS_OK;
}

static enum status read_shapes(struct reader *reader, json_t *shapes)
{
    const char *name;
    json_t *list;

    TRY(field_container(shapes, "shapes", JSON_OBJECT));
    json_object_foreach (shapes, name, list)
        TRY(error_within(name, read_pattern(reader, name, list)));
    return STATUS_OK;
}

static enum status read_inputs(struct reader *reader)
{
    const char *name;
    json_t *tensor;

    for (int i = 0; i < reader->argument_count; i++) {
        name = reader->request->arguments.names[i];
        TRY(error_within(name, read_argument(reader, name, i)));
    }
    TRY(error_within("shapes", read_shapes(reader, field_get(reader->program, "shapes"))));
    reader->request->has_binary_argument = reader->request->source.has_binary_input;
    json_object_foreach (field_get(reader->program, "inputs"), name, tensor)
        TRY(error_within("inputs", error_within(name, read_named(reader, name, tensor))));
    return STATUS_OK;
}

static enum status read_outputs(struct reader *reader, json_t *outputs)
{
    const char *name;
    json_t *variable;
    int slot;

    json_object_foreach (outputs, name, variable) {
        TRY(error_within(name, outputs_check_name(name)));
        TRY(error_within(name, bindings_find_variable(&reader->bindings, variable, &slot)));
        TRY(program_add_output(reader->builder.program, name, slot));
    }
    return STATUS_OK;
}

/* Counts the items in a member of the program. An absent member has none. */
static enum status count_part(json_t *body, const char *name, json_type type, int *count)
{
    json_t *part = field_get(body, name);
    size_t size = json_array_size(part) + json_object_size(part);

    TRY(error_within(name, field_container(part, name, type)));
    if (size > MAX_STEPS)
        return FAIL_AT(STATUS_TOO_LARGE, name, "the program has %zu %s, and may have %d", size,
                       name, MAX_STEPS);
    *count = (int)size;
    return STATUS_OK;
}

static enum status read_parts(struct reader *reader)
{
    struct job *job = reader->request->job;
    json_t *program = reader->program;
    struct program_size size = {0};
    int inputs, steps;

    TRY(count_part(program, "inputs", JSON_OBJECT, &inputs));
    TRY(count_part(program, "steps", JSON_ARRAY, &steps));
    TRY(count_part(program, "outputs", JSON_OBJECT, &size.outputs));
    if (size.outputs == 0)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "outputs",
                       "a program needs outputs, such as {\"x\": \"$name\"}");
    measure(field_get(program, "steps"), &size);
    if (size.steps > MAX_STEPS || size.loop_slots > 4 * MAX_LISTED)
        return FAIL_AT(STATUS_TOO_LARGE, "steps",
                       "with its loops the program has more than %d steps, or lists more names",
                       MAX_STEPS);
    reader->named_count = reader->argument_count + inputs;
    size.arguments += reader->named_count;
    TRY(job_begin_program(job, size));
    reader->builder.program = job_program(job);
    TRY(arena_allocate(&job->arena, size.steps * (int64_t)sizeof(struct step),
                       &reader->bindings.steps));
    TRY(bindings_open_scope(&reader->bindings));
    TRY(read_inputs(reader));
    TRY(read_steps(reader, field_get(program, "steps")));
    return error_within("outputs", read_outputs(reader, field_get(program, "outputs")));
}

enum status read_program(struct request *request, json_t *program, bool only_checks)
{
    json_auto_t *other_slots = json_object();
    struct reader reader = {request, .program = program, .only_checks = only_checks,
                            .argument_count = request->arguments.count, .other_slots = other_slots};

    request->is_program = true;
    memcpy(reader.common, request->common, sizeof reader.common);
    TRY(error_unless_allocated(other_slots));

    enum status status = read_parts(&reader);

    while (reader.bindings.scope_count > 0)
        bindings_close_scope(&reader.bindings);
    return status;
}

enum status read_operation(struct request *request, const struct op *op)
{
    struct reader reader = {.request = request};
    struct step step;

    memcpy(reader.common, request->common, sizeof reader.common);
    TRY(job_begin_program(request->job,
                          (struct program_size){MAX_INPUTS + count_listed(op, request->body), 1,
                                                .outputs = MAX_OUTPUTS}));
    reader.builder.program = job_program(request->job);
    TRY(add_step(&reader, op, request->body, &step));
    for (int i = 0; i < step.output_count; i++)
        if (op_has_output(op, step.params, i))
            TRY(program_add_output(reader.builder.program, op->outputs[i].name,
                                   step.first_output + i));
    return STATUS_OK;
}
