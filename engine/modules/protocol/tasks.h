/*
 * What the server and a worker process say to each other. The worker greets. Then the server sends
 * a task and its parts, each after its size, and the worker answers with an outcome, its log and
 * its data, one task at a time. Plain data, which both sides take from the same release.
 */
#pragma once

#include "core/backend/backend.h"

#define WORKER_GREETING "linalgd-worker " LINALGD_VERSION

enum {
    WORKER_SOCKET = 3,
    MAX_KERNEL_NAME = 1023,
    MAX_ARGUMENTS = 128,
    MAX_LINKED = 64, /* the modules that one links, directly or not */
    MAX_TASK_PARTS = MAX_LINKED + 2,
    MAX_LOG = 64 << 10,
};

struct greeting {
    char text[64];
};

/* Bytes with a size. Received ones are followed by a NUL. */
struct bytes {
    void *data;
    int64_t size;
};

enum task_kind {
    /* These need no device. */
    TASK_COMPILE, /* parts: a name, NUL-ended -DNAME=value options, source; data: an object */
    TASK_LINK,    /* parts: an object_label for each object, then each; data: an image */

    TASK_OPEN,
    TASK_MAP,  /* unmaps the present IPC buffer, and maps the task's unless that is empty */
    TASK_LOAD, /* part: an image; data, if it `describes`: its kernels */
    TASK_UNLOAD,
    TASK_LAUNCH, /* parts: the kernel's name, its arguments */
};

struct object_label {
    char name[132];
    bool is_ptx; /* if false, it is a cubin */
};

struct build_options {
    int capability;    /* such as 90 */
    int max_registers; /* 0 for no limit */
    bool fast_math;
};

struct task {
    enum task_kind kind;
    int part_count;
    struct build_options options;
    int ordinal;
    struct ipc_buffer ipc_buffer;
    uint64_t module; /* the server's number for it */
    bool describes;
    struct geometry geometry;
    bool high_priority;
};

struct outcome {
    struct error error;
    int64_t log_bytes, data_bytes;
    int64_t footprint; /* what a linked image takes of a device's memory */
};

struct kernel {
    char name[MAX_KERNEL_NAME + 1];
    int num_regs, shared_size_bytes, const_size_bytes, local_size_bytes;
    int max_threads_per_block, ptx_version, binary_version, cache_mode_ca;
    int best_block; /* the most threads in a block that give the best occupancy */
    int parameter_count;
    int parameter_bytes[MAX_ARGUMENTS]; /* of the first MAX_ARGUMENTS parameters */
};

struct kernel_argument {
    bool is_pointer;
    int64_t offset; /* in the IPC buffer */
    _Alignas(DTYPE_MAX_SIZE) uint8_t value[DTYPE_MAX_SIZE];
};
