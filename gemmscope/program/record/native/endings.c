// CUPTI holds the last records until it is flushed, and many processes end without running their exit handlers:
// multiprocessing's workers call _exit or get SIGTERM, and Ctrl-C kills a native program.
#include "recorder.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

// For the kernels that still run. A process that ends this way wants to end now.
#define PATIENCE_NS (20 * MILLISECOND)

static const int fatal_signals[] = {SIGINT, SIGTERM, SIGHUP};

static void on_signal(int number);

static bool has_handler(int number, void (*handler)(int)) {
    struct sigaction action;
    return !sigaction(number, NULL, &action) && action.sa_handler == handler;
}

static void on_signal(int number) {
    int error = errno;
    // Otherwise the program has set its own handler since, which calls the one that it found.
    if (has_handler(number, on_signal)) {
        finish_within(PATIENCE_NS);
        signal(number, SIG_DFL);
        kill(getpid(), number);
    }
    errno = error;
}

void release_signals(void) {
    for (size_t index = 0; index < COUNT(fatal_signals); index++)
        if (has_handler(fatal_signals[index], on_signal)) signal(fatal_signals[index], SIG_DFL);
}

static void finish_and_exit(int status) {
    finish_within(PATIENCE_NS);
    _exit(status);
}

// After a KeyboardInterrupt, Python removes its handler and sends itself SIGINT.
static int finish_and_kill(pid_t process, int number) {
    for (size_t index = 0; index < COUNT(fatal_signals); index++)
        if (process == getpid() && number == fatal_signals[index] && has_handler(number, SIG_DFL))
            finish_within(PATIENCE_NS);
    return kill(process, number);
}

static uintptr_t replacement_of(const char *function) {
    if (!strcmp(function, "_exit") || !strcmp(function, "_Exit")) return (uintptr_t)finish_and_exit;
    return strcmp(function, "kill") ? 0 : (uintptr_t)finish_and_kill;
}

static int redirect_endings(struct dl_phdr_info *file, size_t size, void *data) {
    bool is_executable = !*file->dlpi_name;
    if (is_executable || starts_with(base_name(file->dlpi_name), "libpython")) redirect_imports(file, replacement_of);
    return 0;
}

void catch_endings(void) {
    each_library(redirect_endings, NULL);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    for (size_t index = 0; index < COUNT(fatal_signals); index++)
        if (has_handler(fatal_signals[index], SIG_DFL)) sigaction(fatal_signals[index], &action, NULL);
}
