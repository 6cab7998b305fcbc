#include "formats/archive/safetensors.h"

#include "core/util.h"
#include "formats/media.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#define LONGEST_HEADER (16 * MIB)

/* jansson takes at most this much for a byte of text, which is for a list of empty objects. */
enum { PREFIX = 8, TREE_BYTES = 96 };

static const char *const type_names[DTYPE_COUNT] = {
    [DTYPE_BOOL] = "BOOL",   [DTYPE_INT8] = "I8",       [DTYPE_INT16] = "I16",
    [DTYPE_INT32] = "I32",   [DTYPE_INT64] = "I64",     [DTYPE_UINT8] = "U8",
    [DTYPE_UINT16] = "U16",  [DTYPE_UINT32] = "U32",    [DTYPE_UINT64] = "U64",
    [DTYPE_FLOAT16] = "F16", [DTYPE_BFLOAT16] = "BF16", [DTYPE_FLOAT32] = "F32",
    [DTYPE_FLOAT64] = "F64", [DTYPE_COMPLEX64] = "C64",
};

struct range {
    int64_t start, end;
};

/* A frame begins in the same way. */
static enum status malformed(const char *reason)
{
    return FAIL(STATUS_MALFORMED_BODY,
                "the body is binary, and is not safetensors (%.200s); a frame needs "
                "Content-Type: " MEDIA_FRAME,
                reason);
}

static enum status read_entry(const char *name, json_t *entry, struct tensor *tensor,
                              struct range *range)
{
    int64_t shape[MAX_RANK];
    json_int_t start, end;
    enum dtype dtype = 0;
    json_error_t error;
    const char *type;
    json_t *lengths;

    if (json_unpack_ex(entry, &error, 0, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &lengths,
                       "data_offsets", &start, &end) != 0)
        return malformed(error.text);
    if (!json_is_array(lengths) || start < 0 || end < start)
        return malformed("a shape is no list, or data_offsets are out of order");
    while (dtype < DTYPE_COUNT && !(type_names[dtype] && strcmp(type, type_names[dtype]) == 0))
        dtype++;
    if (dtype == DTYPE_COUNT)
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "the safetensors file's '%.100s' is %.20s; bool, integers, floats of 16 to 64 "
                    "bits and C64 are read",
                    name, type);
    if (json_array_size(lengths) > MAX_RANK)
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "the safetensors file's '%.100s' has more than a tensor's %d axes", name,
                    MAX_RANK);
    for (size_t i = 0; i < json_array_size(lengths); i++) {
        shape[i] = json_integer_value(json_array_get(lengths, i));
        if (!json_is_integer(json_array_get(lengths, i)) || shape[i] < 0)
            return malformed("a length is no whole number");
    }
    TRY(tensor_init(tensor, dtype, (int)json_array_size(lengths), shape));
    *range = (struct range){start, end};
    if (end - start == tensor_bytes(tensor))
        return STATUS_OK;
    return FAIL(STATUS_SHAPE_MISMATCH,
                "the safetensors file gives '%.100s' %lld bytes, and %s %s takes %" PRId64, name,
                end - start, dtype_names[dtype], tensor_shape_text(tensor).text,
                tensor_bytes(tensor));
}

static int by_start(const void *left, const void *right)
{
    const struct range *a = left, *b = right;

    return a->start != b->start ? (a->start > b->start) - (a->start < b->start)
                                : (a->end > b->end) - (a->end < b->end);
}

/* The format has its tensors fill the data, so that a small file cannot stand for many copies. */
static enum status check_ranges(struct range *ranges, int64_t count, int64_t size)
{
    int64_t end = 0;

    qsort(ranges, (size_t)count, sizeof *ranges, by_start);
    for (int64_t i = 0; i < count; end = ranges[i++].end)
        if (ranges[i].start != end)
            return FAIL(STATUS_MALFORMED_BODY,
                        "the safetensors file's tensors overlap or leave a gap, at offset %" PRId64,
                        end);
    if (end == size)
        return STATUS_OK;
    return FAIL(STATUS_SHAPE_MISMATCH,
                "the safetensors file %s: its tensors take %" PRId64 " bytes, and it has %" PRId64
                " after its header",
                end > size ? "is cut short" : "goes on", end, size);
}

static enum status read_members(struct arena *scratch, struct arena *arena, json_t *header,
                                struct rope *file, int64_t start, struct member **members)
{
    struct member **last = members;
    struct range *ranges;
    int64_t count = 0;
    const char *name;
    json_t *entry;

    json_object_del(header, "__metadata__");
    if (json_object_size(header) == 0)
        return FAIL(STATUS_INVALID_ARGUMENT, "the safetensors file is empty");
    if (json_object_size(header) > MAX_MEMBERS)
        return FAIL(STATUS_TOO_LARGE, "the safetensors file has more than %d tensors", MAX_MEMBERS);
    TRY(arena_allocate(scratch, (int64_t)(json_object_size(header) * sizeof *ranges), &ranges));
    json_object_foreach (header, name, entry) {
        TRY(arena_allocate(arena, sizeof **last, last));
        TRY(read_entry(name, entry, &(*last)->input.tensor, &ranges[count]));
        (*last)->name = name;
        TRY(arena_copy_text(arena, &(*last)->name));
        (*last)->input.bytes = file;
        (*last)->input.offset = start + min_i64(ranges[count++].start, file->size);
        last = &(*last)->next;
    }
    return check_ranges(ranges, count, file->size - start);
}

enum status safetensors_read(struct arena *scratch, struct arena *arena, struct rope *file,
                             struct member **members)
{
    struct rope_reader reader = rope_begin(file);
    json_error_t error;
    int64_t length;
    char *text;

    rope_read(&reader, &length, PREFIX);
    if (length > file->size - PREFIX)
        return malformed("it is cut short in its header");
    if (length > LONGEST_HEADER)
        return FAIL(STATUS_TOO_LARGE,
                    "the safetensors file's header is longer than %" PRId64 " bytes",
                    LONGEST_HEADER);
    /* The allocation is larger than the text, so that the budget covers jansson's tree too. */
    TRY(arena_allocate(scratch, length * (1 + TREE_BYTES), &text));
    rope_read(&reader, text, length);
    errno = 0;

    json_auto_t *header = json_loadb(text, (size_t)length, JSON_REJECT_DUPLICATES, &error);

    if (!header)
        return errno == ENOMEM ? error_unless_allocated(NULL) : malformed(error.text);
    return read_members(scratch, arena, header, file, PREFIX + length, members);
}
