// When to pause. Recording slows only a program that is bound by its launches, so any other is recorded whole.
#include "recorder.h"

// Each recorded stretch is twice as long as the last, so that a long step fits into one of them.
#define FIRST_STRETCH_LAUNCHES 6000
#define PAUSE_PER_STRETCH 4
// Once the agent has recorded whole steps, a stretch only has to notice a change in the program.
#define RARE_PAUSE_PER_STRETCH 19
// Recording takes a few microseconds a launch, which is lost in a longer interval, or behind a busy GPU.
#define LONGEST_INTERVAL_NS 100000
#define BUSY_SHARE 0.85

static struct mark {
    uint64_t time, launches, kernels, kernel_ns, distinct_kernels;
} since;
static uint64_t stretch = FIRST_STRETCH_LAUNCHES;
static atomic_uint pause_per_stretch = PAUSE_PER_STRETCH;

void sample_rarely(void) { pause_per_stretch = RARE_PAUSE_PER_STRETCH; }

static bool is_launch_bound(const struct mark *until) {
    if (until->kernels == since.kernels) return false;
    double interval_ns = (double)(until->time - since.time) / (double)(until->launches - since.launches);
    double mean_kernel_ns = (double)(until->kernel_ns - since.kernel_ns) / (double)(until->kernels - since.kernels);
    return interval_ns < LONGEST_INTERVAL_NS && mean_kernel_ns < BUSY_SHARE * interval_ns;
}

enum state sampled_state(enum state current) {
    struct mark mark = {now(), launch_count, kernel_count, kernel_ns, distinct_kernels};
    // A kernel that has not run before may begin another phase, such as training after its warm-up.
    // Graphs are cheap to record, and a count of launch calls would not tell their steps.
    if (current == OFF || uses_graphs || mark.distinct_kernels != since.distinct_kernels) {
        since = mark;
        return RECORDING;
    }
    if (mark.launches - since.launches < (current == RECORDING ? stretch : pause_per_stretch * stretch)) return current;
    bool pause = current == RECORDING && is_launch_bound(&mark);
    if (current == COUNTING) stretch *= 2;
    since = mark;
    return pause ? COUNTING : RECORDING;
}
