// Stands in for libcuda, with one GPU that runs kernels in turn.
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "stand_in.h"

#define CLONE_OFFSET 1000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t busy_until;
static atomic_uint correlations;
static bool capturing;
static const char *graph[16];
static uintptr_t graph_size;

// Runs the statement that follows between the callbacks of a driver call.
#define DRIVER_CALL(id, first_parameter)                                                              \
    const void *parameters[] = {first_parameter};                                                     \
    int status = 0;                                                                                   \
    uint64_t scratch = 0;                                                                             \
    struct api_call call = {0, NULL, parameters, &status, .scratch = &scratch, .correlation = ++correlations}; \
    for (stand_in_notify(DOMAIN_DRIVER, id, &call); !call.site++; stand_in_notify(DOMAIN_DRIVER, id, &call))

static uint64_t enqueue(uint64_t duration_ns) {
    pthread_mutex_lock(&lock);
    uint64_t now = stand_in_now(), start = now > busy_until ? now : busy_until;
    busy_until = start + duration_ns;
    pthread_mutex_unlock(&lock);
    return start;
}

static void run(const char *name, uint64_t duration_ns, uint32_t correlation, uint64_t node) {
    uint64_t start = enqueue(duration_ns);
    struct kernel_activity kernel = {
        KIND_KERNEL, .registers = 32, .start = start, .end = start + duration_ns, .stream = 7, .grid = {4, 2, 1},
        .block = {128, 1, 1}, .dynamic_shared = 512, .correlation = correlation, .name = name, .graph_node = node,
    };
    stand_in_record(&kernel, sizeof kernel);
}

static void announce(uint32_t event, const void *descriptor) {
    stand_in_notify(DOMAIN_RESOURCE, event, &(struct resource){.descriptor = descriptor});
}

void cuInit(void) {
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *library = path && *path ? dlopen(path, RTLD_NOW) : NULL;
    if (library) ((int (*)(void))dlsym(library, "InitializeInjection"))();
}

void create_context(void) {
    announce(CONTEXT_CREATED, NULL);
    DRIVER_CALL(MEM_ALLOC, NULL) {}
}

void load_module(const char *cubin, size_t size) { announce(MODULE_LOADED, &(struct module_descriptor){1, size, cubin}); }

void launch(const char *name, uint64_t duration_ns) {
    DRIVER_CALL(LAUNCH_KERNEL, name) {
        if (capturing) {
            graph[graph_size++] = name;
            announce(NODE_CREATED, &(struct graph_descriptor){.node = (void *)graph_size});
        } else {
            run(name, duration_ns, call.correlation, 0);
        }
    }
}

void copy_to_device(size_t bytes) {
    DRIVER_CALL(MEMCPY, NULL) {
        uint64_t start = enqueue(500);
        struct copy_activity copy = {KIND_MEMCPY, 1, MEMORY_PAGEABLE, .bytes = bytes, start, start + 500, .stream = 9};
        copy.correlation = call.correlation;
        stand_in_record(&copy, sizeof copy);
    }
}

void synchronize(void) {
    DRIVER_CALL(SYNCHRONIZE, NULL) {
        for (uint64_t idle_at = enqueue(0); stand_in_now() < idle_at;) usleep(100);
        status = getenv("STAND_IN_FAULT") ? 700 : 0;
    }
}

void begin_capture(void) { DRIVER_CALL(BEGIN_CAPTURE, NULL) capturing = true; }

void end_capture(void) {
    DRIVER_CALL(END_CAPTURE, NULL) capturing = false;
    for (uintptr_t node = 1; node <= graph_size; node++)
        announce(NODE_CLONED, &(struct graph_descriptor){.node = (void *)(node + CLONE_OFFSET), (void *)node});
}

void launch_graph(void) {
    DRIVER_CALL(GRAPH_LAUNCH, NULL)
    for (uintptr_t node = 1; node <= graph_size; node++) run(graph[node - 1], 1000, call.correlation, node + CLONE_OFFSET);
}

int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGetUuid_v2(void *uuid, int device) { return memcpy(uuid, "0123456789abcdef", 16), 0; }
