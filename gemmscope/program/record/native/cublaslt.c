// cuBLASLt's logger gives each GEMM's shape. cuBLAS passes its GEMMs on to cuBLASLt, so the logger sees both.
#include "recorder.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { TRACE_LEVEL = 2, TRACE_MASK = 2 };
typedef void log_callback(int level, const char *function, const char *message);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct logger {
    int (*set_callback)(log_callback *);
    int (*set_mask)(int);
} loggers[4];
static unsigned logger_count;
static bool recording, user_logs;
static atomic_int captures;
static atomic_ullong loads_seen;

static void on_log_line(int level, const char *function, const char *message) {
    const char *matmul = strstr(function, "Matmul");
    if (!alive || level != TRACE_LEVEL || !matmul || matmul[strlen("Matmul")]) return;
    if (state != RECORDING && !captures) return;
    char line[4096];
    size_t head = strnlen(function, 64), tail = strnlen(message, sizeof line - head - 1);
    memcpy(line, function, head);
    line[head] = ' ';
    memcpy(line + head + 1, message, tail);
    append_call(GEMM, now(), 0, append_blob(TEXTS, line, head + 1 + tail), 0);
}

static void set_masks(void) {
    for (unsigned index = 0; index < logger_count && !user_logs; index++)
        loggers[index].set_mask(recording || captures ? TRACE_MASK : 0);
}

// cuBLASLt dates each line with localtime, which looks for the time zone's file on every call. localtime_r does not.
static struct tm *local_time(const time_t *time) {
    static _Thread_local struct tm parts;
    return localtime_r(time, &parts);
}

static uintptr_t replacement_of(const char *function) {
    return strcmp(function, "localtime") ? 0 : (uintptr_t)local_time;
}

static int redirect_localtime(struct dl_phdr_info *file, size_t size, void *library) {
    if (file->dlpi_addr == ((const struct link_map *)library)->l_addr) redirect_imports(file, replacement_of);
    return 0;
}

static void attach(void *library) {
    struct logger logger = {dlsym(library, "cublasLtLoggerSetCallback"), dlsym(library, "cublasLtLoggerSetMask")};
    int (*set_file)(FILE *) = dlsym(library, "cublasLtLoggerSetFile");
    int (*get_property)(int, int *) = dlsym(library, "cublasLtGetProperty");
    if (!logger.set_callback || !logger.set_mask || !set_file || !get_property) return;
    pthread_mutex_lock(&lock);
    bool is_new = logger_count < COUNT(loggers);
    for (unsigned index = 0; index < logger_count; index++) is_new &= loggers[index].set_mask != logger.set_mask;
    if (is_new) {
        const char *level = getenv("CUBLASLT_LOG_LEVEL"), *mask = getenv("CUBLASLT_LOG_MASK");
        user_logs = (level && atoi(level) >= TRACE_LEVEL) || (mask && atoi(mask) & TRACE_MASK);
        // cuBLASLt also writes each line to a file. Where that fails at once, it saves the program a system call.
        static FILE *unwritable;
        if (!user_logs && (unwritable || (unwritable = fopen("/dev/null", "re")))) set_file(unwritable);
        struct link_map *map;
        if (!user_logs && !dlinfo(library, RTLD_DI_LINKMAP, &map)) each_library(redirect_localtime, map);
        logger.set_callback(on_log_line);
        loggers[logger_count++] = logger;
        set_masks();
        int version[3] = {0};
        for (int part = 0; part < 3; part++) get_property(part, &version[part]);
        append_fact("cublas=%d.%d.%d", version[0], version[1], version[2]);
    }
    pthread_mutex_unlock(&lock);
}

static int count_loads(struct dl_phdr_info *library, size_t size, void *loads) {
    *(unsigned long long *)loads = library->dlpi_adds;
    return 1;
}

void attach_loggers(void) {
    unsigned long long loads = 0;
    each_library(count_loads, &loads);
    if (loads == loads_seen) return;
    void *library;
    for (unsigned skipped = 0; (library = open_loaded_library("libcublasLt", skipped)); skipped++) attach(library);
    loads_seen = loads;
}

void detach_loggers(void) {
    pthread_mutex_lock(&lock);
    recording = false;
    captures = 0;
    set_masks();
    while (logger_count) loggers[--logger_count].set_callback(NULL);
    loads_seen = 0;
    pthread_mutex_unlock(&lock);
}

void switch_loggers(bool on) {
    pthread_mutex_lock(&lock);
    recording = on;
    set_masks();
    pthread_mutex_unlock(&lock);
}

// A graph's GEMMs are logged only as they are captured, so the logger is on for that even in a pause.
void count_captures(int change) {
    pthread_mutex_lock(&lock);
    if (captures + change >= 0) captures += change;
    set_masks();
    pthread_mutex_unlock(&lock);
}
