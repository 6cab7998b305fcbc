#include "clients/c/client/tensor.h"

#include <string.h>

#include "clients/c/client/error.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are sent as they lie");

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [LINALGD_BOOL] = {"bool", 1},
    [LINALGD_INT8] = {"int8", 1},
    [LINALGD_INT16] = {"int16", 2},
    [LINALGD_INT32] = {"int32", 4},
    [LINALGD_INT64] = {"int64", 8},
    [LINALGD_UINT8] = {"uint8", 1},
    [LINALGD_UINT16] = {"uint16", 2},
    [LINALGD_UINT32] = {"uint32", 4},
    [LINALGD_UINT64] = {"uint64", 8},
    [LINALGD_FLOAT16] = {"float16", 2},
    [LINALGD_BFLOAT16] = {"bfloat16", 2},
    [LINALGD_FLOAT32] = {"float32", 4},
    [LINALGD_FLOAT64] = {"float64", 8},
    [LINALGD_COMPLEX64] = {"complex64", 8},
    [LINALGD_COMPLEX128] = {"complex128", 16},
};

enum { DTYPES = sizeof dtypes / sizeof *dtypes };

const char *linalgd_dtype_name(enum linalgd_dtype dtype)
{
    return (unsigned)dtype < DTYPES ? dtypes[dtype].name : NULL;
}

size_t linalgd_dtype_size(enum linalgd_dtype dtype)
{
    return (unsigned)dtype < DTYPES ? dtypes[dtype].size : 0;
}

int64_t tensor_bytes(const struct linalgd_tensor *tensor)
{
    int64_t bytes = (int64_t)linalgd_dtype_size(tensor->dtype);

    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] < 0 || __builtin_mul_overflow(bytes, tensor->shape[axis], &bytes))
            return -1;
    return bytes;
}

/* The elements of a matrix's row, or of its column if it is column-major. */
static int64_t line_length(const struct linalgd_tensor *matrix)
{
    return matrix->shape[matrix->column_major ? 0 : 1];
}

bool tensor_check(const struct linalgd_tensor *tensor, struct linalgd_error *error)
{
    const char *fault = NULL;

    if (!linalgd_dtype_name(tensor->dtype))
        fault = "has no valid dtype";
    else if (tensor->rank < 0 || tensor->rank > LINALGD_MAX_RANK)
        fault = "has a rank that is not from 0 to 8";
    else if (tensor->rank < LINALGD_MAX_RANK && tensor->shape[tensor->rank] != 0)
        fault = "has more lengths in its shape than its rank says";
    else if (tensor_bytes(tensor) < 0)
        fault = "has a negative length, or too many elements";
    else if (!tensor->data && tensor_bytes(tensor) > 0)
        fault = "has neither data nor ref";
    else if (tensor->leading && tensor->rank != 2)
        fault = "has `leading`, but is not a matrix";
    else if (tensor->leading && tensor->leading < line_length(tensor))
        fault = tensor->column_major ? "has a `leading` that is shorter than a column"
                                     : "has a `leading` that is shorter than a row";
    return !fault || error_set(error, "invalid_argument", "%s %s",
                               *tensor->name ? tensor->name : "the tensor", fault);
}

void tensor_gather(const struct linalgd_tensor *tensor, size_t start, size_t count, char *into)
{
    size_t size = linalgd_dtype_size(tensor->dtype);
    size_t line = tensor->leading ? (size_t)line_length(tensor) * size : SIZE_MAX;
    size_t stride = (size_t)tensor->leading * size;

    while (count > 0 && line > 0) {
        size_t within = start % line;
        size_t piece = count < line - within ? count : line - within;

        memcpy(into, (const char *)tensor->data + start / line * stride + within, piece);
        into += piece;
        start += piece;
        count -= piece;
    }
}

json_t *tensor_to_json(const struct linalgd_tensor *tensor)
{
    json_t *shape = json_array();

    for (int axis = 0; axis < tensor->rank; axis++)
        if (json_array_append_new(shape, json_integer(tensor->shape[axis])) != 0) {
            json_decref(shape);
            return NULL;
        }
    return json_pack("{ss so ss}", "dtype", linalgd_dtype_name(tensor->dtype), "shape", shape,
                     "order", tensor->column_major ? "F" : "C");
}

bool tensor_from_json(json_t *object, struct linalgd_tensor *tensor)
{
    const char *dtype = "", *order = "C";
    json_t *shape = NULL;

    if (json_unpack(object, "{ss so s?s}", "dtype", &dtype, "shape", &shape, "order", &order) ||
        !json_is_array(shape) || json_array_size(shape) > LINALGD_MAX_RANK)
        return false;
    *tensor = (struct linalgd_tensor){.rank = (int)json_array_size(shape),
                                      .column_major = strcmp(order, "F") == 0};
    for (int each = LINALGD_BOOL; each < DTYPES; each++)
        if (strcmp(dtype, dtypes[each].name) == 0)
            tensor->dtype = each;
    for (int axis = 0; axis < tensor->rank; axis++) {
        json_t *length = json_array_get(shape, axis);

        tensor->shape[axis] = json_is_integer(length) ? json_integer_value(length) : -1;
    }
    return tensor->dtype != 0;
}
