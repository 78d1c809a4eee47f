// The recorder's life: its entry points, its state, and the thread that flushes CUPTI and writes the files.
#include "recorder.h"

#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define TICK_NS (25 * MILLISECOND)
#define TICKS_PER_FLUSH 4
// For the kernels that still run at a regular end.
#define PATIENCE_NS (1000 * MILLISECOND)
// The flush itself may be stuck, behind a lock that the ending thread holds.
#define FLUSH_ALLOWANCE_NS (500 * MILLISECOND)
// A little more than a trace keeps.
#define MOST_KERNELS 1050000
#define MOST_CALLS 8000000

enum mode { AS_STARTED, PAUSED_MODE, EVERY_LAUNCH, SAMPLED };

atomic_bool alive;
_Atomic enum state state;

static pthread_mutex_t control = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum mode mode;
static uint64_t from_ns;
static bool injected;
static atomic_int owner;
static atomic_bool thread_started, thread_done;
static atomic_uint_least64_t deadline;
static sem_t wake_up;

void give_up(const char *why, const char *detail) {
    if (atomic_exchange(&alive, false)) append_fact("failed=%s: %s", why, detail);
}

bool is_full(void) { return kernel_count > MOST_KERNELS || call_count > MOST_CALLS; }

static void enter(enum state next) {
    enum state previous = state;
    if (next == previous) return;
    // The marks enclose every launch that has no record.
    if (previous == RECORDING) append_call(PAUSED, now(), 0, launch_count, 0);
    if (previous == OFF) switch_callbacks(true);
    state = next;
    if (next == RECORDING || previous == RECORDING) {
        switch_loggers(next == RECORDING);
        switch_activity(next == RECORDING, !is_subscribed());
    }
    if (next == OFF) switch_callbacks(false);
    if (next == RECORDING) append_call(RESUMED, now(), 0, launch_count, 0);
}

static void update_state(void) {
    pthread_mutex_lock(&control);
    if (!alive || mode == PAUSED_MODE || now() < from_ns) {
        enter(OFF);
    } else if (is_full()) {
        if (state == RECORDING) append_fact("full=1");
        enter(COUNTING);
    } else {
        enter(mode == SAMPLED ? sampled_state(state) : RECORDING);
    }
    pthread_mutex_unlock(&control);
}

static void *serve(void *unused) {
    pthread_setname_np(pthread_self(), "gemmscope");
    bool described = false;
    for (unsigned tick = 1; alive && !deadline; tick++) {
        uint64_t until = now() + TICK_NS;
        sem_timedwait(&wake_up, &(struct timespec){until / (1000 * MILLISECOND), until % (1000 * MILLISECOND)});
        if (!described && (kernel_count || deadline)) {
            describe_libraries_and_gpus();
            described = true;
        }
        if (deadline) break;
        attach_loggers();
        update_state();
        if (tick % TICKS_PER_FLUSH) continue;
        flush_activity();
        write_output();
    }
    pthread_mutex_lock(&control);
    // A process that is ending needs no tidying up, and CUPTI might wait for its kernels.
    bool goes_on = !injected || !deadline;
    if (goes_on) enter(OFF);
    if (alive) {
        append_call(PROGRESS, now(), 0, launch_count, 0);
        finish_activity(deadline);
        append_fact("ended=1");
    }
    alive = false;
    write_output();
    if (goes_on) {
        detach_loggers();
        unsubscribe();
    }
    // Once more, for the reason why that write failed.
    write_output();
    pthread_mutex_unlock(&control);
    thread_done = true;
    return NULL;
}

// Safe in a signal handler and in the child of a vfork.
void finish_within(uint64_t patience_ns) {
    if (owner != getpid() || !thread_started) return;
    uint64_t none = 0;
    atomic_compare_exchange_strong(&deadline, &none, now() + patience_ns);
    sem_post(&wake_up);
    for (uint64_t limit = deadline + FLUSH_ALLOWANCE_NS; !thread_done && now() < limit;) sleep_for(MILLISECOND / 4);
}

static void finish_at_exit(void) { finish_within(PATIENCE_NS); }

// In an injected process, not before its first context: one that only counts the GPUs stays free of our thread.
void start_thread(void) {
    if (atomic_exchange(&thread_started, true)) return;
    if (injected) update_state();
    // The program's signals must reach its own threads.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    pthread_attr_t detached;
    pthread_attr_init(&detached);
    pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
    int error = pthread_create(&thread, &detached, serve, NULL);
    pthread_attr_destroy(&detached);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        give_up("thread", "it could not be started");
        thread_done = true;
        return;
    }
    // Registered after CUPTI's and the driver's handlers, so it runs before them.
    atexit(finish_at_exit);
    if (injected) catch_endings();
}

// A child has neither our thread nor CUPTI's, and cannot use CUDA once its parent has.
static void forget_in_child(void) {
    alive = false;
    allow_forks();
    release_signals();
}

static bool begin(const char *folder, const char *cupti_path) {
    if (alive || (owner && owner != getpid()) || !open_output(folder)) return false;
    if (!owner) {
        pthread_atfork(hold_forks, allow_forks, forget_in_child);
        sem_init(&wake_up, 0, 0);
    }
    owner = getpid();
    thread_started = thread_done = false;
    deadline = kernel_count = call_count = 0;
    alive = true;
    describe_process();
    prepare_unwinder();
    return load_cupti(cupti_path);
}

// The driver calls this as CUDA starts, in the library that CUDA_INJECTION64_PATH names.
EXPORTED int InitializeInjection(void) {
    const char *folder = getenv("GEMMSCOPE_TRACE_FOLDER"), *from = getenv("GEMMSCOPE_TRACE_FROM_NS");
    if (!folder || owner) return 1;
    injected = true;
    from_ns = from ? strtoull(from, NULL, 10) : 0;
    const char *sampled = getenv("GEMMSCOPE_TRACE_SAMPLED");
    enum mode unset = AS_STARTED;
    atomic_compare_exchange_strong(&mode, &unset, sampled && atoi(sampled) ? SAMPLED : EVERY_LAUNCH);
    if (begin(folder, getenv("GEMMSCOPE_TRACE_CUPTI")) && succeeded(subscribe())) attach_loggers();
    else write_output();
    return 1;
}

static void set_mode(enum mode next) {
    mode = next;
    if (alive && thread_started && !deadline) update_state();
}

// For code inside the program. Each is in effect when it returns, and may be called before CUDA starts.
EXPORTED void gemmscope_pause(void) { set_mode(PAUSED_MODE); }
EXPORTED void gemmscope_resume(void) { set_mode(EVERY_LAUNCH); }
EXPORTED void gemmscope_sample(void) {
    sample_rarely();
    set_mode(SAMPLED);
}

// For a process that traces itself. It starts paused. Returns -1, or else CUPTI's status of the subscription:
// kernels are recorded without one, but not their code.
EXPORTED int gemmscope_watch(const char *folder, const char *cupti_path) {
    if (alive) return is_subscribed() ? 0 : subscribe();
    mode = PAUSED_MODE;
    if (!begin(folder, cupti_path)) return -1;
    int status = subscribe();
    attach_loggers();
    start_thread();
    return status;
}

// Writes all that is left, and leaves CUPTI free for other profilers.
EXPORTED void gemmscope_stop(void) {
    finish_within(PATIENCE_NS);
    while (owner == getpid() && thread_started && !thread_done) sleep_for(MILLISECOND);
}
