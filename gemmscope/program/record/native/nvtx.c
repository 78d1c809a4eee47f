// The program's NVTX ranges. NVTX loads the library that NVTX_INJECTION64_PATH names, and lets it fill in its functions.
#include "recorder.h"

#include <stdio.h>
#include <string.h>
#include <wchar.h>

#define MOST_DEPTH 128
// What a push or a pop returns without a tool.
#define NOT_TRACKED (-2)

enum { CALLBACKS_TABLE = 1, CORE_MODULE = 1, DOMAINS_MODULE = 5 };
enum { ASCII_MESSAGE = 1, WIDE_MESSAGE = 2, REGISTERED_MESSAGE = 3 };
typedef void (*function)(void);

// nvtxEventAttributes_t
struct attributes {
    char unused[32];
    int32_t message_type;
    const void *message;
};

struct callbacks_table {
    size_t size;
    int (*functions_of)(int module, function ***slots, unsigned *count);
};

static atomic_uint last_id;
static _Thread_local uint32_t pushed[MOST_DEPTH], depth;

static bool is_recording(void) { return alive && state == RECORDING; }

static uint64_t start(const char *name) {
    if (!is_recording() || !name) return 0;
    uint32_t id = ++last_id;
    append_call(RANGE_START, now(), 0, append_text(name), id);
    return id;
}

static uint64_t start_wide(const wchar_t *name) {
    char narrow[256];
    return is_recording() && name && snprintf(narrow, sizeof narrow, "%ls", name) > 0 ? start(narrow) : 0;
}

static uint64_t start_ex(const struct attributes *range) {
    if (!range) return 0;
    if (range->message_type == WIDE_MESSAGE) return start_wide(range->message);
    return range->message_type == ASCII_MESSAGE || range->message_type == REGISTERED_MESSAGE ? start(range->message) : 0;
}

static void end(uint64_t id) {
    if (id && is_recording()) append_call(RANGE_END, now(), 0, 0, (uint32_t)id);
}

static int push_id(uint64_t id) {
    if (depth < MOST_DEPTH) pushed[depth] = (uint32_t)id;
    depth++;
    return NOT_TRACKED;
}

static int pop(void) {
    if (depth && --depth < MOST_DEPTH) end(pushed[depth]);
    return NOT_TRACKED;
}

static int push(const char *name) { return push_id(start(name)); }
static int push_wide(const wchar_t *name) { return push_id(start_wide(name)); }
static int push_ex(const struct attributes *range) { return push_id(start_ex(range)); }
static uint64_t domain_start(void *domain, const struct attributes *range) { return start_ex(range); }
static void domain_end(void *domain, uint64_t id) { end(id); }
static int domain_push(void *domain, const struct attributes *range) { return push_ex(range); }
static int domain_pop(void *domain) { return pop(); }
static char *register_name(void *domain, const char *name) { return name ? strdup(name) : NULL; }

static void fill(const struct callbacks_table *table, int module, const function *ours, unsigned our_count) {
    function **slots;
    unsigned count;
    if (!table->functions_of(module, &slots, &count)) return;
    for (unsigned index = 0; index < count && index < our_count; index++)
        if (ours[index] && slots[index]) *slots[index] = ours[index];
}

// Creating a domain is left alone: some libraries take its success as a sign to annotate every call.
EXPORTED int InitializeInjectionNvtx2(const void *(*table_of)(uint32_t)) {
    // By NvtxCallbackIdCore and NvtxCallbackIdCore2.
    static const function core[] = {
        [4] = (function)start_ex, (function)start, (function)start_wide, (function)end,
        (function)push_ex, (function)push, (function)push_wide, (function)pop,
    };
    static const function domains[] = {
        [2] = (function)domain_start, (function)domain_end, (function)domain_push, (function)domain_pop,
        [10] = (function)register_name,
    };
    const struct callbacks_table *table = table_of(CALLBACKS_TABLE);
    if (!table) return 0;
    fill(table, CORE_MODULE, core, COUNT(core));
    fill(table, DOMAINS_MODULE, domains, COUNT(domains));
    return 1;
}
