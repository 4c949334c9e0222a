#include "collector/device/nvml_library.h"

#include <errno.h>

#ifdef JT_PORTABLE

int jt_nvml_library_load(struct jt_nvml_library *library, const char *path, struct jt_error *err)
{
    (void)library;
    return jt_fail(err, ENOTSUP, "a static build cannot load %s", path);
}

#else

#include <dlfcn.h>

static void *find(void *handle, const char *symbol, const char *older)
{
    void *function = dlsym(handle, symbol);
    return function || !*older ? function : dlsym(handle, older);
}

int jt_nvml_library_load(struct jt_nvml_library *library, const char *path, struct jt_error *err)
{
    void *handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!handle)
        return jt_fail(err, ENOENT, "%s", dlerror());
#define RESOLVE(member, symbol, older, parameters) library->member = find(handle, symbol, older);
    JT_NVML_FUNCTIONS(RESOLVE)
    return 0;
}

#endif
