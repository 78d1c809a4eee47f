// Who launches a kernel: the native stack, from the driver out through the math libraries to their first caller.
#include "recorder.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#include <string.h>

#define MOST_FRAMES 48

enum place { IN_DRIVER = 1, IN_MATH_LIBRARY, IN_CALLER };

static const char *const driver_files[] = {"libcuda.", "libcudart", "libcupti", "libgemmscope"};
// PyTorch links MAGMA into its library for linear algebra.
static const char *const math_files[] = {
    "libcublas", "libcusolver", "libcusparse", "libcutensor", "libcudnn", "libcudss", "libcufft",
    "libmagma", "libslate", "libtorch_cuda_linalg",
};

atomic_uint_least64_t distinct_kernels;
static struct table stacks, kernels, frame_texts, frame_places;

// Its first call loads a library, which must not happen inside the driver.
void prepare_unwinder(void) {
    void *frame;
    backtrace(&frame, 1);
}

struct search {
    uintptr_t address;
    const char *path;
};

static int holds_address(struct dl_phdr_info *library, size_t size, void *data) {
    struct search *search = data;
    for (int index = 0; index < library->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[index];
        if (segment->p_type == PT_LOAD && search->address - library->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            search->path = library->dlpi_name;
            return 1;
        }
    }
    return 0;
}

static bool is_among(const char *path, const char *const *prefixes, size_t count) {
    while (count--)
        if (starts_with(base_name(path), prefixes[count])) return true;
    return false;
}

// A frame's text is its symbol, a space and its file. dladdr searches linearly, for milliseconds in PyTorch's files.
static enum place describe_frame(void *frame) {
    struct search search = {(uintptr_t)frame, ""};
    each_library(holds_address, &search);
    enum place place = IN_CALLER;
    if (is_among(search.path, driver_files, COUNT(driver_files))) place = IN_DRIVER;
    if (is_among(search.path, math_files, COUNT(math_files))) place = IN_MATH_LIBRARY;
    Dl_info found = {0};
    if (place == IN_MATH_LIBRARY) dladdr((char *)frame - 1, &found);
    char text[1024];
    snprintf(text, sizeof text, "%.200s %s", found.dli_sname ? found.dli_sname : "", search.path);
    table_put(&frame_texts, search.address, append_text(text));
    table_put(&frame_places, search.address, place);
    return place;
}

static uint64_t walk_stack(void) {
    void *frames[MOST_FRAMES];
    uint64_t texts[MOST_FRAMES];
    size_t kept = 0;
    bool reached_driver = false;
    int depth = backtrace(frames, MOST_FRAMES);
    for (int index = 0; index < depth; index++) {
        enum place place = (enum place)table_get(&frame_places, (uintptr_t)frames[index]);
        if (!place) place = describe_frame(frames[index]);
        reached_driver |= place == IN_DRIVER;
        if (place == IN_DRIVER || !reached_driver) continue;
        texts[kept++] = table_get(&frame_texts, (uintptr_t)frames[index]);
        if (place == IN_CALLER) break;
    }
    return kept ? append_blob(TEXTS, texts, kept * sizeof *texts) : append_text("");
}

// A walk takes longer than the launch. The same kernel at the same depth of the same stack has the same callers.
uint64_t stack_of_launch(const void *kernel) {
    const void *site[] = {kernel, __builtin_frame_address(0)};
    uint64_t key = hash_of(site, sizeof site), stack = table_get(&stacks, key);
    if (stack) return stack;
    if (kernel && !table_get(&kernels, (uintptr_t)kernel)) {
        table_put(&kernels, (uintptr_t)kernel, 1);
        distinct_kernels++;
    }
    stack = walk_stack();
    table_put(&stacks, key, stack);
    return stack;
}
