#include "lib/base/library.h"

#include <dlfcn.h>
#include <errno.h>

void *jt_library_open(const char *path, struct jt_error *err)
{
    void *handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!handle)
        jt_fail(err, ENOENT, "%s", dlerror());
    return handle;
}
