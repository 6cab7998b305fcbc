/* The process: start, wait for a signal, drain, stop. */
#include "core/util.h"
#include "server/backends.h"
#include "server/http.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

/*
 * Libraries start threads before main, with no signal blocked, so the signal is caught by a
 * handler on whichever thread and passed to main through a pipe.
 */
static int stop_pipe[2];

static void ask_to_stop(void)
{
    int saved = errno;

    if (write(stop_pipe[1], "", 1) < 0)
        errno = saved;
}

static void on_signal(int number)
{
    (void)number;
    ask_to_stop();
}

static enum status prepare_process(void)
{
    /* Reset after one, so that a second signal ends the process at once. */
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_RESETHAND};
    struct rlimit files;

    if (pipe2(stop_pipe, O_CLOEXEC) != 0)
        return FAIL(STATUS_INTERNAL, "cannot make a pipe");
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* so that a limit on files is an error, like a full disk */
    /* The usual soft limit is no more than the default number of connections. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    return STATUS_OK;
}

static void pause_briefly(void)
{
    struct timespec pause = clock_timespec(0.005);

    nanosleep(&pause, NULL);
}

/* Tells whether every request finished in time. */
static bool drain(struct api *api, double delay, double timeout)
{
    double until = clock_now() + delay;

    api->state = API_DRAINING;
    while (clock_now() < until)
        pause_briefly();
    api->state = API_CLOSED;
    until = clock_now() + timeout;
    while (api->in_flight > 0 && clock_now() < until)
        pause_briefly();
    return api->in_flight == 0;
}

static enum status serve(struct api *api, const struct settings *settings)
{
    struct MHD_Daemon *daemon;
    struct listener listener;

    TRY(prepare_process());
    TRY(http_listen(&listener, &settings->listen));
    TRY(backends_open(&api->engine, settings));
    TRY(engine_open_store(api->engine));
    TRY(http_start(&daemon, &listener, api, settings->max_connections));
    log_message("listening on %s", listener.url);
    TRY(engine_start(api->engine));
    api->state = API_READY;
    log_message("ready");

    /* ThreadSanitizer holds a signal back for as long as a restarted read lasts. */
    while (poll(&(struct pollfd){.fd = stop_pipe[0], .events = POLLIN}, 1, -1) < 0 &&
           errno == EINTR)
        continue;

    bool healthy = queue_health(&api->engine->queue) == STATUS_OK;

    log_message("draining");
    if (!drain(api, healthy ? settings->drain_delay : 0, settings->drain_timeout))
        return FAIL(STATUS_DEADLINE_EXCEEDED, "--drain-timeout cut off %d requests",
                    (int)api->in_flight);
    TRY(queue_health(&api->engine->queue));
    http_stop(daemon);
    /* A job whose request has left is not worth waiting for, and cannot be interrupted. */
    if (!engine_is_idle(api->engine))
        _exit(EXIT_SUCCESS);
    engine_close(api->engine);
    return STATUS_OK;
}

int main(int argc, char **argv)
{
    struct settings settings;
    struct api api;

    if (settings_read(&settings, argc, argv) != STATUS_OK) {
        log_message("%s", error_last()->detail);
        return EXIT_USAGE;
    }
    if (settings.help)
        settings_help(stdout);
    else if (settings.version)
        printf("linalgd %s (%s)\n", LINALGD_VERSION, backends_built);
    if (settings.help || settings.version)
        return EXIT_SUCCESS;

    log_set_format(settings.log);
    settings.engine.report = log_message;
    settings.engine.on_failure = ask_to_stop;
    api_init(&api, settings.max_body, settings.timeout);

    enum status status = serve(&api, &settings);

    if (status == STATUS_OK)
        return EXIT_SUCCESS;
    log_message("%s", error_last()->detail);
    /* Threads may still be inside libraries whose exit handlers would wait for them. */
    _exit(status == STATUS_INVALID_ARGUMENT ? EXIT_USAGE : EXIT_FAILURE);
}
