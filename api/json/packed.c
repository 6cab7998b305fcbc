#include "api/json/packed.h"

#include "api/json/build.h"
#include "formats/decimal.h"
#include "formats/number.h"

#include <string.h>

struct packer {
    const char *at, *end;
    struct packed *packed;
};

static bool accept_token(struct packer *packer, char c)
{
    while (packer->at < packer->end && (*packer->at == ' ' || *packer->at == '\n' ||
                                        *packer->at == '\t' || *packer->at == '\r'))
        packer->at++;

    bool is_there = packer->at < packer->end && *packer->at == c;

    packer->at += is_there;
    return is_there;
}

static bool accept_word(struct packer *packer, const char *word)
{
    size_t length = strlen(word);
    bool is_there =
        (size_t)(packer->end - packer->at) >= length && memcmp(packer->at, word, length) == 0;

    packer->at += is_there ? length : 0;
    return is_there;
}

static bool read_quoted(struct packer *packer, double *number)
{
    const char *start = packer->at;

    for (int i = 0; number_words[i]; i++, packer->at = start) {
        *number = number_word_values[i];
        if (accept_word(packer, number_words[i]) && accept_word(packer, "\""))
            return true;
    }
    return false;
}

static bool read_number(struct packer *packer, double *number)
{
    struct packed *packed = packer->packed;

    if (accept_token(packer, '"')) {
        packed->has_number = true;
        return read_quoted(packer, number);
    }

    const char *start = packer->at, *end = number_json_end(start, packer->end);
    bool is_real = false;

    if (end == start) {
        packed->has_bool = true;
        *number = accept_word(packer, "true");
        return *number || accept_word(packer, "false");
    }
    for (; packer->at < end; packer->at++)
        is_real |= *packer->at == '.' || *packer->at > '9';
    decimal_read(start, end, '.', number);
    packed->has_number = true;
    packed->has_real |= is_real;
    return is_real ? isfinite(*number) : fabs(*number) < 0x1p53;
}

/* The first item sets the rank and the lengths, which start at 0. */
static bool read_item(struct packer *packer, int axis)
{
    struct packed *packed = packer->packed;
    int64_t length = 0;

    if (!accept_token(packer, '[')) {
        packed->rank = packed->rank ? packed->rank : axis;
        return packed->rank == axis && read_number(packer, &packed->numbers[packed->count++]);
    }
    if (axis > MAX_RANK)
        return false;
    do {
        if (!read_item(packer, axis + 1))
            return false;
        length++;
    } while (accept_token(packer, ','));
    packed->shape[axis] = packed->shape[axis] ? packed->shape[axis] : length;
    return packed->shape[axis] == length && accept_token(packer, ']');
}

enum status packed_new(struct arena *arena, const char *text, const char *end, struct packed **made)
{
    struct packer packer = {text, .end = end};
    struct arena before = *arena;
    int64_t commas = 0; /* one comes before each number */
    bool is_regular = true;

    *made = NULL;
    for (; text < end; text++)
        if (*text == ',' && ++commas > MAX_PACKED_NUMBERS)
            return STATUS_OK;
    TRY(arena_allocate(arena, (int64_t)sizeof **made + commas * (int64_t)sizeof(double),
                       &packer.packed));
    for (; is_regular && accept_token(&packer, ','); packer.packed->shape[0]++)
        is_regular = read_item(&packer, 1);
    *made = is_regular && packer.at == end ? packer.packed : NULL;
    if (!*made)
        arena_rewind(arena, before);
    return STATUS_OK;
}

static json_t *expand(const struct packed *packed, int axis, const double **next)
{
    if (axis < packed->rank) {
        json_t *list = json_array();

        for (int64_t i = 0; i < packed->shape[axis]; i++)
            list = with_item(list, expand(packed, axis + 1, next));
        return list;
    }

    double number = *(*next)++;

    if (!isfinite(number))
        return json_string(isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
    if (!packed->has_number)
        return json_boolean(number != 0);
    return packed->has_real ? json_real(number) : json_integer((json_int_t)number);
}

json_t *packed_expand(const struct packed *packed)
{
    const double *next = packed->numbers;

    return expand(packed, 0, &next);
}
