#include "api/json/dense.h"

#include "api/json/fields.h"
#include "api/json/lists.h"
#include "formats/media.h"

#include <inttypes.h>
#include <string.h>

const char *const order_names[] = {[ORDER_C] = "C", [ORDER_F] = "F", NULL};

static enum status read_length(json_t *json, int64_t *length)
{
    wide_int number;

    if (field_whole_number(json, &number) && number > INT64_MAX)
        return FAIL(STATUS_TOO_LARGE, "a length of %s is too large", field_text(json).text);
    return field_integer(json, "a length", 0, INT64_MAX, length);
}

enum status tensor_read_shape(json_t *json, struct tensor *tensor)
{
    int64_t shape[MAX_RANK];
    size_t rank = json_is_array(json) ? json_array_size(json) : 1;

    if (rank > MAX_RANK)
        return FAIL(STATUS_INVALID_ARGUMENT, "shape has %zu axes, and a tensor at most %d", rank,
                    MAX_RANK);
    if (!json_is_array(json))
        TRY(read_length(json, &shape[0]));
    for (size_t i = 0; i < json_array_size(json); i++)
        TRY(error_within_item((int64_t)i, read_length(json_array_get(json, i), &shape[i])));
    return tensor_init(tensor, tensor->dtype, (int)rank, shape);
}

enum status tensor_read_header(json_t *object, struct tensor_header *header)
{
    json_t *shape = field_get(object, "shape");
    int64_t dtype = header->tensor.dtype, order = header->order;

    header->has_dtype |= field_get(object, "dtype") != NULL;
    header->has_shape = shape != NULL;
    TRY(field_get_choice(object, "dtype", dtype_names, &dtype));
    header->tensor.dtype = dtype;
    if (shape)
        TRY(error_within("shape", tensor_read_shape(shape, &header->tensor)));
    TRY(field_get_choice(object, "order", order_names, &order));
    header->order = order;
    return STATUS_OK;
}

/* Returns whether `data` is a string of digits that could stand for the only element. */
static bool is_lone_integer(json_t *data, const struct tensor_header *header)
{
    wide_int whole;

    return field_quoted_integer(field_unboxed(data), &whole) &&
           (!header->has_shape ||
            (!dtype_is_computing(header->tensor.dtype) && tensor_count(&header->tensor) == 1));
}

/* Unpadded base64 of 2 or 8 bytes can be all digits. That of 1 or 4 bytes ends in a letter. */
static enum status refuse_ambiguous_digits(json_t *data, const struct tensor_header *header)
{
    int64_t size = dtype_size(header->tensor.dtype);

    if (!header->has_shape || !is_lone_integer(data, header) || size % 3 != 2 ||
        (int64_t)json_string_length(data) != (4 * size + 2) / 3)
        return STATUS_OK;
    return FAIL_AT(STATUS_INVALID_ARGUMENT, "data",
                   "%s could be a number or base64; put a number in a list, or pad base64 with =",
                   field_text(data).text);
}

/* "NaN" and the like are numbers wherever one could be meant. Otherwise "NA" is base64. */
static bool is_base64(json_t *data, const struct tensor_header *header)
{
    double number;

    if (is_lone_integer(data, header))
        return false;
    data = field_unboxed(data);
    return json_is_string(data) && !scanner_big_integer(data) &&
           !(field_number(data, &number) &&
             (!header->has_shape ||
              (tensor_count(&header->tensor) == 1 && tensor_bytes(&header->tensor) > 1)));
}

enum status tensor_read_bytes(struct tensor_source *source, json_t *data, struct rope **bytes)
{
    struct base64_decoder *decoder = scanner_payload(&source->scanner, data);
    struct base64_decoder short_text;

    if (!decoder) {
        TRY(arena_rope(source->scanner.arena, bytes));
        short_text = base64_decoder(*bytes);
        decoder = &short_text;
        TRY(base64_decode_text(decoder, json_string_value(data),
                               (int64_t)json_string_length(data)));
    }
    *bytes = decoder->bytes;
    return base64_decode_end(decoder);
}

static enum status require_description(const struct tensor_header *header, const char *what)
{
    if (header->has_dtype && header->has_shape)
        return STATUS_OK;
    return FAIL_AT(STATUS_INVALID_ARGUMENT, header->has_dtype ? "shape" : "dtype",
                   "%s needs both dtype and shape beside it", what);
}

static enum status read_base64(struct tensor_source *source, json_t *data,
                               struct tensor_header *header)
{
    const struct tensor *tensor = &header->tensor;

    TRY(require_description(header, "base64 data"));
    TRY(error_within("data", tensor_read_bytes(source, field_unboxed(data), &header->bytes)));
    if (header->bytes->size != tensor_bytes(tensor))
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "data",
                       "data holds %" PRId64 " bytes, and %s %s takes %" PRId64,
                       header->bytes->size, dtype_names[tensor->dtype],
                       tensor_shape_text(tensor).text, tensor_bytes(tensor));
    return STATUS_OK;
}

/* Sets where a tensor lies in the bytes of a frame or a blob. */
static enum status read_offset(json_t *offset, bool in_frame, struct tensor_header *header)
{
    const struct tensor *tensor = &header->tensor;

    if (offset)
        TRY(error_within("offset", field_integer(offset, "offset", 0, INT64_MAX, &header->offset)));
    if (tensor_count(tensor) == 0)
        header->offset = 0;
    if (header->offset <= header->bytes->size - tensor_bytes(tensor))
        return STATUS_OK;
    return FAIL_AT(STATUS_SHAPE_MISMATCH, offset ? "offset" : "shape",
                   "%s %s takes %" PRId64 " bytes from offset %" PRId64 ", and %s has %" PRId64
                   "%s",
                   dtype_names[tensor->dtype], tensor_shape_text(tensor).text, tensor_bytes(tensor),
                   header->offset, in_frame ? "the frame" : "the blob", header->bytes->size,
                   in_frame ? " after its JSON" : "");
}

static enum status read_raw(struct tensor_source *source, json_t *offset,
                            struct tensor_header *header)
{
    header->bytes = source->frame.raw;
    if (!header->bytes)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "offset",
                       "offset belongs in a binary frame, sent as Content-Type: " MEDIA_FRAME
                       ", or beside blob");
    TRY(require_description(header, "offset"));
    TRY(read_offset(offset, true, header));
    return frame_claim(&source->frame, header->offset, tensor_bytes(&header->tensor));
}

static enum status read_blob(struct tensor_source *source, json_t *blob, json_t *offset,
                             struct tensor_header *header)
{
    const char *id;

    if (source->keeps_bytes)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "blob",
                       "a blob expires, so a saved program cannot use one; store the tensor, and "
                       "give its ref");
    TRY(require_description(header, "blob"));
    TRY(error_within("blob", field_string(blob, "blob", &id)));
    TRY(error_within("blob", name_check(id, "the blob's id")));
    TRY(error_within("blob", blob_read(source->blobs, source->scope, id, source->scanner.arena,
                                       &header->bytes)));
    if (offset || header->bytes->size <= tensor_bytes(&header->tensor))
        return read_offset(offset, false, header);
    return FAIL_AT(STATUS_SHAPE_MISMATCH, "shape",
                   "the blob holds %" PRId64 " bytes, and %s %s takes %" PRId64
                   "; give offset to use a part of it",
                   header->bytes->size, dtype_names[header->tensor.dtype],
                   tensor_shape_text(&header->tensor).text, tensor_bytes(&header->tensor));
}

/* Compares two shapes, allowing that lists cannot show the axes after an empty one. */
static bool nests_as(const struct tensor *lists, const struct tensor *declared)
{
    return (lists->rank == declared->rank ||
            (lists->rank < declared->rank && tensor_count(lists) == 0)) &&
           memcmp(lists->shape, declared->shape, (size_t)lists->rank * sizeof *lists->shape) == 0;
}

static enum status read_lists(struct tensor_source *source, json_t *data,
                              struct tensor_header *header)
{
    struct tensor lists;

    if (!header->has_dtype) {
        header->literal = lists_describe(data);
        header->tensor.dtype = header->literal.dtypes[header->reading];
    }
    TRY(lists_shape(data, header->tensor.dtype, &lists));
    TRY(arena_rope(source->scanner.arena, &header->bytes));
    TRY(lists_read(data, &lists, header->bytes));
    if (lists.rank > 1 && header->order == ORDER_F)
        return FAIL(
            STATUS_INVALID_ARGUMENT,
            "nested lists are always row by row; order \"F\" takes a flat list and a shape");
    if (!header->has_shape)
        header->tensor = lists;
    if (lists.rank > 1 ? !nests_as(&lists, &header->tensor)
                       : tensor_count(&lists) != tensor_count(&header->tensor))
        return FAIL(STATUS_SHAPE_MISMATCH,
                    "data has shape %s%s; shape %s needs lists nested like it, or a flat list of "
                    "%" PRId64,
                    tensor_shape_text(&lists).text,
                    dtype_is_complex(lists.dtype) ? ", taking [re, im] as one element" : "",
                    tensor_shape_text(&header->tensor).text, tensor_count(&header->tensor));
    return STATUS_OK;
}

static enum status read_object(struct tensor_source *source, json_t *object,
                               struct tensor_header *header)
{
    static const char *const known[] = {"dtype",  "shape", "data", "order",
                                        "offset", "blob",  "ref",  NULL};
    static const char *const of_any_form[] = {"dtype", "shape",  "data",   "order",      "offset",
                                              "ref",   "format", "indptr", "indices",    "values",
                                              "row",   "col",    "blob",   "index_base", NULL};
    json_t *data = field_get(object, "data");
    json_t *offset = field_get(object, "offset"), *blob = field_get(object, "blob");

    TRY(fields_known(object, of_any_form));
    if (field_get(object, "values"))
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "format",
                       "a tensor that has values is sparse, and needs a format: csr, csc or coo");
    TRY(fields_known_unless_null(object, "field of a tensor that has no format", known));
    TRY(tensor_read_header(object, header));
    if (data && (offset || blob))
        return FAIL_AT(STATUS_INVALID_ARGUMENT, blob ? "blob" : "offset",
                       "a tensor has data or %s, not both", blob ? "blob" : "offset");
    if (!data && !offset && !blob)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "data",
                       "a tensor needs data (a base64 string, or lists of numbers), or the ref of "
                       "a stored one");
    TRY(refuse_ambiguous_digits(data, header));
    if (data && !is_base64(data, header))
        return error_within("data", read_lists(source, data, header));
    source->has_binary_input = true;
    if (blob)
        return read_blob(source, blob, offset, header);
    return data ? read_base64(source, data, header) : read_raw(source, offset, header);
}

enum status tensor_read_dense(struct tensor_source *source, json_t *json, json_t *dtype,
                              enum reading reading, struct input *input)
{
    struct tensor_header header = {.has_dtype = dtype != NULL, .reading = reading};
    int64_t wanted = DTYPE_FLOAT64;
    double number;

    if (dtype)
        TRY(field_choice(dtype, "dtype", dtype_names, &wanted));
    header.tensor.dtype = wanted;
    if (json_is_string(json) && !field_number(json, &number))
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "found %s where a tensor belongs: lists of numbers, {\"dtype\", \"shape\", "
                    "\"data\"} with base64 data, or {\"ref\": name}",
                    field_text(json).text);
    TRY(json_is_object(json) ? read_object(source, json, &header)
                             : read_lists(source, json, &header));
    tensor_pack(&header.tensor, header.order);
    *input = (struct input){header.tensor, !header.has_dtype, header.bytes, header.offset,
                            header.literal};
    if (!dtype || input->tensor.dtype == wanted)
        return STATUS_OK;
    return FAIL(STATUS_INVALID_ARGUMENT, "the values are %s, and the matrix says %s",
                dtype_names[input->tensor.dtype], dtype_names[wanted]);
}
