/* What the static jobtally has in place of the things that cannot be static. make/portable.mk has the linker send
 * each call to the function here that has its name after "portable_". */
#include <dlfcn.h>
#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/log.h"
#include "lib/db/open.h"

#define STAND_BY(name) typeof(name) portable_##name __asm__("__wrap_" #name)
STAND_BY(jt_db_open);
STAND_BY(getpwuid_r);
STAND_BY(getpwuid);
STAND_BY(getpwnam_r);
STAND_BY(getpwnam);
STAND_BY(dlopen);
STAND_BY(dlerror);
void jt_portable_lacks(void);

struct jt_db *portable_jt_db_open(const struct jt_settings *settings, enum jt_private_need need,
                                  struct jt_error *err)
{
    (void)settings, (void)need;
    jt_fail(err, ENOENT, "the portable jobtally uses no database");
    jt_hint(err, "It knows only the runs in JOBTALLY_HOME, which every rank must share.");
    return NULL;
}

/* The C library would load the machine's name services, which need the very release of it that we were built with.
 */
int portable_getpwuid_r(uid_t uid, struct passwd *entry, char *strings, size_t size, struct passwd **found)
{
    FILE *file = fopen("/etc/passwd", "re");
    *found = NULL;
    while (file && fgetpwent_r(file, entry, strings, size, found) == 0 && entry->pw_uid != uid)
        *found = NULL;
    if (file)
        fclose(file);
    return 0;
}

/* Code that is linked names these three, but `run` and `job` can do without an answer. */
struct passwd *portable_getpwuid(uid_t uid)
{
    (void)uid;
    return NULL;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is the C library's */
int portable_getpwnam_r(const char *name, struct passwd *entry, char *strings, size_t size, struct passwd **found)
{
    (void)name, (void)entry, (void)strings, (void)size;
    *found = NULL;
    return 0;
}

struct passwd *portable_getpwnam(const char *name)
{
    (void)name;
    return NULL;
}

/* A loaded library, too, would need that release of the C library. */
void *portable_dlopen(const char *path, int mode)
{
    (void)path, (void)mode;
    return NULL;
}

char *portable_dlerror(void)
{
    static char reason[] = "the portable jobtally loads no libraries";
    return reason;
}

/* Stands for every function of the libraries that only a database's answers need. */
void jt_portable_lacks(void)
{
    jt_log("this needs the full jobtally, not the portable one");
    exit(JT_EXIT_FAILED);
}
