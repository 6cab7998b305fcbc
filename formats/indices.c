#include "formats/indices.h"

#include <inttypes.h>

const char *const sparse_format_names[] = {"csr", "csc", "coo", NULL};

const char *sparse_index_name(enum sparse_format format, int part)
{
    return format == SPARSE_COO ? part ? "col" : "row" : part ? "indices" : "indptr";
}

enum status indices_read(const struct input *list, const char *name, int64_t least, int64_t most,
                         int64_t *indices)
{
    struct rope_reader reader = input_reader(list);
    _Alignas(DTYPE_MAX_SIZE) char element[DTYPE_MAX_SIZE];
    enum dtype dtype = list->tensor.dtype;

    if (dtype_is_complex(dtype) || dtype == DTYPE_BOOL)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, name, "%s is %s, and must hold integers", name,
                       dtype_names[dtype]);
    for (int64_t i = 0; rope_read(&reader, element, dtype_size(dtype)) > 0; i++) {
        double index = dtype_load(dtype, element).re; /* exact wherever it is in range */

        if (!(index >= (double)least && index <= (double)most && index == rint(index)))
            return FAIL_AT(STATUS_INVALID_ARGUMENT, name,
                           "%s[%" PRId64 "] is %.17g, and must be an integer from %" PRId64
                           " to %" PRId64 "%s",
                           name, i, index, least, most,
                           least == 0   ? "; indices count from 0, or with \"index_base\": 1 from 1"
                           : least == 1 ? "; index_base applies to every list, indptr too"
                                        : "");
        indices[i] = (int64_t)index;
    }
    return STATUS_OK;
}

static enum status read_places(const struct input *list, const char *name, int base, int64_t length,
                               int64_t count, int64_t *places)
{
    if (tensor_count(&list->tensor) != count)
        return FAIL_AT(STATUS_SHAPE_MISMATCH, name,
                       "%s has %" PRId64 " elements and values %" PRId64
                       ", and these must be equal",
                       name, tensor_count(&list->tensor), count);
    TRY(indices_read(list, name, base, length - 1 + base, places));
    for (int64_t i = 0; base && i < count; i++)
        places[i] -= base;
    return STATUS_OK;
}

static enum status expand_starts(struct arena *arena, const struct input *list, int base,
                                 int64_t lines, int64_t count, int64_t *line_of)
{
    int64_t *starts;

    if (tensor_count(&list->tensor) != lines + 1)
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "indptr",
                       "indptr has %" PRId64 " elements, and needs %" PRId64
                       ": one more than a csr has rows, or a csc columns",
                       tensor_count(&list->tensor), lines + 1);
    TRY(arena_allocate(arena, (lines + 1) * (int64_t)sizeof *starts, &starts));
    TRY(indices_read(list, "indptr", base, count + base, starts));
    if (starts[0] != base || starts[lines] != count + base)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "indptr",
                       "indptr runs from %" PRId64 " to %" PRId64
                       ", and must run from %d to %sthe number of values, %" PRId64,
                       starts[0], starts[lines], base, base ? "one more than " : "", count);
    for (int64_t line = 0; line < lines; line++) {
        if (starts[line] > starts[line + 1])
            return FAIL_AT(STATUS_INVALID_ARGUMENT, "indptr",
                           "indptr falls from %" PRId64 " to %" PRId64 " at [%" PRId64
                           "], and must never fall",
                           starts[line], starts[line + 1], line + 1);
        for (int64_t i = starts[line]; i < starts[line + 1]; i++)
            line_of[i - base] = line;
    }
    return STATUS_OK;
}

enum status entries_read_places(struct arena *arena, enum sparse_format format,
                                const struct input *first, const struct input *second, int base,
                                struct entries *entries)
{
    TRY(entries_allocate(arena, entries));

    int64_t *places[] = {entries->rows, entries->columns}, count = entries->count;
    const int64_t *shape = entries->matrix.shape;
    int major = format == SPARSE_CSC, minor = !major;

    TRY(format == SPARSE_COO
            ? read_places(first, "row", base, shape[major], count, places[major])
            : expand_starts(arena, first, base, shape[major], count, places[major]));
    return read_places(second, sparse_index_name(format, 1), base, shape[minor], count,
                       places[minor]);
}

enum status entries_read(struct arena *arena, enum sparse_format format,
                         const struct input parts[SPARSE_PARTS], int base, struct entries *entries)
{
    const struct tensor *values = &parts[SPARSE_VALUES].tensor;
    struct rope_reader reader = input_reader(&parts[SPARSE_VALUES]);

    entries->matrix.dtype = values->dtype;
    entries->count = tensor_count(values);
    TRY(entries_read_places(arena, format, &parts[0], &parts[1], base, entries));
    rope_read(&reader, entries->values, tensor_bytes(values));
    return STATUS_OK;
}
