#include "gpu/internal.h"

static enum status library_full(const char *what)
{
    cudaGetLastError();
    return FAIL(STATUS_DEVICE_FULL, "%s ran out of device memory", what);
}

enum status cuda_status(cudaError_t error, const char *what)
{
    if (error == cudaSuccess)
        return STATUS_OK;
    if (error == cudaErrorMemoryAllocation)
        return library_full(what);
    cudaGetLastError(); /* or the thread's next launch would report it again */
    return FAIL(STATUS_DEVICE_FAILURE, "%s: %s", what, cudaGetErrorString(error));
}

enum status blas_status(cublasStatus_t error, const char *what)
{
    if (error == CUBLAS_STATUS_SUCCESS)
        return STATUS_OK;
    if (error == CUBLAS_STATUS_ALLOC_FAILED)
        return library_full(what);
    cudaGetLastError();
    return FAIL(STATUS_DEVICE_FAILURE, "%s: %s", what, cublasGetStatusString(error));
}

enum status solver_status(cusolverStatus_t error, const char *what)
{
    if (error == CUSOLVER_STATUS_SUCCESS)
        return STATUS_OK;
    if (error == CUSOLVER_STATUS_ALLOC_FAILED)
        return library_full(what);
    cudaGetLastError();
    return FAIL(STATUS_DEVICE_FAILURE, "%s: cuSOLVER status %d", what, (int)error);
}
