#include "tests/faults/kernels.h"

static __global__ void stall(int64_t milliseconds)
{
    int64_t began, now;

    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(began));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now >= began && now - began < milliseconds * 1000000);
}

static __global__ void trap()
{
    __trap();
}

void kernel_stall(cudaStream_t stream, int64_t milliseconds)
{
    stall<<<1, 1, 0, stream>>>(milliseconds);
}

void kernel_trap(cudaStream_t stream)
{
    trap<<<1, 1, 0, stream>>>();
}
