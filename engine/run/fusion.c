#include "engine/run/fusion.h"

#include "ops/conversion.h"

/* What one step may add to its inputs' expressions, with its casts and a reduction's own terms. */
enum { STEP_NODES = 18, STEP_REGISTERS = 5, STEP_CONSTANTS = 4, REDUCTION_LOADS = 2 };

/* A value that several steps read is computed anew by each, so it is deferred only if it is short.
 */
enum { MOST_REPEATED_NODES = 16 };

static void mark_inputs(struct slots *slots, const struct step *steps, int count)
{
    for (int s = count - 1; s >= 0; s--) {
        const struct step *step = &steps[s];
        const struct loop *loop = step->loop;
        bool needs_memory = step->op->only_rearranges
                                ? slots->table[step->first_output].plan.needs_memory
                                : !step->op->takes_expressions && !loop;

        for (int i = 0; i < step->input_count; i++)
            if (step->inputs[i] != NO_SLOT)
                slots->table[step->inputs[i]].plan.needs_memory |=
                    needs_memory || slots->invocation->saves_memory;
        if (!loop)
            continue;
        for (int i = 0; i < loop_end_read_count(loop); i++)
            if (loop_end_read(loop, i) != NO_SLOT)
                slots->table[loop_end_read(loop, i)].plan.needs_memory = true;
        for (int i = 0; i < loop->carry_count; i++)
            slots->table[loop->carries[i].first].plan.needs_memory = true;
        mark_inputs(slots, loop->steps, loop->step_count);
    }
}

void fusion_mark_slots(struct slots *slots)
{
    const struct program *program = slots->invocation->program;

    for (int i = 0; i < program->output_count; i++)
        slots->table[program->outputs[i].slot].plan.needs_memory = true;
    mark_inputs(slots, program->steps, program->step_count);
}

/* Makes `e` a view of the call's deferred input, by taking that view of each of its tensors. */
static bool take_view(const struct call *call, struct expression *e)
{
    *e = *call->operand->expression;
    for (int i = 1; i <= e->load_count; i++) {
        struct call own = *call;

        own.in = &e->tensors[i];
        own.out = own.own_out;
        own.is_view = false;
        if (!tensor_broadcast(own.in, call->in->rank, call->in->shape) ||
            own.op->plan(&own) != STATUS_OK || !own.is_view)
            return false;
        e->tensors[i] = own.view;
    }
    return true;
}

static bool all_fit(const struct call *call)
{
    struct expression e = {0};
    int loads = call->op->express ? 0 : REDUCTION_LOADS;

    for (int i = 0; i < call->input_count; i++) {
        const struct operand *operand = &call->operand[i];

        if (operand->expression && expression_include(&e, operand->expression) < 0)
            return false;
        loads += operand->given && !operand->expression && !operand->is_constant;
    }
    expression_end(&e, e.code.node_count - 1, -1);
    return e.code.node_count + STEP_NODES <= MAX_NODES && e.load_count + loads < WALK_OPERANDS &&
           e.code.register_count + STEP_REGISTERS <= MAX_REGISTERS &&
           e.constant_count + STEP_CONSTANTS <= MAX_CONSTANTS;
}

int fusion_input_to_compute(const struct call *call, const struct slot *out)
{
    int longest = -1, most_nodes = 0;

    for (int i = 0; i < call->input_count; i++) {
        const struct expression *e = call->operand[i].expression;
        struct expression view;

        if (!e)
            continue;
        if (call->op->only_rearranges)
            return call->is_view && !out->plan.needs_memory && take_view(call, &view) ? -1 : i;
        /* An input that is broadcast would be computed many times over. */
        if (!call->takes_expressions || conversion_inspects(call, i) ||
            (call->op->express && e->load_count > 0 &&
             tensor_count(&call->in[i]) < tensor_count(call->out)))
            return i;
        if (e->code.node_count > most_nodes) {
            most_nodes = e->code.node_count;
            longest = i;
        }
    }
    return longest < 0 || all_fit(call) ? -1 : longest;
}

/* Packs a tensor with its axes in the order of its strides, on which a sum's rounding depends. */
static void pack_in_own_order(struct tensor *t)
{
    int axes[MAX_RANK];
    int64_t stride = 1;

    if (tensor_is_packed(t, ORDER_C) || tensor_is_packed(t, ORDER_F))
        return;
    walk_order_axes(t, axes);
    for (int i = t->rank - 1; i >= 0; stride *= t->shape[axes[i--]])
        t->stride[axes[i]] = stride;
    if (tensor_is_packed(t, ORDER_C) || tensor_is_packed(t, ORDER_F))
        tensor_pack(t, tensor_is_packed(t, ORDER_C) ? ORDER_C : ORDER_F);
}

enum status fusion_compute(struct slots *slots, struct slot *slot, int64_t *live_bytes)
{
    struct deferred *deferred = slot->deferred;
    struct tensor packed = slot->tensor;

    pack_in_own_order(&packed);
    slot->deferred = NULL;
    slot->is_held = false;

    enum status status = slot_allocate(slots, slot, &packed);

    *live_bytes = slots->memory.live_bytes;
    if (status == STATUS_OK && slots->memory.ctx) {
        struct expression e = deferred->expression;

        status = ctx_evaluate(slots->memory.ctx, &slot->tensor, &e, e.code.node_count - 1);
    }
    slots_drop_deferred(slots, deferred);
    return status;
}

bool fusion_defers(const struct call *call, const struct slot *out)
{
    int nodes = 0;

    if (call->op->only_rearranges)
        return call->operand->expression;
    for (int i = 0; i < call->input_count; i++) {
        if (call->operand[i].densifies)
            return false;
        nodes += call->operand[i].expression ? call->operand[i].expression->code.node_count : 0;
    }
    return call->op->express && !call->form && !out->plan.needs_memory &&
           (out->readers <= 1 || nodes <= MOST_REPEATED_NODES);
}

enum status fusion_defer(struct slots *slots, const struct call *call, struct slot *out)
{
    TRY(slots_new_deferred(slots, &out->deferred));

    struct expression *e = &out->deferred->expression;

    if (call->op->only_rearranges) {
        take_view(call, e);
        for (int i = 1; i <= e->load_count; i++)
            e->sources[i].id = -(slots->view_count = slots->view_count % INT32_MAX + 1);
    } else {
        *e = (struct expression){0};
        e->code.node_count = expression_cast(e, call->op->express(call, e), call->out->dtype) + 1;
    }
    for (int i = 1; i <= e->load_count; i++)
        ((struct buffer *)e->sources[i].owner)->references++;
    out->tensor = call->is_view ? call->view : *call->out;
    out->is_held = true;
    return STATUS_OK;
}
