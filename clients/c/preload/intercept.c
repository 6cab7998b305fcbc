#include "clients/c/preload/intercept.h"

#include <errno.h>
#include <fenv.h>
#include <inttypes.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>

#include "clients/c/preload/settings.h"

/* Set while a call that the server did not do runs locally. The routines that it calls in turn
 * would meet the same fate, so they stay local too. An error handler may jump out of that call, so
 * this holds only further down the stack, and only for a time. */
static _Thread_local struct {
    uintptr_t frame; /* or 0 */
    double until;
} fallback;

void intercept_call_locally(const struct interception *it, const struct call *call)
{
    const unsigned char *names = it->symbol->routine->arguments;
    void *arguments[MOST_ARGUMENTS];
    int count = 0;

    for (; names[count] != NO_ARGUMENT; count++)
        arguments[count] = call->address[names[count]];
    local_call(it->local->function, arguments, count);
}

static bool has_room(const struct call *call, enum argument length, double least)
{
    return !call_has(call, length) || (double)call_integer(call, length) >= least;
}

/* A workspace query is the local library's to answer. */
static bool is_worth_judging(struct interception *it)
{
    const struct call *call = &it->call;
    struct size *size = &it->estimate.size;
    int64_t min_side = settings.min_side;

    if (!has_room(call, LWORK, 1) || !has_room(call, LRWORK, 1) || !has_room(call, LIWORK, 1) ||
        !it->symbol->routine->driver->measure(call, size))
        return false;
    if (dtype_is_complex(call->dtype)) {
        size->local_work *= 4;
        size->remote_work *= 4;
    }
    return min_side >= 0 ? size->side >= min_side : size->local_work >= LEAST_WORK;
}

/* Too little workspace is an error that the local library must report. The query also leaves the
 * best lengths in the workspaces' first elements, as a finished call does. */
static bool has_workspace(const struct interception *it)
{
    const struct call *call = &it->call;

    if (!call_has(call, LWORK))
        return true;

    struct call query = *call;
    int64_t asks = -1, info = 0;
    double least = it->estimate.size.least_workspace;

    query.address[LWORK] = query.address[LRWORK] = query.address[LIWORK] = &asks;
    query.address[INFO] = &info;
    intercept_call_locally(it, &query);
    return info == 0 &&
           (has_room(call, LWORK, element_real(call->dtype, call->address[WORK], 0)) ||
            (least > 0 && has_room(call, LWORK, least))) &&
           (!call_has(call, LRWORK) ||
            has_room(call, LRWORK,
                     element_real(dtype_real(call->dtype), call->address[RWORK], 0))) &&
           (!call_has(call, LIWORK) || has_room(call, LIWORK, (double)call_integer(call, IWORK)));
}

static void trace(const struct interception *it, const struct result *result, double seconds)
{
    bool done = result->outcome == DONE;

    say("%s of side %" PRId64 " took %.2f ms%s%s", it->symbol->plain_name, it->estimate.size.side,
        seconds * 1e3,
        done ? " on the server" : ", and runs locally: ", done ? "" : result->error.detail);
}

static double timeout_of(const struct estimate *estimate)
{
    return 10 + 4 * (estimate->local_seconds + estimate->remote_seconds);
}

static bool send(struct interception *it)
{
    const struct driver *driver = it->symbol->routine->driver;
    const struct estimate *estimate = &it->estimate;
    double start = remote_now();
    struct program program = {0};
    struct result result;

    driver->describe(&it->call, &program);
    remote_run(&program, timeout_of(estimate), &result);
    if (result.outcome == DONE && driver->finish && !driver->finish(&it->call, &program)) {
        result.outcome = DECLINED;
        snprintf(result.error.detail, sizeof result.error.detail,
                 "an input is singular, graded or not finite, or rounding may hide that");
    }
    if (result.outcome == DONE) {
        program_deliver(&program);
        if (call_has(&it->call, INFO))
            call_set(&it->call, INFO, 0, 0);
    }
    remote_release(&result);
    program_free(&program);

    double seconds = remote_now() - start;

    cost_was_sent(estimate, &result, seconds);
    if (settings.trace)
        trace(it, &result, seconds);
    it->fell_back = result.outcome != DONE;
    return !it->fell_back;
}

/* The program must find its thread as a local call would leave it: errno, the floating-point flags
 * and traps, and no cancellation. Its locale may write a decimal comma, which JSON does not have.
 */
static bool judge_and_send(struct interception *it)
{
    int before = errno, cancellable;
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), locale = uselocale(plain);
    fenv_t environment;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    feholdexcept(&environment);

    bool sent =
        plain && cost_should_send(&it->estimate, it->local) && has_workspace(it) && send(it);

    fesetenv(&environment);
    pthread_setcancelstate(cancellable, NULL);
    uselocale(locale);
    if (plain)
        freelocale(plain);
    errno = before;
    return sent;
}

bool intercept_send(struct interception *it)
{
    /* The server rounds to nearest, whatever the program has chosen. */
    if (!it->local->usable || !is_worth_judging(it) || fegetround() != FE_TONEAREST)
        return false;

    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);

    /* An inner call has an interception of its own on the stack. */
    if (frame + sizeof *it < fallback.frame && remote_now() < fallback.until)
        return false;
    it->estimate.history = it->symbol->history;
    it->estimate.dtype = it->call.dtype;
    if (judge_and_send(it))
        return true;
    it->local_start = remote_now();
    fallback.frame = it->fell_back ? frame : 0;
    fallback.until = it->fell_back ? it->local_start + timeout_of(&it->estimate) : 0;
    return false;
}

void intercept_record(struct interception *it)
{
    fallback.frame = 0;
    if (call_integer(&it->call, INFO) == 0)
        cost_ran_locally(&it->estimate, remote_now() - it->local_start);
}
