#include "clients/c/client/http.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#include "clients/c/client/client.h"
#include "clients/c/client/error.h"
#include "clients/c/client/sigpipe.h"
#include "clients/c/common/pages.h"

enum { CURL_BUFFER = 512 << 10 };

struct transfer {
    struct exchange *exchange;
    CURL *curl;
    size_t position;  /* in the frame */
    size_t allocated; /* of the reply's body */
    bool out_of_memory;
    char message[CURL_ERROR_SIZE];
};

int64_t http_now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

char *http_allocate(size_t bytes)
{
    bool large = bytes >= (size_t)2 * HUGE_PAGE;
    void *memory;

    if (posix_memalign(&memory, large ? HUGE_PAGE : 64, bytes ? bytes : 1) != 0)
        return NULL;
    if (large)
        pages_prefer_huge(memory, bytes);
    return memory;
}

static size_t send_body(char *into, size_t one, size_t count, void *data)
{
    struct transfer *transfer = data;
    size_t left = transfer->exchange->end - transfer->position;

    count = one * count < left ? one * count : left;
    frame_read(transfer->exchange->frame, transfer->position, count, into);
    transfer->position += count;
    return count;
}

/* When a kept connection breaks, libcurl starts again on a new one. That is safe only if the server
 * cannot have had the whole request. */
static int rewind_body(void *data, curl_off_t offset, int origin)
{
    struct transfer *transfer = data;

    if (offset != 0 || origin != SEEK_SET || transfer->position == transfer->exchange->end)
        return CURL_SEEKFUNC_FAIL;
    transfer->position = transfer->exchange->start;
    return CURL_SEEKFUNC_OK;
}

static size_t receive_header(char *line, size_t one, size_t count, void *data)
{
    struct transfer *transfer = data;
    char *end = line + one * count, *value = memchr(line, ':', one * count), name[64];
    size_t length = value ? (size_t)(value - line) : sizeof name;

    if (length < sizeof name) {
        for (size_t i = 0; i < length; i++)
            name[i] = (char)(line[i] >= 'A' && line[i] <= 'Z' ? line[i] - 'A' + 'a' : line[i]);
        for (value++; value < end && isspace((unsigned char)*value);)
            value++;
        while (end > value && isspace((unsigned char)end[-1]))
            end--;
        json_object_setn_new(transfer->exchange->reply_headers, name, length,
                             json_stringn(value, end - value));
    }
    return one * count;
}

static long status_of(CURL *curl)
{
    long status = 0;

    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static bool make_room(struct transfer *transfer, size_t needed)
{
    struct exchange *exchange = transfer->exchange;
    curl_off_t announced = -1;

    if (needed <= transfer->allocated)
        return true;
    curl_easy_getinfo(transfer->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);
    transfer->allocated = announced >= (curl_off_t)needed ? (size_t)announced : 2 * needed;

    char *larger = http_allocate(transfer->allocated);

    if (larger && exchange->size)
        memcpy(larger, exchange->body, exchange->size);
    free(exchange->body);
    exchange->body = larger;
    transfer->out_of_memory = !larger;
    return larger != NULL;
}

static size_t receive_body(char *bytes, size_t one, size_t count, void *data)
{
    struct transfer *transfer = data;
    struct exchange *exchange = transfer->exchange;
    bool in_place = exchange->into && status_of(transfer->curl) == 200;

    count *= one;
    if (count == 0 || (in_place ? count > exchange->capacity - exchange->size
                                : !make_room(transfer, exchange->size + count)))
        return 0;
    memcpy((in_place ? exchange->into : exchange->body) + exchange->size, bytes, count);
    exchange->size += count;
    return count;
}

/* Programs that the caller starts must not inherit the connection. */
static curl_socket_t open_socket(void *data, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)data, (void)purpose;
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static bool add_header(struct curl_slist **list, const char *line)
{
    struct curl_slist *longer = line ? curl_slist_append(*list, line) : *list;

    *list = longer ? longer : *list;
    return longer || !line;
}

static bool list_headers(const linalgd_client *client, const struct exchange *exchange,
                         struct curl_slist **list)
{
    char blobs[64];

    snprintf(blobs, sizeof blobs, "Linalgd-Blob-Bytes: %d", LEAST_BLOB_BYTES);

    const char *own[] = {
        exchange->takes_frame ? "Accept: application/x-linalgd, */*;q=0.5" : NULL,
        "Expect:",
        exchange->end > exchange->start ? "Content-Type: application/x-linalgd" : NULL,
        exchange->takes_blobs ? blobs : NULL,
        client->space_header,
        client->key_header,
    };

    for (size_t i = 0; i < sizeof own / sizeof *own; i++)
        if (!add_header(list, own[i]))
            return false;
    for (const char *const *line = exchange->headers; line && *line; line++)
        if (!add_header(list, *line))
            return false;
    return true;
}

static CURLcode perform(const linalgd_client *client, struct transfer *transfer, const char *url,
                        struct curl_slist *headers)
{
    const struct exchange *exchange = transfer->exchange;
    CURL *curl = transfer->curl;
    curl_off_t bytes = (curl_off_t)(exchange->end - exchange->start);
    bool head = strcmp(exchange->method, "HEAD") == 0;
    bool reads = head || strcmp(exchange->method, "GET") == 0;
    long left_ms = exchange->deadline_ms ? exchange->deadline_ms - http_now_ms() : 0;

    if (exchange->deadline_ms && left_ms <= 0)
        return CURLE_OPERATION_TIMEDOUT;
    /* These copy their text, so they can fail. */
    if (curl_easy_setopt(curl, CURLOPT_URL, url) || curl_easy_setopt(curl, CURLOPT_PROXY, "") ||
        curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, exchange->method) ||
        (client->ca_file && curl_easy_setopt(curl, CURLOPT_CAINFO, client->ca_file)))
        return CURLE_OUT_OF_MEMORY;
    if (client->ca_file)
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->message);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)client->connect_timeout_ms);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, left_ms);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L); /* a timeout does not wait for the resolver */
#endif
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)head);
    /* libcurl would repeat a change that has no body to rewind, but never on a new connection. */
    if (!reads && !bytes && !exchange->repeatable) {
        curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, 1L);
        curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L);
    }
    if (!reads || bytes) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, bytes);
    }
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)CURL_BUFFER);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)CURL_BUFFER);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, send_body);
    curl_easy_setopt(curl, CURLOPT_READDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, bytes ? rewind_body : NULL);
    curl_easy_setopt(curl, CURLOPT_SEEKDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, receive_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    return curl_easy_perform(curl);
}

static bool explain_failure(const struct transfer *transfer, CURLcode code,
                            struct linalgd_error *error)
{
    const char *message = *transfer->message ? transfer->message : curl_easy_strerror(code);

    if (transfer->out_of_memory || code == CURLE_OUT_OF_MEMORY)
        return error_no_memory(error);
    switch (code) {
    case CURLE_OPERATION_TIMEDOUT:
        return error_set(error, "timed_out", "%s", message);
    case CURLE_URL_MALFORMAT:
        return error_set(error, "invalid_argument", "the URL is not valid: %s", message);
    case CURLE_WRITE_ERROR:
        return error_set(error, "bad_reply", "a part of a blob is too long");
    case CURLE_SEND_FAIL_REWIND:
        return error_set(error, "connection_failed", "the connection closed before a reply came");
    case CURLE_PEER_FAILED_VERIFICATION:
        return error_set(error, "connection_failed",
                         "%s; to trust your own authority, set LINALGD_CA_FILE", message);
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
        return error_set(error, "connection_failed", "the connection to the server broke: %s",
                         message);
    case CURLE_GOT_NOTHING:
    case CURLE_SSL_CONNECT_ERROR:
        return error_set(
            error, "connection_failed",
            "%s; if it always fails, check whether the server needs http:// or https://", message);
    default:
        return error_set(error, "connection_failed", "%s", message);
    }
}

static bool explain_status(const struct exchange *exchange, long status,
                           struct linalgd_error *error)
{
    json_t *problem = json_loadb(exchange->body, exchange->size, 0, NULL);
    const char *wait = json_string_value(json_object_get(exchange->reply_headers, "retry-after"));
    const char *code, *detail, *pointer = "";

    if (json_unpack(problem, "{ss ss s?s}", "code", &code, "detail", &detail, "pointer", &pointer))
        error_set(error, "http_error", "the reply is HTTP %ld, with no explanation", status);
    else
        error_set(error, code, "%s", detail);
    snprintf(error->pointer, sizeof error->pointer, "%s", pointer);
    error->status = (int)status;
    error->retry_after_s = wait ? (int)(strtoul(wait, NULL, 10) % INT32_MAX) : 0;
    json_decref(problem);
    return false;
}

static bool judge(const struct transfer *transfer, CURLcode code, struct linalgd_error *error)
{
    const struct exchange *exchange = transfer->exchange;
    long status = status_of(transfer->curl);

    /* The server may refuse a body, and close the connection, while it is still being sent. */
    if (status >= 400 && (code == CURLE_OK || (exchange->size && !transfer->out_of_memory)))
        return explain_status(exchange, status, error);
    if (code != CURLE_OK)
        return explain_failure(transfer, code, error);
    if (!json_object_get(exchange->reply_headers, "linalgd-instance"))
        return error_set(error, "bad_reply", "what answers, with HTTP %ld, is not linalgd", status);
    if (exchange->into && (status != 200 || exchange->size != exchange->capacity))
        return error_set(error, "bad_reply", "a part of a blob is too short");
    return true;
}

bool http_exchange(linalgd_client *client, struct exchange *exchange, struct linalgd_error *error)
{
    struct sigpipe_guard guard = sigpipe_block();
    struct connection *connection = client_take(client);
    struct curl_slist *headers = NULL;
    char *url = NULL;
    bool done = false;

    exchange->reply_headers = json_object();
    if (asprintf(&url, "%s%s", client->url, exchange->path) < 0)
        url = NULL;
    if (connection && url && exchange->reply_headers && list_headers(client, exchange, &headers)) {
        struct transfer transfer = {exchange, connection->curl, .position = exchange->start};

        done = judge(&transfer, perform(client, &transfer, url, headers), error);
    } else {
        error_no_memory(error);
    }
    if (connection)
        client_give_back(client, connection);
    sigpipe_restore(&guard);
    curl_slist_free_all(headers);
    free(url);
    return done;
}

void http_release(struct exchange *exchange)
{
    json_decref(exchange->reply_headers);
    free(exchange->body);
    exchange->reply_headers = NULL;
    exchange->body = NULL;
    exchange->size = 0;
}
