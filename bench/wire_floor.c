/*
 * The wire floor: libmicrohttpd, set up as linalgd sets it up, doing nothing but move bodies.
 * It discards whatever is posted to /N and answers with N bytes from a buffer made beforehand.
 * Usage: wire_floor LARGEST_REPLY. It prints its loopback port, and serves until stdin closes.
 */
#include "server/http_tuning.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct filler {
    char *data;
    size_t size;
};

static enum MHD_Result on_request(void *argument, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *data, size_t *size, void **state)
{
    struct filler *filler = argument;
    size_t wanted = strtoull(path + 1, NULL, 10);

    (void)method;
    (void)version;
    (void)data;
    if (!*state || *size > 0) {
        *state = filler;
        *size = 0;
        return MHD_YES;
    }
    if (wanted > filler->size)
        return MHD_NO;

    struct MHD_Response *response =
        MHD_create_response_from_buffer(wanted, filler->data, MHD_RESPMEM_PERSISTENT);
    enum MHD_Result queued = MHD_queue_response(connection, MHD_HTTP_OK, response);

    MHD_destroy_response(response);
    return queued;
}

int main(int argc, char **argv)
{
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    static struct filler filler;

    filler.size = argc == 2 ? strtoull(argv[1], NULL, 10) : 0;
    filler.data = filler.size ? malloc(filler.size) : NULL;
    if (!filler.data) {
        fputs("usage: wire_floor LARGEST_REPLY\n", stderr);
        return 2;
    }
    memset(filler.data, 'A', filler.size);

    struct MHD_Daemon *daemon = MHD_start_daemon(
        HTTP_FLAGS, 0, NULL, NULL, on_request, &filler, MHD_OPTION_SOCK_ADDR, &loopback,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HTTP_CONNECTION_MEMORY, MHD_OPTION_END);

    if (!daemon)
        return 1;
    printf("%u\n", MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    MHD_stop_daemon(daemon);
    return 0;
}
