/* admins.h: the setting `admins`, a list of users and @groups. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/base/text.h"

/* Starts as { 0 }. Read-only once read, so threads may share it. */
struct jt_admins {
    struct jt_strings users;
    gid_t *groups;
    size_t group_count;
};

int jt_admins_read(struct jt_admins *admins, const char *list, struct jt_error *err);
/* Asks the system for the user's groups each time. One that it cannot tell makes no admin. */
bool jt_admins_include(const struct jt_admins *admins, const char *user);
void jt_admins_free(struct jt_admins *admins);
