/* slice and assign, which name a tile by NumPy's basic indexing as text, such as "0:10,::2". */
#include "core/util.h"
#include "ops/conversion.h"
#include "ops/entries.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { X, VALUES };
enum { SLICE };
enum { START, STOP, STEP };

/* Far past any length, and small enough that sums and products with 1 do not overflow. */
#define FARTHEST (INT64_C(1) << 60)

struct index {
    int colons; /* 0 for a single integer */
    bool given[3];
    int64_t value[3];
};

static bool parse_index(const char **text, struct index *index)
{
    *index = (struct index){.value[STEP] = 1};
    for (;; index->colons++, ++*text) {
        char *end;
        int64_t value = strtoll(*text, &end, 10);

        if (end > *text) {
            index->given[index->colons] = true;
            index->value[index->colons] = max_i64(-FARTHEST, min_i64(value, FARTHEST));
        }
        *text = end + strspn(end, " ");
        if (**text != ':' || index->colons == STEP)
            return (**text == ',' || !**text) && (index->colons || index->given[START]);
    }
}

static enum status refuse_text(const char *text)
{
    return FAIL(
        STATUS_INVALID_ARGUMENT,
        "slice is \"%.60s\", and must be integers or start:stop:step ranges between commas, "
        "such as \"0:10,::2\"",
        text);
}

static enum status check_text(const char *text)
{
    struct index index;

    for (const char *at = text; parse_index(&at, &index) && index.value[STEP] != 0; at++)
        if (!*at)
            return STATUS_OK;
    return refuse_text(text);
}

/* As in Python, a negative bound counts from the end, and one that is still outside is clamped. */
static int64_t bound(const struct index *index, int which, int64_t length)
{
    int64_t low = index->value[STEP] < 0 ? -1 : 0;
    int64_t value = index->value[which];

    if (!index->given[which])
        return (which == START) == (index->value[STEP] > 0) ? low : low + length;
    return max_i64(low, min_i64(value < 0 ? value + length : value, low + length));
}

/* Narrows one axis of `x`, adding it to `view` unless the index is an integer. */
static enum status apply(const struct index *index, const struct tensor *x, int axis,
                         struct tensor *view, int64_t *offset)
{
    int64_t length = x->shape[axis];
    int64_t start = index->value[START], step = index->value[STEP];

    if (step == 0)
        return FAIL(STATUS_INVALID_ARGUMENT, "the slice has a step of 0 along axis %d", axis);
    if (!index->colons && (start < -length || start >= length))
        return FAIL(STATUS_SHAPE_MISMATCH, "index %" PRId64 " is outside axis %d of shape %s",
                    start, axis, tensor_shape_text(x).text);

    start = bound(index, START, length);
    *offset += start * x->stride[axis];
    if (index->colons) {
        int64_t span = (bound(index, STOP, length) - start) * (step < 0 ? -1 : 1);
        int64_t count = divide_up(max_i64(span, 0), llabs(step));

        view->shape[view->rank] = count;
        view->stride[view->rank++] = count > 1 ? step * x->stride[axis] : 0;
    }
    return STATUS_OK;
}

static enum status view_of(const struct call *call, const struct tensor *x, struct tensor *view)
{
    const char *text = call->param[SLICE].text;
    int64_t offset = 0;
    bool more = true;

    *view = (struct tensor){.dtype = x->dtype};
    for (int axis = 0; axis < x->rank || more; axis++) {
        struct index index = {.colons = 1, .value[STEP] = 1};

        if (more && !parse_index(&text, &index))
            return refuse_text(call->param[SLICE].text);
        if (axis == x->rank)
            return FAIL(STATUS_SHAPE_MISMATCH, "slice \"%.60s\" has more axes than shape %s",
                        call->param[SLICE].text, tensor_shape_text(x).text);
        more = more && *text++ == ',';
        TRY(apply(&index, x, axis, view, &offset));
    }
    if (x->data && tensor_count(view) > 0)
        view->data = tensor_at(x, offset);
    return STATUS_OK;
}

static enum status plan_slice(struct call *call)
{
    struct tensor view;

    TRY(error_within("slice", view_of(call, &call->in[X], &view)));
    return call_plan_view(call, &view);
}

static enum status plan_assign(struct call *call)
{
    struct tensor tile, values = call->in[VALUES];

    TRY(error_within("slice", view_of(call, &call->in[X], &tile)));
    if (!tensor_broadcast(&values, tile.rank, tile.shape))
        return FAIL_AT(STATUS_SHAPE_MISMATCH, "values",
                       "values %s does not broadcast to the tile's %s",
                       tensor_shape_text(&values).text, tensor_shape_text(&tile).text);
    call->keeps_first = true;
    return tensor_init(call->out, tile.dtype, call->in[X].rank, call->in[X].shape);
}

static enum status validate_assign(struct ctx *ctx, const struct call *call)
{
    return conversion_require_held(ctx, call, VALUES, call->out->dtype);
}

static enum status run_assign(struct ctx *ctx, struct call *call)
{
    struct tensor tile;

    TRY(view_of(call, call->out, &tile));
    if (call->out->data != call->in[X].data)
        TRY(ctx_copy(ctx, call->out, &call->in[X], false));
    return array_assign(ctx, &tile, &call->in[VALUES]);
}

#define SLICE_PARAM                                                                                \
    [SLICE] = {"slice", PARAM_TEXT,                                                                \
               "A tile, as NumPy indexes: integers and ranges, such as 0:10,::2",                  \
               .required = true, .check_text = check_text}

const struct op op_slice = {
    .name = "slice",
    .summary = "A tile of x, as NumPy indexes",
    .inputs = {[X] = {"x", .doc = "Any shape and type"}},
    .params = {SLICE_PARAM},
    .outputs = {{"result", .doc = "The same type"}},
    .plan = plan_slice,
    .choose_sparse = sparse_view,
    .run = call_copy_view,
    .takes_strides = true,
    .keeps_types = true,
    .only_rearranges = true,
    .reading = READ_EXACT,
    .example = "{\"x\": [[1, 2, 3], [4, 5, 6]], \"slice\": \"-1,::2\"}",
    .example_result = "[4, 6]",
};

const struct op op_assign = {
    .name = "assign",
    .summary = "x with a tile replaced",
    .inputs = {[X] = {"x", .doc = "Any shape and type"},
               [VALUES] = {"values",
                           .doc = "Broadcasts to the tile; the type of x must hold them"}},
    .params = {SLICE_PARAM},
    .outputs = {{"result", .doc = "The shape and type of x"}},
    .plan = plan_assign,
    .validate = validate_assign,
    .run = run_assign,
    .may_overwrite = true,
    .takes_strides = true,
    .keeps_types = true,
    .reading = READ_EXACT,
    .example = "{\"x\": [1, 2, 3], \"slice\": \"::2\", \"values\": 0}",
    .example_result = "[0, 2, 0]",
};
