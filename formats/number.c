#include "formats/number.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* R writes the last three. */
const char *const number_words[] = {"NaN", "Infinity", "-Infinity", "NA", "Inf", "-Inf", NULL};
const double number_word_values[] = {NAN, INFINITY, -INFINITY, NAN, INFINITY, -INFINITY};

static void write_real(FILE *out, double number, const struct number_style *style)
{
    char text[32];

    if (!isfinite(number)) {
        fputs(isnan(number) ? style->nan
              : number > 0  ? style->infinity
                            : style->negative_infinity,
              out);
        return;
    }
    if (fabs(number) < 1e15 && number == rint(number)) {
        fprintf(out, "%s%" PRId64 ".0", signbit(number) ? "-" : "", (int64_t)fabs(number));
        return;
    }
    snprintf(text, sizeof text, "%.15g", number);
    if (strtod(text, NULL) != number)
        snprintf(text, sizeof text, "%.17g", number);
    fputs(text, out);
    if (!strpbrk(text, ".e"))
        fputs(".0", out);
}

void number_write(FILE *out, enum dtype dtype, const void *element,
                  const struct number_style *style)
{
    if (dtype == DTYPE_UINT64)
        fprintf(out, "%" PRIu64, (uint64_t)dtype_load_integer(dtype, element));
    else if (!dtype_is_computing(dtype))
        fprintf(out, "%" PRId64, (int64_t)dtype_load_integer(dtype, element));
    else
        write_real(out, dtype_load(dtype, element).re, style);
    if (dtype_is_complex(dtype)) {
        fputs(style->separator, out);
        write_real(out, dtype_load(dtype, element).im, style);
    }
}

static const char *digits_end(const char *text, const char *end)
{
    while (text < end && *text >= '0' && *text <= '9')
        text++;
    return text;
}

const char *number_json_end(const char *text, const char *end)
{
    const char *digits = text + (text < end && *text == '-');
    const char *at = digits < end && *digits == '0' ? digits + 1 : digits_end(digits, end);

    if (at == digits)
        return text;
    if (at < end && *at == '.' && digits_end(at + 1, end) > at + 1)
        at = digits_end(at + 1, end);
    if (at == end || (*at != 'e' && *at != 'E'))
        return at;
    digits = at + 1 + (at + 1 < end && (at[1] == '+' || at[1] == '-'));
    return digits_end(digits, end) > digits ? digits_end(digits, end) : at;
}

bool number_is_rounded_integer(const char *word, double number)
{
    const char *digits = word + strspn(word, "+-0");
    char exact[320]; /* holds the largest float64 */

    if (fabs(number) < 0x1p53 || !*digits || digits[strspn(digits, "0123456789")])
        return false;
    snprintf(exact, sizeof exact, "%.0f", fabs(number));
    return strcmp(digits, exact) != 0;
}
