#include "api/routes/tensors.h"

#include "api/http/conditions.h"
#include "api/json/build.h"
#include "api/json/fields.h"
#include "api/routes/outputs.h"
#include "api/routes/run.h"
#include "ops/registry.h"

#include <inttypes.h>

enum { DEFAULT_PAGE = 1000, LARGEST_PAGE = 10000 };

const struct param tensors_params[] = {
    [TENSORS_PERSIST] = {"persist", PARAM_BOOL,
                         "Keep it on disk; needs --data-dir. Without this or ttl_s, the name keeps "
                         "both as they are",
                         .no_default = true},
    [TENSORS_APPEND] = {"append", PARAM_BOOL, .doc = "Add the body as rows, along the first axis"},
    [TENSORS_ALL] = {"all", PARAM_BOOL, .doc = "Must be true"},
    [TENSORS_LIMIT] = {"limit", PARAM_INTEGER, "The most tensors to list", .min = 1,
                       .max = LARGEST_PAGE, .default_value = {DEFAULT_PAGE, 0}},
    [TENSORS_AFTER] = {"after", PARAM_TEXT, "List the names that sort after this one",
                       .no_default = true},
    [TENSORS_PREFIX] = {"prefix", PARAM_TEXT,
                        "What goes before each member's name; by default nothing",
                        .no_default = true},
};

/* Adds a step whose parameter, if it has one, is the route's first. Sets `slot` to its output. */
static enum status add_step(struct request *request, const struct op *op, const int *inputs,
                            int *slot)
{
    struct step step = program_step(op, request->params, inputs);

    step.keeps_sparse = request->common[COMMON_KEEP_SPARSE].integer;
    TRY(program_add_step(job_program(request->job), &step));
    *slot = step.first_output;
    return STATUS_OK;
}

static int add_named_tensor(struct request *request)
{
    return job_add_reference(request->job, &(struct reference){.name = request->match.tensor});
}

enum status tensors_read_policy(const struct request *request, struct change *change)
{
    const struct param_value *persist = &request->params[0], *ttl = &request->params[1];

    if (persist->integer && ttl->given)
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "a %s either persists or expires; give persist=true or ttl_s, not both",
                    request->match.program ? "program" : "tensor");
    if (persist->integer && !store_can_persist(&request->api->engine->store))
        return FAIL(STATUS_INVALID_ARGUMENT, "persist=true needs a server that has --data-dir");
    change->has_policy = persist->given || ttl->given;
    change->policy = (struct policy){persist->integer, ttl->scalar.re};
    return STATUS_OK;
}

/* Runs a job that changes the tensor of the request's path. */
static enum status change_and_reply(struct request *request)
{
    struct transaction *transaction = &request->job->transaction;

    transaction->precondition = conditions_of_change(request);
    TRY(run_and_reply(request));
    conditions_tag_reply(request, transaction->changes->version);
    return STATUS_OK;
}

enum status handle_put_tensor(struct request *request)
{
    struct change wanted;
    int slot;

    TRY(request_read_params(request));
    TRY(tensors_read_policy(request, &wanted));
    TRY(job_begin_program(request->job, (struct program_size){1, 0, .outputs = 1}));
    TRY(run_add_input(request, request->body, READ_EXACT, &slot));
    TRY(program_add_output(job_program(request->job), "result", slot));

    struct change *change = job_store_output(request->job, 0, request->match.tensor);

    change->has_policy = wanted.has_policy;
    change->policy = wanted.policy;
    TRY(change_and_reply(request));
    if (!change->existed)
        request->reply.head.status = 201;
    return STATUS_OK;
}

static enum status store_member(struct request *request, const struct member *member,
                                const struct param_value *prefix, const struct change *wanted,
                                json_t *used)
{
    struct job *job = request->job;
    char name[MAX_NAME + 16];

    snprintf(name, sizeof name, "%s%s", prefix->given ? prefix->text : "", member->name);
    if (!*name)
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "the file is one tensor, which has no name; PUT it to /v1/tensors/NAME");
    TRY(name_check(name, "with the prefix, a member's name"));
    if (json_object_get(used, name))
        return FAIL(STATUS_INVALID_ARGUMENT, "two members would be stored as '%s'", name);
    TRY(set_member(used, name, json_true()));
    TRY(program_add_output(job_program(job), name, job_add_input(job, &member->input)));

    struct change *change = job_store_output(job, job_program(job)->output_count - 1, name);

    change->has_policy = wanted->has_policy;
    change->policy = wanted->policy;
    return STATUS_OK;
}

enum status handle_put_tensors(struct request *request)
{
    const struct param_value *prefix = &request->params[2];
    json_auto_t *used = json_object();
    struct change wanted;
    int count = 0;

    TRY(request_read_params(request));
    TRY(conditions_refuse(request));
    TRY(tensors_read_policy(request, &wanted));
    TRY(error_unless_allocated(used));
    if (!request->members)
        return FAIL(STATUS_UNSUPPORTED_MEDIA_TYPE,
                    "this route takes an archive, such as .npz or safetensors; PUT one tensor to "
                    "/v1/tensors/NAME");
    for (const struct member *member = request->members; member; member = member->next)
        count++;
    TRY(job_begin_program(request->job, (struct program_size){count, 0, .outputs = count}));
    for (const struct member *member = request->members; member; member = member->next)
        TRY(store_member(request, member, prefix, &wanted, used));
    return run_and_reply(request);
}

static enum status read_and_reply(struct request *request)
{
    const struct read *read = request->job->transaction.reads;
    bool replied;

    TRY(run_prepare(request));
    TRY(conditions_check_read(request, read->version, &replied));
    if (replied)
        return STATUS_OK;
    TRY(run_prepared(request));
    conditions_tag_reply(request, read->version);
    return STATUS_OK;
}

enum status handle_get_tensor(struct request *request)
{
    TRY(request_read_params(request));
    TRY(job_begin_program(request->job, (struct program_size){1, 1, .outputs = 1}));

    int slot = add_named_tensor(request);

    if (request->params[0].given)
        TRY(add_step(request, &op_slice, &slot, &slot));
    TRY(program_add_output(job_program(request->job), "result", slot));

    enum status status = read_and_reply(request);

    *error_last()->pointer = '\0'; /* there is no body to point into */
    return status;
}

enum status handle_patch_tensor(struct request *request)
{
    struct job *job = request->job;
    const struct param_value *at = &request->params[0], *append = &request->params[1];
    int inputs[2], slot;

    TRY(request_read_params(request));
    if (at->given && append->integer)
        return FAIL(STATUS_INVALID_ARGUMENT, "give at or append=true, not both");
    TRY(job_begin_program(job, (struct program_size){2, 1, .outputs = 1}));
    inputs[0] = add_named_tensor(request);
    TRY(run_add_input(request, request->body, READ_WHOLE, &inputs[1]));
    TRY(add_step(request, append->integer ? &op_append_rows : &op_write_tile, inputs, &slot));
    TRY(program_add_output(job_program(job), "result", slot));
    job_store_output(job, 0, request->match.tensor);
    return change_and_reply(request);
}

enum status tensors_commit(struct request *request, struct scope scope, struct change *change)
{
    /* The change is on the stack, so that deleting works however full the host budget is. */
    struct transaction transaction = {&request->api->engine->store, scope, .changes = change,
                                      .change_count = 1,
                                      .precondition = conditions_of_change(request)};
    enum status status = transaction_begin(&transaction, &request->job->deadline);

    if (status == STATUS_OK)
        status = transaction_commit(&transaction, &request->job->deadline);
    transaction_end(&transaction);
    request->job->transaction.committed = transaction.committed;
    return status;
}

enum status handle_delete_tensor(struct request *request)
{
    struct change change = {.deletes = true};

    TRY(request_read_params(request));
    snprintf(change.name, sizeof change.name, "%s", request->match.tensor);
    TRY(tensors_commit(request, request->scope, &change));
    if (!change.existed)
        return name_not_found(request->scope, change.name);
    return reply_no_content(&request->reply);
}

enum status handle_delete_tensors(struct request *request)
{
    struct transaction *transaction = &request->job->transaction;

    TRY(request_read_params(request));
    if (!request->params[0].integer)
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "name a tensor, or add ?all=true to delete every one in the namespace");
    TRY(conditions_refuse(request));
    transaction->store = &request->api->engine->store;
    transaction->scope = request->scope;
    TRY(transaction_delete_all(transaction, &request->job->deadline));
    return reply_no_content(&request->reply);
}

/* Reads a member of the body, which is a list of names or one name, into a set. */
static enum status read_names(const struct request *request, const char *member, json_t *set)
{
    json_t *given = field_get(request->body, member);
    json_auto_t *list = json_is_string(given) ? json_pack("[O]", given) : json_incref(given);
    const char *name;

    TRY(given ? error_unless_allocated(list) : STATUS_OK);
    TRY(field_container(list, member, JSON_ARRAY));
    if (json_array_size(list) > LARGEST_PAGE)
        return FAIL(STATUS_TOO_LARGE, "%s has %zu names, and may have %d", member,
                    json_array_size(list), LARGEST_PAGE);
    for (int i = 0; i < (int)json_array_size(list); i++) {
        TRY(error_within_item(i, field_string(json_array_get(list, i), "a name", &name)));
        TRY(error_within_item(i, name_check(name, "a tensor's name")));
        TRY(set_member(set, name, json_true()));
    }
    return STATUS_OK;
}

enum status handle_update_tensors(struct request *request)
{
    json_auto_t *deleted = json_object(), *renewed = json_object();
    struct transaction *transaction = &request->job->transaction;
    struct store *store = &request->api->engine->store;
    const char *name;
    json_t *unused;

    TRY(request_read_params(request));
    TRY(conditions_refuse(request));
    TRY(error_unless_allocated(deleted ? renewed : NULL));
    TRY(error_within("delete", read_names(request, "delete", deleted)));
    TRY(error_within("renew", read_names(request, "renew", renewed)));
    TRY(arena_allocate(&request->job->arena,
                       (int64_t)(json_object_size(deleted) * sizeof(struct change)),
                       &transaction->changes));
    json_object_foreach (deleted, name, unused) {
        struct change *change = &transaction->changes[transaction->change_count++];

        snprintf(change->name, sizeof change->name, "%s", name);
        change->deletes = true;
    }
    json_object_foreach (renewed, name, unused)
        store_renew(store, request->scope, name);
    transaction->store = store;
    transaction->scope = request->scope;
    TRY(transaction_begin(transaction, &request->job->deadline));
    TRY(transaction_commit(transaction, &request->job->deadline));
    return reply_no_content(&request->reply);
}

enum status handle_list_tensors(struct request *request)
{
    const struct param_value *limit = &request->params[0], *after = &request->params[1];
    struct listing *listings;

    TRY(request_read_params(request));
    TRY(arena_allocate(&request->job->arena, (limit->integer + 1) * (int64_t)sizeof *listings,
                       &listings));

    int count = store_list(&request->api->engine->store, request->scope,
                           after->given ? after->text : "", (int)limit->integer + 1, listings);

    TRY(request_open_reply(request));

    FILE *out = request->reply.out;

    fputs("{\"tensors\": [", out);
    for (int i = 0; i < count && i < limit->integer; i++) {
        fputs(i ? ", " : "", out);
        outputs_begin_reference(out, listings[i].name, &listings[i].tensor);
        fprintf(out, ", \"bytes\": %" PRId64 ", \"location\": \"%s\"}",
                tensor_bytes(&listings[i].tensor), listings[i].location);
    }
    fputc(']', out);
    if (count > limit->integer)
        fprintf(out, ", \"next\": \"%s\"", listings[count - 2].name);
    fputc('}', out);
    return reply_close(&request->reply);
}

enum status handle_trim(struct request *request)
{
    TRY(request_read_params(request));
    return request_reply_json(
        request, json_pack("{s:I}", "freed_bytes", (json_int_t)engine_trim(request->api->engine)));
}
