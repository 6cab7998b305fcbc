/* POST /v1/{op}: reads a body by its operation's declaration, into a program of one step. */
#include "api/fields.h"
#include "api/params.h"
#include "api/run.h"
#include "api/tensor_read.h"

static enum status check_names(const struct request *request, const struct op *op)
{
    struct names known = {0};

    if (!json_is_object(request->body))
        return FAIL(STATUS_MALFORMED_BODY, "the body is %s, and must be an object such as %s",
                    field_text(request->body).text, op->example);
    names_add_params(&known, op->params, op_param_count(op));
    names_add_params(&known, common_params, COMMON_COUNT);
    TRY(params_check_query(&request->head.query, &known));
    for (int i = 0; i < op_input_count(op); i++)
        names_add(&known, op->inputs[i].name);
    return fields_known(request->body, known.names);
}

enum status handle_operation(struct request *request)
{
    const struct op *op = request->match.op;
    const struct query *query = &request->head.query;
    struct job *job = request->job;
    struct param_value common[COMMON_COUNT];
    struct call call;
    int in[MAX_INPUTS];

    TRY(check_names(request, op));
    call_init(&call, op);
    TRY(params_read(op->params, op_param_count(op), request->body, query, call.param));
    TRY(params_read(common_params, COMMON_COUNT, request->body, query, common));
    call.tf32 = common[COMMON_PRECISION].integer == PRECISION_TF32;

    TRY(job_reserve(job, MAX_INPUTS, 1, MAX_OUTPUTS));
    for (int i = 0; i < MAX_INPUTS; i++) {
        const char *name = op->inputs[i].name;
        json_t *json = name ? field_get(request->body, name) : NULL;

        in[i] = NO_SLOT;
        if (json)
            TRY(error_within(name, tensor_read(request, json, &in[i])));
    }
    TRY(job_add_step(job, &call, in));
    for (int i = 0; i < op_output_count(op); i++)
        job_add_output(job, op->outputs[i].name, job->steps[0].first_out + i);
    return run_and_reply(request, common);
}
