#include "formats/table/write.h"

#include "formats/media.h"
#include "formats/number.h"

enum status table_check(const struct tensor *tensor)
{
    if (tensor->sparse)
        return FAIL(STATUS_NOT_ACCEPTABLE,
                    "a table cannot hold a sparse matrix; accept " MEDIA_MATRIX_MARKET
                    ", or make it dense with astype and no keep_sparse");
    if (dtype_is_complex(tensor->dtype))
        return FAIL(STATUS_NOT_ACCEPTABLE, "a table cannot hold complex numbers; accept " MEDIA_NPY
                                           ", or ask for real and imag");
    if (tensor->rank > 2)
        return FAIL(STATUS_NOT_ACCEPTABLE, "a table cannot hold shape %s; accept " MEDIA_NPY,
                    tensor_shape_text(tensor).text);
    return STATUS_OK;
}

int64_t table_bytes(const struct tensor *tensor)
{
    return tensor_count(tensor) * NUMBER_TEXT_BYTES;
}

enum status table_write(const struct arena *arena, FILE *out, char separator,
                        const struct tensor *tensor, const struct rope *bytes)
{
    static const struct number_style style = {"NaN", "Inf", "-Inf", ""};
    struct rope_reader reader = rope_begin(bytes);
    _Alignas(DTYPE_MAX_SIZE) char element[DTYPE_MAX_SIZE];
    int64_t width = tensor->rank == 2 ? tensor->shape[1] : 1, count = tensor_count(tensor);

    for (int64_t i = 1; i <= count; i++) {
        if (i % VALUES_BETWEEN_CHECKS == 0)
            TRY(deadline_check(arena->deadline));
        rope_read(&reader, element, dtype_size(tensor->dtype));
        number_write(out, tensor->dtype, element, &style);
        fputc(i % width ? separator : '\n', out);
    }
    return STATUS_OK;
}
