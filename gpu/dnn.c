/*
 * Convolution by cuDNN. Only its implicit-product algorithms are used: FFT and Winograd round
 * differently, and spread one NaN over outputs that never read it.
 */
#include "core/util.h"
#include "gpu/internal.h"

#include <cudnn.h>
#include <stdlib.h>

/* cuDNN computes with 32-bit sizes. Within this, no product of them can overflow. */
enum { MAX_STEP = 1 << 12, MAX_KERNEL = 1 << 17, MAX_SIDE = 1 << 29 };

struct dnn {
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t x, y;
    cudnnFilterDescriptor_t w;
    cudnnConvolutionDescriptor_t conv;
};

static enum status dnn_status(cudnnStatus_t error, const char *what)
{
    if (error == CUDNN_STATUS_SUCCESS)
        return STATUS_OK;
    cudaGetLastError();
    return FAIL(STATUS_DEVICE_FAILURE, "%s: %s", what, cudnnGetErrorString(error));
}

static enum status refusal(cudnnStatus_t error)
{
    if (error == CUDNN_STATUS_SUCCESS)
        return STATUS_OK;
    return FAIL(STATUS_UNSUPPORTED, "cuDNN: %s", cudnnGetErrorString(error));
}

enum status dnn_open(struct gpu_context *gpu)
{
    struct dnn *dnn = calloc(1, sizeof *dnn);

    gpu->dnn = dnn;
    TRY(error_unless_allocated(dnn));
    TRY(dnn_status(cudnnCreate(&dnn->handle), "starting cuDNN"));
    TRY(dnn_status(cudnnCreateTensorDescriptor(&dnn->x), "starting cuDNN"));
    TRY(dnn_status(cudnnCreateTensorDescriptor(&dnn->y), "starting cuDNN"));
    TRY(dnn_status(cudnnCreateFilterDescriptor(&dnn->w), "starting cuDNN"));
    return dnn_status(cudnnCreateConvolutionDescriptor(&dnn->conv), "starting cuDNN");
}

void dnn_close(struct gpu_context *gpu)
{
    struct dnn *dnn = gpu->dnn;

    if (dnn && dnn->handle) {
        cudnnDestroyConvolutionDescriptor(dnn->conv);
        cudnnDestroyFilterDescriptor(dnn->w);
        cudnnDestroyTensorDescriptor(dnn->y);
        cudnnDestroyTensorDescriptor(dnn->x);
        cudnnDestroy(dnn->handle);
    }
    free(dnn);
}

int dnn_version(void)
{
    return (int)cudnnGetVersion();
}

static bool is_ordinary(const struct conv *conv)
{
    double padded = (double)(conv->batch * conv->channels);

    for (int i = 0; i < CONV_AXES; i++) {
        const struct conv_axis *axis = &conv->axis[i];

        if (max_i64(max_i64(axis->stride, axis->dilation), max_i64(axis->before, axis->after)) >
                MAX_STEP ||
            axis->kernel > MAX_KERNEL || axis->input == 0 || axis->input > MAX_SIDE)
            return false;
        padded *= (double)(axis->before + axis->input + axis->after);
    }
    return padded < INT32_MAX && tensor_count(&conv->w) < INT32_MAX &&
           tensor_count(&conv->y) < INT32_MAX;
}

/* cuDNN pads both ends alike, which is enough whenever that gives the same number of windows. */
static bool pads_alike(const struct conv_axis *axis)
{
    int64_t room = axis->input + 2 * axis->before - (axis->kernel - 1) * axis->dilation - 1;

    return room >= 0 && room / axis->stride + 1 == axis->output;
}

/* Moves the padding that only one end has into a scratch copy of x. */
static enum status even_out_padding(struct ctx *ctx, struct conv *conv)
{
    struct tensor original = conv->x;
    struct tensor interior = original;
    int64_t lead[MAX_RANK] = {0};
    int64_t offset = 0;

    for (int i = 2; i < original.rank; i++) {
        struct conv_axis *axis = &conv->axis[CONV_AXES - original.rank + i];
        int64_t shared = min_i64(axis->before, axis->after);

        if (pads_alike(axis))
            continue;
        lead[i] = axis->before - shared;
        axis->input += axis->before + axis->after - 2 * shared;
        axis->before = axis->after = shared;
        conv->x.shape[i] = axis->input;
    }
    if (tensor_count(&conv->x) == tensor_count(&original))
        return STATUS_OK;

    TRY(ctx_tensor(ctx, &conv->x, original.dtype, original.rank, conv->x.shape));
    TRY(ctx_zero(ctx, &conv->x));
    for (int i = 0; i < original.rank; i++) {
        interior.stride[i] = conv->x.stride[i];
        offset += lead[i] * conv->x.stride[i];
    }
    interior.data = tensor_at(&conv->x, offset);
    return ctx_copy(ctx, &interior, &original, false);
}

static cudnnMathType_t math_type(const struct conv *conv)
{
    /* Tensor cores fill their tiles with several groups, and a NaN in one reaches the others. */
    if (conv->groups > 1)
        return CUDNN_FMA_MATH;
    if (dtype_is_half(conv->x.dtype))
        return CUDNN_TENSOR_OP_MATH;
    /* The default permits TF32. */
    return conv->tf32 && conv->x.dtype == DTYPE_FLOAT32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
}

static enum status describe(const struct dnn *dnn, const struct conv *conv)
{
    static const cudnnDataType_t types[DTYPE_COUNT] = {
        [DTYPE_FLOAT16] = CUDNN_DATA_HALF,
        [DTYPE_BFLOAT16] = CUDNN_DATA_BFLOAT16,
        [DTYPE_FLOAT32] = CUDNN_DATA_FLOAT,
        [DTYPE_FLOAT64] = CUDNN_DATA_DOUBLE,
    };
    cudnnDataType_t type = types[conv->x.dtype];
    int axes = conv->x.rank == 5 ? 3 : 2; /* cuDNN has no 1-D */
    int x[2 + CONV_AXES] = {(int)conv->batch, (int)conv->channels};
    int w[2 + CONV_AXES] = {(int)conv->filters, (int)(conv->channels / conv->groups)};
    int y[2 + CONV_AXES] = {(int)conv->batch, (int)conv->filters};
    int padding[CONV_AXES], stride[CONV_AXES], dilation[CONV_AXES];

    for (int i = 0; i < axes; i++) {
        const struct conv_axis *axis = &conv->axis[CONV_AXES - axes + i];

        x[2 + i] = (int)axis->input;
        w[2 + i] = (int)axis->kernel;
        y[2 + i] = (int)axis->output;
        padding[i] = (int)axis->before;
        stride[i] = (int)axis->stride;
        dilation[i] = (int)axis->dilation;
    }
    TRY(refusal(cudnnSetTensorNdDescriptorEx(dnn->x, CUDNN_TENSOR_NCHW, type, 2 + axes, x)));
    TRY(refusal(cudnnSetTensorNdDescriptorEx(dnn->y, CUDNN_TENSOR_NCHW, type, 2 + axes, y)));
    TRY(refusal(cudnnSetFilterNdDescriptor(dnn->w, type, CUDNN_TENSOR_NCHW, 2 + axes, w)));
    TRY(refusal(cudnnSetConvolutionNdDescriptor(dnn->conv, axes, padding, stride, dilation,
                                                CUDNN_CROSS_CORRELATION,
                                                types[dtype_widened(conv->x.dtype)])));
    TRY(refusal(cudnnSetConvolutionGroupCount(dnn->conv, (int)conv->groups)));
    return refusal(cudnnSetConvolutionMathType(dnn->conv, math_type(conv)));
}

static enum status forward(struct ctx *ctx, const struct conv *conv,
                           cudnnConvolutionFwdAlgo_t algorithm)
{
    const struct dnn *dnn = gpu_of(ctx)->dnn;
    static const float narrow[2] = {0, 1};
    static const double wide[2] = {0, 1};
    bool is_wide = conv->x.dtype == DTYPE_FLOAT64;
    const void *alpha = is_wide ? (const void *)&wide[1] : &narrow[1];
    const void *beta = is_wide ? (const void *)&wide[conv->accumulate] : &narrow[conv->accumulate];
    size_t bytes;
    void *workspace;

    TRY(refusal(cudnnGetConvolutionForwardWorkspaceSize(dnn->handle, dnn->x, dnn->w, dnn->conv,
                                                        dnn->y, algorithm, &bytes)));
    TRY(ctx_scratch(ctx, (int64_t)bytes, &workspace));

    cudnnStatus_t error =
        cudnnConvolutionForward(dnn->handle, alpha, dnn->x, conv->x.data, dnn->w, conv->w.data,
                                dnn->conv, algorithm, workspace, bytes, beta, dnn->y, conv->y.data);

    if (CUDNN_STATUS_CATEGORY(error) == CUDNN_STATUS_NOT_SUPPORTED ||
        CUDNN_STATUS_CATEGORY(error) == CUDNN_STATUS_BAD_PARAM)
        return refusal(error);
    return dnn_status(error, "conv");
}

enum status dnn_conv(struct ctx *ctx, const struct conv *conv)
{
    struct gpu_context *gpu = gpu_of(ctx);
    struct conv even = *conv;

    if (!is_ordinary(conv))
        return FAIL(STATUS_UNSUPPORTED, "the convolution is past cuDNN's sizes");
    TRY(dnn_status(cudnnSetStream(gpu->dnn->handle, gpu->launch.stream), "choosing a stream"));
    TRY(even_out_padding(ctx, &even));
    TRY(describe(gpu->dnn, &even));

    enum status status = forward(ctx, &even, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM);

    if (!dnn_declined(status))
        return status;
    return forward(ctx, &even, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM);
}
