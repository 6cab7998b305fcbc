#include "formats/decimal.h"

#include <fast_float/fast_float.h>

const char *decimal_read(const char *text, const char *end, char mark, double *number)
{
    const fast_float::parse_options options(fast_float::chars_format::general, mark);

    return fast_float::from_chars_advanced(text, end, *number, options).ptr;
}
