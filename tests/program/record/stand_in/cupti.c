// Stands in for libcupti. As the real one, it has a thread of its own, gives a kernel its times only at a flush
// after the kernel's end, and keeps a buffer back until all of its records are complete.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "stand_in.h"

#define RECORD_BYTES 216

static const char *const functions[FUNCTION_COUNT] = {
    [LAUNCH_KERNEL] = "cuLaunchKernel",         [GRAPH_LAUNCH] = "cuGraphLaunch",
    [MEMCPY] = "cuMemcpyHtoD_v2",               [SYNCHRONIZE] = "cuCtxSynchronize",
    [MEM_ALLOC] = "cuMemAlloc_v2",              [BEGIN_CAPTURE] = "cuStreamBeginCapture_v2",
    [END_CAPTURE] = "cuStreamEndCapture",
};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, delivering = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(cupti_callback *) callback;
static atomic_bool callbacks_on[4][FUNCTION_COUNT], kinds_on[32];
static lend_callback *lend;
static return_callback *take_back;
static struct buffer {
    uint8_t *bytes;
    size_t size, used;
    uint64_t complete_at;
    struct buffer *next;
} *newest;

static void hold(void) { pthread_mutex_lock(&lock); }
static void release(void) { pthread_mutex_unlock(&lock); }
// A child that is forked while the delivering thread has the lock would wait for it for good.
__attribute__((constructor)) static void guard_forks(void) { pthread_atfork(hold, release, release); }

uint64_t stand_in_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void deliver(bool forced, bool only_full) {
    pthread_mutex_lock(&delivering);
    pthread_mutex_lock(&lock);
    struct buffer *done = NULL;
    for (struct buffer **link = only_full && newest ? &newest->next : &newest, *buffer; (buffer = *link);) {
        if (forced || buffer->complete_at <= stand_in_now()) {
            *link = buffer->next, buffer->next = done, done = buffer;
        } else {
            link = &buffer->next;
        }
    }
    return_callback *receiver = take_back;
    pthread_mutex_unlock(&lock);
    for (struct buffer *next; done; free(done), done = next) {
        for (size_t at = 0; at < done->used; at += RECORD_BYTES) {
            struct kernel_activity *record = (void *)(done->bytes + at);
            if (record->end > stand_in_now()) record->start = record->end = 0;
        }
        next = done->next;
        receiver(NULL, 0, done->bytes, done->size, done->used);
    }
    pthread_mutex_unlock(&delivering);
}

static void *deliver_full_buffers(void *unused) {
    for (;; usleep(5000)) deliver(false, true);
    return NULL;
}

void stand_in_record(const void *record, size_t size) {
    const struct kernel_activity *common = record;
    if (!kinds_on[common->kind]) return;
    pthread_mutex_lock(&lock);
    if (!newest || newest->used + RECORD_BYTES > newest->size) {
        struct buffer *buffer = calloc(1, sizeof *buffer);
        size_t most_records;
        lend(&buffer->bytes, &buffer->size, &most_records);
        buffer->next = newest, newest = buffer;
    }
    memcpy(newest->bytes + newest->used, record, size);
    newest->used += RECORD_BYTES;
    if (common->end > newest->complete_at) newest->complete_at = common->end;
    pthread_mutex_unlock(&lock);
}

void stand_in_notify(int domain, uint32_t id, void *data) {
    cupti_callback *subscriber = callback;
    if (domain == DOMAIN_DRIVER) ((struct api_call *)data)->function = functions[id];
    if (subscriber && callbacks_on[domain][id]) subscriber(NULL, domain, id, data);
}

int cuptiSubscribe(void **subscriber, cupti_callback *function, void *user) {
    if (callback || getenv("STAND_IN_PROFILER")) return 39;
    callback = function, *subscriber = &lock;
    return 0;
}

int cuptiActivityRegisterCallbacks(lend_callback *lender, return_callback *receiver) {
    pthread_mutex_lock(&lock);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (!lend && !pthread_create(&thread, NULL, deliver_full_buffers, NULL)) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    lend = lender, take_back = receiver;
    pthread_mutex_unlock(&lock);
    return 0;
}

int cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, uint8_t **record) {
    *record = *record ? *record + RECORD_BYTES : buffer;
    return *record < buffer + used ? 0 : 12;
}

int cuptiActivityFlushAll(uint32_t forced) {
    while (forced && getenv("STAND_IN_STUCK")) sleep(1);
    deliver(forced, false);
    return 0;
}

int cuptiGetResultString(int status, const char **name) {
    *name = status == 39 ? "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED" : "CUPTI_ERROR_UNKNOWN";
    return 0;
}

int cuptiUnsubscribe(void *subscriber) { return callback = NULL, 0; }
int cuptiEnableCallback(uint32_t on, void *subscriber, int domain, uint32_t id) { return callbacks_on[domain][id] = on, 0; }
int cuptiGetCallbackName(int domain, uint32_t id, const char **name) { return !(id < FUNCTION_COUNT && (*name = functions[id])); }
int cuptiGetVersion(uint32_t *version) { return *version = 130001, 0; }
int cuptiGetGraphNodeId(void *node, uint64_t *id) { return *id = (uintptr_t)node, 0; }
int cuptiSetThreadIdType(int type) { return 0; }
int cuptiActivityRegisterTimestampCallback(uint64_t (*clock)(void)) { return 0; }
int cuptiActivityEnable(int kind) { return getenv("STAND_IN_BROKEN") ? 999 : (kinds_on[kind] = true, 0); }
int cuptiActivityDisable(int kind) { return kinds_on[kind] = false, 0; }
int cuptiActivityGetNumDroppedRecords(void *context, uint32_t stream, size_t *dropped) { return *dropped = 0, 0; }
