/* The CUDA backend's device functions. backend.h has their contracts and rules for threads. */
#pragma once

#include "gpu/runtime/native.h"

/* devices.c */
enum status gpu_open(int *device_count);
enum status gpu_describe(int ordinal, struct device_info *info);
enum status gpu_platform(int ordinal, struct platform *platform);
int gpu_versions(struct version versions[MAX_VERSIONS]);
int64_t gpu_free_bytes(int ordinal);
bool gpu_are_peers(int ordinal, int other);
enum status gpu_bind_thread(int ordinal);
enum status gpu_read(int ordinal, void *host, const void *device, int64_t bytes);
extern const struct memory_source gpu_device_memory, gpu_pinned_memory;
extern const struct ipc_source gpu_shared_memory;

/* sensors.c */
struct device_sensors gpu_sense(int ordinal);

/* context.c */
enum status gpu_context_open(struct ctx *ctx, int ordinal);
void gpu_context_close(struct ctx *ctx);
enum status gpu_begin(struct ctx *ctx, bool high_priority);
enum status gpu_mark(struct ctx *ctx, enum mark mark);
double gpu_seconds_to(struct ctx *ctx, enum mark mark);

/* order.c */
enum status gpu_sort(struct ctx *ctx, const struct sort *sort);
enum status gpu_topk(struct ctx *ctx, const struct sort *topk);

/* graph.c */
extern const struct graphs gpu_graphs;
