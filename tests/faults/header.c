/* Reads Test-Fault when a request begins, and logs at its end whether the fault was reached. */
#include "tests/faults/faults.h"

#include "api/api.h"
#include "api/jobs/jobs.h"
#include "server/log.h"

#include <stdlib.h>
#include <string.h>

static _Thread_local bool is_refusing;
static _Thread_local const struct jobs *jobs;

static bool has_word(const char *text, const char *word, int64_t *number)
{
    size_t length = strcspn(text, " ");

    *number = strtoll(text + length, NULL, 10);
    return length == strlen(word) && strncmp(text, word, length) == 0;
}

static void arm(const char *fault)
{
    int64_t number;

    if (has_word(fault, "allocation", &number) || has_word(fault, "allocations", &number)) {
        is_refusing = true;
        allocations_refuse(number, has_word(fault, "allocation", &number) ? number : INT64_MAX);
    } else if (has_word(fault, "stall", &number) || has_word(fault, "stall-any", &number)) {
        device_fault_arm((struct device_fault){number, .anywhere = strchr(fault, '-')});
    } else if (has_word(fault, "trap", &number) || has_word(fault, "trap-any", &number)) {
        device_fault_arm((struct device_fault){.traps = true, .anywhere = strchr(fault, '-')});
    } else if (has_word(fault, "trap-now", &number)) {
        device_trap_now();
#ifdef LINALGD_CUDNN
    } else if (has_word(fault, "dnn-plan", &number) || has_word(fault, "dnn-run", &number)) {
        dnn_refuse(has_word(fault, "dnn-run", &number), number);
#endif
    } else if (!disk_fault_arm(fault)) {
        abort();
    }
}

static void end_faults(void)
{
    if (is_refusing)
        log_message("fault: %s", allocations_allow() ? "refused" : "not reached");
    is_refusing = false;
    device_fault_arm((struct device_fault){0});
    disk_fault_end();
}

WRAPPER(struct request *, request_begin, struct api *api, const struct request_head *head)
{
    const char *fault = head->header(head->watch.client, "Test-Fault", 0);

    jobs = api->jobs;
    if (fault)
        arm(fault);

    struct request *request = real_request_begin(api, head);

    if (!request)
        end_faults();
    return request;
}

WRAPPER(void, request_end, struct request *request, enum status ending,
        void (*log)(const struct request_record *record))
{
    real_request_end(request, ending, log);
    while (is_refusing && jobs->unfinished_count > 0) /* their allocations count as the request's */
        sched_yield();
    end_faults();
}
