#include "formats/archive/scipy.h"

#include "core/util.h"
#include "formats/indices.h"

#include <stdio.h>
#include <string.h>

#define FILE_NAME "the sparse matrix's .npz "

struct parts {
    struct arena *scratch;
    const struct member *members;
    const struct input *data;
    struct entries entries;
};

static enum status find(const struct parts *parts, const char *name, int rank,
                        const struct input **input)
{
    for (const struct member *member = parts->members; member; member = member->next) {
        *input = &member->input;
        if (strcmp(member->name, name) == 0 && !*member->word && !member->input.tensor.sparse &&
            member->input.tensor.rank == rank)
            return STATUS_OK;
    }
    return FAIL(STATUS_INVALID_ARGUMENT, FILE_NAME "has no member '%s' with %d ax%cs", name, rank,
                rank == 1 ? 'i' : 'e');
}

/* Reads a vector of integers that lie within ±MAX_ELEMENTS. */
static enum status read_integers(const struct parts *parts, const char *name, int64_t count,
                                 int64_t **integers)
{
    const struct input *input;

    TRY(find(parts, name, 1, &input));
    if (input->tensor.shape[0] != count)
        return FAIL(STATUS_SHAPE_MISMATCH, FILE_NAME "has %lld numbers in '%s', and needs %lld",
                    (long long)input->tensor.shape[0], name, (long long)count);
    TRY(arena_allocate(parts->scratch, count * (int64_t)sizeof **integers, integers));
    return indices_read(input, name, -MAX_ELEMENTS, MAX_ELEMENTS, *integers);
}

/* Copies the data to contiguous memory, where the tensor's strides apply. */
static enum status load_data(struct parts *parts, int rank, struct tensor *data)
{
    TRY(find(parts, "data", rank, &parts->data));
    *data = parts->data->tensor;
    parts->entries.matrix.dtype = data->dtype;
    TRY(arena_allocate(parts->scratch, tensor_bytes(data), &data->data));

    struct rope_reader reader = input_reader(parts->data);

    rope_read(&reader, data->data, tensor_bytes(data));
    return STATUS_OK;
}

static void add_entry(struct entries *entries, int64_t row, int64_t column, const void *value)
{
    int64_t size = dtype_size(entries->matrix.dtype);

    entries->rows[entries->count] = row;
    entries->columns[entries->count] = column;
    memcpy(entries->values + size * entries->count++, value, (size_t)size);
}

/* Row d of the data has the diagonal offsets[d], by column. As in SciPy, zeros are no entries. */
static enum status read_diagonals(struct parts *parts)
{
    struct entries *entries = &parts->entries;
    const int64_t *shape = entries->matrix.shape;
    struct tensor data;
    int64_t *offsets;

    TRY(load_data(parts, 2, &data));
    TRY(read_integers(parts, "offsets", data.shape[0], &offsets));
    entries->count = tensor_count(&data);
    TRY(entries_allocate(parts->scratch, entries));
    entries->count = 0;
    for (int64_t d = 0; d < data.shape[0]; d++)
        for (int64_t column = 0; column < min_i64(shape[1], data.shape[1]); column++) {
            const void *value = tensor_at(&data, d * data.stride[0] + column * data.stride[1]);
            int64_t row = column - offsets[d];

            if (row >= 0 && row < shape[0] && !scalar_is_zero(dtype_load(data.dtype, value)))
                add_entry(entries, row, column, value);
        }
    return STATUS_OK;
}

/* The blocks are indexed as the entries of a csr matrix are. */
static enum status read_blocks(struct parts *parts)
{
    struct entries *entries = &parts->entries;
    const struct input *starts, *indices;
    struct tensor data;

    TRY(load_data(parts, 3, &data));
    TRY(find(parts, "indptr", 1, &starts));
    TRY(find(parts, "indices", 1, &indices));

    int64_t height = data.shape[1], width = data.shape[2];

    if (height * width == 0 || entries->matrix.shape[0] % height ||
        entries->matrix.shape[1] % width)
        return FAIL(STATUS_SHAPE_MISMATCH, FILE_NAME "has blocks that do not divide its shape");

    struct entries blocks = {
        {.rank = 2, .shape = {entries->matrix.shape[0] / height, entries->matrix.shape[1] / width}},
        .count = data.shape[0]};

    TRY(entries_read_places(parts->scratch, SPARSE_CSR, starts, indices, 0, &blocks));
    entries->count = tensor_count(&data);
    TRY(entries_allocate(parts->scratch, entries));
    entries->count = 0;
    for (int64_t block = 0; block < blocks.count; block++)
        for (int64_t i = 0; i < height; i++)
            for (int64_t j = 0; j < width; j++)
                add_entry(entries, blocks.rows[block] * height + i,
                          blocks.columns[block] * width + j,
                          tensor_at(&data, block * data.stride[0] + i * data.stride[1] +
                                               j * data.stride[2]));
    return STATUS_OK;
}

static enum status read_entries(struct parts *parts, const char *word)
{
    struct input lists[SPARSE_PARTS];
    const struct input *list;
    enum sparse_format format = 0;

    if (strcmp(word, "dia") == 0)
        return read_diagonals(parts);
    if (strcmp(word, "bsr") == 0)
        return read_blocks(parts);
    while (sparse_format_names[format] && strcmp(word, sparse_format_names[format]) != 0)
        format++;
    if (!sparse_format_names[format])
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "the .npz's member '" SCIPY_FORMAT_MEMBER "' is the string '%s', which is no "
                    "number, nor csr, csc, coo, bsr or dia",
                    word);
    for (int i = 0; i < SPARSE_PARTS; i++) {
        TRY(find(parts, i == SPARSE_VALUES ? "data" : sparse_index_name(format, i), 1, &list));
        lists[i] = *list;
    }
    return entries_read(parts->scratch, format, lists, 0, &parts->entries);
}

static enum status join(struct arena *scratch, const struct member *members, const char *word,
                        struct input *matrix)
{
    struct parts parts = {scratch, .members = members};
    int64_t *shape;

    TRY(read_integers(&parts, "shape", 2, &shape));
    if (shape[0] < 0 || shape[1] < 0)
        return FAIL(STATUS_INVALID_ARGUMENT, FILE_NAME "has a negative length");
    TRY(tensor_init(&parts.entries.matrix, DTYPE_FLOAT64, 2, shape));
    TRY(read_entries(&parts, word));
    for (const struct member *member = members; member; member = member->next)
        if (member->input.bytes)
            rope_release(member->input.bytes);
    return entries_compress(scratch, &parts.entries, matrix);
}

enum status scipy_join_members(struct arena *arena, struct member **members)
{
    const struct member *format = *members;
    struct member *matrix;

    while (format && !*format->word)
        format = format->next;
    if (!format)
        return STATUS_OK;
    /* Anything else would be lost. */
    for (const struct member *member = *members; member; member = member->next) {
        char key[sizeof "_is_array" + 2];

        if (snprintf(key, sizeof key, " %s ", member->name) >= (int)sizeof key ||
            !strstr(" format shape data indices indptr row col coords offsets _is_array ", key))
            return FAIL(STATUS_INVALID_ARGUMENT,
                        "the .npz has the string '" SCIPY_FORMAT_MEMBER
                        "', as a sparse matrix does, "
                        "but also '%.100s'; save the arrays and the matrix apart",
                        member->name);
    }
    TRY(arena_allocate(arena, sizeof *matrix, &matrix));
    TRY(arena_rope(arena, &matrix->input.bytes));

    struct arena before = *arena;
    enum status status = join(arena, *members, format->word, &matrix->input);

    arena_rewind(arena, before);
    *error_last()->pointer = '\0'; /* the parts are no fields of the body */
    matrix->name = "";
    *members = matrix;
    return status;
}
