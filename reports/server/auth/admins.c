#include "reports/server/auth/admins.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>

#include "lib/base/memory.h"

int jt_admins_read(struct jt_admins *admins, const char *list, struct jt_error *err)
{
    jt_strings_split(&admins->users, list, ", \t");
    jt_strings_sort_unique(&admins->users);
    for (size_t i = 0; i < admins->users.count; i++) {
        const char *name = jt_text_after(admins->users.items[i], "@");
        const struct group *group = name ? getgrnam(name) : NULL;
        if (group) {
            *JT_PUSH(admins->groups, admins->group_count) = group->gr_gid;
        } else if (name) {
            jt_fail(err, EINVAL, "admins names the group \"%s\", which this machine does not know", name);
            return jt_hint(err, "Check it with: getent group NAME");
        }
    }
    return 0;
}

static bool is_in_a_group(const struct jt_admins *admins, const char *user)
{
    char strings[16384];
    struct passwd entry, *found = NULL;
    if (getpwnam_r(user, &entry, strings, sizeof strings, &found) != 0 || !found)
        return false;
    int count = 0;
    getgrouplist(user, entry.pw_gid, &(gid_t){ 0 }, &count);
    gid_t *groups = jt_alloc((size_t)count, sizeof *groups);
    bool member = false;
    if (getgrouplist(user, entry.pw_gid, groups, &count) >= 0)
        for (int i = 0; i < count; i++)
            for (size_t j = 0; j < admins->group_count; j++)
                member |= groups[i] == admins->groups[j];
    free(groups);
    return member;
}

bool jt_admins_include(const struct jt_admins *admins, const char *user)
{
    return *user != '@' &&
           (jt_strings_find(&admins->users, user) || (admins->group_count && is_in_a_group(admins, user)));
}

void jt_admins_free(struct jt_admins *admins)
{
    jt_strings_free(&admins->users);
    free(admins->groups);
}
