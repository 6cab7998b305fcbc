/*
 * linalgd_faulty is the server's own code, linked with wrappers that break it as a request's
 * Test-Fault header asks:
 *
 *   allocation N   the Nth allocation of the request, or of its job, fails
 *   allocations N  that and all its later ones fail
 *   disk N         the request's Nth system call on the data directory fails with an I/O error
 *   disk-late N    that call takes effect, and then reports the error
 *   disk-full N    that and all its later ones fail for lack of space
 *   crash N        the process is killed just before that call
 *   stall N        its first element-wise step keeps the device busy for N ms, at most 10 s
 *   trap           that step faults the device
 *   stall-any N    like stall, but the step may be on a light context; otherwise it is queued
 *   trap-any       the same for trap
 *   trap-now       the device faults at once, outside any job
 *   dnn-plan N     cuDNN finds no device memory the next N times that it plans
 *   dnn-run N      the same when it runs
 *
 * The variable TEST_DISK_FAULT gives the calls of the server's start one of the four disk faults.
 *
 * A GPU really stalls and faults. The CPU backend sleeps, and reports errors as a GPU would.
 * It has graphs, by graphs.c. With --allow-modules it also poses as a GPU, whose worker is the one
 * of host_runner.c.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Declares the linker's names for a function and its wrapper, and begins the wrapper's body. */
#define WRAPPER(type, name, ...)                                                                   \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                        \
    type wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                        \
    type wrap_##name(__VA_ARGS__)

void allocations_refuse(int64_t first, int64_t last);

/* Stops refusing allocations, and returns whether any was refused. */
bool allocations_allow(void);

/* If the text names a disk fault, arms it for this thread's calls and returns true. */
bool disk_fault_arm(const char *fault);

/* Ends this thread's fault, if it has one, and logs the calls that it made meanwhile. */
void disk_fault_end(void);

struct device_fault {
    int64_t stall_ms;
    bool traps;
    bool anywhere; /* also on a light context */
};

/* Arms a fault for the next job that this thread makes. */
void device_fault_arm(struct device_fault fault);
void device_trap_now(void);

extern const struct graphs recorded_graphs;

/* This exists only in a build with cuDNN. */
void dnn_refuse(bool running, int64_t count);
