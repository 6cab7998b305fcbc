#include "api/json/similar.h"

#include "core/util.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_COMPARED = 64 };

/* These are the names that NumPy, SciPy, PyTorch and pandas give to fields. */
static const struct synonyms field_synonyms[] = {
    {"a", "x x1 input matrix"},
    {"x", "a input"},
    {"b", "x2 y other rhs m"},
    {"axis", "dim axes"},
    {"axes", "axis dim dims perm"},
    {"rtol", "tol tolerance rcond cond eps"},
    {"max_iterations", "maxiter max_iter maxit iterations"},
    {"correction", "ddof"},
    {"assume", "assume_a sym_pos lower"},
    {"vectors", "compute_uv return_eigenvectors eigvals_only"},
    {"k", "n_components rank diagonal"},
    {"lengths", "n s"},
    {"ord", "p"},
    {"min", "a_min"},
    {"max", "a_max"},
    {"width", "pad_width"},
    {"value", "fill_value constant_values"},
    {"tensors", "arrays"},
    {"shape", "newshape size dims"},
    {"kernel", "kernel_size"},
    {"w", "weight kernel v"},
    {"dtype", "type"},
    {"separator", "sep delimiter"},
    {"columns", "usecols cols select"},
    {"decimal", "dec"},
    {"skip", "skiprows headerlines"},
    {"missing", "na na_values na.strings"},
    {"index_base", "base index1"},
    {"row", "i"},
    {"col", "j"},
    {"indptr", "p"},
    {"values", "x"},
    {NULL, NULL},
};

/* And these are SciPy's values of fields. */
static const struct synonyms choice_synonyms[] = {
    {"magnitude", "LM"},
    {"largest", "LA LR"},
    {"smallest", "SA SR"},
    {"\"sigma\": 0", "SM"},
    {"positive_definite", "pos spd"},
    {"symmetric", "sym"},
    {"hermitian", "her"},
    {"general", "gen"},
    {"reduced", "economic"},
    {NULL, NULL},
};

const char *similar_choice(const char *value)
{
    return similar_synonym(value, &(const struct synonyms *){choice_synonyms});
}

int64_t similar_distance(const char *a, const char *b)
{
    int64_t length = (int64_t)strnlen(b, LONGEST_COMPARED);
    int64_t row[LONGEST_COMPARED + 1];

    for (int64_t j = 0; j <= LONGEST_COMPARED; j++)
        row[j] = j;
    for (int64_t i = 0; a[i] && i < LONGEST_COMPARED; i++) {
        int64_t diagonal = row[0]++;

        for (int64_t j = 1; j <= length; j++) {
            int64_t replace =
                diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]));

            diagonal = row[j];
            row[j] = min_i64(replace, min_i64(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

const char *similar_synonym(const char *name, const struct synonyms **next)
{
    for (; (*next)->ours; ++*next)
        for (const char *word = (*next)->theirs; *word; word += strspn(word, " ")) {
            size_t length = strcspn(word, " ");

            if (length == strlen(name) && strncasecmp(word, name, length) == 0)
                return (*next)++->ours;
            word += length;
        }
    return NULL;
}

const char *similar_name(const char *name, const char *const *known)
{
    const struct synonyms *next = field_synonyms;
    const char *nearest = known[0];

    if (!nearest || !known[1])
        return nearest;
    for (int i = 1; known[i]; i++)
        if (similar_distance(name, known[i]) < similar_distance(name, nearest))
            nearest = known[i];

    int64_t edits = similar_distance(name, nearest);

    for (const char *ours; edits > 0 && (ours = similar_synonym(name, &next));)
        for (int i = 0; known[i]; i++)
            if (strcmp(known[i], ours) == 0)
                return ours;
    return 2 * edits < max_i64((int64_t)strlen(name), (int64_t)strlen(nearest)) && edits <= 3
               ? nearest
               : NULL;
}
