/* Reads and writes NumPy's .npy, versions 1 to 3. It keeps no state. See files.h for reading. */
#pragma once

#include "formats/context.h"

enum status npy_preview(struct arena *arena, const struct rope *start, int64_t size,
                        struct file_needs *needs);

/* Little-endian data is not copied: the input then points into `file`. */
enum status npy_read(struct arena *arena, struct rope *file, struct input *input);

/* Reads a file that holds one short string of ASCII. Returns false for any other. */
bool npy_read_word(const struct rope *file, char *word, size_t size);

/* Fails with STATUS_NOT_ACCEPTABLE if the format cannot hold the tensor. */
enum status npy_check(const struct tensor *tensor);

struct npy_header {
    char bytes[sizeof(struct shape_text) + 192];
    int64_t size;
};

/* The tensor's bytes, packed in `order`, complete the file. */
struct npy_header npy_header(const struct tensor *tensor, enum order order);

/* The word's own bytes complete the file. */
struct npy_header npy_word_header(const char *word);
