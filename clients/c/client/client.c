#include "clients/c/client/client.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "clients/c/client/error.h"
#include "clients/c/client/sigpipe.h"

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT); /* if this fails, so does curl_easy_init */
}

static const char *setting(const char *given, const char *variable, const char *otherwise)
{
    const char *found = secure_getenv(variable);

    return given ? given : found && *found ? found : otherwise;
}

static char *join(const char *first, const char *second)
{
    char *joined;

    return asprintf(&joined, "%s%s", first, second) < 0 ? NULL : joined;
}

bool client_is_one_line(const char *text)
{
    return !strpbrk(text, "\r\n");
}

static bool configure(struct linalgd_client *client, const struct linalgd_options *options,
                      struct linalgd_error *error)
{
    const char *url = setting(options->url, "LINALGD_URL", "http://127.0.0.1:8080");
    const char *key = setting(options->api_key, "LINALGD_API_KEY", "");
    const char *ca_file = setting(options->ca_file, "LINALGD_CA_FILE", "");
    const char *space = options->space && *options->space ? options->space : "default";

    if (strncasecmp(url, "http://", 7) != 0 && strncasecmp(url, "https://", 8) != 0)
        return error_set(error, "invalid_argument", "the URL must start with http:// or https://");
    if (!client_is_one_line(key) || !client_is_one_line(space))
        return error_set(error, "invalid_argument", "the %s has a line break in it",
                         client_is_one_line(key) ? "namespace" : "key");
    if (options->connect_timeout_ms < 0 || options->timeout_ms < 0)
        return error_set(error, "invalid_argument", "a timeout is negative");
    if (options->connections < 0 || options->connections > MOST_CONNECTIONS)
        return error_set(error, "invalid_argument", "connections must be from 1 to %d",
                         MOST_CONNECTIONS);
    client->ca_file = *ca_file ? realpath(ca_file, NULL) : NULL;
    if (*ca_file && !client->ca_file)
        return error_set(error, "invalid_argument", "the CA file %s cannot be found: %s", ca_file,
                         strerror(errno));
    client->connect_timeout_ms = options->connect_timeout_ms ? options->connect_timeout_ms : 10000;
    client->timeout_ms = options->timeout_ms;
    client->connections = options->connections ? options->connections : 4;
    client->url = strndup(url, strlen(url) - (url[strlen(url) - 1] == '/'));
    client->space_header = join("Linalgd-Namespace: ", space);
    client->key_header = *key ? join("Authorization: Bearer ", key) : NULL;
    if (!client->url || !client->space_header || (*key && !client->key_header))
        return error_no_memory(error);
    return true;
}

linalgd_client *linalgd_open(const struct linalgd_options *options, struct linalgd_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct linalgd_client *client = calloc(1, sizeof *client);
    struct linalgd_error ignored;

    error = error ? error : &ignored;
    pthread_once(&once, start_curl);
    if (!client)
        error_no_memory(error);
    else if (configure(client, options ? options : &(struct linalgd_options){0}, error))
        return client;
    linalgd_close(client);
    return NULL;
}

static ino_t inode_of(int socket)
{
    struct stat about;

    return fstat(socket, &about) == 0 && S_ISSOCK(about.st_mode) ? about.st_ino : 0;
}

/* A program may close every descriptor, and their numbers may then be its own files'. */
static bool is_ours(const struct connection *connection)
{
    return connection && connection->process == getpid() &&
           inode_of(connection->socket) == connection->inode;
}

/* Closing a connection that is not ours would close such a file, or end a parent's TLS session. */
static void drop(struct connection *connection)
{
    if (is_ours(connection))
        curl_easy_cleanup(connection->curl);
    free(connection);
}

void linalgd_close(linalgd_client *client)
{
    if (!client)
        return;

    struct sigpipe_guard guard = sigpipe_block();

    for (int i = 0; i < MOST_IDLE; i++)
        drop(client->idle[i]);
    sigpipe_restore(&guard);
    free(client->url);
    free(client->ca_file);
    free(client->space_header);
    free(client->key_header);
    free(client);
}

struct connection *client_take(struct linalgd_client *client)
{
    struct connection *connection;

    for (int i = 0; i < MOST_IDLE; i++) {
        connection = atomic_exchange(&client->idle[i], NULL);
        if (is_ours(connection))
            return connection;
        drop(connection);
    }
    connection = malloc(sizeof *connection);
    if (!connection)
        return NULL;
    *connection = (struct connection){.curl = curl_easy_init(), .process = getpid()};
    if (connection->curl)
        return connection;
    free(connection);
    return NULL;
}

void client_give_back(struct linalgd_client *client, struct connection *connection)
{
    connection->socket = CURL_SOCKET_BAD;
    curl_easy_getinfo(connection->curl, CURLINFO_ACTIVESOCKET, &connection->socket);
    connection->inode = inode_of(connection->socket);
    curl_easy_reset(connection->curl);
    for (int i = 0; i < MOST_IDLE && connection->inode; i++) {
        struct connection *none = NULL;

        if (atomic_compare_exchange_strong(&client->idle[i], &none, connection))
            return;
    }
    drop(connection);
}
