#include "program/loop.h"

#include <stdlib.h>

const struct op op_repeat = {
    .name = "repeat",
    .summary = "Runs its steps many times",
    .params = {[REPEAT_COUNT] = {"count", PARAM_INTEGER, "The most passes to run", .max = INT32_MAX,
                                 .required = true},
               [REPEAT_COLLECT_EVERY] = {"collect_every", PARAM_INTEGER,
                                         "Collect only in the passes whose index this divides",
                                         .min = 1, .max = INT32_MAX, .default_value = {1, 0}}},
    .example = "{\"op\": \"repeat\", \"count\": 10, \"carry\": [\"x\"], \"steps\": […]}",
};

int loop_end_read_count(const struct loop *loop)
{
    return loop->carry_count + loop->collection_count + 1;
}

int loop_end_read(const struct loop *loop, int n)
{
    if (n < loop->carry_count)
        return loop->carries[n].next;
    n -= loop->carry_count;
    return n < loop->collection_count ? loop->collections[n].row : loop->until;
}

/* Returns the depth of the outermost open list that a step can be in. */
static int hoisted_depth(const struct builder *builder, const struct step *step)
{
    int depth = builder->place.depth, least = 0;

    if (step->loop ? step->loop->is_random : step->op->is_random)
        return depth;
    for (int i = 0; i < step->input_count; i++)
        if (step->inputs[i] != NO_SLOT && program_depth(builder->program, step->inputs[i]) > least)
            least = program_depth(builder->program, step->inputs[i]);
    /* The steps of a loop with no passes must not run at all. */
    while (depth > least && builder->open[depth]->count > 0)
        depth--;
    return depth;
}

enum status builder_add_step(struct builder *builder, struct step *step)
{
    struct program *program = builder->program;
    int depth = hoisted_depth(builder, step);

    TRY(program_own_step(program, step));
    step->place = builder->place;
    builder->place.index[builder->place.depth]++;
    for (int i = 0; i < step->output_count && depth > 0; i++)
        program->depths[step->first_output + i] = (uint8_t)depth;
    for (int i = 1; i <= depth; i++)
        builder->open[i]->is_random |= step->op->is_random;
    if (depth > 0)
        builder->open[depth]->steps[builder->open[depth]->step_count++] = *step;
    else
        program->steps[program->step_count++] = *step;
    return STATUS_OK;
}

static int add_slot(struct program *program, int depth)
{
    program->depths[program->slot_count] = (uint8_t)depth;
    return program->slot_count++;
}

enum status builder_begin_loop(struct builder *builder, const struct param_value *params,
                               struct loop_size size, struct loop **made)
{
    struct program *program = builder->program;
    struct arena *arena = &program->arena;
    int depth = builder->place.depth + 1;
    struct loop *loop;

    TRY(arena_allocate(arena, sizeof *loop, &loop));
    *loop = (struct loop){program->loop_count++,
                          depth,
                          params[REPEAT_COUNT].integer,
                          params[REPEAT_COLLECT_EVERY].integer,
                          .carry_count = size.carries,
                          .collection_count = size.collections,
                          .index = add_slot(program, depth),
                          .until = NO_SLOT};
    TRY(arena_allocate(arena, size.steps * (int64_t)sizeof *loop->steps, &loop->steps));
    TRY(arena_allocate(arena, size.carries * (int64_t)sizeof *loop->carries, &loop->carries));
    TRY(arena_allocate(arena, size.collections * (int64_t)sizeof *loop->collections,
                       &loop->collections));
    for (int i = 0; i < size.carries; i++)
        loop->carries[i].current = add_slot(program, depth);
    builder->place.depth = depth;
    builder->place.index[depth] = 0;
    *made = builder->open[depth] = loop;
    return STATUS_OK;
}

static int by_number(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* Lists every slot that a loop reads, in `slots` unless that is NULL. Returns how many. */
static int list_reads(const struct loop *loop, int *slots)
{
    int count = 0;

    for (const struct step *step = loop->steps; step < loop->steps + loop->step_count; step++)
        for (int i = 0; i < step->input_count; i++, count++)
            if (slots)
                slots[count] = step->inputs[i];
    for (int i = 0; i < loop->carry_count + loop_end_read_count(loop); i++, count++)
        if (slots)
            slots[count] = i < loop->carry_count ? loop->carries[i].first
                                                 : loop_end_read(loop, i - loop->carry_count);
    return count;
}

enum status builder_end_loop(struct builder *builder, struct step *step)
{
    struct program *program = builder->program;
    struct loop *loop = builder->open[builder->place.depth--];
    struct param_value params[MAX_PARAMS];
    int count = list_reads(loop, NULL), outer = 0, *slots;

    for (int i = 0; i < loop->carry_count; i++)
        TRY(arena_copy_text(&program->arena, &loop->carries[i].name));
    for (int i = 0; i < loop->collection_count; i++)
        TRY(arena_copy_text(&program->arena, &loop->collections[i].name));
    TRY(arena_allocate(&program->arena, count * (int64_t)sizeof *slots, &slots));
    list_reads(loop, slots);
    qsort(slots, (size_t)count, sizeof *slots, by_number);
    for (int i = 0; i < count; i++)
        if (slots[i] != NO_SLOT && program_depth(program, slots[i]) < loop->depth &&
            (outer == 0 || slots[outer - 1] != slots[i]))
            slots[outer++] = slots[i];
    op_default_params(&op_repeat, params);
    *step = (struct step){
        &op_repeat,           params,
        .input_count = outer, .output_count = loop->carry_count + loop->collection_count + 1,
        .inputs = slots,      .loop = loop};
    return builder_add_step(builder, step);
}

enum status error_at_carry(const struct loop *loop, int index, enum status status)
{
    return error_within("carry", loop->carries_by_key
                                     ? error_within(loop->carries[index].name, status)
                                     : error_within_item(index, status));
}

enum status error_at_collection(const struct loop *loop, int index, enum status status)
{
    return error_within("collect", loop->collects_by_key
                                       ? error_within(loop->collections[index].name, status)
                                       : error_within_item(index, status));
}
