#include "formats/matrix_market.h"

#include "core/util.h"
#include "formats/media.h"
#include "formats/number.h"
#include "formats/sparse.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_WORD = 1024, CHECK_EVERY = 1 << 20, BATCH_BYTES = 1 << 20 };
enum { COORDINATE, ARRAY };
enum { COMPLEX, PATTERN, INTEGER, UNSIGNED_INTEGER }; /* the other fields are real */

static const char *const objects[] = {"matrix", NULL};
static const char *const layouts[] = {"coordinate", "array", NULL};
static const char *const fields[] = {"complex", "pattern", "integer", "unsigned-integer",
                                     "real",    "double",  NULL};
static const char *const symmetries[] = {[MIRROR_NOTHING] = "general",
                                         [MIRROR_SAME] = "symmetric",
                                         [MIRROR_NEGATED] = "skew-symmetric",
                                         [MIRROR_CONJUGATED] = "hermitian",
                                         NULL};

struct parser {
    struct arena *arena;
    struct rope_reader reader;
    struct span left; /* taken from the reader, and not yet read */
    int64_t line;
    char word[LONGEST_WORD + 8];
    int layout, field;
    struct entries entries;
    int64_t done;        /* the number of entries read */
    int64_t row, column; /* of an array's next entry */
};

struct matrix_market {
    struct parser parser;
    struct rope *text;
    int64_t size, received;
    int64_t batch; /* lines are read once this many bytes of them are held */
    bool has_header;
    struct input input;
};

static int peek(struct parser *parser)
{
    if (parser->left.size == 0) {
        parser->left = rope_peek(&parser->reader);
        parser->reader.offset += parser->left.size;
    }
    return parser->left.size ? *parser->left.data : EOF;
}

static int advance(struct parser *parser)
{
    int c = *parser->left.data++;

    parser->left.size--;

    int next = peek(parser);

    parser->line += c == '\n' || (c == '\r' && next != '\n');
    return next;
}

static bool ends_line(int c)
{
    return c == '\n' || c == '\r' || c == EOF;
}

/* Accepts spaces and control characters, including DOS's end-of-file mark, but not NUL. */
static bool is_blank(int c)
{
    return c > 0 && c <= ' ';
}

/* Moves to the next word, and returns whether there is one. Only `cross_lines` leaves the line. */
static bool find_word(struct parser *parser, bool cross_lines)
{
    bool in_comment = false;

    for (int c = peek(parser); c != EOF && (cross_lines || !ends_line(c)); c = advance(parser)) {
        in_comment = (in_comment || c == '%') && !ends_line(c);
        if (!in_comment && !is_blank(c))
            return true;
    }
    return false;
}

#define FAIL_ON_LINE(parser, status, format, ...)                                                  \
    FAIL(status, "line %" PRId64 " of the Matrix Market file " format, (parser)->line, __VA_ARGS__)

static enum status read_word(struct parser *parser, const char *what)
{
    int length = 0;

    if (!find_word(parser, false))
        return FAIL_ON_LINE(
            parser, STATUS_MALFORMED_BODY, "ends where %s belongs%s", what,
            peek(parser) == EOF
                ? ": the file is cut short, or curl -d has taken its line ends, which curl -T keeps"
                : "");
    for (int c = peek(parser); c != EOF && c != '%' && !is_blank(c); c = advance(parser)) {
        if (length == LONGEST_WORD || c == 0)
            return FAIL_ON_LINE(parser, STATUS_MALFORMED_BODY,
                                "has binary data or an overlong word where %s belongs", what);
        parser->word[length++] = (char)c;
    }
    parser->word[length] = '\0';
    return STATUS_OK;
}

static enum status wrong_word(const struct parser *parser, const char *what)
{
    return FAIL_ON_LINE(parser, STATUS_MALFORMED_BODY, "has \"%.40s\" where %s belongs",
                        parser->word, what);
}

static enum status end_line(struct parser *parser)
{
    if (!find_word(parser, false))
        return STATUS_OK;
    TRY(read_word(parser, "its end"));
    return wrong_word(parser, "its end");
}

static enum status read_keyword(struct parser *parser, const char *const *known, const char *what,
                                int *index)
{
    TRY(read_word(parser, what));
    for (*index = 0; known[*index]; ++*index)
        if (strcasecmp(parser->word, known[*index]) == 0)
            return STATUS_OK;
    return wrong_word(parser, what);
}

static enum status read_integer(struct parser *parser, const char *what, int64_t *integer)
{
    char *end;

    TRY(read_word(parser, what));
    *integer = strtoll(parser->word, &end, 10);
    return *end || *integer < 0 ? wrong_word(parser, what) : STATUS_OK;
}

static enum status read_real(struct parser *parser, double *number)
{
    char *end;

    TRY(read_word(parser, "a number"));
    errno = 0;
    *number = strtod(parser->word, &end);
    /* Fortran writes 1.0D+00, and leaves the letter out before three digits: 1.0-100. */
    bool letterless = (*end == '+' || *end == '-') && strlen(end) == 4 && strchr(parser->word, '.');

    if (end > parser->word && (letterless || *end == 'd' || *end == 'D')) {
        if (letterless)
            memmove(end + 1, end, strlen(end) + 1);
        *end = 'e';
        *number = strtod(parser->word, &end);
    }
    if (*end)
        return wrong_word(parser, "a number");
    if (errno == ERANGE && isinf(*number))
        return FAIL_ON_LINE(parser, STATUS_INVALID_ARGUMENT,
                            "has %.40s, which is too large for float64", parser->word);
    return STATUS_OK;
}

static enum status read_banner(struct parser *parser)
{
    static const char *const magic[] = {"MatrixMarket", NULL};
    int index, c = peek(parser);

    while (c != '%' && c != EOF) /* skips a byte order mark and blank lines */
        c = advance(parser);
    while (c == '%')
        c = advance(parser);
    TRY(read_keyword(
        parser, magic,
        "the banner %%MatrixMarket (a table that begins with % needs the type " MEDIA_CSV ")",
        &index));
    TRY(read_keyword(parser, objects, "\"matrix\"", &index));
    TRY(read_keyword(parser, layouts, "coordinate or array", &parser->layout));
    TRY(read_keyword(parser, fields, "real, integer, complex or pattern", &parser->field));
    TRY(read_keyword(parser, symmetries, "general, symmetric, skew-symmetric or hermitian",
                     &index));
    parser->entries.mirror = index;
    if (parser->field == PATTERN && parser->layout == ARRAY)
        return FAIL_ON_LINE(parser, STATUS_MALFORMED_BODY, "%s",
                            "says pattern, which needs coordinate");
    return end_line(parser);
}

static enum status read_header(struct parser *parser)
{
    struct entries *entries = &parser->entries;
    int64_t shape[2];

    TRY(read_banner(parser));
    find_word(parser, true);
    TRY(read_integer(parser, "the number of rows", &shape[0]));
    TRY(read_integer(parser, "the number of columns", &shape[1]));
    TRY(tensor_init(&entries->matrix, parser->field == COMPLEX ? DTYPE_COMPLEX128 : DTYPE_FLOAT64,
                    2, shape));
    if (entries->mirror != MIRROR_NOTHING && shape[0] != shape[1])
        return FAIL_ON_LINE(parser, STATUS_SHAPE_MISMATCH,
                            "gives a %s matrix the shape %s, which is not square",
                            symmetries[entries->mirror], shape_text(2, shape).text);
    if (parser->layout == COORDINATE)
        TRY(read_integer(parser, "the number of entries", &entries->count));
    else if (entries->mirror == MIRROR_NOTHING)
        entries->count = shape[0] * shape[1];
    else
        entries->count = shape[0] * (shape[0] + (entries->mirror == MIRROR_NEGATED ? -1 : 1)) / 2;
    return end_line(parser);
}

/* Returns the shortest that an entry can be. Each word takes a character and a space. */
static int64_t least_entry_bytes(const struct parser *parser)
{
    int64_t values = parser->field == COMPLEX ? 2 : 1;

    if (parser->layout == ARRAY)
        return 2 * values;
    return 2 * (2 + (parser->field == PATTERN ? 0 : values));
}

/* Checks the declared sizes before memory is taken for them. `file_size` is 0 if it is unknown. */
static enum status check_sizes(const struct parser *parser, int64_t file_size,
                               struct file_needs *needs)
{
    const struct entries *entries = &parser->entries;

    if (file_size && entries->count > file_size / least_entry_bytes(parser))
        return FAIL(STATUS_SHAPE_MISMATCH,
                    "the Matrix Market file is cut short: its %" PRId64
                    " bytes cannot hold %" PRId64 " entries",
                    file_size, entries->count);
    if (entries->count > MAX_ELEMENTS)
        return FAIL(STATUS_TOO_LARGE,
                    "the Matrix Market file declares %" PRId64 " entries, and may have 2^52",
                    entries->count);
    /* No memory is taken for the entries until enough bytes have come to make them credible. */
    needs->held = entries->count * least_entry_bytes(parser);
    if (parser->layout == COORDINATE) {
        needs->host = needs->held + entries_least_memory(entries);
        return entries_check_rows(parser->arena, entries);
    }
    needs->device = tensor_bytes(&entries->matrix);
    needs->host = needs->device * (entries->mirror ? 2 : 1); /* a mirrored one is copied */
    return STATUS_OK;
}

static enum status read_value(struct parser *parser, struct scalar *value)
{
    *value = (struct scalar){1, 0};
    if (parser->field != PATTERN)
        TRY(read_real(parser, &value->re));
    if ((parser->field == INTEGER || parser->field == UNSIGNED_INTEGER) &&
        number_is_rounded_integer(parser->word, value->re))
        return FAIL_ON_LINE(
            parser, STATUS_INVALID_ARGUMENT,
            "has the integer %.40s, which float64 cannot hold; send it as int64 or "
            "uint64 in .npy or JSON, or write real in the banner to have it rounded",
            parser->word);
    return parser->field == COMPLEX ? read_real(parser, &value->im) : STATUS_OK;
}

static enum status read_coordinate(struct parser *parser)
{
    struct entries *entries = &parser->entries;
    const struct tensor *matrix = &entries->matrix;
    int64_t i = parser->done, row, column;
    struct scalar value;

    TRY(read_integer(parser, "a row's number", &row));
    TRY(read_integer(parser, "a column's number", &column));
    TRY(read_value(parser, &value));
    TRY(end_line(parser));
    if (row < 1 || row > matrix->shape[0] || column < 1 || column > matrix->shape[1])
        return FAIL_ON_LINE(parser, STATUS_INVALID_ARGUMENT,
                            "has an entry at (%" PRId64 ", %" PRId64
                            "), outside shape %s; its indices count from 1",
                            row, column, tensor_shape_text(matrix).text);
    if (row == column && entries->mirror == MIRROR_NEGATED && !scalar_is_zero(value))
        return FAIL_ON_LINE(
            parser, STATUS_INVALID_ARGUMENT, "%s",
            "has an entry on the diagonal, which is zero in a skew-symmetric matrix");
    entries->rows[i] = row - 1;
    entries->columns[i] = column - 1;
    dtype_store(matrix->dtype, entries->values + i * dtype_size(matrix->dtype), value);
    return STATUS_OK;
}

/* A general array goes straight into the rope. Any other is first mirrored in the matrix's data. */
static enum status read_element(struct parser *parser, struct rope *bytes)
{
    const struct tensor *matrix = &parser->entries.matrix;
    enum mirror mirror = parser->entries.mirror;
    int64_t rows = matrix->shape[0];
    struct scalar value;

    TRY(read_value(parser, &value));
    if (find_word(parser, false)) /* a row on one line would be read scrambled */
        return FAIL_ON_LINE(
            parser, STATUS_MALFORMED_BODY, "%s",
            "has several values; an array has one on each line, column after column");
    if (!mirror)
        return rope_append(bytes, &value, dtype_size(matrix->dtype),
                           tensor_bytes(matrix) - bytes->size);
    dtype_store(matrix->dtype, tensor_at(matrix, parser->row * rows + parser->column),
                mirror_value(mirror, value));
    dtype_store(matrix->dtype, tensor_at(matrix, parser->column * rows + parser->row), value);
    if (++parser->row == rows)
        parser->row = ++parser->column + (mirror == MIRROR_NEGATED);
    return STATUS_OK;
}

enum status matrix_market_preview(struct arena *arena, const struct rope *start, int64_t size,
                                  struct file_needs *needs)
{
    struct parser parser = {arena, rope_begin(start), .line = 1};
    enum status status = read_header(&parser);

    if (peek(&parser) == EOF) /* the header has not arrived in full */
        return STATUS_OK;
    TRY(status);
    return check_sizes(&parser, size, needs);
}

enum status matrix_market_new(struct arena *scratch, struct arena *arena, struct rope *text,
                              int64_t size, struct matrix_market **made)
{
    TRY(arena_allocate(scratch, sizeof **made, made));
    **made = (struct matrix_market){{.arena = scratch}, text, size, .batch = BATCH_BYTES};
    return arena_rope(arena, &(*made)->input.bytes);
}

/* Reads the header and makes room for the entries, unless that has to wait for more of the file. */
static enum status begin_entries(struct matrix_market *file, bool is_whole)
{
    struct parser *parser = &file->parser;
    struct allocator *allocator = parser->arena->allocator;
    struct tensor *matrix = &parser->entries.matrix;
    struct file_needs needs = {0};

    *parser = (struct parser){parser->arena, rope_begin(file->text), .line = 1};

    enum status status = read_header(parser);

    file->batch = 2 * file->text->size;
    if (!is_whole && peek(parser) == EOF)
        return STATUS_OK;
    TRY(status);
    TRY(check_sizes(parser, is_whole ? file->received : file->size, &needs));
    TRY(allocator_check_total(allocator,
                              allocator->bytes - rope_capacity(file->text) + needs.host));
    file->has_header = is_whole || file->text->size >= needs.held;
    file->batch = file->has_header ? BATCH_BYTES : needs.held;
    if (!file->has_header)
        return STATUS_OK;
    if (parser->layout == COORDINATE)
        return entries_allocate(parser->arena, &parser->entries);
    tensor_pack(matrix, ORDER_F);
    file->input.tensor = *matrix;
    parser->row = parser->entries.mirror == MIRROR_NEGATED;
    return parser->entries.mirror
               ? arena_allocate(parser->arena, tensor_bytes(matrix), &matrix->data)
               : STATUS_OK;
}

/* Reads and releases the held text, which ends with a line or with the file. */
static enum status read_lines(struct matrix_market *file, bool is_whole)
{
    struct parser *parser = &file->parser;

    if (file->has_header)
        parser->reader = rope_begin(file->text);
    else
        TRY(begin_entries(file, is_whole));
    if (!file->has_header)
        return STATUS_OK;
    while (find_word(parser, true)) {
        if (parser->done == parser->entries.count)
            return FAIL_ON_LINE(parser, STATUS_SHAPE_MISMATCH,
                                "goes on after the %" PRId64 " entries that its sizes call for",
                                parser->entries.count);
        TRY(parser->layout == ARRAY ? read_element(parser, file->input.bytes)
                                    : read_coordinate(parser));
        if (++parser->done % CHECK_EVERY == 0)
            TRY(deadline_check(parser->arena->deadline));
    }
    rope_release(file->text);
    return STATUS_OK;
}

enum status matrix_market_feed(struct matrix_market *file, const char *data, int64_t size)
{
    struct rope *text = file->text;
    const char *last = text->size >= file->batch ? memrchr(data, '\n', (size_t)size) : NULL;
    int64_t lines = last ? last + 1 - data : 0;

    file->received += size;
    if (lines > 0) {
        TRY(rope_append(text, data, lines, lines));
        TRY(read_lines(file, false));
    }
    return rope_append(text, data + lines, size - lines,
                       max_i64(size, min_i64(4 * text->size, file->batch)));
}

enum status matrix_market_finish(struct matrix_market *file, struct input *input)
{
    const struct parser *parser = &file->parser;
    const struct tensor *matrix = &parser->entries.matrix;

    TRY(read_lines(file, true));
    if (parser->done < parser->entries.count)
        return FAIL(STATUS_SHAPE_MISMATCH,
                    "the Matrix Market file is cut short: it has %" PRId64 " of its %" PRId64
                    " entries",
                    parser->done, parser->entries.count);
    *input = file->input;
    if (parser->layout == COORDINATE)
        return entries_compress(parser->arena, &parser->entries, input);
    return matrix->data
               ? rope_append(input->bytes, matrix->data, tensor_bytes(matrix), tensor_bytes(matrix))
               : STATUS_OK;
}

enum status matrix_market_check(const struct tensor *tensor)
{
    if (tensor->rank <= 2)
        return STATUS_OK;
    return FAIL(STATUS_NOT_ACCEPTABLE, "Matrix Market cannot hold shape %s; accept " MEDIA_NPY,
                tensor_shape_text(tensor).text);
}

int64_t matrix_market_bytes(const struct tensor *tensor)
{
    int numbers = 1 + dtype_is_complex(tensor->dtype) + 2 * tensor->sparse;

    return (tensor->sparse ? tensor->entries : tensor_count(tensor)) * numbers * NUMBER_TEXT_BYTES;
}

static void write_value(FILE *out, enum dtype dtype, struct rope_reader *reader)
{
    static const struct number_style style = {"nan", "inf", "-inf", " "};
    _Alignas(DTYPE_MAX_SIZE) char element[DTYPE_MAX_SIZE];

    rope_read(reader, element, dtype_size(dtype));
    number_write(out, dtype, element, &style);
    fputc('\n', out);
}

static enum status write_coordinates(const struct arena *arena, FILE *out,
                                     const struct tensor *tensor, const struct rope *bytes)
{
    struct csr_layout at = tensor_csr_layout(tensor);
    struct rope_reader values = rope_begin(bytes);
    struct rope_reader indices = rope_range(bytes, at.indices, at.starts - at.indices);
    struct rope_reader starts = rope_range(bytes, at.starts, at.end - at.starts);
    int64_t row = -1, row_end = 0, column;

    fprintf(out, " %" PRId64 "\n", tensor->entries);
    for (int64_t entry = 0; entry < tensor->entries; entry++) {
        if (entry % VALUES_BETWEEN_CHECKS == 0)
            TRY(deadline_check(arena->deadline));
        for (; row_end <= entry; row++)
            rope_read(&starts, &row_end, sizeof row_end);
        rope_read(&indices, &column, sizeof column);
        fprintf(out, "%" PRId64 " %" PRId64 " ", row, column + 1);
        write_value(out, tensor->dtype, &values);
    }
    return STATUS_OK;
}

enum status matrix_market_write(const struct arena *arena, FILE *out, const struct tensor *tensor,
                                const struct rope *bytes)
{
    struct rope_reader values = rope_begin(bytes);
    const char *field = dtype_is_computing(tensor->dtype) ? "real"
                        : tensor->dtype == DTYPE_UINT64   ? "unsigned-integer"
                                                          : "integer";

    fprintf(out, "%%%%MatrixMarket matrix %s %s general\n%" PRId64 " %" PRId64,
            tensor->sparse ? "coordinate" : "array",
            dtype_is_complex(tensor->dtype) ? "complex" : field,
            tensor->rank > 0 ? tensor->shape[0] : 1, tensor->rank > 1 ? tensor->shape[1] : 1);
    if (tensor->sparse)
        return write_coordinates(arena, out, tensor, bytes);
    fputc('\n', out);
    for (int64_t left = tensor_count(tensor); left > 0; left--) {
        if (left % VALUES_BETWEEN_CHECKS == 0)
            TRY(deadline_check(arena->deadline));
        write_value(out, tensor->dtype, &values);
    }
    return STATUS_OK;
}
