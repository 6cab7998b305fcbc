#include "api/json/scan.h"
#include "engine/memory/host.h"
#include "tests/unit/rig.h"

#include <stdlib.h>
#include <string.h>

static struct host host;
static struct account account;
static struct deadline never = {.time = INFINITY};
static struct arena arena = {.allocator = &account.allocator, .deadline = &never};

static void open_host(void)
{
    host_init(&host, 64 * MIB, NULL, 0, 0);
}

static void close_host(void)
{
    cr_assert_eq(host.used, 0);
    host_destroy(&host);
}

TestSuite(scan, .init = open_host, .fini = close_host);

static struct scanner begin(void)
{
    struct scanner scanner;

    account_init(&account, &host);
    scanner_init(&scanner, &arena);
    return scanner;
}

static void end(struct scanner *scanner)
{
    scanner_release(scanner);
    arena_release(&arena);
}

/* Feeds `first` bytes, and the rest in pieces of `piece`. */
static enum status scan(struct scanner *scanner, const char *body, int64_t first, int64_t piece,
                        json_t **root)
{
    int64_t size = (int64_t)strlen(body);

    TRY(scanner_feed(scanner, body, first));
    for (int64_t at = first; at < size; at += piece)
        TRY(scanner_feed(scanner, body + at, min_i64(piece, size - at)));
    return scanner_finish(scanner, root);
}

enum { BYTES = 450, CHARACTERS = 600 };

/* Writes one base64 string that mixes the escapes of several JSON libraries. */
static void write_escaped(FILE *out, const uint8_t *bytes)
{
    char text[CHARACTERS];

    base64_portable.encode(text, bytes, BYTES / 3);
    for (int i = 0; i < CHARACTERS; i++) {
        if (i % 76 == 75)
            fputs(i % 2 ? "\\r\\n" : "\n", out);
        if (text[i] == '/')
            fputs("\\/", out);
        else if (text[i] == '+' || i % 50 == 0)
            fprintf(out, i % 3 ? "\\u%04X" : "\\u%04x", text[i]);
        else
            fputc(text[i], out);
    }
}

static void check_payload(struct scanner *scanner, json_t *value, const uint8_t *bytes)
{
    struct base64_decoder *payload = scanner_payload(scanner, value);
    uint8_t got[BYTES + 1];

    REQUIRE(payload, "the payload went to jansson");
    OK(base64_decode_end(payload));

    struct rope_reader reader = rope_begin(payload->bytes);

    REQUIRE(rope_read(&reader, got, sizeof got) == BYTES && memcmp(got, bytes, BYTES) == 0,
            "the payload changed");
}

Test(scan, the_result_is_the_same_wherever_the_body_is_cut)
{
    uint8_t bytes[BYTES];
    char *body;
    size_t size;
    FILE *out = open_memstream(&body, &size);

    for (int i = 0; i < BYTES; i++)
        bytes[i] = (uint8_t)random_bits();
    fputs("\xef\xbb\xbf{\"a\": {\"data\" : \"", out);
    write_escaped(out, bytes);
    fputs("\"}, \"n\": [-0, 18446744073709551615, 1.5e3], \"s\": \"\\\"data\\\":\\\\u0000\","
          "\"b\": {\"data\": [\"",
          out);
    write_escaped(out, bytes);
    fprintf(out, "\"]}, \"v\": [\"data\", \"%0300d\"], \"data\": \"short\"}", 0);
    fclose(out);

    for (int64_t cut = 0; cut <= (int64_t)size + 1; cut++) {
        bool bytewise = cut > (int64_t)size;
        struct scanner scanner = begin();
        json_t *root, *a, *b, *big;
        const char *s, *data, *kept, *word;
        double zero, real;

        OK(scan(&scanner, body, bytewise ? 0 : cut, bytewise ? 1 : INT32_MAX, &root));
        REQUIRE(json_unpack(root, "{s:{s:o}, s:[f, o, f], s:s, s:{s:[o]}, s:[s, s], s:s}", "a",
                            "data", &a, "n", &zero, &big, &real, "s", &s, "b", "data", &b, "v",
                            &word, &kept, "data", &data) == 0,
                "the tree changed at cut %ld", (long)cut);
        check_payload(&scanner, a, bytes);
        check_payload(&scanner, b, bytes);
        REQUIRE(signbit(zero) && real == 1500 &&
                    !strcmp(scanner_big_integer(big), "18446744073709551615") &&
                    !strcmp(s, "\"data\":\\u0000") && strlen(kept) == 300 && !strcmp(data, "short"),
                "a value changed at cut %ld", (long)cut);
        json_decref(root);
        end(&scanner);
    }
    free(body);
}

Test(scan, clients_cannot_forge_a_placeholder)
{
    struct scanner scanner = begin();
    json_t *root;

    cr_assert_eq(scan(&scanner, "{\"data\": \"\\u0000p0\"}", 0, 1, &root), STATUS_MALFORMED_BODY);
    end(&scanner);
}

Test(scan, syntax_errors_count_the_bytes_of_the_body)
{
    struct scanner scanner = begin();
    char body[1100];
    json_t *root;

    snprintf(body, sizeof body, "{\"data\": \"%01000d\", \"z\": -0 ?}", 0);
    cr_assert_eq(scan(&scanner, body, 0, 100, &root), STATUS_MALFORMED_BODY);
    cr_assert_not_null(strstr(error_last()->detail, "at byte 1022"), "%s", error_last()->detail);
    end(&scanner);
}

Test(scan, nodes_are_charged_before_jansson_makes_them)
{
    struct scanner scanner = begin();
    json_t *root = NULL;

    OK(scanner_feed(&scanner, "[", 1));
    for (int i = 0; i < 400000; i++)
        OK(scanner_feed(&scanner, "{},", 3));
    cr_assert_eq(scan(&scanner, "0]", 0, 2, &root), STATUS_TOO_LARGE);
    cr_assert_null(root);
    end(&scanner);
}
