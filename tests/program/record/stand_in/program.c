// A native program for the stand-ins. Its arguments name what it does, in order.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stand_in.h"

static void *multiply(void *size) {
    for (int call = 0; call < 1000; call++) cublasDgemm_v2((int)(intptr_t)size), launch("relu", 100);
    return NULL;
}

static void threads(void) {
    pthread_t started[4];
    for (intptr_t index = 0; index < 4; index++) pthread_create(&started[index], NULL, multiply, (void *)((intptr_t)64 << index));
    for (int index = 0; index < 4; index++) pthread_join(started[index], NULL);
}

// Steps of 100 launches, one in 10 µs.
static void steps(int count, uint64_t kernel_ns) {
    for (int launches = 0; launches < 100 * count; launches++) {
        for (uint64_t next = stand_in_now() + 10000; stand_in_now() < next;) {}
        launch(launches % 100 ? "layer" : "embedding", kernel_ns);
        if (launches % 100 == 99) synchronize();
    }
}

static void in_child(void) {
    if (!fork()) cublasDgemm_v2(8), exit(0);
    int status;
    wait(&status);
    printf("child %d\n", status);
}

static void *recorders(const char *function) { return dlsym(dlopen("libgemmscope.so", RTLD_NOW), function); }

static void watch(void) {
    ((int (*)(char *, char *))recorders("gemmscope_watch"))(getenv("GEMMSCOPE_TRACE_FOLDER"), NULL);
}

// As NVTX's headers do it: the tool fills in a table of functions.
static void *nvtx_functions[16], **nvtx_slots[16];
static int slots_of(int module, void ****slots, unsigned *count) {
    for (int index = 0; index < 16; index++) nvtx_slots[index] = &nvtx_functions[index];
    return *slots = nvtx_slots, *count = 16, module == 1;
}
static const void *export_table(uint32_t id) {
    static const void *table[] = {(void *)16, slots_of};
    return table;
}
static void *nvtx(int function) {
    ((int (*)(void *))dlsym(dlopen(getenv("NVTX_INJECTION64_PATH"), RTLD_NOW), "InitializeInjectionNvtx2"))(export_table);
    return nvtx_functions[function];
}

static struct sigaction found;
static void chaining_handler(int number) {
    if (found.sa_handler != SIG_DFL) found.sa_handler(number);
}

int main(int count, char **words) {
    setbuf(stdout, NULL);
    cuInit();
#define ON(word) else if (!strcmp(*words, word))
    while (*++words) {
        if (!strcmp(*words, "context")) create_context();
        ON("gemms") for (int call = 0; call < 11; call++) cublasDgemm_v2(128);
        ON("trsm") cublasDtrsm_v2(256);
        ON("copy") copy_to_device(4096);
        ON("module") load_module("a cubin", 7);
        ON("sync") synchronize();
        ON("long") launch("long", 5000000000);
        ON("short") launch("short", 100000000);
        ON("threads") threads();
        ON("launch-bound") steps(500, 100);
        ON("gpu-bound") steps(90, 95000);
        ON("capture") begin_capture(), cublasDgemm_v2(32), launch("relu", 0), end_capture();
        ON("replay") launch_graph();
        ON("push") ((int (*)(const char *))nvtx(9))("a step");
        ON("pop") ((int (*)(void))nvtx(11))();
        ON("fork") in_child();
        ON("sleep") usleep(300000);
        ON("forever") for (puts("looping");; usleep(1000)) cublasDgemm_v2(128);
        ON("time") printf("%llu\n", (unsigned long long)stand_in_now());
        ON("limit") setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, 4096});
        ON("close") for (int descriptor = 3; descriptor < 100; descriptor++) close(descriptor);
        ON("chain") sigaction(SIGTERM, &(struct sigaction){.sa_handler = chaining_handler}, &found);
        ON("term") raise(SIGTERM);
        ON("kill") raise(SIGKILL);
        ON("_exit") _exit(3);
        ON("watch") watch();
        else ((void (*)(void))recorders(*words))();
    }
    puts("done");
}
