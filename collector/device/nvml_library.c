#include "collector/device/nvml_library.h"

#include <dlfcn.h>

#include "lib/base/library.h"

static void *find(void *handle, const char *symbol, const char *older)
{
    void *function = dlsym(handle, symbol);
    return function || !*older ? function : dlsym(handle, older);
}

int jt_nvml_library_load(struct jt_nvml_library *library, const char *path, struct jt_error *err)
{
    void *handle = jt_library_open(path, err);
    if (!handle)
        return -1;
#define RESOLVE(member, symbol, older, parameters) library->member = find(handle, symbol, older);
    JT_NVML_FUNCTIONS(RESOLVE)
    return 0;
}
