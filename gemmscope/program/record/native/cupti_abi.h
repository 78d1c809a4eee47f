// The part of CUPTI's interface that the recorder uses. It is the same from CUDA 11.6 to 13, so one build serves
// whichever CUPTI a program has loaded. A test holds it against NVIDIA's headers.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { KIND_MEMCPY = 1, KIND_MEMSET = 2, KIND_DRIVER = 4, KIND_RUNTIME = 5, KIND_KERNEL = 10, KIND_PEER_MEMCPY = 22 };
enum { DOMAIN_DRIVER = 1, DOMAIN_RUNTIME = 2, DOMAIN_RESOURCE = 3 };
enum { CONTEXT_CREATED = 1, MODULE_LOADED = 6, NODE_CREATED = 13, NODE_CLONED = 20 };
enum { SITE_ENTER = 0, FLUSH_FORCED = 1, SYSTEM_THREAD_IDS = 1, MEMORY_PAGEABLE = 1 };

// The leading fields of CUpti_ActivityKernel9 and its successors.
struct kernel_activity {
    uint32_t kind;
    uint16_t cache_config, registers;
    uint64_t global_cache_config, start, end, completed;
    uint32_t device, context, stream;
    int32_t grid[3], block[3], static_shared, dynamic_shared;
    uint32_t local_memory[2], correlation;
    int64_t grid_id;
    const char *name;
    uint64_t reserved, queued, submitted, launch_type, graph_node;
};

// A memcpy. A memset and a peer copy have their size, times and stream in the same places.
struct copy_activity {
    uint32_t kind;
    uint8_t direction, source, destination, flags;
    uint64_t bytes, start, end;
    uint32_t device, context, stream, correlation, peer_fields[3], peer_correlation;
};

struct api_activity {
    uint32_t kind, callback;
    uint64_t start, end;
    uint32_t process, thread, correlation, status;
};

struct api_call {
    int site;
    const char *function;
    const void *const *parameters;
    const int *status;
    const char *symbol;
    void *context;
    uint32_t context_id;
    uint64_t *scratch;
    uint32_t correlation;
};

struct resource {
    void *context, *stream;
    const void *descriptor;
};

struct module_descriptor {
    uint32_t id;
    size_t size;
    const char *cubin;
};

struct graph_descriptor {
    void *graph, *original_graph, *node, *original_node;
};

typedef void cupti_callback(void *user, int domain, uint32_t id, const void *data);
typedef void lend_callback(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void return_callback(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used);

// Each returns a CUptiResult, which is 0 on success.
#define CUPTI_FUNCTIONS(F)                                      \
    F(Subscribe, void **, cupti_callback *, void *)             \
    F(Unsubscribe, void *)                                      \
    F(EnableCallback, uint32_t, void *, int, uint32_t)          \
    F(GetCallbackName, int, uint32_t, const char **)            \
    F(GetResultString, int, const char **)                      \
    F(GetVersion, uint32_t *)                                   \
    F(GetGraphNodeId, void *, uint64_t *)                       \
    F(SetThreadIdType, int)                                     \
    F(ActivityRegisterCallbacks, lend_callback *, return_callback *) \
    F(ActivityRegisterTimestampCallback, uint64_t (*)(void))    \
    F(ActivityEnable, int)                                      \
    F(ActivityDisable, int)                                     \
    F(ActivityFlushAll, uint32_t)                               \
    F(ActivityGetNextRecord, uint8_t *, size_t, void **)        \
    F(ActivityGetNumDroppedRecords, void *, uint32_t, size_t *)
