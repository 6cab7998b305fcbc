#include "engine/modules/launch.h"

#include "core/util.h"
#include "engine/run/buffers.h"

#include <stdio.h>
#include <string.h>

/* Kernels may expect the alignment that cudaMalloc gives. */
enum { ALIGNMENT = 256 };

enum status launch_new(struct program *program, struct worker *workers, struct module *module,
                       int count, struct kernel_launch **made)
{
    struct arena *arena = &program->arena;

    TRY(cleanup_add(&arena->owned, module_drop, module_hold(module)));
    TRY(arena_allocate(arena, sizeof **made, made));
    **made = (struct kernel_launch){workers, module, .count = count};
    return arena_allocate(arena, count * (int64_t)sizeof(struct binding), &(*made)->bindings);
}

static enum status find_kernel(const struct module *module, const struct build *build,
                               const char *name, const struct kernel **found)
{
    char names[240] = "none";
    size_t length = 0;

    for (*found = build->kernels; *found < build->kernels + build->kernel_count; ++*found)
        if (strcmp((*found)->name, name) == 0)
            return STATUS_OK;
    for (int i = 0; i < build->kernel_count && length < sizeof names; i++)
        length += (size_t)snprintf(names + length, sizeof names - length, "%s%s", i ? ", " : "",
                                   build->kernels[i].name);
    return FAIL(STATUS_NOT_FOUND,
                "the module '%.64s' has no kernel '%.64s'; it has %s. Only a kernel that is extern "
                "\"C\" keeps its name",
                module->label.name, name, names);
}

enum status launch_choose_kernel(struct kernel_launch *launch, const char *name)
{
    const struct kernel *kernel;

    TRY(find_kernel(launch->module, launch->module->builds, name, &kernel));
    launch->kernel = kernel->name;
    return STATUS_OK;
}

static bool is_tensor(const struct binding *binding)
{
    return binding->input >= 0 || binding->output >= 0;
}

static enum status check_arguments(const struct kernel_launch *launch, const struct kernel *kernel)
{
    if (launch->count != kernel->parameter_count)
        return FAIL(STATUS_INVALID_ARGUMENT, "%.64s has %d parameters, and args has %d",
                    kernel->name, kernel->parameter_count, launch->count);
    for (int i = 0; i < launch->count; i++) {
        const struct binding *binding = &launch->bindings[i];
        int bytes =
            (int)(is_tensor(binding) ? (int64_t)sizeof(void *) : dtype_size(binding->tensor.dtype));

        if (bytes != kernel->parameter_bytes[i])
            return error_within_item(
                i,
                FAIL(STATUS_INVALID_ARGUMENT,
                     "parameter %d of %.64s has %d bytes, and this argument is %s, of %d", i,
                     kernel->name, kernel->parameter_bytes[i],
                     is_tensor(binding) ? "a pointer" : dtype_names[binding->tensor.dtype], bytes));
    }
    return STATUS_OK;
}

/* Describes a tensor argument as the kernel sees it: dense, packed and row-major. */
static struct tensor buffer_of(const struct call *call, const struct binding *binding)
{
    const struct tensor *given = binding->input < 0 ? &binding->tensor : &call->in[binding->input];
    struct tensor buffer = tensor_reshaped(given, given->rank, given->shape);

    buffer.data = NULL;
    return buffer;
}

/* Gives each tensor its offset in the IPC buffer, and returns how large that must be. */
static int64_t lay_out(const struct call *call, struct kernel_argument arguments[MAX_ARGUMENTS])
{
    const struct kernel_launch *launch = call->detail;
    int64_t bytes = 0;

    for (int i = 0; i < launch->count; i++) {
        arguments[i] = launch->bindings[i].scalar;
        if (!is_tensor(&launch->bindings[i]))
            continue;

        struct tensor buffer = buffer_of(call, &launch->bindings[i]);
        /* Even an empty tensor gets an address of its own. */
        int64_t size = min_i64(max_i64(tensor_bytes(&buffer), 1), MOST_COUNTED_BYTES);

        arguments[i] = (struct kernel_argument){.is_pointer = true, .offset = bytes};
        bytes += divide_up(size, ALIGNMENT) * ALIGNMENT;
    }
    return bytes;
}

/* The job has no device yet, so this estimates for device 0, whose build is the module's first. */
static enum status plan_load(struct call *call)
{
    const struct kernel_launch *launch = call->detail;

    call->workspace =
        worker_base_bytes(launch->workers->entry.device) + launch->module->builds->footprint;
    return STATUS_OK;
}

static enum status plan_launch(struct call *call)
{
    const struct kernel_launch *launch = call->detail;
    struct kernel_argument arguments[MAX_ARGUMENTS];
    const struct kernel *kernel;

    TRY(find_kernel(launch->module, launch->module->builds, launch->kernel, &kernel));
    TRY(error_within("args", check_arguments(launch, kernel)));
    for (const struct binding *at = launch->bindings; at < launch->bindings + launch->count; at++)
        if (at->output >= 0)
            call->out[at->output] = buffer_of(call, at);
    TRY(plan_load(call));
    call->workspace += lay_out(call, arguments);
    return STATUS_OK;
}

/* Copies the tensors into the IPC buffer, or with `back` the outputs out of it. */
static enum status copy_tensors(struct ctx *ctx, const struct call *call, char *ipc_data,
                                const struct kernel_argument *arguments, bool back)
{
    const struct kernel_launch *launch = call->detail;

    for (int i = 0; i < launch->count; i++) {
        const struct binding *binding = &launch->bindings[i];

        if (back ? binding->output < 0 : !is_tensor(binding))
            continue;

        struct tensor shared = buffer_of(call, binding);

        shared.data = ipc_data + arguments[i].offset;
        if (back)
            TRY(ctx_copy(ctx, &call->out[binding->output], &shared, false));
        else if (binding->input >= 0)
            TRY(ctx_copy(ctx, &shared, &call->in[binding->input], false));
        else
            TRY(ctx_zero(ctx, &shared));
    }
    return STATUS_OK;
}

static enum status check_context(const void *ctx)
{
    return ctx_check((struct ctx *)ctx);
}

static enum status launch_kernel(struct ctx *ctx, const struct call *call, struct worker *worker)
{
    const struct kernel_launch *launch = call->detail;
    const struct device *device = worker->entry.device;
    struct module *module = launch->module;
    struct kernel_argument arguments[MAX_ARGUMENTS];
    struct task task = {TASK_LAUNCH, 2, .module = module->id, .high_priority = ctx->high_priority};
    const struct kernel *kernel;

    /* Each kind of device has its own build, in which a kernel may differ. */
    TRY(find_kernel(module, module_build_for(module, device), launch->kernel, &kernel));
    TRY(error_within("args", check_arguments(launch, kernel)));
    TRY(error_within("launch",
                     geometry_choose(&task.geometry, &launch->wanted, kernel, &device->info)));
    call->notes->geometry = task.geometry;
    TRY(worker_load(worker, module, false));
    TRY(worker_make_room(worker, lay_out(call, arguments), kernel->local_size_bytes));
    TRY(copy_tensors(ctx, call, worker->buffer.data, arguments, false));
    TRY(ctx->backend->sync(ctx));
    TRY(ctx_check(ctx));

    struct bytes parts[] = {
        {(void *)kernel->name, (int64_t)strlen(kernel->name)},
        {arguments, launch->count * (int64_t)sizeof *arguments},
    };

    TRY(worker_launch(worker, (struct interrupt){check_context, ctx}, &task, parts));
    return copy_tensors(ctx, call, worker->buffer.data, arguments, true);
}

static enum status attempt(struct ctx *ctx, const struct call *call, struct worker *worker)
{
    const struct kernel_launch *launch = call->detail;

    worker->child.missed_task = false;
    return call->op == &op_launch ? launch_kernel(ctx, call, worker)
                                  : worker_load(worker, launch->module, true);
}

static enum status run_in_worker(struct ctx *ctx, struct call *call)
{
    const struct kernel_launch *launch = call->detail;
    struct reservation *reservation = ((struct run_memory *)ctx->owner)->reservation;
    struct worker *worker = &launch->workers[reservation->device->id];

    TRY(worker_acquire(worker, reservation));

    bool was_running = worker->child.pid;
    enum status status = attempt(ctx, call, worker);

    /* The worker may have died while it was idle, or be full of what earlier jobs needed. */
    if (status != STATUS_OK &&
        (worker->child.missed_task || (was_running && status_lacks_room(status)))) {
        if (ctx->backend->sync(ctx) == STATUS_OK)
            worker_stop(worker);
        status = attempt(ctx, call, worker);
    }

    enum status idle = ctx->backend->sync(ctx);

    worker_release(worker);
    return idle == STATUS_OK ? status : idle;
}

const struct op op_launch = {
    .name = "a launch in the worker process",
    .plan = plan_launch,
    .run = run_in_worker,
    .takes_strides = true,
    .keeps_types = true,
    .uses_worker = true,
};

const struct op op_load_module = {
    .name = "loading the module in the worker process",
    .plan = plan_load,
    .run = run_in_worker,
    .uses_worker = true,
};
