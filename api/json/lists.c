#include "api/json/lists.h"

#include "api/json/fields.h"
#include "api/json/scan.h"
#include "formats/number.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum status lists_shape(const json_t *data, enum dtype dtype, struct tensor *tensor)
{
    int64_t shape[MAX_RANK + 1];
    int rank = 0;

    for (; json_is_array(data) && rank <= MAX_RANK; data = json_array_get(data, 0))
        shape[rank++] = scanner_list_length(data);
    if (dtype_is_complex(dtype) && rank > 0 && shape[rank - 1] > 0)
        rank--;
    if (rank > MAX_RANK || json_is_array(data))
        return FAIL(STATUS_INVALID_ARGUMENT, "the lists nest deeper than a tensor's %d axes",
                    MAX_RANK);
    return tensor_init(tensor, dtype, rank, shape);
}

/* One pass over nested lists collects these. */
struct list_stats {
    bool whole, has_negative_zero, has_real, has_number, has_bool;
    struct literal literal;
};

/* `whole` is the number exactly, or 0 if it is no integer. */
static void note_number(struct list_stats *stats, double number, wide_int whole)
{
    struct literal *literal = &stats->literal;

    literal->lowest = whole < literal->lowest ? whole : literal->lowest;
    literal->highest = whole > literal->highest ? whole : literal->highest;
    literal->floats_round |= whole != 0 && fabs(number) < 0x1p65 && (wide_int)number != whole;
    stats->has_negative_zero |= number == 0 && signbit(number);
    if (number != 0 && isfinite(number)) {
        literal->least = fmin(literal->least, fabs(number));
        literal->largest = fmax(literal->largest, fabs(number));
    }
}

static void collect_packed(const struct packed *packed, struct list_stats *stats)
{
    stats->has_real |= packed->has_real;
    stats->has_number |= packed->has_number;
    stats->has_bool |= packed->has_bool;
    for (int64_t i = 0; i < packed->count; i++) {
        wide_int whole = 0;

        stats->whole &= field_whole_double(packed->numbers[i], &whole);
        note_number(stats, packed->numbers[i], whole);
    }
}

static void collect_stats(const json_t *data, struct list_stats *stats)
{
    wide_int whole = json_is_true(data);
    double number = (double)whole;

    for (size_t i = 0; i < json_array_size(data); i++)
        collect_stats(json_array_get(data, i), stats);
    if (scanner_packed(data))
        collect_packed(scanner_packed(data), stats);
    if (json_is_array(data) || scanner_packed(data))
        return;
    stats->whole &= json_is_boolean(data) || field_whole_number(data, &whole);
    stats->has_real |= json_is_real(data);
    *(json_is_boolean(data) ? &stats->has_bool : &stats->has_number) = true;
    field_number(data, &number);
    note_number(stats, number, whole);
}

static enum dtype whole_type(const struct list_stats *stats)
{
    const struct literal *literal = &stats->literal;

    /* Lists with a -0 stay float64, unless that would round a large integer. */
    if (!stats->whole || (stats->has_negative_zero && literal->largest < 0x1p53))
        return DTYPE_FLOAT64;
    if (stats->has_bool && !stats->has_number)
        return DTYPE_BOOL;
    if (literal->lowest >= INT64_MIN && literal->highest <= INT64_MAX)
        return DTYPE_INT64;
    return literal->lowest >= 0 && literal->highest <= UINT64_MAX ? DTYPE_UINT64 : DTYPE_FLOAT64;
}

struct literal lists_describe(const json_t *data)
{
    struct list_stats stats = {.whole = true, .literal = {true, .least = INFINITY}};
    struct literal *literal = &stats.literal;

    collect_stats(data, &stats);

    enum dtype whole = whole_type(&stats);
    bool is_large = literal->highest > (wide_int)1 << 53 || literal->lowest < -((wide_int)1 << 53);
    bool is_empty = !stats.has_bool && !stats.has_number;

    literal->has_only_integers = stats.whole && !stats.has_real;
    literal->dtypes[READ_FLOATING] = DTYPE_FLOAT64;
    literal->dtypes[READ_EXACT] =
        literal->floats_round || (is_large && !stats.has_real) ? whole : DTYPE_FLOAT64;
    literal->dtypes[READ_WHOLE] = whole;
    literal->dtypes[READ_AS_WRITTEN] = stats.has_real || is_empty ? DTYPE_FLOAT64 : whole;
    return *literal;
}

static enum status read_real(const json_t *value, enum dtype dtype, double *number)
{
    wide_int whole;

    *number = json_is_true(value);
    if (json_is_boolean(value) || field_number(value, number)) {
        if (fabs(*number) > 0x1p53 && fabs(*number) < 0x1p64 && field_whole_number(value, &whole))
            *number = dtype_from_integer(dtype, whole);
        return STATUS_OK;
    }
    if (field_quoted_integer(value, &whole))
        return FAIL(
            STATUS_INVALID_ARGUMENT,
            "found %s where a number belongs; integers may be strings only in a list with an "
            "integer dtype, such as {\"dtype\": \"int64\", \"data\": [...]}",
            field_text(value).text);
    return FAIL(STATUS_INVALID_ARGUMENT,
                "found %s where a number belongs; \"NaN\", \"Infinity\" and \"-Infinity\" stand "
                "for what JSON cannot write",
                field_text(value).text);
}

/* Fails for a number that is too large for the type. */
static enum status store_floating(struct scalar number, enum dtype dtype, void *element)
{
    dtype_store(dtype, element, number);

    struct scalar stored = dtype_load(dtype, element);
    bool real_overflows = isinf(stored.re) && !isinf(number.re);

    if (real_overflows || (isinf(stored.im) && !isinf(number.im)))
        return FAIL(STATUS_INVALID_ARGUMENT, "%.15g is too large for %s",
                    real_overflows ? number.re : number.im, dtype_names[dtype]);
    return STATUS_OK;
}

static enum status read_floating(const json_t *value, enum dtype dtype, void *element)
{
    struct scalar number = {0, 0};

    if (!dtype_is_complex(dtype)) {
        TRY(read_real(value, dtype, &number.re));
    } else if (scanner_list_length(value) == 2) {
        TRY(error_within_item(0, read_real(json_array_get(value, 0), dtype, &number.re)));
        TRY(error_within_item(1, read_real(json_array_get(value, 1), dtype, &number.im)));
    } else {
        return FAIL(STATUS_INVALID_ARGUMENT, "found %s, and a %s element is [re, im]",
                    field_text(value).text, dtype_names[dtype]);
    }
    return store_floating(number, dtype, element);
}

static enum status read_integer(const json_t *value, enum dtype dtype, void *element)
{
    wide_int number = json_is_true(value);

    if (!(json_is_boolean(value) || field_whole_number(value, &number) ||
          field_quoted_integer(value, &number)) ||
        number < dtype_lowest(dtype) || number > dtype_highest(dtype))
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "found %s, and %s holds the integers from %" PRId64 " to %" PRIu64,
                    field_text(value).text, dtype_names[dtype], (int64_t)dtype_lowest(dtype),
                    (uint64_t)dtype_highest(dtype));
    dtype_store_integer(dtype, element, number);
    return STATUS_OK;
}

enum status lists_read_element(const json_t *value, enum dtype dtype, void *element)
{
    return dtype_is_computing(dtype) ? read_floating(value, dtype, element)
                                     : read_integer(value, dtype, element);
}

static enum status read_element(const json_t *value, const struct tensor *tensor,
                                struct rope *bytes)
{
    int64_t size = dtype_size(tensor->dtype);
    struct span room;

    if (json_is_array(value) && !dtype_is_complex(tensor->dtype))
        return FAIL(STATUS_SHAPE_MISMATCH,
                    "the lists are ragged: found %s where their first elements have a number",
                    field_text(value).text);
    TRY(rope_room(bytes, size, tensor_bytes(tensor) - bytes->size, &room));
    TRY(lists_read_element(value, tensor->dtype, room.data));
    rope_commit(bytes, size);
    return STATUS_OK;
}

/* Converts packed items of an axis straight into `out`. Returns false if any would be an error. */
static bool convert_packed(const struct packed *packed, const struct tensor *tensor, int axis,
                           char *out)
{
    enum dtype dtype = tensor->dtype;
    int rank = tensor->rank - axis, parts = 1 + dtype_is_complex(dtype);
    wide_int whole;

    if (packed->rank != rank + parts - 1 || (parts == 2 && packed->shape[rank] != 2) ||
        memcmp(packed->shape + 1, tensor->shape + axis + 1, (size_t)(rank - 1) * sizeof(int64_t)) !=
            0)
        return false;
    for (const double *at = packed->numbers; at < packed->numbers + packed->count;
         at += parts, out += dtype_size(dtype)) {
        if (dtype_is_computing(dtype)) {
            if (store_floating((struct scalar){at[0], parts == 2 ? at[1] : 0}, dtype, out) !=
                STATUS_OK)
                return false;
        } else if (field_whole_double(*at, &whole) && whole >= dtype_lowest(dtype) &&
                   whole <= dtype_highest(dtype)) {
            dtype_store_integer(dtype, out, whole);
        } else {
            return false;
        }
    }
    return true;
}

static enum status read_packed(const struct packed *packed, const struct tensor *tensor, int axis,
                               struct rope *bytes, bool *is_read)
{
    _Alignas(DTYPE_MAX_SIZE) char elements[MAX_PACKED_NUMBERS * sizeof(double)];

    *is_read = convert_packed(packed, tensor, axis, elements);
    return rope_append(bytes, elements,
                       *is_read ? packed->count * dtype_size(dtype_real(tensor->dtype)) : 0,
                       tensor_bytes(tensor) - bytes->size);
}

static enum status read_axis(const json_t *data, const struct tensor *tensor, int axis,
                             struct rope *bytes);

/* Reads a list's items, the first of which has the index `at`, and advances that. */
static enum status read_items(const json_t *list, const struct tensor *tensor, int axis,
                              struct rope *bytes, int64_t *at)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const struct packed *packed = scanner_packed(json_array_get(list, i));
        bool is_read = false;

        TRY(packed ? read_packed(packed, tensor, axis, bytes, &is_read) : STATUS_OK);
        if (!packed) {
            TRY(error_within_item((*at)++,
                                  read_axis(json_array_get(list, i), tensor, axis + 1, bytes)));
        } else if (is_read) {
            *at += packed->shape[0];
        } else { /* the general way finds what is wrong, and where */
            json_auto_t *items = packed_expand(packed);

            TRY(error_unless_allocated(items));
            TRY(read_items(items, tensor, axis, bytes, at));
        }
    }
    return STATUS_OK;
}

static enum status read_axis(const json_t *data, const struct tensor *tensor, int axis,
                             struct rope *bytes)
{
    if (axis == tensor->rank)
        return read_element(data, tensor, bytes);
    if (json_is_null(data))
        return FAIL(STATUS_INVALID_ARGUMENT, "found null where a list of numbers belongs");
    if (!json_is_array(data) || scanner_list_length(data) != tensor->shape[axis])
        return FAIL(STATUS_SHAPE_MISMATCH,
                    "the lists are ragged: found %s where their first elements have a list of "
                    "%" PRId64,
                    field_text(data).text, tensor->shape[axis]);
    return read_items(data, tensor, axis, bytes, &(int64_t){0});
}

enum status lists_read(const json_t *data, const struct tensor *tensor, struct rope *bytes)
{
    return read_axis(data, tensor, 0, bytes);
}

int64_t lists_value_count(const struct tensor *tensor)
{
    int64_t count = tensor_count(tensor) * (dtype_is_complex(tensor->dtype) ? 3 : 1);

    for (int axis = 0; axis < tensor->rank; axis++)
        count += shape_count(axis, tensor->shape);
    return count;
}

static void write_element(FILE *out, enum dtype dtype, struct rope_reader *reader)
{
    static const struct number_style style = {"\"NaN\"", "\"Infinity\"", "\"-Infinity\"", ", "};
    _Alignas(DTYPE_MAX_SIZE) char element[DTYPE_MAX_SIZE];

    rope_read(reader, element, dtype_size(dtype));
    if (dtype == DTYPE_BOOL) {
        fputs(dtype_load_integer(dtype, element) ? "true" : "false", out);
    } else if (dtype_is_complex(dtype)) {
        fputc('[', out);
        number_write(out, dtype, element, &style);
        fputc(']', out);
    } else {
        number_write(out, dtype, element, &style);
    }
}

static enum status write_axis(const struct arena *arena, FILE *out, const struct tensor *tensor,
                              int axis, struct rope_reader *reader)
{
    if (axis == tensor->rank) {
        write_element(out, tensor->dtype, reader);
        return STATUS_OK;
    }
    fputc('[', out);
    for (int64_t i = 0; i < tensor->shape[axis]; i++) {
        if (i > 0)
            fputs(", ", out);
        if (i % VALUES_BETWEEN_CHECKS == 0)
            TRY(deadline_check(arena->deadline));
        TRY(write_axis(arena, out, tensor, axis + 1, reader));
    }
    fputc(']', out);
    return STATUS_OK;
}

enum status lists_write(const struct arena *arena, FILE *out, const struct tensor *tensor,
                        struct rope_reader bytes)
{
    return write_axis(arena, out, tensor, 0, &bytes);
}
