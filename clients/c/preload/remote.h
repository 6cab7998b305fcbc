/* The way to the server. liblinalgd, and with it libcurl, is loaded only when a call is to be sent,
 * and privately, so that it cannot clash with the program's own libraries. Any thread may call. */
#pragma once

#include "clients/c/preload/drivers/program.h"

enum outcome {
    DONE,
    DECLINED,  /* for its numbers, such as a singular matrix; the local library must judge them */
    TOO_LARGE, /* for this server, which may still take smaller calls */
    FAILED,    /* the server cannot be used */
};

struct result {
    enum outcome outcome;
    linalgd_reply *reply;   /* holds the outputs, until remote_release */
    double compute_seconds; /* by the server's account */
    double queue_seconds;
    bool on_gpu;
    struct linalgd_error error;
};

/* Asks for a reply that needs no device, within a short time. It must succeed once before any
 * remote_run, and two threads must not call it at once. */
bool remote_greet(struct linalgd_error *error);

/* Runs the program, and gives each of its outputs a result. */
void remote_run(struct program *program, double timeout_seconds, struct result *result);
void remote_release(struct result *result);

double remote_now(void);
