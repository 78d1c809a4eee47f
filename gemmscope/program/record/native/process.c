// The process around the recorder: its clock, its threads, its libraries and its GPUs.
#include "recorder.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return (uint64_t)time.tv_sec * 1000 * MILLISECOND + (uint64_t)time.tv_nsec;
}

uint32_t this_thread(void) {
    static _Thread_local uint32_t id;
    return id ? id : (id = (uint32_t)syscall(SYS_gettid));
}

void sleep_for(uint64_t ns) { nanosleep(&(struct timespec){.tv_nsec = (long)ns}, NULL); }

const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool starts_with(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;

void hold_forks(void) { pthread_mutex_lock(&fork_lock); }
void allow_forks(void) { pthread_mutex_unlock(&fork_lock); }

// A child that is forked meanwhile would find the loader's lock taken for good.
int each_library(int (*visit)(struct dl_phdr_info *, size_t, void *), void *data) {
    hold_forks();
    int result = dl_iterate_phdr(visit, data);
    allow_forks();
    return result;
}

struct search {
    const char *prefix;
    unsigned skipped;
    char path[PATH_MAX];
};

static int match_library(struct dl_phdr_info *library, size_t size, void *data) {
    struct search *search = data;
    if (!starts_with(base_name(library->dlpi_name), search->prefix) || search->skipped--) return 0;
    snprintf(search->path, sizeof search->path, "%s", library->dlpi_name);
    return 1;
}

// Loading a library for the program could give it another version than it would have found.
void *open_loaded_library(const char *prefix, unsigned skipped) {
    struct search search = {.prefix = prefix, .skipped = skipped};
    return each_library(match_library, &search) ? dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

void describe_process(void) {
    static const char *const ranks[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"};
    append_fact("pid=%d", (int)getpid());
    for (size_t index = 0; index < COUNT(ranks); index++) {
        const char *rank = getenv(ranks[index]);
        if (rank) {
            append_fact("rank=%d", atoi(rank));
            return;
        }
    }
}

// A package's version stands beside its libraries.
static int describe_package(struct dl_phdr_info *library, size_t size, void *data) {
    static const char *const marks[] = {"/torch/lib/libc10.", "/cupy/_core/core.", "/jaxlib/"};
    for (size_t index = 0; index < COUNT(marks); index++)
        if (strstr(library->dlpi_name, marks[index])) append_fact("library=%s", library->dlpi_name);
    return 0;
}

// A process may see other GPUs than gemmscope does, or in another order.
void describe_libraries_and_gpus(void) {
    each_library(describe_package, NULL);
    void *driver = open_loaded_library("libcuda.so", 0);
    int (*get_uuid)(uint64_t *, int) = driver ? dlsym(driver, "cuDeviceGetUuid_v2") : NULL;
    int (*get_count)(int *) = driver ? dlsym(driver, "cuDeviceGetCount") : NULL;
    int count = 0;
    if (!get_uuid || !get_count || get_count(&count)) return;
    for (int device = 0; device < count; device++) {
        uint64_t uuid[2] = {0};
        get_uuid(uuid, device);
        append_fact("gpu%d=%016llx%016llx", device, (unsigned long long)__builtin_bswap64(uuid[0]),
                    (unsigned long long)__builtin_bswap64(uuid[1]));
    }
}
