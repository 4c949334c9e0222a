/* postgres_tools.h: finding and running PostgreSQL's own programs for the private database. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

/* How the programs name the server's directory. Reaching it through a descriptor frees it from the 107 bytes of a
 * socket's path, and lets the server's account use a directory beneath a home that only root may enter. */
#define JT_PG_DIRECTORY "/proc/self/fd/3"

struct jt_pg_tools {
    char *bin;
    int directory_fd, log_fd;
    uid_t uid; /* PostgreSQL refuses to run as root */
    gid_t gid;
};

/* The directory of initdb and pg_ctl of that major version, or of the newest for 0. The caller frees it. NULL,
 * with errnum ENOENT, if there is none. */
char *jt_pg_find(int major, struct jt_error *err);
/* Runs argv[0] from tools->bin to its end, with its output in the log. */
int jt_pg_run(const struct jt_pg_tools *tools, const char *const argv[], struct jt_error *err);
