#include "engine/run/slots.h"

#include "core/util.h"

#include <stdlib.h>

/* Each upload costs as much as a small step, so this many tiny arguments go in one. */
enum { LEAST_STAGED = 4, TINY_BYTES = 256, STAGING_ALIGNMENT = 256 };

static struct slot *argument_slot(const struct slots *slots, int index)
{
    return &slots->table[slots->invocation->program->arguments[index]];
}

static int by_storage(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)(*(struct slot *const *)left)->own.storage;
    uintptr_t b = (uintptr_t)(*(struct slot *const *)right)->own.storage;

    return (a > b) - (a < b);
}

/* Arguments that have one storage share one buffer, so that it is counted once. */
static enum status bind_arguments(struct slots *slots, struct arena *arena)
{
    const struct invocation *invocation = slots->invocation;
    int count = invocation->program->argument_count, stored_count = 0;
    struct slot **stored = NULL;

    for (int i = 0; i < count; i++) {
        struct argument *argument = &invocation->arguments[i];
        struct slot *slot = argument_slot(slots, i);

        argument->needs_expanding =
            !argument->read && slot->readers > 0 && input_is_short(&argument->input);
        slot->argument = argument;
        slot->tensor = argument->input.tensor;
        slot->own.bytes = tensor_bytes(&slot->tensor);
        slot->buffer = &slot->own;
        if (!argument->read)
            continue;
        if (!stored)
            TRY(arena_allocate(arena, count * (int64_t)sizeof(struct slot *), &stored));
        slot->value = slot->origin.value = argument->read->value;
        slot->own.storage = slot->value->storage;
        stored[stored_count++] = slot;
    }
    if (stored_count > 1)
        qsort(stored, (size_t)stored_count, sizeof(struct slot *), by_storage);
    for (int i = 1; i < stored_count; i++)
        if (stored[i]->own.storage == stored[i - 1]->own.storage)
            stored[i]->buffer = stored[i - 1]->buffer;
    return STATUS_OK;
}

static void count_read(struct slots *slots, int slot, int depth)
{
    if (slot != NO_SLOT && program_depth(slots->invocation->program, slot) == depth)
        slots->table[slot].plan.readers++;
}

static void count_readers(struct slots *slots, const struct step *steps, int count, int depth)
{
    for (const struct step *step = steps; step < steps + count; step++) {
        const struct loop *loop = step->loop;

        for (int i = 0; i < step->input_count; i++)
            count_read(slots, step->inputs[i], depth);
        if (!loop)
            continue;
        count_readers(slots, loop->steps, loop->step_count, loop->depth);
        for (int i = 0; i < loop_end_read_count(loop); i++)
            count_read(slots, loop_end_read(loop, i), loop->depth);
    }
}

enum status slots_init(struct slots *slots, struct arena *arena)
{
    const struct program *program = slots->invocation->program;
    int64_t count = program->slot_count + program->output_count;

    TRY(arena_allocate(arena, count * (int64_t)sizeof *slots->table, &slots->table));
    slots->arena = arena;
    slots->results = slots->table + program->slot_count;
    count_readers(slots, program->steps, program->step_count, 0);
    for (int i = 0; i < program->output_count; i++)
        count_read(slots, program->outputs[i].slot, 0);
    for (int i = 0; i < program->slot_count; i++)
        slots->table[i].readers = slots->table[i].plan.readers;
    return bind_arguments(slots, arena);
}

void slot_reset(struct slot *slot)
{
    *slot = (struct slot){.readers = slot->plan.readers, .plan = slot->plan};
}

enum status slot_acquire(struct slots *slots, struct slot *slot)
{
    if (slot->is_held)
        return STATUS_OK;
    TRY(buffer_hold(&slots->memory, slot->buffer));
    slot->is_held = true;
    slot->tensor.data = slot->buffer->data ? (char *)slot->buffer->data + slot->offset : NULL;
    return STATUS_OK;
}

enum status slot_allocate(struct slots *slots, struct slot *slot, const struct tensor *tensor)
{
    const struct slot *target = slot->plan.target;

    if (target && !tensor->sparse && tensor_is_like(&target->tensor, tensor) &&
        tensor_is_packed(tensor, ORDER_C)) {
        slot_share(slot, target, &target->tensor);
        return STATUS_OK;
    }
    slot->tensor = *tensor;
    slot->own.bytes = tensor_bytes(tensor);
    slot->buffer = &slot->own;
    return slot_acquire(slots, slot);
}

void slot_share(struct slot *slot, const struct slot *base, const struct tensor *view)
{
    slot->tensor = *view;
    slot->buffer = base->buffer;
    slot->buffer->references++;
    slot->is_held = true;
}

enum status slots_new_deferred(struct slots *slots, struct deferred **deferred)
{
    if (!slots->free_deferred)
        return arena_allocate(slots->arena, sizeof **deferred, deferred);
    *deferred = slots->free_deferred;
    slots->free_deferred = (*deferred)->next_free;
    return STATUS_OK;
}

void slots_drop_deferred(struct slots *slots, struct deferred *deferred)
{
    for (int i = 1; i <= deferred->expression.load_count; i++)
        buffer_drop(&slots->memory, deferred->expression.sources[i].owner);
    deferred->next_free = slots->free_deferred;
    slots->free_deferred = deferred;
}

void slot_release(struct slots *slots, struct slot *slot)
{
    if (!slot->is_held || slot->readers > 0)
        return;
    if (slot->deferred)
        slots_drop_deferred(slots, slot->deferred);
    else
        buffer_drop(&slots->memory, slot->buffer);
    origin_release(&slots->memory, &slot->origin);
    slot->is_held = false;
}

void slot_clear(struct slots *slots, struct slot *slot)
{
    slot->readers = 0;
    slot_release(slots, slot);
}

static enum status prepare_value(struct slots *slots, int output)
{
    const struct result *result = &slots->invocation->results[output];
    struct slot *slot = &slots->table[slots->invocation->program->outputs[output].slot];
    struct change *change = result->change;

    if (change->value) /* from an attempt that found no room */
        value_drop(change->value);
    change->value = NULL;
    /* A stored argument, or a slot that an earlier result stores too, only gains a name. */
    if (slot->value) {
        value_hold(slot->value);
    } else {
        TRY(value_new(slots->memory.reservation->device->host, &result->tensor, &slot->value));
        slots->results[output].value = slot->value;
    }
    change->value = slot->value;
    return STATUS_OK;
}

enum status slots_prepare_values(struct slots *slots)
{
    for (int i = 0; i < slots->invocation->program->output_count; i++)
        if (slots->invocation->results[i].change && !slots->invocation->results[i].is_late)
            TRY(prepare_value(slots, i));
    return STATUS_OK;
}

static bool is_staged(const struct slot *slot, int64_t largest)
{
    return !slot->argument->read && slot->readers > 0 && !slot->tensor.sparse &&
           slot->own.bytes > 0 && slot->own.bytes <= largest;
}

/*
 * Gathers the arguments of up to `largest` bytes in one block on the host, if there are at least
 * `least` of them and the block can be had. Returns whether it did.
 */
static bool stage(struct slots *slots, int least, int64_t largest)
{
    struct allocator *allocator = slots->memory.arena->allocator;
    int count = slots->invocation->program->argument_count, found = 0;
    int64_t bytes = 0;

    for (int i = 0; i < count; i++)
        if (is_staged(argument_slot(slots, i), largest)) {
            bytes += divide_up(argument_slot(slots, i)->own.bytes, STAGING_ALIGNMENT);
            found++;
        }
    if (found < least ||
        allocator->take(allocator, bytes * STAGING_ALIGNMENT, &slots->staging_block) != STATUS_OK)
        return false;
    for (int i = 0; i < count; i++) {
        struct slot *slot = argument_slot(slots, i);
        const struct input *input = &slot->argument->input;

        if (!is_staged(slot, largest))
            continue;

        struct rope_reader reader = rope_range(input->bytes, input->offset, slot->own.bytes);

        slot->buffer = &slots->staged;
        slot->offset = slots->staged.bytes;
        rope_read(&reader, (char *)slots->staging_block->data + slot->offset, slot->own.bytes);
        slots->staged.bytes += divide_up(slot->own.bytes, STAGING_ALIGNMENT) * STAGING_ALIGNMENT;
        slots->memory.reservation->device->bytes_to_device += slot->own.bytes;
    }
    return true;
}

static bool is_addressable(const struct device *device, const struct block *block)
{
    return block && (!device->backend->pinned_memory || block->pool == &device->host->pinned);
}

bool slots_place_on_host(struct slots *slots)
{
    const struct device *device = slots->memory.reservation->device;
    const struct block *result = slots->invocation->results->bytes->first;

    if (!is_addressable(device, result) || !stage(slots, 1, INT64_MAX) ||
        !is_addressable(device, slots->staging_block))
        return false;
    slots->staged.data = slots->staging_block->data;
    slots->table[slots->invocation->program->outputs->slot].own.data = result->data;
    return true;
}

enum status slots_upload(struct slots *slots)
{
    struct ctx *ctx = slots->memory.ctx;

    if (ctx && !slots->staging_block && !slots->invocation->saves_memory)
        stage(slots, LEAST_STAGED, TINY_BYTES);
    for (int i = 0; i < slots->invocation->program->argument_count; i++) {
        struct slot *slot = argument_slot(slots, i);
        const struct input *input = &slot->argument->input;

        if (slot->argument->read || slot->readers == 0)
            continue;
        TRY(slot_acquire(slots, slot));
        if (!slot->own.block)
            continue;
        TRY(rope_upload(input->bytes, input->offset, slot->own.bytes, ctx, slot->own.data));
        slots->memory.reservation->device->bytes_to_device += slot->own.bytes;
    }
    if (!ctx || !slots->staging_block)
        return STATUS_OK;
    return ctx->backend->upload(ctx, slots->staged.data, slots->staging_block->data,
                                slots->staged.bytes);
}

static enum status pack_result(struct slots *slots, struct slot *from, struct result *result,
                               struct slot *to)
{
    struct ctx *ctx = slots->memory.ctx;
    bool keeps_layout = from->argument && !tensor_is_packed(&from->tensor, ORDER_C);
    enum order order = keeps_layout ? ORDER_F : ORDER_C;

    result->tensor = from->tensor;
    result->tensor.data = NULL;
    tensor_pack(&result->tensor, order);
    /*
     * An existing value that is stored under a new name needs no buffer. But if it is still on disk
     * it is loaded now, because its file belongs to the old name, which may be deleted.
     */
    if (result->change && from->value && !to->value && !from->value->storage->on_disk)
        return STATUS_OK;
    TRY(slot_acquire(slots, from));

    struct tensor packed = result->tensor;

    if (!result->change)
        tensor_pack(&packed, order = slots->invocation->order);
    /* A stored tensor fills its buffer. A dry run does not know the order of a returned one. */
    if (result->change
            ? tensor_is_packed(&from->tensor, order) && tensor_bytes(&packed) == from->buffer->bytes
            : !ctx || tensor_is_packed(&from->tensor, order)) {
        slot_share(to, from, &from->tensor);
        return STATUS_OK;
    }
    TRY(slot_allocate(slots, to, &packed));
    return ctx ? ctx_copy(ctx, &to->tensor, &from->tensor, false) : STATUS_OK;
}

/* Gives a result its value or its bytes on the host, now that its shape is known. */
static enum status prepare_late_result(struct slots *slots, int output, const struct slot *from)
{
    struct result *result = &slots->invocation->results[output];

    TRY(tensor_init(&result->tensor, from->tensor.dtype, from->tensor.rank, from->tensor.shape));
    result->tensor.sparse = from->tensor.sparse;
    result->tensor.entries = from->tensor.entries;
    if (result->change)
        return prepare_value(slots, output);
    rope_release(result->bytes); /* from an attempt that found no room */
    return result_extend(result, slots->invocation->arena);
}

enum status slots_pack_results(struct slots *slots, bool writes)
{
    struct invocation *invocation = slots->invocation;

    for (int i = 0; i < invocation->program->output_count; i++) {
        struct slot *from = &slots->table[invocation->program->outputs[i].slot];

        if (from->plan.is_write != writes)
            continue;
        if (invocation->results[i].change)
            invocation->results[i].change->extends = from->extends;
        invocation->results[i].is_late = from->is_late;
        if (from->is_late && !slots->memory.ctx) {
            TRY(tensor_init(&invocation->results[i].tensor, DTYPE_FLOAT64, 1, (int64_t[]){0}));
            continue;
        }
        if (from->is_late)
            TRY(prepare_late_result(slots, i, from));
        TRY(pack_result(slots, from, &invocation->results[i], &slots->results[i]));
        if (!slots->memory.ctx && slots->memory.live_bytes > invocation->estimate.peak_bytes) {
            invocation->estimate.peak_bytes = slots->memory.live_bytes;
            invocation->estimate.peak_step = NULL;
        }
        from->readers--;
        slot_release(slots, from);
    }
    return STATUS_OK;
}

enum status slots_download(struct slots *slots)
{
    for (int i = 0; i < slots->invocation->program->output_count; i++) {
        const struct rope *bytes = slots->invocation->results[i].bytes;
        const void *data = slots->results[i].tensor.data;

        if (!bytes || bytes->size == 0)
            continue;
        if (data != bytes->first->data) /* as it is in a zero-copy run */
            TRY(rope_download(bytes, slots->memory.ctx, data));
        slots->memory.reservation->device->bytes_to_host += bytes->size;
    }
    return STATUS_OK;
}

enum status slots_keep_results(struct slots *slots)
{
    for (int i = 0; i < slots->invocation->program->output_count; i++) {
        struct value *value = slots->results[i].value;
        struct buffer *buffer = slots->results[i].buffer;

        if (value && buffer->storage) {
            value_share(value, buffer->storage);
        } else if (value && buffer->block) {
            TRY(storage_adopt(value->storage, slots->memory.reservation, buffer->block));
            buffer->block = NULL;
            buffer->storage = value->storage;
        }
    }
    return STATUS_OK;
}

void slots_release_all(struct slots *slots)
{
    struct allocator *allocator = slots->memory.arena->allocator;

    for (struct slot *slot = slots->table;
         slot && slot < slots->results + slots->invocation->program->output_count; slot++)
        slot_clear(slots, slot);
    run_memory_release(&slots->memory);
    if (slots->staging_block)
        allocator->give(allocator, slots->staging_block);
}
