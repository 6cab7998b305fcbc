/*
 * The libFuzzer targets, which are one binary: LINALGD_FUZZ_TARGET names the one to run. Each
 * aborts when a property fails, and otherwise relies on the sanitizers. One thread.
 */
#pragma once

#include "api/api.h"

#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition);                \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* This service is ready, runs on the CPU backend, and has small limits. */
extern struct api fuzzed;

/* `data` is followed by a NUL. */
void fuzz_base64(const char *data, int64_t size);
void fuzz_json(const char *data, int64_t size);
void fuzz_frame(const char *data, int64_t size);
void fuzz_npy(const char *data, int64_t size);
void fuzz_matrix_market(const char *data, int64_t size);
void fuzz_table(const char *data, int64_t size);
void fuzz_gzip(const char *data, int64_t size);
void fuzz_archive(const char *data, int64_t size);
void fuzz_lists(const char *data, int64_t size);
void fuzz_multipart(const char *data, int64_t size);
void fuzz_saved(const char *data, int64_t size);
void fuzz_slice(const char *data, int64_t size);
void fuzz_headers(const char *data, int64_t size);
void fuzz_conditions(const char *data, int64_t size);
