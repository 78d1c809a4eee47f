// What the recorder writes: a folder for each process, with a file for each kind of record. recording.py reads them.
// Times are CLOCK_REALTIME's nanoseconds. A text is named by its hash, and 0 names none.
#pragma once

#include <stdint.h>

// Written in this order, so that a text is on disk before a record that names it.
enum file { TEXTS, FACTS, NODES, CALLS, KERNELS, COPIES, CUBINS, FILE_COUNT };

// Texts and cubins are each this header, followed by their bytes. FACTS holds lines of `name=value`.
struct blob_header {
    uint64_t hash, size;
};

enum call_kind {
    LAUNCH,       // text: the hashes of the texts of its stack's frames
    COPY,         // text: the driver's function
    WAIT,         // text: the driver's function
    GEMM,         // text: cuBLASLt's log line
    RANGE_START,  // text: the NVTX range's name. correlation: its number, as for the next
    RANGE_END,
    PAUSED,       // text: the count of launch calls so far, as for the next two
    RESUMED,
    PROGRESS,     // in a pause, and at the end
};

// Something that the host did.
struct call {
    uint64_t start, end, text;
    uint32_t kind, thread, correlation, unused;
};

// A graph's node that was captured, or else copied from `original`.
struct node {
    uint64_t id, original, time, stack;
    uint32_t thread, unused;
};

struct kernel {
    uint64_t start, end, name, graph_node;
    uint32_t device, stream, correlation, registers;
    int32_t grid[3], block[3], shared, unused;
};

struct copy {
    uint64_t start, end, bytes;
    uint32_t device, stream, correlation;
    uint8_t direction, is_memset, pageable, unused;
};
