/* Flags, their environment variables and --help, all from one table. Read once, at start. */
#pragma once

#include "engine/engine.h"
#include "server/log.h"

#include <stdio.h>
#include <sys/socket.h>

struct address {
    struct sockaddr_storage socket;
    socklen_t size;
};

enum backend_choice { BACKEND_AUTO, BACKEND_CUDA, BACKEND_CPU };

struct settings {
    struct address listen;
    int backend; /* a backend_choice */
    struct engine_config engine;
    int64_t max_body, max_connections;
    double timeout, drain_delay, drain_timeout;
    int log; /* a log_format */
    bool no_auth, version, help;
};

/* Fails with a message of one line. */
enum status settings_read(struct settings *settings, int argc, char **argv);

void settings_help(FILE *out);
