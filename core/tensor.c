#include "core/tensor.h"

#include "core/util.h"

#include <inttypes.h>
#include <string.h>

enum status tensor_init(struct tensor *t, enum dtype dtype, int rank, const int64_t *shape)
{
    int64_t count = 1;

    for (int i = 0; i < rank; i++)
        if (__builtin_mul_overflow(count, max_i64(shape[i], 1), &count) || count > MAX_ELEMENTS)
            return FAIL(STATUS_TOO_LARGE,
                        "shape %s is too large: its lengths may multiply to at most 2^52",
                        shape_text(rank, shape).text);
    *t = tensor_reshaped(&(struct tensor){.dtype = dtype}, rank, shape);
    return STATUS_OK;
}

void tensor_pack(struct tensor *t, enum order order)
{
    int64_t stride = 1;

    for (int i = 0; i < t->rank; i++) {
        int axis = order == ORDER_F ? i : t->rank - 1 - i;

        t->stride[axis] = stride;
        stride *= max_i64(t->shape[axis], 1);
    }
}

bool tensor_is_packed(const struct tensor *t, enum order order)
{
    struct tensor packed = *t;

    tensor_pack(&packed, order);
    for (int i = 0; i < t->rank && !t->sparse; i++)
        if (t->shape[i] > 1 && t->stride[i] != packed.stride[i])
            return tensor_count(t) == 0;
    return true;
}

int64_t shape_count(int rank, const int64_t *shape)
{
    int64_t count = 1;

    for (int i = 0; i < rank; i++)
        count *= shape[i];
    return count;
}

int64_t tensor_count(const struct tensor *t)
{
    return shape_count(t->rank, t->shape);
}

int64_t tensor_bytes(const struct tensor *t)
{
    return t->sparse ? tensor_csr_layout(t).end : tensor_count(t) * dtype_size(t->dtype);
}

struct csr_layout tensor_csr_layout(const struct tensor *t)
{
    struct csr_layout layout = {.indices = dtype_aligned(t->entries * dtype_size(t->dtype))};

    layout.starts = layout.indices + dtype_aligned(t->entries * dtype_size(DTYPE_INT64));
    layout.end = layout.starts + (t->shape[0] + 1) * dtype_size(DTYPE_INT64);
    return layout;
}

struct csr tensor_csr(const struct tensor *t)
{
    struct csr_layout layout = tensor_csr_layout(t);

    return (struct csr){
        .rows = t->shape[0],
        .columns = t->shape[1],
        .values = {t->dtype, 1, {t->entries}, {1}, .data = t->data},
        .indices = (const int64_t *)((char *)t->data + layout.indices),
        .starts = (const int64_t *)((char *)t->data + layout.starts),
    };
}

struct tensor tensor_transposed(const struct tensor *t)
{
    return tensor_with_last(t, t->rank - 2);
}

struct tensor tensor_diagonal(const struct tensor *t)
{
    struct tensor view = *t;
    int row = t->rank - 2;

    view.rank--;
    view.shape[row] = min_i64(t->shape[row], t->shape[row + 1]);
    view.stride[row] += t->stride[row + 1];
    return view;
}

struct tensor tensor_with_axis(const struct tensor *t, int axis)
{
    struct tensor view = *t;

    view.rank++;
    for (int i = axis; i < t->rank; i++) {
        view.shape[i + 1] = t->shape[i];
        view.stride[i + 1] = t->stride[i];
    }
    view.shape[axis] = 1;
    view.stride[axis] = 0;
    return view;
}

struct tensor tensor_narrowed(const struct tensor *t, int axis, int64_t first, int64_t length)
{
    struct tensor view = *t;

    view.shape[axis] = length;
    if (t->data && length > 0)
        view.data = tensor_at(t, first * t->stride[axis]);
    return view;
}

struct tensor tensor_picked(const struct tensor *t, int axis, int64_t index)
{
    struct tensor view = tensor_narrowed(t, axis, index, 1);

    view = tensor_with_last(&view, axis);
    view.rank--;
    return view;
}

struct tensor tensor_reversed(const struct tensor *t, int axis)
{
    struct tensor view = tensor_narrowed(t, axis, t->shape[axis] - 1, t->shape[axis]);

    view.stride[axis] = -t->stride[axis];
    return view;
}

struct tensor tensor_with_last(const struct tensor *t, int axis)
{
    struct tensor view = *t;

    for (int i = axis; i < t->rank; i++) {
        int source = i + 1 < t->rank ? i + 1 : axis;

        view.shape[i] = t->shape[source];
        view.stride[i] = t->stride[source];
    }
    return view;
}

struct tensor tensor_reshaped(const struct tensor *t, int rank, const int64_t *shape)
{
    struct tensor view = {t->dtype, rank, .data = t->data};

    for (int i = 0; i < rank; i++)
        view.shape[i] = shape[i];
    tensor_pack(&view, ORDER_C);
    return view;
}

bool tensor_try_reshape(struct tensor *t, int rank, const int64_t *shape)
{
    struct tensor view = tensor_reshaped(t, rank, shape);
    int64_t length = 1, stride = 1; /* what is left of a run of evenly spaced elements */
    int from = t->rank;

    /* From the last axis on, each new one takes a whole factor of the present run. */
    for (int axis = rank - 1; axis >= 0 && tensor_count(t) > 0; axis--) {
        while (length % shape[axis] != 0) {
            if (t->shape[--from] == 1)
                continue;
            if (length == 1)
                stride = t->stride[from];
            else if (t->stride[from] != stride * length)
                return false;
            length *= t->shape[from];
        }
        view.stride[axis] = stride;
        stride *= shape[axis];
        length /= shape[axis];
    }
    *t = view;
    return true;
}

/* Gives an axis of length 1 another length. Returns whether the axis now has that length. */
static bool stretch(struct tensor *t, int axis, int64_t length)
{
    if (t->shape[axis] == 1 && length != 1) {
        t->shape[axis] = length;
        t->stride[axis] = 0;
    }
    return t->shape[axis] == length;
}

bool tensor_broadcast(struct tensor *t, int rank, const int64_t *shape)
{
    struct tensor view = *t;

    while (view.rank < rank)
        view = tensor_with_axis(&view, 0);
    if (view.rank > rank)
        return false;
    for (int i = 0; i < rank; i++)
        if (!stretch(&view, i, shape[i]))
            return false;
    *t = view;
    return true;
}

bool tensor_broadcast_pair(struct tensor *a, struct tensor *b, int own)
{
    while (a->rank < b->rank)
        *a = tensor_with_axis(a, 0);
    while (b->rank < a->rank)
        *b = tensor_with_axis(b, 0);
    for (int i = 0; i < a->rank - own; i++)
        if (!stretch(a, i, b->shape[i]) && !stretch(b, i, a->shape[i]))
            return false;
    return true;
}

struct matrix_layout tensor_matrix_layout(const struct tensor *t)
{
    int64_t rows = tensor_rows(t);
    int64_t columns = tensor_columns(t);
    int64_t down = t->stride[t->rank - 2];
    int64_t across = t->stride[t->rank - 1];

    /* The stride of an axis of length 1 means nothing. */
    if ((columns == 1 || across == 1) && (rows == 1 || down >= columns))
        return (struct matrix_layout){true, false, rows == 1 ? columns : down};
    if ((rows == 1 || down == 1) && (columns == 1 || across >= rows))
        return (struct matrix_layout){true, true, columns == 1 ? rows : across};
    return (struct matrix_layout){false, false, 0};
}

struct shape_text shape_text(int rank, const int64_t *shape)
{
    struct shape_text result = {"["};
    char *end = result.text + 1;

    for (int i = 0; i < rank; i++)
        end = write_decimal(stpcpy(end, i ? ", " : ""), shape[i]);
    *end = ']';
    return result;
}

struct shape_text tensor_shape_text(const struct tensor *t)
{
    return shape_text(t->rank, t->shape);
}

struct shape_text shape_index_text(int rank, const int64_t *shape, int64_t index)
{
    int64_t position[MAX_RANK] = {0};

    for (int i = rank - 1; i >= 0; i--) {
        position[i] = index % shape[i];
        index /= shape[i];
    }
    return shape_text(rank, position);
}
