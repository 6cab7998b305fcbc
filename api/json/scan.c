#include "api/json/scan.h"

#include "core/util.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A shorter string under "data" is left to jansson: it may be a name or "NaN" instead. */
enum { LONGEST_KEPT_STRING = 256 };

/* jansson allocates this much for a value, including its entry in a container. */
enum { WORD_BYTES = 56, STRING_BYTES = 112, ARRAY_BYTES = 152, OBJECT_BYTES = 248 };

#define PLACEHOLDER "\"\\u0000"
enum {
    PLACEHOLDER_PAYLOAD = 'p',
    PLACEHOLDER_ATTACHMENT = 'a',
    PLACEHOLDER_INTEGER = 'i',
    PLACEHOLDER_PACKED = 'n'
};

/* A list's items are packed whenever they have brought this many values. */
enum { PACKED_VALUES = 512 };

void scanner_init(struct scanner *scanner, struct arena *arena)
{
    *scanner = (struct scanner){.arena = arena};
    scanner->text.allocator = scanner->rewrites.allocator = scanner->packed.allocator =
        arena->allocator;
}

static enum status append_text(struct scanner *scanner, const char *text, int64_t size)
{
    return vector_append(&scanner->text, text, size);
}

static struct rewrite *rewrite_at(const struct scanner *scanner, int64_t index)
{
    return (struct rewrite *)(void *)scanner->rewrites.data + index;
}

static int64_t rewrite_count(const struct scanner *scanner)
{
    return scanner->rewrites.size / (int64_t)sizeof(struct rewrite);
}

/* Records that the end of the kept text corresponds to offset `body_end` in the body. */
static enum status record_rewrite(struct scanner *scanner, int64_t body_end, void *payload)
{
    struct rewrite rewrite = {scanner->text.size, body_end, payload};

    return vector_append(&scanner->rewrites, &rewrite, sizeof rewrite);
}

static enum status count_value(struct scanner *scanner, int64_t bytes)
{
    scanner->node_bytes += bytes;
    if (++scanner->values <= MAX_JSON_VALUES)
        return STATUS_OK;
    return FAIL(STATUS_TOO_LARGE,
                "the body holds more than %d JSON values; send large tensors as base64",
                MAX_JSON_VALUES);
}

static bool is_big_integer(const char *word, int64_t length)
{
    const char *digits = word + (*word == '-');

    if (length < 19 || *digits == '0' || digits + strspn(digits, "0123456789") != word + length)
        return false;
    errno = 0;
    (void)strtoll(word, NULL, 10);
    return errno == ERANGE;
}

/* jansson would drop the sign of -0, and refuse an integer that only uint64 or a float holds. */
static enum status end_word(struct scanner *scanner)
{
    static const char placeholder[] = PLACEHOLDER "i";
    int64_t prefix_length = sizeof placeholder - 1;
    int64_t length = scanner->text.size - scanner->token;

    scanner->state = SCAN_BETWEEN;
    TRY(append_text(scanner, "", 1));
    scanner->text.size--;
    if (strcmp(scanner->text.data + scanner->token, "-0") == 0) {
        TRY(append_text(scanner, ".0", 2));
    } else if (is_big_integer(scanner->text.data + scanner->token, length)) {
        TRY(append_text(scanner, placeholder, prefix_length));
        memmove(scanner->text.data + scanner->token + prefix_length,
                scanner->text.data + scanner->token, (size_t)length);
        memcpy(scanner->text.data + scanner->token, placeholder, (size_t)prefix_length);
        TRY(append_text(scanner, "\"", 1));
        scanner->node_bytes += STRING_BYTES;
    } else {
        return STATUS_OK;
    }
    return record_rewrite(scanner, scanner->position, NULL);
}

static bool is_word_character(char c)
{
    return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '-' ||
           c == '+' || c == '.';
}

static enum status open_container(struct scanner *scanner, bool object)
{
    if (++scanner->depth > MAX_JSON_DEPTH)
        return FAIL(STATUS_TOO_LARGE, "the body nests more than %d deep", MAX_JSON_DEPTH);
    scanner->objects = scanner->objects << 1 | object;
    scanner->lists[scanner->depth] = (struct open_list){.packs = !object && !scanner->at_tensors};
    scanner->at_key = object;
    scanner->at_tensors = false;
    /* R's jsonlite wraps every string in a list. */
    scanner->at_data = scanner->at_data && !object;
    return count_value(scanner, object ? OBJECT_BYTES : ARRAY_BYTES);
}

/* Replaces the items since the list's mark with a placeholder, if they can be packed. */
static enum status pack_items(struct scanner *scanner, struct open_list *list)
{
    char placeholder[48] = "," PLACEHOLDER "n";
    struct packed *packed;

    TRY(packed_new(&scanner->packed, scanner->text.data + list->mark,
                   scanner->text.data + scanner->text.size, &packed));
    if (!packed)
        return STATUS_OK;
    list->has_packed = true;
    scanner->text.size = list->mark;
    scanner->rewrites.size = list->rewrite_bytes;
    scanner->node_bytes = list->node_bytes + STRING_BYTES;

    char *end = stpcpy(write_decimal(strchr(placeholder, '\0'), (intptr_t)packed), "\"");

    TRY(append_text(scanner, placeholder, end - placeholder));
    return record_rewrite(scanner, scanner->position, NULL);
}

/* Called at a list's commas and at its end. The first item is never packed, and shows the shape. */
static enum status end_item(struct scanner *scanner, struct open_list *list, bool is_last)
{
    if (list->mark && scanner->values - list->values < PACKED_VALUES &&
        !(is_last && list->has_packed))
        return STATUS_OK;
    TRY(list->mark ? pack_items(scanner, list) : STATUS_OK);
    list->mark = scanner->text.size;
    list->values = scanner->values;
    list->node_bytes = scanner->node_bytes;
    list->rewrite_bytes = scanner->rewrites.size;
    return STATUS_OK;
}

/* Tracks nesting and keys between tokens. jansson checks the grammar later. */
static enum status scan_between(struct scanner *scanner, char c)
{
    if ((c == ',' || c == ']') && scanner->lists[scanner->depth].packs)
        TRY(end_item(scanner, &scanner->lists[scanner->depth], c == ']'));
    scanner->token = scanner->text.size;
    TRY(append_text(scanner, &c, 1));
    switch (c) {
    case '{':
    case '[':
        return open_container(scanner, c == '{');
    case '}':
    case ']':
        scanner->depth -= scanner->depth > 0;
        scanner->objects >>= 1;
        scanner->at_key = scanner->at_data = false;
        return STATUS_OK;
    case ',':
        scanner->at_key = scanner->objects & 1;
        scanner->at_data = false;
        return STATUS_OK;
    case '"':
        scanner->state = SCAN_STRING;
        if (!scanner->at_key)
            return count_value(scanner, STRING_BYTES);
        scanner->node_bytes += STRING_BYTES;
        return STATUS_OK;
    default:
        if (!is_word_character(c))
            return STATUS_OK;
        scanner->state = SCAN_WORD;
        return count_value(scanner, WORD_BYTES);
    }
}

/* Takes the next character of an escape. When `escape` returns to 0, `escaped` is its value. */
static enum status scan_escape(struct scanner *scanner, char c)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    static const char digits[] = "0123456789abcdefABCDEF";
    const char *found = c ? strchr(scanner->escape == 1 ? letters : digits, c) : NULL;

    if (scanner->escape == 1 && c == 'u') {
        scanner->escape++;
        scanner->escaped = 0;
    } else if (!found) {
        return FAIL(STATUS_MALFORMED_BODY,
                    "the body is not JSON: a string has a bad escape at byte %" PRId64,
                    scanner->position);
    } else if (scanner->escape == 1) {
        scanner->escape = 0;
        scanner->escaped = (unsigned char)meanings[found - letters];
    } else {
        unsigned digit = (unsigned)(found - digits);

        scanner->escaped = scanner->escaped << 4 | (digit < 16 ? digit : digit - 6);
        scanner->escape = (scanner->escape + 1) % 6;
    }
    if (scanner->escape == 0 && scanner->escaped == 0)
        return FAIL(STATUS_MALFORMED_BODY, "a string holds \\u0000, at byte %" PRId64,
                    scanner->position);
    return STATUS_OK;
}

static enum status end_payload(struct scanner *scanner)
{
    char placeholder[32] = PLACEHOLDER;
    char *end = placeholder + strlen(PLACEHOLDER);

    scanner->state = SCAN_BETWEEN;
    scanner->at_data = false;
    *end++ = PLACEHOLDER_PAYLOAD;
    end = stpcpy(write_decimal(end, rewrite_count(scanner)), "\"");
    TRY(append_text(scanner, placeholder, end - placeholder));
    return record_rewrite(scanner, scanner->position + 1, scanner->payload);
}

/* Decodes the part of the text that belongs to the base64 payload, and advances the position. */
static enum status scan_payload(struct scanner *scanner, const char *text, int64_t size)
{
    int64_t start = scanner->position;

    for (int64_t at = 0; at < size && scanner->state == SCAN_PAYLOAD;
         at = scanner->position - start) {
        int64_t taken = 0;

        if (scanner->escape) {
            TRY(scan_escape(scanner, text[at]));
            if (!scanner->escape)
                TRY(base64_decode_character(scanner->payload, scanner->escaped));
        } else if (text[at] == '\\') {
            scanner->escape = 1;
        } else if (text[at] == '"') {
            TRY(end_payload(scanner));
        } else {
            TRY(base64_decode_run(scanner->payload, text + at, size - at, &taken));
            if (taken == 0)
                TRY(base64_decode_character(scanner->payload, (unsigned char)text[at]));
        }
        scanner->position += max_i64(taken, 1);
    }
    return STATUS_OK;
}

/* Turns a long string into a payload: removes its start from the kept text, and decodes that. */
static enum status begin_payload(struct scanner *scanner)
{
    int64_t length = scanner->text.size - scanner->token - 1;
    struct rope *bytes;

    TRY(arena_rope(scanner->arena, &bytes));
    TRY(arena_allocate(scanner->arena, sizeof *scanner->payload, &scanner->payload));
    *scanner->payload = base64_decoder(bytes);
    scanner->state = SCAN_PAYLOAD;
    scanner->escape = 0;
    scanner->text.size = scanner->token;
    scanner->position -= length;
    return scan_payload(scanner, scanner->text.data + scanner->token + 1, length);
}

/* Returns whether the string that has just ended is this key, which is given with its quotes. */
static bool is_key(const struct scanner *scanner, const char *key)
{
    return scanner->at_key && scanner->text.size - scanner->token == (int64_t)strlen(key) &&
           memcmp(scanner->text.data + scanner->token, key, strlen(key)) == 0;
}

static enum status scan_string(struct scanner *scanner, char c)
{
    /* base64(1) wraps its lines, and a shell pastes them in unescaped. */
    if (scanner->at_data && !scanner->escape && (c == '\n' || c == '\r'))
        c = ' ';
    TRY(append_text(scanner, &c, 1));
    if (scanner->escape)
        return scan_escape(scanner, c);
    scanner->escape = c == '\\';
    if (c == '"') {
        scanner->state = SCAN_BETWEEN;
        scanner->at_data = is_key(scanner, "\"data\"");
        scanner->at_tensors = is_key(scanner, "\"tensors\"");
        scanner->at_key = false;
    }
    return STATUS_OK;
}

/* Whether scan_string would only append this character. */
static bool is_plain(char c)
{
    return c > '"' && c != '\\';
}

enum status scanner_feed(struct scanner *scanner, const char *data, int64_t size)
{
    int64_t start = scanner->position;

    for (int64_t at = 0; at < size; at = scanner->position - start) {
        if (scanner->state == SCAN_PAYLOAD) {
            TRY(scan_payload(scanner, data + at, size - at));
        } else if (scanner->state == SCAN_WORD) {
            int64_t end = at;

            while (end < size && is_word_character(data[end]))
                end++;
            TRY(append_text(scanner, data + at, end - at));
            scanner->position += end - at;
            if (end < size)
                TRY(end_word(scanner));
        } else if (scanner->state == SCAN_STRING && scanner->at_data &&
                   scanner->text.size - scanner->token > LONGEST_KEPT_STRING) {
            TRY(begin_payload(scanner));
        } else if (scanner->state == SCAN_STRING && !scanner->escape && is_plain(data[at])) {
            int64_t end = at, last = min_i64(size, at + LONGEST_KEPT_STRING);

            if (scanner->at_data)
                last = min_i64(last, at + LONGEST_KEPT_STRING + 1 -
                                         (scanner->text.size - scanner->token));
            while (end < last && is_plain(data[end]))
                end++;
            TRY(append_text(scanner, data + at, end - at));
            scanner->position += end - at;
        } else {
            TRY(scanner->state == SCAN_STRING ? scan_string(scanner, data[at])
                                              : scan_between(scanner, data[at]));
            scanner->position++;
        }
    }
    return STATUS_OK;
}

static enum status report_syntax(const struct scanner *scanner, const json_error_t *error,
                                 int64_t skipped)
{
    int64_t in_text = error->position + skipped;
    int64_t in_body = in_text;
    bool non_finite = strstr(error->text, "near 'NaN'") || strstr(error->text, "near 'Infinity'") ||
                      strstr(error->text, "near '-'");

    for (int64_t i = scanner->first_rewrite;
         i < rewrite_count(scanner) && rewrite_at(scanner, i)->text_end <= in_text; i++)
        in_body = rewrite_at(scanner, i)->body_end + in_text - rewrite_at(scanner, i)->text_end;
    return FAIL(STATUS_MALFORMED_BODY, "cannot read the body as JSON: %s, at byte %" PRId64 "%s",
                error->text, in_body,
                non_finite ? "; write \"NaN\", \"Infinity\" and \"-Infinity\" in quotes" : "");
}

struct parse_input {
    const struct arena *arena;
    const char *text;
    int64_t size;
    enum status status;
};

/* Millions of values take seconds to parse, so the text ends early once the deadline passes. */
static size_t supply_text(void *buffer, size_t room, void *argument)
{
    struct parse_input *unread = argument;
    int64_t size = min_i64((int64_t)room, unread->size);

    unread->status = deadline_check(unread->arena->deadline);
    if (unread->status != STATUS_OK)
        return 0;
    memcpy(buffer, unread->text, (size_t)size);
    unread->text += size;
    unread->size -= size;
    return (size_t)size;
}

static enum status parse(const struct scanner *scanner, json_t **root)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    int64_t skipped =
        scanner->text.size >= 3 && memcmp(scanner->text.data, byte_order_mark, 3) == 0 ? 3 : 0;
    struct parse_input unread = {scanner->arena, scanner->text.data + skipped,
                                 scanner->text.size - skipped, STATUS_OK};
    json_error_t error;

    errno = 0;
    *root = json_load_callback(supply_text, &unread,
                               JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (unread.status != STATUS_OK) {
        json_decref(*root);
        *root = NULL;
        return unread.status;
    }
    if (*root)
        return STATUS_OK;
    /* jansson reports a failed allocation as bad syntax, or not at all. */
    return errno == ENOMEM ? error_unless_allocated(NULL) : report_syntax(scanner, &error, skipped);
}

enum status scanner_feed_rope(struct scanner *scanner, struct rope_reader text)
{
    for (struct span next; (next = rope_peek(&text)).size; text.offset += next.size)
        TRY(scanner_feed(scanner, (const char *)next.data, next.size));
    return STATUS_OK;
}

enum status scanner_finish(struct scanner *scanner, json_t **root)
{
    if (scanner->position == 0)
        return FAIL(STATUS_MALFORMED_BODY, "the body is empty");
    if (scanner->text.size >= 8 && memcmp(scanner->text.data + 4, "\0\0\0\0", 4) == 0)
        return FAIL(
            STATUS_MALFORMED_BODY,
            "the body is binary, not JSON; a frame needs Content-Type: application/x-linalgd");
    if (scanner->state == SCAN_STRING || scanner->state == SCAN_PAYLOAD)
        return FAIL(STATUS_MALFORMED_BODY,
                    "the body is not JSON: it ends inside a string, after %" PRId64 " bytes",
                    scanner->position);
    if (scanner->state == SCAN_WORD)
        TRY(end_word(scanner));
    if (scanner->text.size > INT32_MAX)
        return FAIL(STATUS_TOO_LARGE, "the body has more than 2 GiB of JSON besides its base64");
    /* jansson holds a string twice while it reads it, and must never be refused memory. */
    TRY(allocator_charge(scanner->arena->allocator, scanner->node_bytes + 2 * scanner->text.size));
    scanner->charged += scanner->node_bytes + 2 * scanner->text.size;
    TRY(parse(scanner, root));
    scanner->first_rewrite = rewrite_count(scanner);
    scanner->position = scanner->text.size = scanner->node_bytes = 0;
    return STATUS_OK;
}

void scanner_release(struct scanner *scanner)
{
    if (!scanner->arena)
        return;
    vector_release(&scanner->text);
    vector_release(&scanner->rewrites);
    if (scanner->packed.owned.newest)
        arena_release(&scanner->packed);
    if (scanner->charged)
        allocator_refund(scanner->arena->allocator, scanner->charged);
    scanner->charged = 0;
}

static const char *placeholder_text(const json_t *value, char kind)
{
    const char *text = json_string_value(value);

    return json_string_length(value) > 2 && text[0] == '\0' && text[1] == kind ? text + 2 : NULL;
}

static void *placeholder_payload(const struct scanner *scanner, const json_t *value, char kind)
{
    const char *index = placeholder_text(value, kind);

    return index ? rewrite_at(scanner, strtoll(index, NULL, 10))->payload : NULL;
}

struct base64_decoder *scanner_payload(const struct scanner *scanner, const json_t *value)
{
    return placeholder_payload(scanner, value, PLACEHOLDER_PAYLOAD);
}

enum status scanner_attach(struct scanner *scanner, void *attachment, json_t **value)
{
    char placeholder[32];
    int length = snprintf(placeholder, sizeof placeholder, "%c%c%" PRId64, 0,
                          PLACEHOLDER_ATTACHMENT, rewrite_count(scanner));

    TRY(record_rewrite(scanner, 0, attachment));
    scanner->first_rewrite = rewrite_count(scanner);
    *value = json_stringn(placeholder, (size_t)length);
    return error_unless_allocated(*value);
}

void *scanner_attachment(const struct scanner *scanner, const json_t *value)
{
    return placeholder_payload(scanner, value, PLACEHOLDER_ATTACHMENT);
}

const char *scanner_big_integer(const json_t *value)
{
    return placeholder_text(value, PLACEHOLDER_INTEGER);
}

const struct packed *scanner_packed(const json_t *value)
{
    const char *address = placeholder_text(value, PLACEHOLDER_PACKED);

    // NOLINTNEXTLINE(performance-no-int-to-ptr): only the scanner can write a placeholder
    return address ? (const struct packed *)(intptr_t)strtoll(address, NULL, 10) : NULL;
}

int64_t scanner_list_length(const json_t *list)
{
    int64_t length = 0;

    for (size_t i = 0; i < json_array_size(list); i++) {
        const struct packed *packed = scanner_packed(json_array_get(list, i));

        length += packed ? packed->shape[0] : 1;
    }
    return length;
}
