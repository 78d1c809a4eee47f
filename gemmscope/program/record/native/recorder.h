// The recorder runs inside the user's program, so it prints nothing, never waits for the GPU, and gives up on its
// first error. The program's threads only append to memory. One thread of ours writes the files.
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "cupti_abi.h"
#include "records.h"

#define EXPORTED __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MILLISECOND UINT64_C(1000000)

enum state {
    OFF,       // only loaded code and captured graphs are followed
    COUNTING,  // launch calls are counted too
    RECORDING,
};

// recorder.c
extern atomic_bool alive;  // false in a forked child, after an error, and at the end
extern _Atomic enum state state;
bool is_full(void);
void start_thread(void);
void give_up(const char *why, const char *detail);
void finish_within(uint64_t patience_ns);

// cupti.c
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
extern struct cupti {
    CUPTI_FUNCTIONS(DECLARE)
} cupti;
bool load_cupti(const char *fallback_path);
bool succeeded(int status);

// process.c
uint64_t now(void);
uint32_t this_thread(void);
void sleep_for(uint64_t ns);
const char *base_name(const char *path);
bool starts_with(const char *text, const char *prefix);
void hold_forks(void);
void allow_forks(void);
int each_library(int (*visit)(struct dl_phdr_info *, size_t, void *), void *data);
void *open_loaded_library(const char *prefix, unsigned skipped);
void describe_process(void);
void describe_libraries_and_gpus(void);

// imports.c
typedef uintptr_t replacement(const char *function);  // 0 leaves the function as it is
void redirect_imports(const struct dl_phdr_info *file, replacement *replacement_of);

// table.c
struct table {
    struct entry {
        uint64_t key, value;
    } *entries;
    size_t size, used;
};
uint64_t hash_of(const void *bytes, size_t size);
uint64_t table_get(struct table *table, uint64_t key);
void table_put(struct table *table, uint64_t key, uint64_t value);

// output.c
extern atomic_uint_least64_t call_count;
bool open_output(const char *folder);
void append(enum file file, const void *record, size_t size);
void append_call(enum call_kind kind, uint64_t start, uint64_t end, uint64_t text, uint32_t correlation);
uint64_t append_blob(enum file file, const void *bytes, size_t size);
uint64_t append_text(const char *text);
__attribute__((format(printf, 1, 2))) void append_fact(const char *format, ...);
void write_output(void);

// activity.c
extern atomic_uint_least64_t kernel_count, kernel_ns;
bool switch_activity(bool on, bool with_api_records);
void flush_activity(void);
void finish_activity(uint64_t deadline);

// callbacks.c
extern atomic_uint_least64_t launch_count;
extern atomic_bool uses_graphs;
int subscribe(void);
void unsubscribe(void);
bool is_subscribed(void);
void switch_callbacks(bool on);

// stacks.c
extern atomic_uint_least64_t distinct_kernels;
void prepare_unwinder(void);
uint64_t stack_of_launch(const void *kernel);

// cublaslt.c
void attach_loggers(void);
void detach_loggers(void);
void switch_loggers(bool on);
void count_captures(int change);

// sampling.c
enum state sampled_state(enum state current);
void sample_rarely(void);

// endings.c
void catch_endings(void);
void release_signals(void);
