#include "api/json/tree.h"

#include "api/json/build.h"
#include "api/json/fields.h"
#include "api/json/text.h"

static void write_base64(FILE *out, struct rope_reader bytes)
{
    struct base64_encoder encoder = base64_encoder(bytes);
    char text[4096];

    fputc('"', out);
    for (int64_t length; (length = base64_encode(&encoder, text, sizeof text)) > 0;)
        fwrite(text, 1, (size_t)length, out);
    fputc('"', out);
}

static void write_dense(FILE *out, const struct tensor *t, const struct rope *bytes, int64_t offset)
{
    fprintf(out, "{\"dtype\": \"%s\", \"shape\": %s, %s\"data\": ", dtype_names[t->dtype],
            tensor_shape_text(t).text, tensor_is_packed(t, ORDER_C) ? "" : "\"order\": \"F\", ");
    write_base64(out, rope_range(bytes, offset, tensor_bytes(t)));
    fputc('}', out);
}

static enum status write_vector(FILE *out, const char *name, enum dtype dtype, int64_t length,
                                const struct rope *bytes, int64_t offset)
{
    struct tensor vector;

    TRY(tensor_init(&vector, dtype, 1, &length));
    fprintf(out, ", \"%s\": ", name);
    write_dense(out, &vector, bytes, offset);
    return STATUS_OK;
}

static enum status write_file(struct arena *arena, FILE *out, struct input *file)
{
    const struct tensor *t = &file->tensor;

    if (!t->sparse) {
        write_dense(out, t, file->bytes, file->offset);
        return STATUS_OK;
    }

    struct csr_layout at = tensor_csr_layout(t);

    TRY(input_is_short(file) ? input_expand(arena, file) : STATUS_OK);
    fprintf(out, "{\"format\": \"csr\", \"shape\": %s", tensor_shape_text(t).text);
    TRY(write_vector(out, "indptr", DTYPE_INT64, t->shape[0] + 1, file->bytes, at.starts));
    TRY(write_vector(out, "indices", DTYPE_INT64, t->entries, file->bytes, at.indices));
    TRY(write_vector(out, "values", t->dtype, t->entries, file->bytes, 0));
    fputc('}', out);
    return STATUS_OK;
}

/* A map of names may have these keys too, but not with a type's name as a value beside a number. */
static bool is_in_frame(const json_t *json)
{
    const char *dtype = json_string_value(field_unboxed(field_get(json, "dtype")));

    return dtype && field_index(dtype, dtype_names) >= 0 && !field_get(json, "op") &&
           json_is_number(field_unboxed(field_get(json, "offset")));
}

static enum status write_from_frame(const struct tensor_source *source, FILE *out, json_t *json)
{
    struct tensor_header header = {0};

    TRY(tensor_read_header(json, &header));
    TRY(field_integer(field_get(json, "offset"), "offset", 0, INT64_MAX, &header.offset));
    tensor_pack(&header.tensor, header.order);
    write_dense(out, &header.tensor, source->frame.raw,
                tensor_count(&header.tensor) ? header.offset : 0);
    return STATUS_OK;
}

static enum status write_object(struct tensor_source *source, FILE *out, json_t *object)
{
    const char *key, *separator = "";
    json_t *member;

    /* A sparse matrix's values may take their type from it. */
    if (json_is_string(field_get(object, "format")) && field_get(object, "dtype") &&
        field_get(field_get(object, "values"), "offset"))
        TRY(set_member(field_get(object, "values"), "dtype",
                       json_incref(field_get(object, "dtype"))));
    fputc('{', out);
    json_object_foreach (object, key, member) {
        fputs(separator, out);
        text_write_json(out, key);
        fputs(": ", out);
        TRY(tree_write(source, out, member));
        separator = ", ";
    }
    fputc('}', out);
    return STATUS_OK;
}

static enum status write_items(struct tensor_source *source, FILE *out, json_t *list)
{
    TRY(error_unless_allocated(list));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const struct packed *packed = scanner_packed(json_array_get(list, i));
        json_auto_t *items = packed ? packed_expand(packed) : NULL;

        fputs(i ? ", " : "", out);
        TRY(packed ? write_items(source, out, items)
                   : tree_write(source, out, json_array_get(list, i)));
    }
    return STATUS_OK;
}

enum status tree_write(struct tensor_source *source, FILE *out, json_t *json)
{
    const struct base64_decoder *payload = scanner_payload(&source->scanner, json);
    struct input *file = scanner_attachment(&source->scanner, json);

    if (file)
        return write_file(source->scanner.arena, out, file);
    if (json_is_object(json))
        return is_in_frame(json) ? write_from_frame(source, out, json)
                                 : write_object(source, out, json);
    if (payload) {
        write_base64(out, rope_begin(payload->bytes));
    } else if (scanner_big_integer(json)) {
        fputs(scanner_big_integer(json), out);
    } else if (json_is_array(json)) {
        fputc('[', out);
        TRY(write_items(source, out, json));
        fputc(']', out);
    } else if (json_dumpf(json, out, JSON_ENCODE_ANY) != 0 && !ferror(out)) {
        return error_unless_allocated(NULL);
    }
    return STATUS_OK;
}
