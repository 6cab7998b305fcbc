#include "api/jobs/jobs.h"
#include "core/util.h"
#include "cpu/cpu.h"
#include "tests/fuzz/fuzz.h"

#include <math.h>
#include <sched.h>
#include <string.h>

static const struct {
    const char *name;
    void (*run)(const char *data, int64_t size);
} targets[] = {
    {"base64", fuzz_base64},
    {"json", fuzz_json},
    {"frame", fuzz_frame},
    {"npy", fuzz_npy},
    {"matrix_market", fuzz_matrix_market},
    {"table", fuzz_table},
    {"gzip", fuzz_gzip},
    {"archive", fuzz_archive},
    {"safetensors", fuzz_archive},
    {"lists", fuzz_lists},
    {"multipart", fuzz_multipart},
    {"saved", fuzz_saved},
    {"slice", fuzz_slice},
    {"headers", fuzz_headers},
    {"conditions", fuzz_conditions},
};

struct api fuzzed;
static struct jobs jobs;
static void (*chosen)(const char *data, int64_t size);

static void start(void)
{
    const char *name = getenv("LINALGD_FUZZ_TARGET");
    struct engine_config config = {
        .contexts = 1,
        .device_memory = MIB,
        .host_memory = 4 * MIB,
        .max_queue = 1,
        .max_work = 1e6,
    };

    for (int i = 0; name && i < COUNT_OF(targets); i++)
        if (strcmp(name, targets[i].name) == 0)
            chosen = targets[i].run;
    REQUIRE(chosen);
    jobs_init(&jobs, (struct job_limits){2, 2, .count = 1});
    api_init(&fuzzed, &jobs, MIB, 2);
    REQUIRE(engine_open(&fuzzed.engine, &cpu_backend, &config) == STATUS_OK);
    REQUIRE(engine_open_store(fuzzed.engine) == STATUS_OK);
    REQUIRE(engine_start(fuzzed.engine) == STATUS_OK);
    fuzzed.state = API_READY;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = calloc(1, size + 1);

    if (!chosen)
        start();
    REQUIRE(text);
    memcpy(text, data, size);
    chosen(text, (int64_t)size);
    free(text);
    REQUIRE(jobs_delete_owner(&jobs, NULL, &(struct deadline){.time = INFINITY}) == STATUS_OK);
    /* A loop that has met its deadline outlives its request for a moment. */
    for (double until = clock_now() + 5; fuzzed.engine->host.used > 0 && clock_now() < until;)
        sched_yield();
    REQUIRE(fuzzed.engine->host.used == 0);
    REQUIRE(pool_usage(&fuzzed.engine->devices->memory).used == 0);
    return 0;
}
