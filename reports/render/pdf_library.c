#ifndef JT_PORTABLE
#include "reports/render/pdf_library.h"

#include <dlfcn.h>
#include <errno.h>

static int missing(struct jt_error *err)
{
    jt_fail(err, ENOSYS, "a PDF needs cairo and pango, which cannot be loaded: %s", dlerror());
    return jt_hint(err,
                   "Use --format html. For a PDF, use the full jobtally with libpangocairo-1.0-0 (pango on RHEL).");
}

int jt_pdf_library_load(struct jt_pdf_library *library, struct jt_error *err)
{
    void *handle = dlopen("libpangocairo-1.0.so.0", RTLD_NOW | RTLD_LOCAL); /* it brings the others */
    if (!handle)
        return missing(err);
    const struct {
        const char *name;
        void **address;
    } wanted[] = {
#define WANT(name) { #name, (void **)&library->name },
        JT_PDF_FUNCTIONS(WANT)
    };
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++)
        if (!(*wanted[i].address = dlsym(handle, wanted[i].name)))
            return missing(err);
    return 0;
}
#endif
