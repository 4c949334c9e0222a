/* Takes the place of lib/base/library.c. A library loaded into a static program would need the very release of
 * glibc that the program was built with. */
#include "lib/base/library.h"

#include <errno.h>
#include <stddef.h>

void *jt_library_open(const char *path, struct jt_error *err)
{
    jt_fail(err, ENOENT, "%s: the portable jobtally loads no libraries", path);
    return NULL;
}
