// What the stand-ins for CUPTI, the driver and cuBLAS offer each other and the programs of the tests.
#include <signal.h>

#include "cupti_abi.h"

enum { LAUNCH_KERNEL = 1, GRAPH_LAUNCH, MEMCPY, SYNCHRONIZE, MEM_ALLOC, BEGIN_CAPTURE, END_CAPTURE, FUNCTION_COUNT = 32 };

uint64_t stand_in_now(void);
void stand_in_record(const void *record, size_t size);
void stand_in_notify(int domain, uint32_t id, void *data);

void cuInit(void);
void create_context(void);
void load_module(const char *cubin, size_t size);
// The address of `name` stands for the function.
void launch(const char *name, uint64_t duration_ns);
void copy_to_device(size_t bytes);
void synchronize(void);
void begin_capture(void);
void end_capture(void);
void launch_graph(void);

void cublasDgemm_v2(int n);
void cublasDtrsm_v2(int n);
