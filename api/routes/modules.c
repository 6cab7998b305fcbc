#include "api/routes/modules.h"

#include "api/json/build.h"
#include "api/json/fields.h"
#include "api/json/text.h"
#include "core/util.h"
#include "engine/modules/compile.h"

#include <ctype.h>
#include <string.h>

#define IDENTIFIER "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

const char *const code_forms[] = {
    [CODE_SOURCE] = "source", [CODE_PTX] = "ptx", [CODE_CUBIN] = "cubin", NULL};

enum { LONGEST_NUMBER = 36 };
enum { OPTION_REGISTERS, OPTION_FAST_MATH };

static const struct param option_params[] = {
    [OPTION_REGISTERS] = {"max_registers", PARAM_INTEGER, .min = 16, .max = 255},
    [OPTION_FAST_MATH] = {"fast_math", .type = PARAM_BOOL},
};

static enum status read_code(struct request *request, json_t *json, struct module_source *source)
{
    const struct input *part = scanner_attachment(&request->source.scanner, json);
    const char *text;

    if (part) {
        source->code = part->bytes;
        return STATUS_OK;
    }
    TRY(field_string(json, code_forms[source->form], &text));
    if (source->form == CODE_CUBIN)
        return tensor_read_bytes(&request->source, field_unboxed(json), &source->code);
    TRY(arena_rope(&request->job->arena, &source->code));
    return rope_append(source->code, text, (int64_t)strlen(text), (int64_t)strlen(text));
}

static enum status find_code(struct request *request, struct module_source *source)
{
    for (enum code_form form = 0; form < CODE_FORMS; form++) {
        json_t *json = field_get(request->body, code_forms[form]);

        if (json && source->code)
            return FAIL_AT(STATUS_INVALID_ARGUMENT, code_forms[form],
                           "a module has %s or %s, not both; upload each and use link",
                           code_forms[source->form], code_forms[form]);
        if (json) {
            source->form = form;
            TRY(error_within(code_forms[form], read_code(request, json, source)));
        }
    }
    if (!source->code)
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "a module needs source (CUDA C++), ptx, or cubin (base64)");
    if (source->code->size == 0)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, code_forms[source->form], "%s is empty",
                       code_forms[source->form]);
    return STATUS_OK;
}

/* Appends "-Dname=value" and a NUL. The caller has made room. */
static enum status add_definition(struct bytes *definitions, const char *name, json_t *value)
{
    const char *text = scanner_big_integer(value);
    char number[LONGEST_NUMBER + 1] = "";

    if (!*name || isdigit((unsigned char)*name) || name[strspn(name, IDENTIFIER)])
        return FAIL(STATUS_INVALID_ARGUMENT, "'%.64s' is not a name that a macro can have", name);
    if (json_is_null(value))
        return STATUS_OK;
    if (json_is_number(value) || json_is_boolean(value)) {
        if (json_dumpb(value, number, LONGEST_NUMBER, JSON_ENCODE_ANY) == 0)
            return error_unless_allocated(NULL);
        text = number;
    }
    if (!text)
        TRY(field_string(value, "a definition that is no number or boolean", &text));
    if (strpbrk(text, "\r\n"))
        return FAIL(STATUS_INVALID_ARGUMENT, "a definition must be on one line");
    definitions->size +=
        sprintf((char *)definitions->data + definitions->size, "-D%s=%s", name, text) + 1;
    return STATUS_OK;
}

static enum status read_definitions(struct arena *arena, json_t *defines, struct bytes *definitions)
{
    size_t room = 1;
    const char *name;
    json_t *value;

    TRY(field_container(defines, "defines", JSON_OBJECT));
    json_object_foreach (defines, name, value)
        room +=
            sizeof "-D=" + strlen(name) + json_string_length(field_unboxed(value)) + LONGEST_NUMBER;
    TRY(arena_allocate(arena, (int64_t)room, &definitions->data));
    json_object_foreach (defines, name, value)
        TRY(error_within(name, add_definition(definitions, name, field_unboxed(value))));
    return STATUS_OK;
}

static enum status read_options(struct arena *arena, json_t *options, struct module_source *source)
{
    struct param_value values[COUNT_OF(option_params)];
    struct names known = {1, {"defines"}};

    names_add_params(&known, option_params, COUNT_OF(option_params));
    TRY(field_container(options, "options", JSON_OBJECT));
    TRY(fields_known(options, known.names));
    TRY(params_read(option_params, COUNT_OF(option_params), options, NULL, values));
    TRY(error_within("defines",
                     read_definitions(arena, field_get(options, "defines"), &source->definitions)));
    source->options.max_registers = (int)values[OPTION_REGISTERS].integer;
    source->options.fast_math = values[OPTION_FAST_MATH].integer;

    const char *refused = source->options.fast_math      ? "fast_math"
                          : source->definitions.size > 0 ? "defines"
                                                         : NULL;

    if (!refused && source->form == CODE_CUBIN && source->options.max_registers)
        refused = "max_registers";
    if (!refused || source->form == CODE_SOURCE)
        return STATUS_OK;
    return FAIL_AT(STATUS_INVALID_ARGUMENT, refused,
                   "%s cannot change a %s; give it to the compiler that made that", refused,
                   source->form == CODE_PTX ? "module in PTX" : "cubin");
}

static enum status read_link(struct modules *modules, json_t *json, struct module *module)
{
    struct module *other;
    const char *name;

    TRY(field_string(json, "a module to link", &name));
    TRY(modules_find(modules, name, &other));

    enum status status = module_link(module, other);

    module_drop(other);
    return status;
}

static enum status read_links(struct modules *modules, json_t *links, struct module *module)
{
    if (links && !json_is_array(links))
        return read_link(modules, links, module);
    for (size_t i = 0; i < json_array_size(links); i++)
        TRY(error_within_item((int64_t)i, read_link(modules, json_array_get(links, i), module)));
    return STATUS_OK;
}

static json_t *kernel_json(const struct kernel *kernel)
{
    json_t *sizes = json_array();

    for (int i = 0; i < min_i64(kernel->parameter_count, MAX_ARGUMENTS); i++)
        sizes = with_item(sizes, json_integer(kernel->parameter_bytes[i]));
    return json_pack("{s:i, s:i, s:i, s:i, s:i, s:i, s:i, s:i, s:o}", "num_regs", kernel->num_regs,
                     "shared_size_bytes", kernel->shared_size_bytes, "const_size_bytes",
                     kernel->const_size_bytes, "local_size_bytes", kernel->local_size_bytes,
                     "max_threads_per_block", kernel->max_threads_per_block, "ptx_version",
                     kernel->ptx_version, "binary_version", kernel->binary_version, "cache_mode_ca",
                     kernel->cache_mode_ca, "parameter_bytes", sizes);
}

static json_t *log_json(const struct module *module)
{
    return text_to_json(module->log.data ? module->log.data : "");
}

/* Describes the module as it was built for device 0. */
static json_t *module_json(const struct module *module)
{
    const struct build *build = module->builds;
    json_t *kernels = json_object();

    for (int i = 0; i < build->kernel_count; i++)
        kernels = with_member(kernels, build->kernels[i].name, kernel_json(&build->kernels[i]));
    return json_pack("{s:s, s:o, s:o}", "name", module->label.name, "kernels", kernels, "log",
                     log_json(module));
}

enum status module_of_request(struct request *request, struct module **module)
{
    TRY(name_check(request->match.module, "the module's name"));
    TRY(modules_find(&request->api->engine->modules, request->match.module, module));
    return cleanup_add(&request->job->arena.owned, module_drop, *module);
}

static void unload_retired(struct engine *engine)
{
    for (int id = 0; id < engine->device_count; id++)
        worker_trim(&engine->workers[id], false);
}

static enum status compile_and_publish(struct request *request, struct module *module)
{
    struct engine *engine = request->api->engine;
    struct compiler compiler = {&engine->modules, engine->workers, &engine->scheduler};
    struct module_source source = {0};
    json_t *body = request->body;

    TRY(request_read_params(request));
    TRY(find_code(request, &source));
    TRY(error_within("options",
                     read_options(&request->job->arena, field_get(body, "options"), &source)));
    TRY(error_within("link", read_links(&engine->modules, field_get(body, "link"), module)));
    request_release_body(request);

    enum status status =
        compile_module(compiler, module, &source, request->job, request->head.watch);

    if (status == STATUS_COMPILE_ERROR) {
        error_prefix(code_forms[source.form]);
        request->log = log_json(module);
    }
    TRY(status);
    /* The reply is written first, so that nothing can fail after the module is published. */
    TRY(request_reply_json(request, module_json(module)));
    if (!modules_set(&engine->modules, module->label.name, module))
        request->reply.head.status = 201;
    return STATUS_OK;
}

enum status handle_put_module(struct request *request)
{
    struct engine *engine = request->api->engine;
    struct module *module;

    TRY(name_check(request->match.module, "the module's name"));
    TRY(module_new(&engine->modules, &engine->host, request->match.module, &module));

    enum status status = compile_and_publish(request, module);

    if (status != STATUS_OK)
        module->retired = true;
    module_drop(module);
    unload_retired(engine);
    return status;
}

enum status handle_get_module(struct request *request)
{
    struct module *module;

    TRY(request_read_params(request));
    TRY(module_of_request(request, &module));
    return request_reply_json(request, module_json(module));
}

enum status handle_delete_module(struct request *request)
{
    struct engine *engine = request->api->engine;
    struct module *module;

    TRY(request_read_params(request));
    TRY(module_of_request(request, &module));
    TRY(reply_no_content(&request->reply));
    modules_set(&engine->modules, module->label.name, NULL);
    unload_retired(engine);
    return STATUS_OK;
}

enum status handle_list_modules(struct request *request)
{
    struct modules *modules = &request->api->engine->modules;

    TRY(request_read_params(request));

    json_t *list = json_array();

    for (struct module *module = modules_after(modules, ""), *next; module; module = next) {
        list = with_item(list, module_json(module));
        next = modules_after(modules, module->label.name);
        module_drop(module);
    }
    return request_reply_json(request, json_pack("{s:o}", "modules", list));
}
