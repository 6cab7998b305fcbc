/*
 * Compiles a module, on its request's thread. The compiler runs in a process of its own, which
 * needs no device, so a slow one holds neither a context nor the worker that launches kernels.
 */
#pragma once

#include "engine/modules/worker.h"
#include "engine/schedule/scheduler.h"

enum code_form { CODE_SOURCE, CODE_PTX, CODE_CUBIN, CODE_FORMS };

struct module_source {
    enum code_form form;
    struct rope *code;
    struct bytes definitions; /* as TASK_COMPILE takes them */
    struct build_options options;
};

/* What a compilation uses of the engine. */
struct compiler {
    struct modules *modules;
    struct worker *workers; /* by device */
    struct scheduler *scheduler;
};

/*
 * Builds a module, whose links are set, for each kind of device. `job` supplies the deadline and
 * temporary memory. After a failure to compile, the module's log has the reason.
 */
enum status compile_module(struct compiler compiler, struct module *module,
                           const struct module_source *source, struct job *job, struct watch watch);
