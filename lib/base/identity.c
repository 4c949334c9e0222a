#include "lib/base/identity.h"

#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "lib/base/cleanup.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/base/times.h"

char *jt_host_name(void)
{
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof name - 1);
    name[strcspn(name, ".")] = '\0';
    return jt_strdup(jt_text_is_name(name) ? name : "localhost");
}

static char *look_up_name(uid_t uid)
{
    char strings[4096];
    struct passwd entry, *found = NULL;
    getpwuid_r(uid, &entry, strings, sizeof strings, &found);
    return found ? jt_text_utf8(found->pw_name) : NULL;
}

char *jt_user_name(uid_t uid)
{
    char *name = look_up_name(uid);
    return name ? name : jt_format("%u", uid);
}

bool jt_user_has_name(uid_t uid)
{
    jt_autofree char *name = look_up_name(uid);
    return name;
}

uint64_t jt_random(void)
{
    uint64_t value;
    if (getrandom(&value, sizeof value, 0) != sizeof value)
        value = (uint64_t)jt_now_ms() << 22 ^ (uint64_t)getpid();
    return value;
}
