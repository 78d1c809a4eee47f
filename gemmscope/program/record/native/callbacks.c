// CUPTI's callbacks, which run on the program's threads: the driver's calls, loaded code and captured graphs.
#include "recorder.h"

#include <errno.h>
#include <string.h>

#define MOST_DRIVER_FUNCTIONS 2048
#define LAUNCHES_PER_PROGRESS 32

enum role { IGNORED, LAUNCHES, LAUNCHES_EX, LAUNCHES_GRAPH, COPIES_MEMORY, WAITS, ALLOCATES, BEGINS_CAPTURE, ENDS_CAPTURE };

// By the start of the name, which covers the versions and the variants for a per-thread default stream.
static const struct {
    const char *prefix;
    enum role role;
} roles_by_name[] = {
    {"cuLaunchKernelEx", LAUNCHES_EX},
    {"cuLaunchKernel", LAUNCHES},
    {"cuLaunchCooperativeKernelMultiDevice", IGNORED},
    {"cuLaunchCooperativeKernel", LAUNCHES},
    {"cuGraphLaunch", LAUNCHES_GRAPH},
    {"cuMemcpy", COPIES_MEMORY},
    {"cuMemset", COPIES_MEMORY},
    {"cuCtxSynchronize", WAITS},
    {"cuStreamSynchronize", WAITS},
    {"cuEventSynchronize", WAITS},
    {"cuMemFree_v2", WAITS},
    {"cuMemAlloc_v2", ALLOCATES},
    {"cuStreamBeginCapture", BEGINS_CAPTURE},
    {"cuStreamEndCapture", ENDS_CAPTURE},
};

atomic_uint_least64_t launch_count;
atomic_bool uses_graphs;
static void *subscriber;
static uint8_t roles[MOST_DRIVER_FUNCTIONS];
static _Thread_local uint64_t current_stack;

static enum role role_of(const char *function) {
    for (size_t index = 0; index < COUNT(roles_by_name); index++)
        if (starts_with(function, roles_by_name[index].prefix)) return roles_by_name[index].role;
    return IGNORED;
}

static void on_launch(enum role role, const struct api_call *call) {
    if (call->site != SITE_ENTER) {
        current_stack = 0;
        return;
    }
    if (role != LAUNCHES_GRAPH && call->parameters)
        current_stack = stack_of_launch(call->parameters[role == LAUNCHES_EX]);
    uint64_t count = ++launch_count;
    if (state == RECORDING) append_call(LAUNCH, now(), 0, current_stack, call->correlation);
    if (state == COUNTING && count % LAUNCHES_PER_PROGRESS == 0 && !is_full())
        append_call(PROGRESS, now(), 0, count, 0);
}

// Recording may begin inside a call, so a start counts only for the call that set it.
static void on_copy_or_wait(enum call_kind kind, const struct api_call *call) {
    static _Thread_local struct call begun;
    if (state != RECORDING) return;
    if (call->site == SITE_ENTER) begun = (struct call){.start = now(), .correlation = call->correlation};
    else if (begun.start && begun.correlation == call->correlation)
        append_call(kind, begun.start, now(), append_text(call->function), call->correlation);
}

// These of CUDA's errors are those of a kernel that broke its context.
static void note_fault(int status) {
    static atomic_bool noted;
    bool sticky = status == 700 || status == 702 || status == 710 || (status >= 714 && status <= 719);
    if (sticky && !atomic_exchange(&noted, true)) append_fact("faulted=1");
}

static void on_driver_call(enum role role, const struct api_call *call) {
    bool entering = call->site == SITE_ENTER;
    int status = !entering && call->status ? *call->status : 0;
    note_fault(status);
    if (role == BEGINS_CAPTURE || role == LAUNCHES_GRAPH) uses_graphs = true;
    if (role == LAUNCHES || role == LAUNCHES_EX || role == LAUNCHES_GRAPH) {
        on_launch(role, call);
    } else if (role == COPIES_MEMORY || role == WAITS) {
        on_copy_or_wait(role == WAITS ? WAIT : COPY, call);
    } else if (role == ALLOCATES) {
        // CuPy loads cuBLAS at its first product. Creating the handle allocates, just before that product is logged.
        if (entering) attach_loggers();
    } else if (!entering && (role == ENDS_CAPTURE || !status)) {
        count_captures(role == BEGINS_CAPTURE ? 1 : -1);
    }
}

static void on_resource(uint32_t event, const struct resource *resource) {
    if (event == CONTEXT_CREATED) {
        start_thread();
    } else if (event == MODULE_LOADED) {
        const struct module_descriptor *module = resource->descriptor;
        if (module->cubin) append_blob(CUBINS, module->cubin, module->size);
    } else {
        const struct graph_descriptor *graph = resource->descriptor;
        struct node node = {.time = now(), .stack = current_stack, .thread = this_thread()};
        cupti.GetGraphNodeId(graph->node, &node.id);
        if (event == NODE_CLONED) cupti.GetGraphNodeId(graph->original_node, &node.original);
        append(NODES, &node, sizeof node);
    }
}

static void on_callback(void *user, int domain, uint32_t id, const void *data) {
    if (!alive) return;
    int error = errno;
    if (domain == DOMAIN_RESOURCE) on_resource(id, data);
    if (domain == DOMAIN_DRIVER && id < MOST_DRIVER_FUNCTIONS && roles[id]) on_driver_call(roles[id], data);
    errno = error;
}

// CUPTI takes one subscriber, so this fails beside a profiler.
int subscribe(void) {
    static const uint32_t events[] = {CONTEXT_CREATED, MODULE_LOADED, NODE_CREATED, NODE_CLONED};
    int status = cupti.Subscribe(&subscriber, on_callback, NULL);
    if (status) {
        subscriber = NULL;
        return status;
    }
    for (uint32_t id = 1; id < MOST_DRIVER_FUNCTIONS; id++) {
        const char *function = NULL;
        if (!cupti.GetCallbackName(DOMAIN_DRIVER, id, &function) && function) roles[id] = role_of(function);
        if (roles[id] >= ALLOCATES) cupti.EnableCallback(1, subscriber, DOMAIN_DRIVER, id);
    }
    for (size_t index = 0; index < COUNT(events); index++)
        cupti.EnableCallback(1, subscriber, DOMAIN_RESOURCE, events[index]);
    return 0;
}

void unsubscribe(void) {
    if (subscriber) cupti.Unsubscribe(subscriber);
    subscriber = NULL;
}

bool is_subscribed(void) { return subscriber; }

// Those of the calls that come with every step.
void switch_callbacks(bool on) {
    for (uint32_t id = 1; subscriber && id < MOST_DRIVER_FUNCTIONS; id++)
        if (roles[id] && roles[id] < ALLOCATES) cupti.EnableCallback(on, subscriber, DOMAIN_DRIVER, id);
}
