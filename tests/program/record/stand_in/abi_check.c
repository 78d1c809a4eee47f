// Compiles only if cupti_abi.h agrees with NVIDIA's headers.
#include <cupti.h>

#include "cupti_abi.h"

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours)
#define FIELD(ours, field, theirs, their_field) SAME(offsetof(struct ours, field), offsetof(theirs, their_field))
#define KERNEL(field, theirs) FIELD(kernel_activity, field, CUpti_ActivityKernel9, theirs)
#define COPY(field, theirs)                                      \
    FIELD(copy_activity, field, CUpti_ActivityMemcpy5, theirs);  \
    FIELD(copy_activity, field, CUpti_ActivityMemset4, theirs);  \
    FIELD(copy_activity, field, CUpti_ActivityMemcpyPtoP4, theirs)

KERNEL(registers, registersPerThread);
KERNEL(start, start);
KERNEL(end, end);
KERNEL(device, deviceId);
KERNEL(stream, streamId);
KERNEL(grid, gridX);
KERNEL(block, blockX);
KERNEL(dynamic_shared, dynamicSharedMemory);
KERNEL(correlation, correlationId);
KERNEL(name, name);
KERNEL(graph_node, graphNodeId);
COPY(bytes, bytes);
COPY(start, start);
COPY(device, deviceId);
COPY(stream, streamId);
FIELD(copy_activity, destination, CUpti_ActivityMemcpy5, dstKind);
FIELD(copy_activity, correlation, CUpti_ActivityMemcpy5, correlationId);
FIELD(copy_activity, correlation, CUpti_ActivityMemset4, correlationId);
FIELD(copy_activity, peer_correlation, CUpti_ActivityMemcpyPtoP4, correlationId);
FIELD(api_activity, thread, CUpti_ActivityAPI, threadId);
FIELD(api_activity, correlation, CUpti_ActivityAPI, correlationId);
FIELD(api_call, parameters, CUpti_CallbackData, functionParams);
FIELD(api_call, status, CUpti_CallbackData, functionReturnValue);
FIELD(api_call, scratch, CUpti_CallbackData, correlationData);
FIELD(api_call, correlation, CUpti_CallbackData, correlationId);
FIELD(resource, descriptor, CUpti_ResourceData, resourceDescriptor);
FIELD(module_descriptor, cubin, CUpti_ModuleResourceData, pCubin);
FIELD(graph_descriptor, original_node, CUpti_GraphData, originalNode);
SAME(0, offsetof(cuLaunchKernel_params, f));
SAME(0, offsetof(cuLaunchCooperativeKernel_params, f));
SAME(sizeof(void *), offsetof(cuLaunchKernelEx_params, f));

SAME(KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY);
SAME(KIND_MEMSET, CUPTI_ACTIVITY_KIND_MEMSET);
SAME(KIND_DRIVER, CUPTI_ACTIVITY_KIND_DRIVER);
SAME(KIND_RUNTIME, CUPTI_ACTIVITY_KIND_RUNTIME);
SAME(KIND_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
SAME(KIND_PEER_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2);
SAME(DOMAIN_DRIVER, CUPTI_CB_DOMAIN_DRIVER_API);
SAME(DOMAIN_RUNTIME, CUPTI_CB_DOMAIN_RUNTIME_API);
SAME(DOMAIN_RESOURCE, CUPTI_CB_DOMAIN_RESOURCE);
SAME(CONTEXT_CREATED, CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
SAME(MODULE_LOADED, CUPTI_CBID_RESOURCE_MODULE_LOADED);
SAME(NODE_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED);
SAME(NODE_CLONED, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED);
SAME(SITE_ENTER, CUPTI_API_ENTER);
SAME(FLUSH_FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
SAME(SYSTEM_THREAD_IDS, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
SAME(MEMORY_PAGEABLE, CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE);
