#include "api/json/tensor.h"

#include "api/json/fields.h"
#include "engine/store/names.h"
#include "formats/indices.h"

static enum status read_part(struct tensor_source *source, json_t *object, const char *name,
                             json_t *dtype, enum reading reading, struct input *part)
{
    json_t *json = field_get(object, name);

    if (!json)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, name, "this sparse matrix needs %s", name);
    if (field_get(json, "ref") || field_get(json, "format"))
        return FAIL_AT(STATUS_INVALID_ARGUMENT, name,
                       "%s must be a dense tensor in the request itself; a sparse matrix is stored "
                       "whole",
                       name);
    TRY(error_within(name, tensor_read_dense(source, json, dtype, reading, part)));
    if (part->tensor.rank <= 1)
        return STATUS_OK;
    return FAIL_AT(STATUS_SHAPE_MISMATCH, name, "%s has shape %s, and must be a vector", name,
                   tensor_shape_text(&part->tensor).text);
}

static enum status read_sparse(struct tensor_source *source, json_t *object, enum reading reading,
                               struct input *input)
{
    json_t *shape = field_get(object, "shape"), *dtype = field_get(object, "dtype");
    struct arena *arena = source->scanner.arena;
    struct entries entries = {0};
    struct input parts[SPARSE_PARTS];
    int64_t format = SPARSE_CSR, base = 0;

    TRY(field_get_choice(object, "format", sparse_format_names, &format));

    /* The list begins with the parts, in their order. */
    const char *const names[] = {sparse_index_name(format, 0),
                                 sparse_index_name(format, 1),
                                 "values",
                                 "format",
                                 "shape",
                                 "dtype",
                                 "index_base",
                                 NULL};

    if (field_get(object, "data"))
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "data",
                       "what SciPy calls a sparse matrix's data is values here");
    TRY(fields_known_unless_null(object, "field of this format", names));
    if (json_array_size(shape) != 2)
        return FAIL_AT(STATUS_INVALID_ARGUMENT, "shape",
                       "a sparse matrix needs a shape of two lengths, [rows, columns]");
    TRY(error_within("shape", tensor_read_shape(shape, &entries.matrix)));
    TRY(field_get_choice(object, "dtype", dtype_names, &(int64_t){0}));
    if (field_get(object, "index_base"))
        TRY(error_within("index_base", field_integer(field_get(object, "index_base"), "index_base",
                                                     0, 1, &base)));
    TRY(arena_rope(arena, &input->bytes));

    struct arena before = *arena;

    for (int i = 0; i < SPARSE_PARTS; i++)
        TRY(read_part(source, object, names[i], i == SPARSE_VALUES ? dtype : NULL,
                      i == SPARSE_VALUES ? reading : READ_FLOATING, &parts[i]));
    TRY(entries_read(arena, format, parts, (int)base, &entries));
    for (int i = 0; i < SPARSE_PARTS; i++)
        if (parts[i].bytes != source->frame.raw && !source->keeps_bytes)
            rope_release(parts[i].bytes);
    TRY(entries_compress(arena, &entries, input));
    input->untyped = parts[SPARSE_VALUES].untyped;
    arena_rewind(arena, before);
    return STATUS_OK;
}

/* A reference may repeat every field that a reply has given about the stored tensor. */
static enum status read_reference(json_t *object, struct tensor_operand *operand)
{
    static const char *const known[] = {"ref",      "dtype",   "shape",    "format", "bytes",
                                        "location", "columns", "warnings", NULL};

    TRY(fields_known_unless_null(object, "field beside ref", known));
    TRY(tensor_read_header(object, &operand->expected));
    TRY(error_within("ref", field_string(field_get(object, "ref"), "ref", &operand->ref)));
    TRY(error_within("ref", name_check(operand->ref, "ref")));
    return field_get_choice(object, "format", sparse_format_names, &(int64_t){0});
}

enum status tensor_read(struct tensor_source *source, json_t *json, enum reading reading,
                        struct tensor_operand *operand)
{
    const struct input *file = scanner_attachment(&source->scanner, json);
    bool is_reference = field_get(json, "ref");

    *operand = file ? (struct tensor_operand){.input = *file} : (struct tensor_operand){0};
    source->has_binary_input |= file || is_reference;
    if (file)
        return STATUS_OK;
    if (is_reference)
        return read_reference(json, operand);
    if (field_get(json, "format"))
        return read_sparse(source, json, reading, &operand->input);
    return tensor_read_dense(source, json, NULL, reading, &operand->input);
}
