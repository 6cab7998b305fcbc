#include "api/json/fields.h"

#include "api/json/scan.h"
#include "api/json/similar.h"
#include "formats/number.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

json_t *field_get(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);

    return json_is_null(value) ? NULL : value;
}

json_t *field_unboxed(json_t *value)
{
    json_t *only = json_array_size(value) == 1 ? json_array_get(value, 0) : NULL;

    return only && !json_is_array(only) && !json_is_object(only) ? only : value;
}

struct value_text field_text(const json_t *value)
{
    struct value_text result;
    size_t size = sizeof result.text;

    if (scanner_big_integer(value))
        snprintf(result.text, size, "%.60s", scanner_big_integer(value));
    else if (scanner_packed(value))
        snprintf(result.text, size, "hundreds of numbers");
    else if (json_is_string(value))
        snprintf(result.text, size, "\"%.60s\"", json_string_value(value));
    else if (json_is_integer(value))
        snprintf(result.text, size, "%lld", json_integer_value(value));
    else if (json_is_real(value))
        snprintf(result.text, size, "%.15g", json_real_value(value));
    else if (json_is_array(value))
        snprintf(result.text, size, "a list of %" PRId64, scanner_list_length(value));
    else if (json_is_boolean(value))
        snprintf(result.text, size, "%s", json_is_true(value) ? "true" : "false");
    else
        snprintf(result.text, size, "%s", json_is_object(value) ? "an object" : "null");
    return result;
}

struct name_list {
    char text[320];
};

static struct name_list join(const char *const *names)
{
    struct name_list list = {""};
    size_t length = 0;

    for (int i = 0; names[i]; i++) {
        bool fits = length + strlen(names[i]) + sizeof ", , ..." <= sizeof list.text;

        length += (size_t)snprintf(list.text + length, sizeof list.text - length, "%s%s",
                                   i ? ", " : "", fits ? names[i] : "...");
        if (!fits)
            break;
    }
    return list;
}

int64_t field_index(const char *name, const char *const *names)
{
    for (int64_t i = 0; names[i]; i++)
        if (strcmp(name, names[i]) == 0)
            return i;
    return -1;
}

void field_record_unknown(const char *kind, const char *name, const char *const *known)
{
    const char *meant = similar_name(name, known);

    if (meant)
        error_record(STATUS_INVALID_ARGUMENT, NULL,
                     "unknown %s '%.64s'; did you mean '%s'? Known here: %s", kind, name, meant,
                     join(known).text);
    else
        error_record(STATUS_INVALID_ARGUMENT, NULL, "unknown %s '%.64s'; %s%s", kind, name,
                     *known ? "known here: " : "none is taken here", join(known).text);
}

enum status field_known(const char *kind, const char *name, const char *const *known)
{
    return field_index(name, known) >= 0 ? STATUS_OK : field_unknown(kind, name, known);
}

static enum status check_keys(json_t *object, const char *kind, bool skips_null,
                              const char *const *known)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value)
        if (!skips_null || !json_is_null(value))
            TRY(error_within(key, field_known(kind, key, known)));
    return STATUS_OK;
}

enum status fields_known(json_t *object, const char *const *known)
{
    return check_keys(object, "field", false, known);
}

enum status fields_known_unless_null(json_t *object, const char *kind, const char *const *known)
{
    return check_keys(object, kind, true, known);
}

bool field_number(const json_t *value, double *number)
{
    if (json_is_number(value)) {
        *number = json_number_value(value);
        return true;
    }
    if (scanner_big_integer(value)) {
        *number = strtod(scanner_big_integer(value), NULL);
        return isfinite(*number);
    }

    int64_t index =
        json_is_string(value) ? field_index(json_string_value(value), number_words) : -1;

    if (index >= 0)
        *number = number_word_values[index];
    return index >= 0;
}

/* Reads decimal digits after an optional minus sign. A number past 2^100 is read as near that. */
static wide_int read_digits(const char *digits)
{
    bool negative = *digits == '-';
    wide_int number = 0;

    for (digits += negative; *digits && number < (wide_int)1 << 100; digits++)
        number = number * 10 + (*digits - '0');
    return negative ? -number : number;
}

bool field_quoted_integer(const json_t *value, wide_int *number)
{
    const char *text = json_string_value(value);
    size_t sign = text && *text == '-';

    if (!text || !text[sign] ||
        sign + strspn(text + sign, "0123456789") != json_string_length(value))
        return false;
    *number = read_digits(text);
    return true;
}

bool field_whole_double(double value, wide_int *number)
{
    if (fabs(value) < 0x1p63 ? value != (double)(int64_t)value : !isfinite(value))
        return false;
    *number =
        fabs(value) < 0x1p63 ? (int64_t)value : (wide_int)fmax(-0x1p100, fmin(value, 0x1p100));
    return true;
}

bool field_whole_number(const json_t *value, wide_int *number)
{
    const char *digits = scanner_big_integer(value);

    if (json_is_integer(value)) {
        *number = json_integer_value(value);
    } else if (digits) {
        *number = read_digits(digits);
    } else {
        return json_is_real(value) && field_whole_double(json_real_value(value), number);
    }
    return true;
}

enum status field_integer(json_t *value, const char *name, int64_t min, int64_t max,
                          int64_t *integer)
{
    wide_int number;

    value = field_unboxed(value);
    if (!field_whole_number(value, &number) || number < min || number > max)
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "%s is %s, and must be an integer from %" PRId64 " to %" PRId64, name,
                    field_text(value).text, min, max);
    *integer = (int64_t)number;
    return STATUS_OK;
}

enum status field_choice(json_t *value, const char *name, const char *const *choices,
                         int64_t *index)
{
    value = field_unboxed(value);
    *index = json_is_string(value) ? field_index(json_string_value(value), choices) : -1;
    if (*index >= 0)
        return STATUS_OK;

    const char *meant = json_is_string(value) ? similar_choice(json_string_value(value)) : NULL;

    return FAIL(STATUS_INVALID_ARGUMENT, "%s is %s, and must be one of: %s%s%s", name,
                field_text(value).text, join(choices).text, meant ? "; for SciPy's, give " : "",
                meant ? meant : "");
}

enum status field_string(json_t *value, const char *name, const char **text)
{
    value = field_unboxed(value);
    *text = json_string_value(value);
    /* A string that holds a NUL is one of the scanner's placeholders. */
    if (*text && strlen(*text) == json_string_length(value))
        return STATUS_OK;
    return FAIL(STATUS_INVALID_ARGUMENT, "%s is %s, and must be a string", name,
                field_text(value).text);
}

enum status field_container(const json_t *value, const char *name, json_type type)
{
    if (!value || json_typeof(value) == type || (json_is_array(value) && !json_array_size(value)))
        return STATUS_OK;
    return FAIL(STATUS_INVALID_ARGUMENT, "%s is %s, and must be %s", name, field_text(value).text,
                type == JSON_ARRAY ? "a list" : "an object");
}

enum status field_get_choice(const json_t *object, const char *name, const char *const *choices,
                             int64_t *index)
{
    json_t *value = field_get(object, name);

    return value ? error_within(name, field_choice(value, name, choices, index)) : STATUS_OK;
}
