#include "engine/run/warm_up.h"

#include "core/util.h"
#include "engine/run/run.h"
#include "ops/registry.h"

#include <math.h>

struct exercise {
    const struct op *op;
    int rank;
    int64_t shapes[2][4];
    enum dtype first, last; /* the types to run it in */
};

static const struct exercise exercises[] = {
    {&op_gemm, 2, {{128, 128}, {128, 128}}, DTYPE_FLOAT16, DTYPE_COMPLEX128},
    {&op_solve, 2, {{128, 128}, {128, 2}}, DTYPE_FLOAT32, DTYPE_COMPLEX128},
    {&op_solve, 3, {{8, 8, 8}, {8, 8, 1}}, DTYPE_FLOAT32, DTYPE_FLOAT64},
    {&op_conv, 4, {{2, 8, 16, 16}, {8, 8, 3, 3}}, DTYPE_FLOAT16, DTYPE_FLOAT64},
};

/* Makes a stack of identity matrices, which every operation takes. */
static enum status make_identity(struct arena *arena, struct input *input)
{
    const struct tensor *tensor = &input->tensor;
    int64_t size = dtype_size(tensor->dtype), columns = tensor_columns(tensor);
    int64_t count = tensor_count(tensor);
    struct span room;

    TRY(arena_rope(arena, &input->bytes));
    for (int64_t i = 0; i < count; i++) {
        TRY(rope_room(input->bytes, size, (count - i) * size, &room));
        dtype_store(tensor->dtype, room.data,
                    (struct scalar){i / columns % tensor_rows(tensor) == i % columns, 0});
        rope_commit(input->bytes, size);
    }
    return STATUS_OK;
}

static enum status prepare(struct invocation *invocation, const struct exercise *exercise,
                           enum dtype dtype)
{
    struct arena *arena = invocation->arena;
    struct param_value params[MAX_PARAMS];
    int inputs[MAX_INPUTS] = {NO_SLOT, NO_SLOT, NO_SLOT};

    TRY(program_new(arena->allocator, (struct program_size){2, 1, .outputs = 1},
                    &invocation->program));
    for (int i = 0; i < 2; i++) {
        struct input *input = &invocation->arguments[i].input;

        TRY(tensor_init(&input->tensor, dtype, exercise->rank, exercise->shapes[i]));
        TRY(make_identity(arena, input));
        inputs[i] = program_add_argument(invocation->program);
    }
    op_default_params(exercise->op, params);

    struct step step = program_step(exercise->op, params, inputs);

    TRY(program_add_step(invocation->program, &step));
    TRY(program_add_output(invocation->program, "result", step.first_output));
    TRY(run_plan(invocation));
    TRY(arena_rope(arena, &invocation->results->bytes));
    return rope_extend(invocation->results->bytes, tensor_bytes(&invocation->results->tensor));
}

static enum status run_exercise(struct ctx *ctx, struct device *device,
                                const struct exercise *exercise, enum dtype dtype)
{
    struct account account;
    struct arena arena = {&account.allocator, .deadline = &(struct deadline){.time = INFINITY}};
    struct argument arguments[2] = {0};
    struct invocation invocation = {.arguments = arguments,
                                    .results = &(struct result){.bytes = NULL},
                                    .arena = &arena,
                                    .spare_work = INFINITY};
    struct reservation reservation = {device, .host_memory = &account.allocator};
    bool lost;

    account_init(&account, device->host);

    enum status status = prepare(&invocation, exercise, dtype);

    if (status == STATUS_OK)
        status = run_execute(&invocation, ctx, &reservation, &lost);
    reservation_end(&reservation);
    if (invocation.program)
        program_drop(invocation.program);
    arena_release(&arena);
    return status;
}

enum status warm_up(struct ctx *ctx, struct device *device)
{
    for (int i = 0; i < COUNT_OF(exercises); i++)
        for (enum dtype dtype = exercises[i].first; dtype <= exercises[i].last; dtype++) {
            enum status status = run_exercise(ctx, device, &exercises[i], dtype);

            /* A budget too small for an exercise only leaves that code cold. */
            if (status != STATUS_TOO_LARGE && status != STATUS_OVERLOADED &&
                !status_lacks_room(status))
                TRY(status);
        }
    return STATUS_OK;
}
