#include "lib/db/open.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <inttypes.h>
#include <pwd.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/identity.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/signals.h"
#include "lib/db/migrate.h"

#define OLDEST_MAJOR 13
/* How PostgreSQL's programs name the server's directory. A descriptor escapes the limit of 107 bytes on a socket's
 * path, and lets the server's account use a directory beneath a home that only root may enter. */
#define SERVER_DIRECTORY "/proc/self/fd/3"
static const char data_option[] = "--pgdata=" SERVER_DIRECTORY "/data";

/* The database's directory, locked against other jobtally processes. */
struct place {
    char *path;
    int fd, lock_fd, log_fd, server_fd;
    uid_t uid; /* of the server's account, since PostgreSQL refuses to run as root */
    gid_t gid;
};
static const struct place no_place = { .fd = -1, .lock_fd = -1, .log_fd = -1, .server_fd = -1 };

static void place_free(struct place *place)
{
    const int fds[] = { place->server_fd, place->log_fd, place->lock_fd, place->fd };
    for (size_t i = 0; i < JT_COUNT(fds); i++)
        jt_close(fds[i]);
    free(place->path);
}

/* The number in a path such as /usr/lib/postgresql/15/bin; 0 if there is none. */
static int major_of(const char *path)
{
    return (int)strtol(path + strcspn(path, "0123456789"), NULL, 10);
}

static char *find_on_path(void)
{
    jt_auto(jt_strings) directories = { 0 };
    jt_strings_split(&directories, getenv("PATH"), ":");
    for (size_t i = 0; i < directories.count; i++) {
        g_autofree char *program = jt_format("%s/pg_ctl", directories.items[i]);
        if (program[0] == '/' && access(program, X_OK) == 0)
            return jt_strdup(directories.items[i]);
    }
    return NULL;
}

/* The directory of PostgreSQL's programs of that major version, or of the newest for 0. The caller frees it. */
static char *find_programs(int major, struct jt_error *err)
{
    glob_t installed = { 0 };
    const char *best = NULL;
    glob("/usr/{lib/postgresql/,lib/postgresql,pgsql-}[0-9]*/bin/pg_ctl", GLOB_BRACE, NULL, &installed);
    for (size_t i = 0; i < installed.gl_pathc; i++) {
        int version = major_of(installed.gl_pathv[i]);
        if (major ? version == major : version >= (best ? major_of(best) : OLDEST_MAJOR))
            best = installed.gl_pathv[i];
    }
    char *bin = best ? g_path_get_dirname(best) : find_on_path();
    globfree(&installed);
    if (!bin && major) {
        jt_fail(err, ENOEXEC, "the private database needs PostgreSQL %d, which is not installed", major);
        jt_hint(err, "Install it (on Debian: apt install postgresql-%d).", major);
    } else if (!bin) {
        jt_fail(err, ENOENT, "no PostgreSQL server is installed");
        jt_hint(err,
                "Install one (on Debian: apt install postgresql), or set JOBTALLY_DATABASE to a server's URI.");
    }
    return bin;
}

/* The server outlives the command that started it, so it drops that command's soft limits and CPU binding. */
static void lift_limits(void)
{
    static const int resources[] = { RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_AS, RLIMIT_DATA };
    for (size_t i = 0; i < JT_COUNT(resources); i++) {
        struct rlimit limit;
        if (getrlimit(resources[i], &limit) == 0)
            setrlimit(resources[i], &(struct rlimit){ limit.rlim_max, limit.rlim_max });
    }
    cpu_set_t every_cpu;
    memset(&every_cpu, 0xff, sizeof every_cpu);
    sched_setaffinity(0, sizeof every_cpu, &every_cpu);
}

/* Runs in the child, just before exec. */
static void become_server(void *context)
{
    const struct place *place = context;
    jt_signals_reset();
    lift_limits();
    if (geteuid() != place->uid && (setgroups(0, NULL) < 0 || setgid(place->gid) < 0 || setuid(place->uid) < 0)) {
        perror("cannot change to the server's account");
        _exit(127);
    }
}

/* Runs one of PostgreSQL's programs to its end, with its output in the log. */
static int run_program(const struct place *place, const char *argv[], struct jt_error *err)
{
    g_autofree char *bin = find_programs((int)jt_or(jt_file_number(place->fd, "server/data/PG_VERSION"), 0), err);
    if (!bin)
        return -1;
    const char *name = argv[0];
    g_autofree char *path = jt_format("%s/%s", bin, name);
    argv[0] = path; /* the programs find each other through this */
    const char *const environment[] = { "PATH=/usr/bin:/bin", "LC_ALL=C",
                                        NULL }; /* the user's PG* are not for it */
    signal(SIGCHLD, SIG_DFL);                   /* if it is ignored, there is no status to wait for */
    /* GLib closes all other descriptors, so the server holds no pipe that this process's parent waits on. */
    GPid child = 0;
    g_autoptr(GError) problem = NULL;
    if (!g_spawn_async_with_pipes_and_fds("/", argv, environment, G_SPAWN_DO_NOT_REAP_CHILD, become_server,
                                          (void *)place, -1, place->log_fd, place->log_fd, &place->server_fd,
                                          (int[]){ 3 }, 1, &child, NULL, NULL, NULL, &problem))
        dprintf(place->log_fd, "%s\n", problem->message);
    int status = -1;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        ;
    if (status == 0)
        return 0;
    jt_fail(err, EIO, "PostgreSQL's %s failed", name);
    return jt_hint(err, "The cause is at the end of %s/log.", place->path);
}

char *jt_private_uri(const char *home)
{
    g_autofree char *escaped = g_uri_escape_string(home, "/:;<>@[\\]^`{|}", false);
    return jt_format("postgresql://jobtally@/postgres?host=%s/postgres/server", escaped);
}

static struct jt_db *connect_to(const char *home, struct jt_error *err)
{
    g_autofree char *path = jt_format("%s/postgres/server", home);
    int fd = jt_dir_open(AT_FDCWD, path);
    if (fd < 0) {
        jt_fail_errno(err, "cannot open the private database in %s", home);
        return NULL;
    }
    /* Everything is spelled out, so that PG* variables cannot send us elsewhere. */
    g_autofree char *uri =
        jt_format("host=/proc/self/fd/%d hostaddr='' port=5432 user=jobtally dbname=postgres options='' "
                  "sslmode=disable gssencmode=disable channel_binding=disable target_session_attrs=any",
                  fd);
    return jt_db_connect(uri, "the private database", fd, err);
}

static bool has(int dir, const char *path)
{
    return faccessat(dir, path, F_OK, 0) == 0;
}

static int fail_missing(const char *home, struct jt_error *err)
{
    jt_fail(err, ENOENT, "there is no database yet in %s", home);
    return jt_hint(err, "Make one with \"jobtally init\", or set JOBTALLY_DATABASE to a server's URI. Without one, "
                        "job, jobs and compare show what \"jobtally run -- COMMAND\" has measured.");
}

static int make_server_directory(struct place *place, struct jt_error *err)
{
    struct stat status;
    mkdirat(place->fd, "server", 0700);
    place->server_fd = openat(place->fd, "server", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (place->server_fd < 0 || fstat(place->server_fd, &status) < 0)
        return jt_fail_errno(err, "cannot use %s/server", place->path);
    place->uid = status.st_uid;
    place->gid = status.st_gid;
    if (status.st_uid != 0)
        return 0;
    const struct passwd *account = getpwnam("postgres");
    if (!account)
        account = getpwnam("nobody");
    if (!account)
        return jt_fail(err, EPERM, "PostgreSQL does not run as root, and there is no account postgres or nobody");
    place->uid = account->pw_uid;
    place->gid = account->pw_gid;
    if (fchown(place->server_fd, account->pw_uid, account->pw_gid) < 0)
        return jt_fail_errno(err, "cannot hand %s/server to the account %s", place->path, account->pw_name);
    return 0;
}

/* Two servers on one directory would ruin it, and PostgreSQL's own guard sees only its own host's processes. */
static int check_host(const struct place *place, struct jt_error *err)
{
    char holder[JT_NAME_MAX + 1];
    if (!has(place->fd, "server/data/postmaster.pid") ||
        jt_file_peek(place->fd, "host", holder, sizeof holder) <= 0)
        return 0;
    g_autofree char *host = jt_host_name();
    if (jt_text_equal(holder, host))
        return 0;
    jt_fail(err, EBUSY, "the private database in %s is in use on the host %s", place->path, holder);
    return jt_hint(err, "Run \"jobtally local stop\" there. If that host is gone, remove %s/host.", place->path);
}

/* Returns a descriptor of the database's directory. Nothing is created unless PostgreSQL is installed. */
static int open_directory(const char *path, const char *home, bool create, struct jt_error *err)
{
    if (create) {
        g_autofree char *bin = find_programs(0, err);
        if (!bin)
            return -1;
        jt_close(jt_dir_make(home, 0700, err));
        return jt_dir_make(path, 0700, err);
    }
    int fd = jt_dir_open(AT_FDCWD, path);
    if (fd >= 0)
        return fd;
    return errno == ENOENT ? fail_missing(home, err) : jt_fail_errno(err, "cannot open %s", path);
}

static int enter(struct place *place, const char *home, bool create, struct jt_error *err)
{
    place->path = jt_format("%s/postgres", home);
    place->fd = open_directory(place->path, home, create, err);
    if (place->fd < 0)
        return -1;
    place->lock_fd = openat(place->fd, "lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (place->lock_fd < 0 || flock(place->lock_fd, LOCK_EX) < 0)
        return jt_fail_errno(err, "cannot lock %s", place->path);
    if (!create && !has(place->fd, "server/data"))
        return fail_missing(home, err);
    place->log_fd = openat(place->fd, "log", O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (place->log_fd < 0)
        return jt_fail_errno(err, "cannot write %s/log", place->path);
    return make_server_directory(place, err) < 0 ? -1 : check_host(place, err);
}

/* The data directory gets its name last, so that an interrupted attempt never passes for a database. */
static int create(const struct place *place, struct jt_error *err)
{
    if (!jt_user_has_name(place->uid)) {
        jt_fail(err, ENOENT, "PostgreSQL cannot make a database for uid %u, which has no user name", place->uid);
        return jt_hint(err, "Add the uid to /etc/passwd, or set JOBTALLY_DATABASE to a server's URI.");
    }
    g_autofree char *draft = jt_format("new-%08" PRIx32, (uint32_t)jt_random());
    g_autofree char *option = jt_format("--pgdata=" SERVER_DIRECTORY "/%s", draft);
    const char *argv[] = {
        "initdb",     option, "--username=jobtally", "--auth-local=trust", "--auth-host=reject", "--encoding=UTF8",
        "--locale=C", NULL
    };
    if (run_program(place, argv, err) < 0)
        return -1;
    if (renameat(place->server_fd, draft, place->server_fd, "data") < 0)
        return jt_fail_errno(err, "cannot finish %s/server/data", place->path);
    fsync(place->server_fd);
    return 0;
}

static int start(const struct place *place, struct jt_error *err)
{
    static const char server_options[] =
        "-c listen_addresses= -c port=5432 -c unix_socket_directories=" SERVER_DIRECTORY
        " -c unix_socket_permissions=0700 -c shared_buffers=128MB"
        " -c dynamic_shared_memory_type=mmap -c log_checkpoints=off";
    const char *argv[] = { "pg_ctl", "start", "--wait", data_option, "--options", server_options, NULL };
    g_autofree char *host = jt_host_name();
    if (jt_file_replace(place->fd, "host", host, strlen(host), true, err) < 0)
        return -1;
    return run_program(place, argv, err);
}

struct jt_db *jt_private_connect(const char *home, enum jt_private_need need, struct jt_error *err)
{
    struct jt_db *db = connect_to(home, err);
    if (db)
        return db;
    jt_auto(place) place = no_place;
    if (enter(&place, home, need == JT_PRIVATE_CREATE, err) < 0)
        return NULL;
    db = connect_to(home, err); /* whoever held the lock may have started the server */
    if (db)
        return db;
    if (need == JT_PRIVATE_RUNNING) {
        jt_fail(err, ESRCH, "the private database in %s is stopped", home);
        return NULL;
    }
    if (!has(place.fd, "server/data") && create(&place, err) < 0)
        return NULL;
    return start(&place, err) < 0 ? NULL : connect_to(home, err);
}

/* The pid file may have outlived its server, and the number may now be another process's. A server works in its
 * data directory; if that cannot be looked up, pg_ctl decides. */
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
    const char *argv[] = { "pg_ctl", "stop", "--wait", "--mode=fast", data_option, NULL };
    jt_auto(place) place = no_place;
    if (enter(&place, home, false, err) < 0)
        return err->errnum == ENOENT ? 0 : -1;
    bool running = may_be_running(&place);
    if (running && run_program(&place, argv, err) < 0)
        return -1;
    /* A server that was killed has left its pid file. Together with this file, that would keep other hosts out. */
    unlinkat(place.fd, "host", 0);
    return running;
}

struct jt_db *jt_db_reach(const struct jt_settings *settings, enum jt_private_need need, struct jt_error *err)
{
    if (settings->text[JT_SET_DATABASE])
        return jt_db_connect(settings->text[JT_SET_DATABASE], NULL, -1, err);
    const char *home = jt_home(settings, err);
    return home ? jt_private_connect(home, need, err) : NULL;
}

struct jt_db *jt_db_open(const struct jt_settings *settings, enum jt_private_need need, struct jt_error *err)
{
    g_autoptr(jt_db) db = jt_db_reach(settings, need, err);
    if (!db || jt_schema_check(db, err) == 0)
        return g_steal_pointer(&db);
    bool may_upgrade = err->errnum == ESTALE && !settings->text[JT_SET_DATABASE];
    if (!may_upgrade || jt_schema_migrate(db, settings, err) < 0)
        return NULL;
    return g_steal_pointer(&db);
}

int jt_db_check_setting(const struct jt_settings *settings, struct jt_error *err)
{
    const char *uri = settings->text[JT_SET_DATABASE];
    if (!uri && !settings->text[JT_SET_HOME]) {
        jt_fail(err, EINVAL, "database is not set, and there is no home directory for a private one");
        return jt_hint(err, "Put it in /etc/jobtally/jobtally.conf, as in: database = postgresql://db1/jobtally");
    }
    return uri ? jt_db_check_uri(uri, err) : 0;
}

int jt_db_try(const struct jt_settings *settings, struct jt_error *err)
{
    g_autoptr(jt_db) db = jt_db_open(settings, JT_PRIVATE_EXISTING, err);
    return db ? 0 : -1;
}
