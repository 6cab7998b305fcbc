/*
 * What the CUDA backend's files share: the native context, the translation of vendor codes, and
 * the functions that fill the backend's table, whose contracts are in backend.h.
 */
#pragma once

#include "core/ctx.h"
#include "kernels/kernels.h"

#include <cublas_v2.h>
#include <cusolverDn.h>

struct gpu_context {
    int ordinal;
    cudaStream_t streams[2]; /* normal and high priority */
    struct launch launch;    /* holds the one that the job uses */
    cudaEvent_t marks[MARK_COUNT];
    cudaEvent_t idle; /* waited on asleep */
    cublasHandle_t blas;
    void *blas_workspace;
    cusolverDnHandle_t solver;
    cusolverDnParams_t solver_params;
    struct dnn *dnn;
    int64_t *index, *pinned_index; /* where `find` answers */
};

static inline struct gpu_context *gpu_of(const struct ctx *ctx)
{
    return ctx->native;
}

/* errors.c: `what` names the call in the message. */
enum status cuda_status(cudaError_t error, const char *what);
enum status blas_status(cublasStatus_t error, const char *what);
enum status solver_status(cusolverStatus_t error, const char *what);

/* devices.c */
enum status gpu_open(int *device_count);
enum status gpu_describe(int ordinal, struct device_info *info);
int gpu_versions(struct version versions[MAX_VERSIONS]);
int64_t gpu_free_bytes(int ordinal);
bool gpu_are_peers(int ordinal, int other);
enum status gpu_bind_thread(int ordinal);
enum status gpu_read(int ordinal, void *host, const void *device, int64_t bytes);
extern const struct memory_source gpu_device_memory, gpu_pinned_memory;

/* sensors.c */
struct device_sensors gpu_sense(int ordinal);

/* context.c */
enum status gpu_context_open(struct ctx *ctx, int ordinal);
void gpu_context_close(struct ctx *ctx);
enum status gpu_begin(struct ctx *ctx, bool high_priority);
enum status gpu_sync(struct ctx *ctx);
enum status gpu_mark(struct ctx *ctx, enum mark mark);
double gpu_seconds_to(struct ctx *ctx, enum mark mark);

/* blas.c */
cudaDataType gpu_data_type(enum dtype dtype);
/* A scratch array with the address of each matrix of a stack. */
enum status gpu_matrix_pointers(struct ctx *ctx, const struct tensor *stack, void **pointers);
enum status gpu_gemm(struct ctx *ctx, const struct gemm *gemm);
enum status gpu_trsm(struct ctx *ctx, const struct tensor *a, struct triangle triangle,
                     const struct tensor *x);

/* solver.c */
/* Whether a stack suits the batched routines better than a call for each matrix. */
bool gpu_prefers_batched(const struct tensor *stack);
enum status gpu_getrf(struct ctx *ctx, const struct tensor *a, const struct tensor *perm);
enum status gpu_potrf(struct ctx *ctx, const struct tensor *a, const struct tensor *info);

/* dnn.c, or dnn_absent.c in a build without cuDNN */
enum status dnn_open(struct gpu_context *gpu);
void dnn_close(struct gpu_context *gpu);
int dnn_version(void); /* major·10000 + minor·100 + patch; 0 if absent */
/* STATUS_UNSUPPORTED, with y untouched, for a convolution that cuDNN does not take. */
enum status dnn_conv(struct ctx *ctx, const struct conv *conv);

/* Whether that is what happened, or there was no room for the workspace. */
static inline bool dnn_declined(enum status status)
{
    return status == STATUS_UNSUPPORTED || status == STATUS_DEVICE_FULL ||
           status == STATUS_OUT_OF_MEMORY;
}
