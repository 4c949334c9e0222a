#include "reports/render/pdf_library.h"

#include <dlfcn.h>
#include <errno.h>

#include "lib/base/library.h"

static int missing(struct jt_error *err)
{
    err->errnum = ENOSYS;
    jt_wrap(err, "a PDF needs cairo and pango, which cannot be loaded");
    return jt_hint(err,
                   "Use --format html. For a PDF, use the full jobtally with libpangocairo-1.0-0 (pango on RHEL).");
}

int jt_pdf_library_load(struct jt_pdf_library *library, struct jt_error *err)
{
    void *handle = jt_library_open("libpangocairo-1.0.so.0", err); /* it brings the others */
    if (!handle)
        return missing(err);
    const struct {
        const char *name;
        void **address;
    } wanted[] = {
#define WANT(name) { #name, (void **)&library->name },
        JT_PDF_FUNCTIONS(WANT)
    };
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
        *wanted[i].address = dlsym(handle, wanted[i].name);
        if (!*wanted[i].address) {
            jt_fail(err, ENOSYS, "%s", dlerror());
            return missing(err);
        }
    }
    return 0;
}
