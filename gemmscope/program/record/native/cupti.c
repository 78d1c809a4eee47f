// Finds CUPTI. A process can have only one at work, so the program's own comes first.
#include "recorder.h"

#include <dlfcn.h>

struct cupti cupti;

bool load_cupti(const char *fallback_path) {
    void *library = open_loaded_library("libcupti", 0);
    if (!library && fallback_path) library = dlopen(fallback_path, RTLD_LAZY | RTLD_LOCAL);
    if (!library) {
        give_up("cupti", fallback_path ? dlerror() : "libcupti was not found");
        return false;
    }
#define LOOK_UP(name, ...)                                       \
    if (!(cupti.name = dlsym(library, "cupti" #name))) {         \
        give_up("cupti", "this libcupti has no cupti" #name);    \
        return false;                                            \
    }
    CUPTI_FUNCTIONS(LOOK_UP)
    uint32_t version = 0;
    cupti.GetVersion(&version);
    append_fact("cupti=%u", version);
    return true;
}

bool succeeded(int status) {
    const char *name = "an unknown error";
    if (status) {
        cupti.GetResultString(status, &name);
        give_up("cupti", name);
    }
    return !status;
}
