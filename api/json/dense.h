/*
 * Reads a dense tensor from JSON: nested lists, base64, or a range of a frame's or a blob's
 * bytes. The scanner's arena holds the tensor's bytes. One thread at a time may use a source.
 */
#pragma once

#include "api/json/scan.h"
#include "engine/store/blobs.h"
#include "formats/frame.h"

extern const char *const order_names[];

/* These hold the bytes that a body's JSON tree refers to. */
struct tensor_source {
    struct scanner scanner;
    struct frame frame;
    struct blobs *blobs;
    struct scope scope;
    bool keeps_bytes;      /* the tree is to be written out, so reading frees none of its data */
    bool has_binary_input; /* some tensor that was read was not given as lists */
};

/* This is what a tensor's JSON object declares, and what reading its data then finds. */
struct tensor_header {
    bool has_dtype, has_shape;
    struct tensor tensor;
    enum order order;
    enum reading reading; /* untyped lists of integers become int64 or uint64 */
    struct literal literal;
    struct rope *bytes;
    int64_t offset;
};

/* Reads the members "dtype", "shape" and "order", where they are present. */
enum status tensor_read_header(json_t *object, struct tensor_header *header);

/* Gives `tensor` the shape in `json`, and keeps its dtype. */
enum status tensor_read_shape(json_t *json, struct tensor *tensor);

/* Decodes a JSON string of base64 into a rope. */
enum status tensor_read_bytes(struct tensor_source *source, json_t *data, struct rope **bytes);

/* `dtype`, unless NULL, is the type of untyped lists, and must be the type of any other form. */
enum status tensor_read_dense(struct tensor_source *source, json_t *json, json_t *dtype,
                              enum reading reading, struct input *input);
