/* NVRTC compiles source to a relocatable cubin, and nvJitLink links objects into one image. */
#include "worker/cubin.h"
#include "worker/worker.h"

#include <nvJitLink.h>
#include <nvrtc.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_OPTIONS = 8 };

/* A compiler's options, with storage for the two that are formatted here. */
struct flags {
    int count;
    const char **words;
    char architecture[32], registers[32];
};

static void add_target(struct flags *flags, const struct build_options *options)
{
    snprintf(flags->architecture, sizeof flags->architecture, "-arch=sm_%d", options->capability);
    snprintf(flags->registers, sizeof flags->registers, "-maxrregcount=%d", options->max_registers);
    flags->words[flags->count++] = flags->architecture;
    if (options->max_registers)
        flags->words[flags->count++] = flags->registers;
}

static enum status run_nvrtc(nvrtcProgram program, const struct flags *flags, struct output *output)
{
    nvrtcResult result = nvrtcCompileProgram(program, flags->count, flags->words);
    size_t size = 0;

    nvrtcGetProgramLogSize(program, &size);

    char *log = calloc(1, size + 1);

    TRY(error_unless_allocated(log));
    nvrtcGetProgramLog(program, log);
    fputs(log, output->log);
    free(log);
    if (result != NVRTC_SUCCESS)
        return FAIL(STATUS_COMPILE_ERROR, "the source does not compile");
    nvrtcGetCUBINSize(program, &size);
    TRY(output_allocate(output, size));
    nvrtcGetCUBIN(program, output->data.data);
    return STATUS_OK;
}

enum status compiler_compile(const struct build_options *options, const char *name,
                             struct bytes definitions, const char *source, struct output *output)
{
    const char *first = definitions.data;
    nvrtcProgram program;

    if (nvrtcCreateProgram(&program, source, name, 0, NULL, NULL) != NVRTC_SUCCESS)
        return FAIL(STATUS_INTERNAL, "NVRTC does not start");

    struct flags flags = {.words = calloc(MAX_OPTIONS + (size_t)definitions.size, sizeof(char *))};
    enum status status = error_unless_allocated(flags.words);

    if (status == STATUS_OK) {
        add_target(&flags, options);
        flags.words[flags.count++] = "-rdc=true";
        flags.words[flags.count++] = "-I" CUDA_HEADERS;
        flags.words[flags.count++] = "-I" CUDA_HEADERS "/cccl";
        if (options->fast_math)
            flags.words[flags.count++] = "--use_fast_math";
        for (const char *word = first; word < first + definitions.size; word += strlen(word) + 1)
            flags.words[flags.count++] = word;
        status = run_nvrtc(program, &flags, output);
    }
    free(flags.words);
    nvrtcDestroyProgram(&program);
    return status;
}

static void copy_log(nvJitLinkHandle linker, nvJitLinkResult (*measure)(nvJitLinkHandle, size_t *),
                     nvJitLinkResult (*read)(nvJitLinkHandle, char *), FILE *out)
{
    size_t size = 0;
    char *log = measure(linker, &size) == NVJITLINK_SUCCESS ? calloc(1, size + 1) : NULL;

    if (log && read(linker, log) == NVJITLINK_SUCCESS)
        fputs(log, out);
    free(log);
}

static enum status run_linker(nvJitLinkHandle linker, int count, const struct object_label *labels,
                              const struct bytes *objects, struct output *output)
{
    size_t size;

    for (int i = 0; i < count; i++)
        if (nvJitLinkAddData(linker, labels[i].is_ptx ? NVJITLINK_INPUT_PTX : NVJITLINK_INPUT_CUBIN,
                             objects[i].data, (size_t)objects[i].size + labels[i].is_ptx,
                             labels[i].name) != NVJITLINK_SUCCESS)
            return FAIL(STATUS_COMPILE_ERROR, "the %s of '%s' is not valid for this device",
                        labels[i].is_ptx ? "PTX" : "cubin", labels[i].name);
    if (nvJitLinkComplete(linker) != NVJITLINK_SUCCESS ||
        nvJitLinkGetLinkedCubinSize(linker, &size) != NVJITLINK_SUCCESS)
        return FAIL(STATUS_COMPILE_ERROR, "the module does not link");
    TRY(output_allocate(output, size));
    nvJitLinkGetLinkedCubin(linker, output->data.data);
    return STATUS_OK;
}

/* nvJitLink reports a symbol that is defined twice only on standard error, and returns success. */
static enum status link_with_stderr(nvJitLinkHandle linker, int count,
                                    const struct object_label *labels, const struct bytes *objects,
                                    struct output *output)
{
    static char captured[MAX_LOG];
    int errors = dup(STDERR_FILENO), file = memfd_create("errors", 0);

    if (errors < 0 || dup2(file, STDERR_FILENO) < 0)
        return FAIL(STATUS_INTERNAL, "the worker cannot open a file");

    enum status status = run_linker(linker, count, labels, objects, output);
    ssize_t length = pread(file, captured, sizeof captured - 1, 0);

    dup2(errors, STDERR_FILENO);
    close(errors);
    close(file);
    captured[length > 0 ? length : 0] = '\0';
    fputs(captured, output->log);
    if (status == STATUS_OK && (strncmp(captured, "error", 5) == 0 || strstr(captured, "\nerror")))
        return FAIL(STATUS_COMPILE_ERROR, "the module does not link");
    return status;
}

enum status compiler_link(const struct build_options *options, int count,
                          const struct object_label *labels, const struct bytes *objects,
                          struct output *output)
{
    struct flags flags = {.words = (const char *[MAX_OPTIONS]){"-no-cache"}, .count = 1};
    bool is_linked = false;
    nvJitLinkHandle linker;

    for (int i = 0; i < count; i++) {
        if (!labels[i].is_ptx)
            TRY(cubin_inspect(objects[i], labels[i].name, options->capability, &is_linked,
                              &output->footprint));
        if (is_linked && count > 1)
            return FAIL(STATUS_COMPILE_ERROR,
                        "the cubin of '%s' cannot be linked with others; make it with nvcc -cubin "
                        "-rdc=true",
                        labels[i].name);
    }
    if (is_linked) {
        TRY(output_allocate(output, (size_t)objects->size));
        memcpy(output->data.data, objects->data, (size_t)objects->size);
        return STATUS_OK;
    }
    add_target(&flags, options);
    if (nvJitLinkCreate(&linker, (uint32_t)flags.count, flags.words) != NVJITLINK_SUCCESS)
        return FAIL(STATUS_UNSUPPORTED, "this CUDA Toolkit cannot link for sm_%d",
                    options->capability);

    enum status status = link_with_stderr(linker, count, labels, objects, output);

    copy_log(linker, nvJitLinkGetErrorLogSize, nvJitLinkGetErrorLog, output->log);
    copy_log(linker, nvJitLinkGetInfoLogSize, nvJitLinkGetInfoLog, output->log);
    nvJitLinkDestroy(&linker);
    TRY(status);
    return cubin_inspect(output->data, labels->name, options->capability, &is_linked,
                         &output->footprint);
}
