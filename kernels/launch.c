/*
 * Launches kernels through the driver. The runtime's own launch looks its kernel up under an
 * exclusive lock, on which a dozen threads with small requests spend a third of their time.
 */
#include "kernels/kernels.h"

#include <cudaTypedefs.h>
#include <pthread.h>

enum { KNOWN_KERNELS = 61, DRIVER_VERSION = 12000 };

static PFN_cuLaunchKernel_v4000 launch_by_driver;

static void find_launcher(void)
{
    cudaGetDriverEntryPointByVersion("cuLaunchKernel", (void **)&launch_by_driver, DRIVER_VERSION,
                                     cudaEnableDefault, NULL);
}

cudaError_t kernel_launch(const struct launch *launch, const void *kernel, dim3 blocks, int threads,
                          size_t shared_bytes, void **arguments)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    /* A handle is good for every device. */
    static _Thread_local struct known {
        const void *kernel;
        cudaKernel_t handle;
    } known[KNOWN_KERNELS];
    struct known *own = &known[(uintptr_t)kernel % KNOWN_KERNELS];
    cudaError_t error = cudaGetLastError(); /* of a call that left its check to this launch */

    pthread_once(&once, find_launcher);
    if (error == cudaSuccess && own->kernel != kernel) {
        error = launch_by_driver ? cudaGetKernel(&own->handle, kernel) : cudaErrorNotSupported;
        own->kernel = error == cudaSuccess ? kernel : NULL;
    }
    if (error != cudaSuccess)
        return error;
    /* The driver's codes are the runtime's. */
    return (cudaError_t)launch_by_driver((CUfunction)own->handle, blocks.x, blocks.y, blocks.z,
                                         (unsigned)threads, 1, 1, (unsigned)shared_bytes,
                                         launch->stream, arguments, NULL);
}
