#include "formats/stream/identify.h"

#include "core/util.h"
#include "formats/number.h"

#include <string.h>

#define BLANKS " \t\r\n"
#define MAGIC(text) text, sizeof(text) - 1
#define SAVE_AS "save the array as .npy, CSV or Matrix Market"

enum { TAR_MAGIC_AT = 257 };

const char *const format_names[] = {
    [FORMAT_NPY] = "an .npy file",
    [FORMAT_MATRIX_MARKET] = "a Matrix Market file",
    [FORMAT_TABLE] = "a table",
    [FORMAT_ARCHIVE] = "an archive",
    [FORMAT_SAFETENSORS] = "a safetensors file",
};

static const struct {
    const char *magic;
    int64_t size;
    enum file_format format;
    const char *refusal;
} magics[] = {
    {MAGIC("\x1f\x8b"), .format = FORMAT_GZIP},
    {MAGIC("\x93"), .format = FORMAT_NPY},
    {MAGIC("PK\3\4"), .format = FORMAT_ARCHIVE},
    {MAGIC("PK\5\6"), .refusal = "an empty .npz or other zip archive"},
    {MAGIC("\xff\xfe"), .format = FORMAT_UTF16},
    {MAGIC("\xfe\xff"), .format = FORMAT_UTF16},
    {MAGIC("BZh"), .refusal = "a bzip2 file; unpack it first, or use gzip"},
    {MAGIC("\3757zXZ"), .refusal = "an xz file; unpack it first, or use gzip"},
    {MAGIC("\x28\xb5\x2f\xfd"), .refusal = "a zstd file; unpack it first, or use gzip"},
    {MAGIC("\x89HDF"), .refusal = "an HDF5 file; " SAVE_AS},
    {MAGIC("MATLAB 5.0 MAT"), .refusal = "a MATLAB file; " SAVE_AS},
    {MAGIC("MATLAB 7.3 MAT"), .refusal = "a MATLAB file; " SAVE_AS},
    {MAGIC("PAR1\x15"), .refusal = "a Parquet file; " SAVE_AS},
    {MAGIC("ARROW1\0"), .refusal = "an Arrow or Feather file; " SAVE_AS},
    {MAGIC("X\n\0\0\0"), .refusal = "an R object; write it with write.csv"},
    {MAGIC("RDX2\n"), .refusal = "an R workspace; write the matrix with write.csv"},
    {MAGIC("RDX3\n"), .refusal = "an R workspace; write the matrix with write.csv"},
    {MAGIC("\xd0\xcf\x11\xe0"), .refusal = "an Excel workbook or the like; save the sheet as CSV"},
};

static bool begins(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Protocols 2 to 5 begin with their number, and older ones with a function's name. */
static bool is_pickle(const char *bytes)
{
    return (bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5 && bytes[2]) ||
           begins(bytes, "cnumpy") || begins(bytes, "ccopy_reg\n") || begins(bytes, "(dp0\n") ||
           begins(bytes, "(lp0\n");
}

static enum status identify_magic(const struct file_head *head, enum file_format *format)
{
    const char *bytes = head->bytes;

    /* This comes first, since the low bytes of its header's length may spell any other magic. */
    if (head->size > 8 && memcmp(bytes + 4, "\0\0\0\0{", 5) == 0) {
        *format = FORMAT_SAFETENSORS;
        return STATUS_OK;
    }
    if (is_pickle(bytes))
        return FAIL(STATUS_UNSUPPORTED_MEDIA_TYPE,
                    "this is a Python pickle, which is never read; write arrays with numpy.save, "
                    "and weights as safetensors");
    for (int i = 0; i < COUNT_OF(magics); i++) {
        if (head->size < magics[i].size ||
            memcmp(bytes, magics[i].magic, (size_t)magics[i].size) != 0)
            continue;
        if (magics[i].refusal)
            return FAIL(STATUS_UNSUPPORTED_MEDIA_TYPE, "this is %s", magics[i].refusal);
        *format = magics[i].format;
    }
    /* Windows-1252 has that byte too, as a quotation mark. */
    if (*format == FORMAT_NPY && memcmp(bytes, "\x93NUMPY", (size_t)min_i64(head->size, 6)) != 0)
        *format = FORMAT_UNDECIDED;
    return STATUS_OK;
}

/* Returns whether a list's first item could be JSON's, unlike that of the header [m],[s]. */
static bool opens_json_list(const char *text)
{
    text += strspn(text, "[" BLANKS);
    return !*text || strchr("0123456789-\"]{", *text) || begins(text, "true") ||
           begins(text, "false") || begins(text, "null");
}

/* Returns the end of the quoted string or the bare word that begins the text. */
static const char *token_end(const char *text)
{
    if (*text != '"')
        return text + strcspn(text, ",;" BLANKS);
    for (text++; *text && *text != '"'; text++)
        text += text[0] == '\\' && text[1];
    return text + (*text == '"');
}

/* Returns whether what follows comments could be the sizes of a Matrix Market file. */
static bool may_be_matrix_market(const char *text)
{
    while (*text == '%') {
        text += strcspn(text, "\r\n");
        text += strspn(text, BLANKS);
    }
    return strspn(text, "0123456789 \t") == strcspn(text, "\r\n");
}

static enum file_format identify_text(const struct file_head *head, const char *text)
{
    bool is_declared = media_is_table(head->declared);
    const char *end = token_end(text);

    if (*text == '%' && strcasestr(text, "MatrixMarket"))
        return FORMAT_MATRIX_MARKET;
    if ((int64_t)strlen(head->bytes) < head->size)
        return is_declared ? FORMAT_TABLE : FORMAT_JSON;
    if (*text == '%' && !is_declared &&
        (head->declared == MEDIA_FORM_MATRIX_MARKET || may_be_matrix_market(text)))
        return FORMAT_MATRIX_MARKET;
    if (*text == '[')
        return opens_json_list(text) ? FORMAT_JSON : FORMAT_TABLE;
    if (end[strspn(end, BLANKS)])
        return is_declared || !head->is_whole || strpbrk(text, "0123456789,;\t") ||
                       strpbrk(end + strspn(end, BLANKS), "\r\n")
                   ? FORMAT_TABLE
                   : FORMAT_JSON;

    bool is_json = *text == '"' || begins(text, "true") || begins(text, "false") ||
                   (end > text && number_json_end(text, end) == end);

    return is_declared && !(is_json && head->is_whole) ? FORMAT_TABLE : FORMAT_JSON;
}

enum status file_identify(const struct file_head *head, enum file_format *format)
{
    const char *text = head->bytes + (begins(head->bytes, "\xef\xbb\xbf") ? 3 : 0);

    *format = FORMAT_UNDECIDED;
    text += strspn(text, BLANKS);
    if (begins(head->bytes, "{\"") && (int64_t)strlen(head->bytes) == head->size) {
        *format = FORMAT_JSON; /* nearly every request ends here */
        return STATUS_OK;
    }
    TRY(identify_magic(head, format));
    if (*format != FORMAT_UNDECIDED)
        return STATUS_OK;
    if (*text == '{' || (*text == '[' && !media_is_table(head->declared)))
        *format = FORMAT_JSON;
    else if (head->size == FILE_HEAD_BYTES && begins(head->bytes + TAR_MAGIC_AT, "ustar"))
        *format = FORMAT_ARCHIVE;
    else if (head->size == FILE_HEAD_BYTES || head->is_whole)
        *format = identify_text(head, text);
    return STATUS_OK;
}
