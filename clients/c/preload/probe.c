#include "clients/c/preload/probe.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "clients/c/preload/remote.h"

enum { FIRST_SIDE = 32, LAST_SIDE = 4096, TIMEOUT_SECONDS = 10 };

struct probe {
    const struct local *local;
    enum linalgd_dtype dtype;
    struct program program;
    struct result result;
    bool has_gpu;
};

/* Each gives the seconds that its work takes on n by n matrices, or NaN. */
typedef double timer(struct probe *probe, int64_t n);

/* Gives room for `count` matrices of ordinary numbers, or NULL. */
static char *make_matrices(struct probe *probe, int64_t n, int64_t count)
{
    size_t bytes = count * n * n * dtype_size(probe->dtype);
    char *memory = program_scratch(&probe->program, bytes);

    return memory ? memset(memory, 0x3f, bytes) : NULL;
}

static double time_program(struct probe *probe)
{
    double start = remote_now();

    remote_run(&probe->program, TIMEOUT_SECONDS, &probe->result);
    remote_release(&probe->result);
    probe->has_gpu |= probe->result.on_gpu;
    return probe->result.outcome == DONE ? remote_now() - start : NAN;
}

static double time_echo(struct probe *probe, int64_t n)
{
    struct matrix matrix = {probe->dtype, n, n, n, .data = make_matrices(probe, n, 1)};

    program_input(&probe->program, "a", matrix);
    program_step(&probe->program, "a", "negative", "'x':'$a'");
    program_output(&probe->program, "a", matrix);
    return time_program(probe) - probe->result.queue_seconds;
}

static double time_remote_product(struct probe *probe, int64_t n)
{
    program_step(&probe->program, "a", "full",
                 "'shape':[%" PRId64 ",%" PRId64 "],'dtype':'%s','value':1", n, n,
                 dtype_name(probe->dtype));
    program_step(&probe->program, "a", "gemm", "'a':'$a','b':'$a'");
    program_step(&probe->program, "a", "slice", "'x':'$a','slice':'0,:1'");
    program_output(&probe->program, "a", matrix_vector(probe->dtype, 1, NULL));
    return isnan(time_program(probe)) ? NAN : probe->result.compute_seconds;
}

static double time_local_product(struct probe *probe, int64_t n)
{
    char *a = make_matrices(probe, n, 2), plain = 'N';

    if (!a)
        return NAN;

    /* Any element serves as alpha and beta. A 32-bit library reads the low half of n. */
    char *c = a + n * n * dtype_size(probe->dtype);
    void *arguments[] = {&plain, &plain, &n, &n, &n, a, a, &n, a, &n, a, c, &n};
    double start = remote_now();

    local_call(dtype_is_single(probe->dtype) ? probe->local->sgemm : probe->local->dgemm, arguments,
               sizeof arguments / sizeof *arguments);
    return remote_now() - start;
}

/* A slow size ends the growth if it is very slow, or if the size before it shows that the time
 * comes from the work and not from a hiccup. */
static bool is_enough(double seconds, double before, double enough)
{
    return seconds > 20 * enough ||
           (seconds > enough && before > enough / 8 && before < seconds / 2);
}

/* Gives the best rate of n to the `power`, or 0. A server's limits may end the growth early. */
static double best_rate(struct probe *probe, timer *time, int power, double enough_seconds)
{
    double rate = 0, least = 0, before = 0;

    for (int64_t n = FIRST_SIDE; n <= LAST_SIDE && !is_enough(least, before, enough_seconds);
         n *= 2) {
        before = least;
        least = INFINITY;
        for (int turn = 0; turn < 2; turn++) {
            probe->program = (struct program){0};

            double seconds = time(probe, n);

            program_free(&probe->program);
            if (isnan(seconds))
                return probe->result.outcome == FAILED ? 0 : rate;
            least = fmin(least, seconds);
        }
        rate = fmax(rate, pow((double)n, power) / fmax(least, 1e-5));
    }
    return rate;
}

bool probe_latency(double *latency, struct linalgd_error *error)
{
    *latency = INFINITY;
    /* The first greeting also connects. */
    for (int turn = 0; turn < 2; turn++) {
        double start = remote_now();

        if (!remote_greet(error))
            return false;
        *latency = fmin(*latency, remote_now() - start);
    }
    return true;
}

bool probe_speeds(const struct local *local, enum linalgd_dtype dtype, double latency,
                  struct speeds *speeds, struct linalgd_error *error)
{
    struct probe probe = {local, dtype, .result.error = {.code = "no_memory"}};

    speeds->bandwidth =
        2 * (double)dtype_size(dtype) * best_rate(&probe, time_echo, 2, 2e-3 + 4 * latency);
    speeds->remote_flops =
        speeds->bandwidth > 0 ? 2 * best_rate(&probe, time_remote_product, 3, 1e-3) : 0;
    speeds->local_flops =
        speeds->remote_flops > 0 ? 2 * best_rate(&probe, time_local_product, 3, 1e-3) : 0;
    speeds->has_gpu = probe.has_gpu;
    *error = probe.result.error;
    return speeds->local_flops > 0;
}
