#include "formats/npy.h"

#include "core/util.h"
#include "formats/media.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAGIC_BYTES = 6, ALIGNMENT = 64, LONGEST_HEADER = 1 << 16 };

_Static_assert(MAGIC_BYTES + 6 + LONGEST_HEADER <= FILE_PREVIEW_BYTES, "a preview holds a header");

static const char kind_letters[] = {[KIND_BOOL] = 'b',
                                    [KIND_SIGNED] = 'i',
                                    [KIND_UNSIGNED] = 'u',
                                    [KIND_REAL] = 'f',
                                    [KIND_COMPLEX] = 'c'};

/* The header is a Python dict, and `at` is the next character to read in it. */
struct header {
    const char *at;
    bool has_descr, has_order, has_shape, big_endian, column_major;
    enum dtype dtype;
    int rank;
    int64_t shape[MAX_RANK];
};

static bool accept_token(struct header *header, const char *token)
{
    while (isspace((unsigned char)*header->at))
        header->at++;
    if (strncmp(header->at, token, strlen(token)) != 0)
        return false;
    header->at += strlen(token);
    return true;
}

static bool accept_string(struct header *header, char *text, size_t size)
{
    accept_token(header, "u");
    if (!accept_token(header, "'") && !accept_token(header, "\""))
        return false;

    const char *end = strchr(header->at, header->at[-1]);

    if (end) {
        snprintf(text, size, "%.*s", (int)(end - header->at), header->at);
        header->at = end + 1;
    }
    return end != NULL;
}

static enum status syntax_error(const struct header *header)
{
    return FAIL(STATUS_MALFORMED_BODY,
                "the .npy header is not a dict of descr, fortran_order and shape: it goes wrong at "
                "\"%.30s\"",
                header->at);
}

static enum status read_descr(struct header *header)
{
    char descr[32], own[8];

    if (accept_token(header, "[") || accept_token(header, "{") || accept_token(header, "("))
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "the .npy holds a structured array; save each field as an array of its own");
    if (!accept_string(header, descr, sizeof descr))
        return syntax_error(header);

    const char *code = descr + strspn(descr, "<>|=");

    header->has_descr = true;
    header->big_endian = *descr == '>';
    for (header->dtype = 0; header->dtype < DTYPE_COUNT; header->dtype++) {
        snprintf(own, sizeof own, "%c%d", kind_letters[dtype_traits[header->dtype].kind],
                 (int)dtype_size(header->dtype));
        if (strcmp(code, own) == 0 || strcmp(code, "?") == 0)
            return STATUS_OK;
    }
    if (*code == 'O')
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "the .npy holds Python objects as a pickle, which is never read; save a "
                    "numeric array, or a sparse matrix with scipy.sparse.save_npz");
    return FAIL(STATUS_INVALID_ARGUMENT,
                "the .npy holds %s ('%s'); bool, integers, floats up to 64 bits and complex "
                "numbers up to 128 are read",
                *code && strchr("SUa", *code)  ? "strings"
                : *code && strchr("Mm", *code) ? "dates or times"
                : *code == 'V'                 ? "raw records"
                                               : "another type",
                descr);
}

static enum status read_shape(struct header *header)
{
    if (!accept_token(header, "("))
        return syntax_error(header);
    header->has_shape = true;
    for (header->rank = 0; !accept_token(header, ")"); header->rank++) {
        char *end;

        if (!isdigit((unsigned char)*header->at))
            return syntax_error(header);
        if (header->rank == MAX_RANK)
            return FAIL(STATUS_INVALID_ARGUMENT, "the .npy has more than a tensor's %d axes",
                        MAX_RANK);
        header->shape[header->rank] = strtoll(header->at, &end, 10);
        header->at = end + (*end == 'L'); /* Python 2 writes 3L */
        if (!accept_token(header, ",") && *header->at != ')')
            return syntax_error(header);
    }
    return STATUS_OK;
}

static enum status read_dict(struct header *header)
{
    char key[16];

    if (!accept_token(header, "{"))
        return syntax_error(header);
    while (!accept_token(header, "}")) {
        if (!accept_string(header, key, sizeof key) || !accept_token(header, ":"))
            return syntax_error(header);
        if (strcmp(key, "descr") == 0) {
            TRY(read_descr(header));
        } else if (strcmp(key, "shape") == 0) {
            TRY(read_shape(header));
        } else {
            header->has_order = true;
            header->column_major = accept_token(header, "True");
            if (strcmp(key, "fortran_order") != 0 ||
                !(header->column_major || accept_token(header, "False")))
                return syntax_error(header);
        }
        accept_token(header, ",");
    }
    return header->has_descr && header->has_order && header->has_shape ? STATUS_OK
                                                                       : syntax_error(header);
}

static enum status read_exactly(struct rope_reader *reader, void *out, int64_t bytes)
{
    if (rope_read(reader, out, bytes) == bytes)
        return STATUS_OK;
    return FAIL(
        STATUS_MALFORMED_BODY,
        "the .npy file is cut short in its header, or was sent with curl -d rather than -T");
}

static enum status read_header(struct arena *arena, const struct rope *file, struct header *header,
                               struct input *input)
{
    struct rope_reader reader = rope_begin(file);
    uint8_t start[MAGIC_BYTES + 2];
    uint32_t length = 0;
    char *text;

    TRY(read_exactly(&reader, start, sizeof start));

    int version = start[MAGIC_BYTES], length_bytes = version == 1 ? 2 : 4;

    if (version < 1 || version > 3)
        return FAIL(STATUS_MALFORMED_BODY, "the .npy has version %d, and 1 to 3 are read", version);
    TRY(read_exactly(&reader, &length, length_bytes));
    /* Only a structured array has a longer header, and the start is enough to refuse it. */
    TRY(arena_allocate(arena, min_i64(length, LONGEST_HEADER) + 1, &text));
    TRY(read_exactly(&reader, text, min_i64(length, LONGEST_HEADER)));
    header->at = text;
    input->offset = (int64_t)sizeof start + length_bytes + length;
    TRY(read_dict(header));
    return tensor_init(&input->tensor, header->dtype, header->rank, header->shape);
}

static enum status swap_bytes(struct arena *arena, struct input *input)
{
    int64_t left = tensor_bytes(&input->tensor),
            width = dtype_size(dtype_real(input->tensor.dtype));
    struct rope_reader reader = rope_range(input->bytes, input->offset, left);
    char buffer[4096], swapped[sizeof buffer];

    input->offset = 0;
    TRY(arena_rope(arena, &input->bytes));
    for (int64_t count; (count = rope_read(&reader, buffer, sizeof buffer)); left -= count) {
        for (int64_t i = 0; i < count; i++)
            swapped[i] = buffer[i ^ (width - 1)]; /* the width is a power of two */
        TRY(rope_append(input->bytes, swapped, count, left));
    }
    return STATUS_OK;
}

static enum status check_length(const struct tensor *tensor, int64_t bytes)
{
    if (bytes == tensor_bytes(tensor))
        return STATUS_OK;
    return FAIL(STATUS_SHAPE_MISMATCH,
                "the .npy file %s: %s %s takes %" PRId64 " bytes, and it has %" PRId64
                " after its header",
                bytes < tensor_bytes(tensor) ? "is cut short" : "holds more than one array",
                dtype_names[tensor->dtype], tensor_shape_text(tensor).text, tensor_bytes(tensor),
                max_i64(bytes, 0));
}

enum status npy_preview(struct arena *arena, const struct rope *start, int64_t size,
                        struct file_needs *needs)
{
    struct arena before = *arena;
    struct header header = {0};
    struct input input;

    TRY(read_header(arena, start, &header, &input));
    arena_rewind(arena, before);
    needs->device = tensor_bytes(&input.tensor);
    needs->held = input.offset + needs->device;
    needs->host = needs->held + (header.big_endian ? needs->device : 0);
    return size ? check_length(&input.tensor, size - input.offset) : STATUS_OK;
}

enum status npy_read(struct arena *arena, struct rope *file, struct input *input)
{
    struct tensor *tensor = &input->tensor;
    struct header header = {0};

    TRY(read_header(arena, file, &header, input));
    tensor_pack(tensor, header.column_major ? ORDER_F : ORDER_C);
    input->bytes = file;
    TRY(check_length(tensor, file->size - input->offset));
    return header.big_endian ? swap_bytes(arena, input) : STATUS_OK;
}

bool npy_read_word(const struct rope *file, char *word, size_t size)
{
    enum { PREFIX = MAGIC_BYTES + 4 };
    struct rope_reader reader = rope_begin(file);
    char text[256] = "";
    int64_t length = rope_read(&reader, text, sizeof text - 1);
    const char *at = strchr(text + PREFIX, '\n');
    size_t count = 0;

    if (length < file->size || !at ||
        !(strstr(text + PREFIX, "'|S") || strstr(text + PREFIX, "'<U")))
        return false;
    for (at++; at < text + length && count < size - 1; at++)
        if (*at) /* the other bytes of a UTF-32 character are zero */
            word[count++] = *at;
    word[count] = '\0';
    return count > 0;
}

enum status npy_check(const struct tensor *tensor)
{
    if (tensor->sparse)
        return FAIL(STATUS_NOT_ACCEPTABLE,
                    ".npy cannot hold a sparse matrix; accept " MEDIA_MATRIX_MARKET " or " MEDIA_NPZ
                    ", or make it dense with astype and no keep_sparse");
    if (tensor->dtype == DTYPE_BFLOAT16)
        return FAIL(STATUS_NOT_ACCEPTABLE, ".npy has no bfloat16; convert it with astype");
    return STATUS_OK;
}

static struct npy_header format_header(const char *descr, const struct tensor *tensor,
                                       enum order order)
{
    enum { PREFIX = MAGIC_BYTES + 4 };
    struct shape_text shape = tensor_shape_text(tensor);
    struct npy_header header;
    char dict[sizeof shape + 64];
    int length =
        snprintf(dict, sizeof dict, "{'descr': '%.7s', 'fortran_order': %s, 'shape': (%.*s%s), }",
                 descr, order == ORDER_F ? "True" : "False", (int)strlen(shape.text) - 2,
                 shape.text + 1, tensor->rank == 1 ? "," : "");
    int padded = (int)divide_up(PREFIX + length + 1, ALIGNMENT) * ALIGNMENT - PREFIX;

    header.size = snprintf(header.bytes, sizeof header.bytes, "\x93NUMPY\1%c%c%c%-*s\n", 0,
                           padded & 0xff, padded >> 8, padded - 1, dict);
    return header;
}

struct npy_header npy_header(const struct tensor *tensor, enum order order)
{
    int size = (int)dtype_size(tensor->dtype);
    char descr[16];

    snprintf(descr, sizeof descr, "%c%c%d", size > 1 ? '<' : '|',
             kind_letters[dtype_traits[tensor->dtype].kind], size);
    return format_header(descr, tensor, order);
}

struct npy_header npy_word_header(const char *word)
{
    char descr[24];

    snprintf(descr, sizeof descr, "|S%zu", strlen(word));
    return format_header(descr, &(struct tensor){0}, ORDER_C);
}
