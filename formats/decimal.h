/* Reads decimal numbers, correctly rounded and much faster than strtod. It has no state. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Reads the number that begins a text, and returns where it ends: at `text` if there is none.
 * `mark` is the decimal mark. "nan", "inf" and "infinity" count in any letter case, and a plus sign
 * does not. A number that is too large gives an infinity.
 */
const char *decimal_read(const char *text, const char *end, char mark, double *number);

#ifdef __cplusplus
}
#endif
