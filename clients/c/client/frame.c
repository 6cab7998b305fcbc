#include "clients/c/client/frame.h"

#include <stdlib.h>
#include <string.h>

#include "clients/c/client/error.h"
#include "clients/c/client/path.h"
#include "clients/c/client/tensor.h"

/* Each tensor starts at a multiple of the widest element. */
enum { ALIGNMENT = 16 };

static size_t own_bytes(const struct linalgd_tensor *input)
{
    return input->ref ? 0 : (size_t)tensor_bytes(input);
}

static size_t aligned(size_t offset)
{
    return (offset + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static json_t *describe(const struct linalgd_tensor *input, size_t offset, const char *blob)
{
    if (input->ref)
        return json_pack("{ss}", "ref", input->ref);

    json_t *object = tensor_to_json(input);

    if (json_object_update_new(
            object, json_pack("{sI ss*}", "offset", (json_int_t)offset, "blob", blob)) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static bool add_inputs(struct frame *frame, json_t *body, const char *blob,
                       struct linalgd_error *error)
{
    for (size_t i = 0; i < frame->count; i++) {
        const struct linalgd_tensor *input = &frame->inputs[i];

        if (!input->name)
            return error_set(error, "invalid_argument", "input %zu has no name", i);
        if (!input->ref && !tensor_check(input, error))
            return false;

        size_t offset = aligned(frame->raw_bytes);
        json_t *object = describe(input, offset, blob);

        if (!object)
            return input->ref ? error_set(error, "invalid_argument",
                                          "the ref of input %zu is not UTF-8", i)
                              : error_no_memory(error);
        if (*input->name ? !path_put(body, input->name, object)
                         : json_object_update_new(body, object) != 0)
            return error_set(error, "invalid_argument",
                             "%s is given twice, or before an earlier place in its list",
                             input->name);
        frame->raw_bytes = offset + own_bytes(input);
        if (frame->raw_bytes > INT64_MAX / 2)
            return error_set(error, "invalid_argument", "%s has too many elements", input->name);
    }
    return true;
}

static bool write_head(struct frame *frame, const json_t *body, struct linalgd_error *error)
{
    uint64_t length = json_dumpb(body, NULL, 0, JSON_COMPACT);

    frame->head_bytes = sizeof length + length;
    frame->head = length ? malloc(frame->head_bytes) : NULL;
    if (!frame->head || !json_dumpb(body, frame->head + sizeof length, length, JSON_COMPACT))
        return error_no_memory(error);
    memcpy(frame->head, &length, sizeof length);
    return true;
}

bool frame_make(struct frame *frame, const struct linalgd_request *request, const char *blob,
                struct linalgd_error *error)
{
    *frame = (struct frame){.inputs = request->inputs, .count = request->count};
    if (!request->fields && !request->count)
        return true;

    json_error_t fault;
    json_t *body =
        json_loads(request->fields ? request->fields : "{}", JSON_REJECT_DUPLICATES, &fault);
    bool made = false;

    if (json_is_object(body))
        made = add_inputs(frame, body, blob, error) && write_head(frame, body, error);
    else
        error_set(error, "invalid_argument", "the fields are not a JSON object: %s",
                  body ? "they are a list" : fault.text);
    json_decref(body);
    return made;
}

void frame_free(struct frame *frame)
{
    free(frame->head);
}

void frame_read(const struct frame *frame, size_t start, size_t count, char *into)
{
    if (start < frame->head_bytes) {
        size_t piece = count < frame->head_bytes - start ? count : frame->head_bytes - start;

        memcpy(into, frame->head + start, piece);
        into += piece;
        start += piece;
        count -= piece;
    }
    if (count == 0)
        return;
    start -= frame->head_bytes;

    /* Each input fills [offset, offset + bytes), and zeros fill the rest up to `next`. */
    size_t end = start + count;

    for (size_t i = 0, offset = 0; offset < end; i++) {
        size_t filled = offset + own_bytes(&frame->inputs[i]), next = aligned(filled);
        size_t from = offset > start ? offset : start, to = filled < end ? filled : end;

        if (from < to)
            tensor_gather(&frame->inputs[i], from - offset, to - from, into + (from - start));
        for (size_t at = filled > start ? filled : start; at < next && at < end; at++)
            into[at - start] = 0;
        offset = next;
    }
}
