#include "lib/db/private.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/identity.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/postgres_tools.h"

static const char data_option[] = "--pgdata=" JT_PG_DIRECTORY "/data";

/* The database's directory, locked against other jobtally processes. */
struct place {
    char *path;
    int fd, lock_fd;
    struct jt_pg_tools tools;
};

char *jt_private_uri(const char *home)
{
    struct jt_buffer uri = { 0 };
    jt_buffer_puts(&uri, "postgresql://jobtally@/postgres?host=");
    for (const unsigned char *c = (const unsigned char *)home; *c; c++)
        jt_buffer_printf(&uri, *c > ',' && *c < 0x7f && *c != '=' && *c != '?' ? "%c" : "%%%02X", *c);
    jt_buffer_puts(&uri, "/postgres/server");
    return jt_buffer_take(&uri);
}

static struct jt_db *connect_to(const char *home, struct jt_error *err)
{
    char *path = jt_format("%s/postgres/server", home);
    int fd = jt_dir_open(AT_FDCWD, path);
    free(path);
    if (fd < 0) {
        jt_fail_errno(err, "cannot open the private database in %s", home);
        return NULL;
    }
    /* Everything is spelled out, so that PG* variables cannot send us elsewhere. */
    char *uri = jt_format("host=/proc/self/fd/%d hostaddr='' port=5432 user=jobtally dbname=postgres options='' "
                          "sslmode=disable gssencmode=disable channel_binding=disable target_session_attrs=any",
                          fd);
    struct jt_db *db = jt_db_connect(uri, "the private database", fd, err);
    free(uri);
    return db;
}

static bool has(int dir, const char *path)
{
    return faccessat(dir, path, F_OK, 0) == 0;
}

static int fail_missing(const char *home, struct jt_error *err)
{
    jt_fail(err, ENOENT, "there is no database yet in %s", home);
    return jt_hint(
        err, "Measure a command with \"jobtally run -- COMMAND\", or set JOBTALLY_DATABASE to a server's URI.");
}

static int make_server_directory(struct place *place, struct jt_error *err)
{
    struct stat status;
    mkdirat(place->fd, "server", 0700);
    int fd = place->tools.directory_fd =
        openat(place->fd, "server", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return jt_fail_errno(err, "cannot use %s/server", place->path);
    place->tools.uid = status.st_uid;
    place->tools.gid = status.st_gid;
    if (status.st_uid != 0)
        return 0;
    const struct passwd *account = getpwnam("postgres");
    if (!account && !(account = getpwnam("nobody")))
        return jt_fail(err, EPERM, "PostgreSQL does not run as root, and there is no account postgres or nobody");
    place->tools.uid = account->pw_uid;
    place->tools.gid = account->pw_gid;
    if (fchown(fd, account->pw_uid, account->pw_gid) < 0)
        return jt_fail_errno(err, "cannot hand %s/server to the account %s", place->path, account->pw_name);
    return 0;
}

/* Two servers on one directory would ruin it, and PostgreSQL's own guard sees only its own host's processes. */
static int check_host(const struct place *place, struct jt_error *err)
{
    char holder[JT_NAME_MAX + 1], *host = jt_host_name();
    bool foreign = has(place->fd, "server/data/postmaster.pid") &&
                   jt_file_peek(place->fd, "host", holder, sizeof holder) > 0 && !jt_text_equal(holder, host);
    free(host);
    if (!foreign)
        return 0;
    jt_fail(err, EBUSY, "the private database in %s is in use on the host %s", place->path, holder);
    return jt_hint(err, "Run \"jobtally local stop\" there. If that host is gone, remove %s/host.", place->path);
}

static int enter(struct place *place, const char *home, bool create, struct jt_error *err)
{
    *place = (struct place){ .path = jt_format("%s/postgres", home),
                             .fd = -1,
                             .lock_fd = -1,
                             .tools = { .directory_fd = -1, .log_fd = -1 } };
    if (create) {
        if (!(place->tools.bin = jt_pg_find(0, err)))
            return -1;
        jt_close(jt_dir_make(home, 0700, err));
        place->fd = jt_dir_make(place->path, 0700, err);
    } else if ((place->fd = jt_dir_open(AT_FDCWD, place->path)) < 0) {
        return errno == ENOENT ? fail_missing(home, err) : jt_fail_errno(err, "cannot open %s", place->path);
    }
    if (place->fd < 0)
        return -1;
    place->lock_fd = openat(place->fd, "lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (place->lock_fd < 0 || flock(place->lock_fd, LOCK_EX) < 0)
        return jt_fail_errno(err, "cannot lock %s", place->path);
    if (!create && !has(place->fd, "server/data"))
        return fail_missing(home, err);
    place->tools.log_fd = openat(place->fd, "log", O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (place->tools.log_fd < 0)
        return jt_fail_errno(err, "cannot write %s/log", place->path);
    return make_server_directory(place, err) < 0 ? -1 : check_host(place, err);
}

static void leave(struct place *place)
{
    const int fds[] = { place->tools.directory_fd, place->tools.log_fd, place->lock_fd, place->fd };
    for (size_t i = 0; i < JT_COUNT(fds); i++)
        jt_close(fds[i]);
    free(place->tools.bin);
    free(place->path);
}

static int run_tool(struct place *place, const char *const argv[], struct jt_error *err)
{
    free(place->tools.bin);
    place->tools.bin = jt_pg_find((int)jt_or(jt_file_number(place->fd, "server/data/PG_VERSION"), 0), err);
    if (!place->tools.bin)
        return -1;
    return jt_pg_run(&place->tools, argv, err) < 0 ? jt_hint(err, "The cause is at the end of %s/log.", place->path)
                                                   : 0;
}

/* Made under another name first, so that an interrupted attempt never passes for a database. */
static int create(struct place *place, struct jt_error *err)
{
    char draft[32], option[64];
    snprintf(draft, sizeof draft, "new-%08" PRIx32, (uint32_t)jt_random());
    snprintf(option, sizeof option, "--pgdata=" JT_PG_DIRECTORY "/%s", draft);
    const char *const argv[] = {
        "initdb",     option, "--username=jobtally", "--auth-local=trust", "--auth-host=reject", "--encoding=UTF8",
        "--locale=C", NULL
    };
    if (run_tool(place, argv, err) < 0)
        return -1;
    if (renameat(place->tools.directory_fd, draft, place->tools.directory_fd, "data") < 0)
        return jt_fail_errno(err, "cannot finish %s/server/data", place->path);
    fsync(place->tools.directory_fd);
    return 0;
}

static int start(struct place *place, struct jt_error *err)
{
    static const char server_options[] =
        "-c listen_addresses= -c port=5432 -c unix_socket_directories=" JT_PG_DIRECTORY
        " -c unix_socket_permissions=0700 -c shared_buffers=128MB"
        " -c dynamic_shared_memory_type=mmap -c log_checkpoints=off";
    const char *const argv[] = { "pg_ctl", "start", "--wait", data_option, "--options", server_options, NULL };
    char *host = jt_host_name();
    int result = jt_file_replace(place->fd, "host", host, strlen(host), true, err);
    free(host);
    return result < 0 ? -1 : run_tool(place, argv, err);
}

struct jt_db *jt_private_connect(const char *home, enum jt_private_need need, struct jt_error *err)
{
    struct jt_db *db = connect_to(home, err);
    if (db)
        return db;
    struct place place;
    /* While we wait for the lock, its holder may start the server. */
    if (enter(&place, home, need == JT_PRIVATE_CREATE, err) == 0 && !(db = connect_to(home, err))) {
        if (need == JT_PRIVATE_RUNNING)
            jt_fail(err, ESRCH, "the private database in %s is stopped", home);
        else if ((has(place.fd, "server/data") || create(&place, err) == 0) && start(&place, err) == 0)
            db = connect_to(home, err);
    }
    leave(&place);
    return db;
}

/* The pid file may have outlived its server, and the number may now be another process's. A server works in its
 * data directory; where we may not look, pg_ctl decides. */
static bool may_be_running(const struct place *place)
{
    char path[48];
    struct stat data, working;
    snprintf(path, sizeof path, "/proc/%" PRId64 "/cwd", jt_file_number(place->fd, "server/data/postmaster.pid"));
    if (stat(path, &working) < 0)
        return errno == EACCES && geteuid() == 0;
    return fstatat(place->fd, "server/data", &data, 0) == 0 && data.st_dev == working.st_dev &&
           data.st_ino == working.st_ino;
}

int jt_private_stop(const char *home, struct jt_error *err)
{
    const char *const argv[] = { "pg_ctl", "stop", "--wait", "--mode=fast", data_option, NULL };
    struct place place;
    int result = enter(&place, home, false, err);
    if (result < 0)
        result = err->errnum == ENOENT ? 0 : -1;
    else if (may_be_running(&place))
        result = run_tool(&place, argv, err) < 0 ? -1 : 1;
    if (result >= 0) /* a server that was killed has left its pid file, which would keep other hosts out */
        unlinkat(place.fd, "host", 0);
    leave(&place);
    return result;
}
