// CUPTI's records of what ran on the GPU. It fills buffers that we lend it, and returns them on a thread of its own.
#include "recorder.h"

#include <stdlib.h>
#include <string.h>

#define BUFFER_BYTES ((size_t)256 << 10)

atomic_uint_least64_t kernel_count, kernel_ns;
static const int gpu_kinds[] = {KIND_KERNEL, KIND_MEMCPY, KIND_MEMSET, KIND_PEER_MEMCPY};
static bool registered;
static atomic_long lent, returned;
// Fresh memory would cost the launching thread a page fault for every few records.
static _Atomic(uint8_t *) spares[8];

static void lend(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = NULL;
    for (size_t index = 0; index < COUNT(spares) && !*buffer; index++) *buffer = atomic_exchange(&spares[index], NULL);
    if (!*buffer) *buffer = malloc(BUFFER_BYTES);
    lent += *buffer != NULL;
    *size = *buffer ? BUFFER_BYTES : 0;
    *most_records = 0;
}

static void keep_kernel(const struct kernel_activity *from) {
    struct kernel kernel = {
        from->start, from->end, append_text(from->name), from->graph_node,
        from->device, from->stream, from->correlation, from->registers,
        .shared = from->static_shared + from->dynamic_shared,
    };
    memcpy(kernel.grid, from->grid, sizeof kernel.grid);
    memcpy(kernel.block, from->block, sizeof kernel.block);
    append(KERNELS, &kernel, sizeof kernel);
    kernel_count++;
    if (from->start && from->start < from->end) kernel_ns += from->end - from->start;
}

static void keep_copy(const struct copy_activity *from) {
    bool is_memset = from->kind == KIND_MEMSET;
    struct copy copy = {
        from->start, from->end, from->bytes, from->device, from->stream,
        from->kind == KIND_PEER_MEMCPY ? from->peer_correlation : from->correlation,
        from->direction, is_memset,
        .pageable = !is_memset && (from->source == MEMORY_PAGEABLE || from->destination == MEMORY_PAGEABLE),
    };
    append(COPIES, &copy, sizeof copy);
}

static void keep_launch(const struct api_activity *from) {
    const char *name = "";
    cupti.GetCallbackName(from->kind == KIND_DRIVER ? DOMAIN_DRIVER : DOMAIN_RUNTIME, from->callback, &name);
    struct call call = {from->start, from->end, 0, LAUNCH, from->thread, from->correlation, 0};
    if (name && strstr(name, "Launch")) append(CALLS, &call, sizeof call);
}

static void take_back(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    // Another profiler's, which it lent before we took its place.
    if (size != BUFFER_BYTES) return;
    for (void *record = NULL; alive && !cupti.ActivityGetNextRecord(buffer, used, &record);) {
        uint32_t kind = *(const uint32_t *)record;
        if (kind == KIND_KERNEL) keep_kernel(record);
        if (kind == KIND_MEMCPY || kind == KIND_MEMSET || kind == KIND_PEER_MEMCPY) keep_copy(record);
        if (kind == KIND_DRIVER || kind == KIND_RUNTIME) keep_launch(record);
    }
    returned++;
    for (size_t index = 0; index < COUNT(spares) && buffer; index++) buffer = atomic_exchange(&spares[index], buffer);
    free(buffer);
}

// Without callbacks, CUPTI's costlier records of the API calls tell which thread launched a kernel, and when.
bool switch_activity(bool on, bool with_api_records) {
    if (on && !registered) {
        // PyTorch's profiler leaves CUPTI counting processor cycles.
        cupti.ActivityRegisterTimestampCallback(now);
        if (with_api_records) cupti.SetThreadIdType(SYSTEM_THREAD_IDS);
        if (!succeeded(cupti.ActivityRegisterCallbacks(lend, take_back))) return false;
        registered = true;
    }
    int (*change)(int) = on ? cupti.ActivityEnable : cupti.ActivityDisable;
    for (size_t index = 0; index < COUNT(gpu_kinds); index++) {
        int status = change(gpu_kinds[index]);
        if (on && !succeeded(status)) return false;
    }
    if (with_api_records) {
        change(KIND_DRIVER);
        change(KIND_RUNTIME);
    }
    return true;
}

// Takes the buffers whose records are complete.
void flush_activity(void) {
    if (state == RECORDING || returned < lent) cupti.ActivityFlushAll(0);
}

// Kernels that end before the deadline are still recorded. The others come without times.
void finish_activity(uint64_t deadline) {
    if (!registered) return;
    while (!cupti.ActivityFlushAll(0) && returned < lent && now() < deadline) sleep_for(MILLISECOND);
    write_output();
    long due = lent;
    cupti.ActivityFlushAll(FLUSH_FORCED);
    if (returned < due) {
        write_output();
        switch_activity(false, false);
        cupti.ActivityFlushAll(FLUSH_FORCED);
    }
    size_t dropped = 0;
    cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped);
    append_fact("dropped=%zu", dropped);
    // Buffers that never came back went to a profiler that registered after us.
    append_fact("taken_over=%d", returned < due);
    returned = lent;
    registered = false;
}
