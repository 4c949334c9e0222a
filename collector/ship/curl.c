#include "collector/ship/curl.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>

int jt_curl_load(struct jt_curl *curl, struct jt_error *err)
{
    void *library = dlopen("libcurl.so.4", RTLD_LAZY | RTLD_LOCAL);
    bool whole = library != NULL;
#define FIND(name) whole = whole && (curl->name = (typeof(curl->name))dlsym(library, "curl_" #name));
    JT_CURL_CALLS(FIND)
    if (!whole) {
        jt_fail(err, ENOENT, "ingest_url needs libcurl: %s", dlerror());
        return jt_hint(err, "Install libcurl 7.66 or later (on Debian, libcurl4).");
    }
    return curl->global_init(CURL_GLOBAL_DEFAULT) ? jt_fail(err, EIO, "cannot start libcurl") : 0;
}
