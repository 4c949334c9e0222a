/* A SPANK plug-in that tells jobtally-collector whose a job is, which GPUs it has, and its counters as each step
 * begins and ends. In plugstack.conf:
 *
 *     optional /usr/local/lib/slurm/jobtally.so [hook_dir=/run/jobtally] [cgroup_root=/sys/fs/cgroup]
 *
 * It runs inside slurmstepd, so it shares no code with the rest, which may abort. It reads a few of the kernel's
 * files and writes one to a tmpfs. It never waits for the collector, and every call succeeds. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <slurm/spank.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

SPANK_PLUGIN(jobtally, 1)

enum { SILENT_AFTER_SECONDS = 24 * 3600 }; /* with no collector to remove them, files must not fill the tmpfs */

struct text {
    char bytes[4096];
    size_t size;
};

/* One slurmstepd serves one step. */
static struct {
    const char *hook_dir, *cgroup_root;
    bool version_2;
    char job[512], name[64]; /* the job's cgroup, and the step's within it */
    uint32_t tasks_ended;
    bool begun;
    /* With contain_spank, tasks' hooks run in a clone of slurmstepd, which may see another /proc. */
    pid_t stepd;
    int stepd_directory; /* in /proc */
} step = { .stepd_directory = -1 };

__attribute__((format(printf, 2, 3))) static void add(struct text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(text->bytes + text->size, sizeof text->bytes - text->size, format, args);
    va_end(args);
    if (length > 0 && (size_t)length < sizeof text->bytes - text->size)
        text->size += (size_t)length;
    text->bytes[text->size] = '\0';
}

static struct text read_file(int directory, const char *path)
{
    struct text text = { 0 };
    int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text.bytes, sizeof text.bytes - 1);
    text.size = length > 0 ? (size_t)length : 0;
    if (fd >= 0)
        close(fd);
    return text;
}

/* It appears whole or not at all. */
static void write_file(const char *directory, const char *name, struct text *text)
{
    struct text draft = { 0 }, path = { 0 };
    add(text, "end\n");
    add(&draft, "%s/.%s.%d", directory, name, getpid());
    add(&path, "%s/%s", directory, name);
    int fd = open(draft.bytes, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    bool written = write(fd, text->bytes, text->size) == (ssize_t)text->size;
    if (close(fd) < 0 || !written || rename(draft.bytes, path.bytes) < 0)
        unlink(draft.bytes);
}

static const char *argument(int count, char **arguments, const char *key, const char *default_value)
{
    for (int i = 0; i < count; i++)
        if (strncmp(arguments[i], key, strlen(key)) == 0)
            return arguments[i] + strlen(key);
    return default_value;
}

/* Returns whether a collector has been there lately, and there is room. */
static bool find_inbox(int count, char **arguments, struct text *inbox)
{
    char host[HOST_NAME_MAX + 1] = "";
    struct text alive = { 0 };
    struct stat status;
    step.hook_dir = argument(count, arguments, "hook_dir=", "/run/jobtally");
    step.cgroup_root = argument(count, arguments, "cgroup_root=", "/sys/fs/cgroup");
    gethostname(host, sizeof host - 1);
    add(inbox, "%s/%.*s.inbox", step.hook_dir, (int)strcspn(host, "."), host);
    add(&alive, "%s/.alive", inbox->bytes);
    struct statfs room;
    if (statfs(inbox->bytes, &room) == 0 && room.f_type == TMPFS_MAGIC && room.f_bavail < room.f_blocks / 4)
        return false; /* slurmd and munge may need the rest */
    return stat(alive.bytes, &status) == 0 && status.st_mtime > time(NULL) - SILENT_AFTER_SECONDS;
}

/* slurmstepd is in its step's cgroup in some tree, and the path is the same in all. It leaves before it exits. */
static bool find_cgroup(void)
{
    if (*step.job)
        return true;
    struct text own = read_file(step.stepd_directory, "cgroup"), marker = { 0 };
    const char *name = strstr(own.bytes, "/step_"), *path = name;
    if (!name)
        return false;
    while (path > own.bytes && path[-1] != ':')
        path--;
    if (path == name)
        return false;
    snprintf(step.job, sizeof step.job, "%.*s", (int)(name - path - 1), path + 1);
    snprintf(step.name, sizeof step.name, "%.*s", (int)strcspn(name + 1, "/\n"), name + 1);
    add(&marker, "%s/cgroup.controllers", step.cgroup_root);
    step.version_2 = access(marker.bytes, F_OK) == 0;
    return true;
}

static struct text path_of(const char *controller, const char *child, const char *file)
{
    struct text path = { 0 };
    add(&path, "%s/%s/%s/%s/%s", step.cgroup_root, step.version_2 ? "." : controller, step.job, child, file);
    return path;
}

/* The number after the key at the start of a line, or -1. */
static long long number(const char *controller, const char *child, const char *file, const char *key)
{
    struct text path = path_of(controller, child, file), text = read_file(AT_FDCWD, path.bytes);
    for (const char *line = text.bytes; line && *line; line = strchr(line, '\n'), line += !!line)
        if (strncmp(line, key, strlen(key)) == 0)
            return strtoll(line + strlen(key), NULL, 10);
    return -1;
}

/* Version 1 counts a kill only in the task where it happened. */
static long long oom_kills(const char *child)
{
    if (step.version_2)
        return number("memory", child, "memory.events", "oom_kill ");
    long long kills = number("memory", child, "memory.oom_control", "oom_kill ");
    struct text path = path_of("memory", child, ".");
    DIR *directory = kills < 0 ? NULL : opendir(path.bytes);
    if (!directory)
        return kills;
    for (struct dirent *entry = readdir(directory); entry; entry = readdir(directory)) {
        if (strncmp(entry->d_name, "task_", strlen("task_")) != 0)
            continue;
        struct text task = { 0 };
        add(&task, "%s/%s", child, entry->d_name);
        long long more = number("memory", task.bytes, "memory.oom_control", "oom_kill ");
        kills += more > 0 ? more : 0;
    }
    closedir(directory);
    return kills;
}

/* The collector takes a negative number as unknown. */
static void add_counters(struct text *report, const char *prefix, const char *child)
{
    long long cpu = step.version_2 ? number("cpuacct", child, "cpu.stat", "usage_usec ")
                                   : number("cpuacct", child, "cpuacct.usage", "");
    add(report, "%scpu_us=%lld\n", prefix, step.version_2 || cpu < 0 ? cpu : cpu / 1000);
    add(report, "%smemory_peak=%lld\n", prefix,
        number("memory", child, step.version_2 ? "memory.peak" : "memory.max_usage_in_bytes", ""));
    add(report, "%soom_kills=%lld\n", prefix, oom_kills(child));
}

static bool processes_remain(void)
{
    if (step.version_2)
        return number("", step.name, "user/cgroup.events", "populated ") > 0;
    struct text path = path_of("freezer", step.name, "cgroup.procs"), pids = read_file(AT_FDCWD, path.bytes);
    char *at = pids.bytes;
    for (long pid = strtol(at, &at, 10); pid > 0; pid = strtol(at, &at, 10))
        if (pid != step.stepd && pid != getpid())
            return true;
    return false;
}

enum moment { BEGUN, TASKS_ENDED, EXITING };

static void report(spank_t spank, int count, char **arguments, enum moment moment)
{
    struct text inbox = { 0 }, text = { 0 }, name = { 0 };
    struct timespec now;
    struct stat status;
    uint32_t job;
    uid_t uid;
    if (!find_inbox(count, arguments, &inbox) || !find_cgroup() ||
        spank_get_item(spank, S_JOB_ID, &job) != ESPANK_SUCCESS ||
        spank_get_item(spank, S_JOB_UID, &uid) != ESPANK_SUCCESS)
        return;
    struct text directory = path_of("cpuacct", ".", ".");
    if (stat(directory.bytes, &status) < 0)
        return;
    add(&text, "jobtally 1\njob=%u\nuid=%u\ncgroup=%s\ninode=%ju\n", job, uid, step.job, (uintmax_t)status.st_ino);
    add_counters(&text, "", ".");
    if (moment != EXITING)
        add(&text, "step=%s\n", step.name);
    if (moment == TASKS_ENDED) { /* slurmstepd has inherited the I/O of the tasks that it reaped */
        struct text io = read_file(step.stepd_directory, "io");
        add_counters(&text, "step_", step.name);
        add(&text, "last=1\nleft_behind=%d\n%s", processes_remain(), io.bytes);
    }
    clock_gettime(CLOCK_MONOTONIC, &now);
    long long ms = now.tv_sec * 1000LL + now.tv_nsec / 1000000;
    add(&text, "monotonic_ms=%lld\n", ms);
    add(&name, "%015lld.%d.%d", ms, getpid(), moment);
    write_file(inbox.bytes, name.bytes, &text);
}

/* A UUID names a GPU by itself. An index needs Slurm's files, wherever slurmd has them. */
static const char *variable_with_gpus(void)
{
    const char *cuda = getenv("SLURM_JOB_GPUS") ? getenv("CUDA_VISIBLE_DEVICES") : NULL;
    return cuda && (strstr(cuda, "GPU-") || strstr(cuda, "MIG-")) ? "CUDA_VISIBLE_DEVICES" : "SLURM_JOB_GPUS";
}

/* The Prolog's variables come from Slurm, whereas a step's come from its user, who could claim any GPU. */
int slurm_spank_job_prolog(spank_t spank, int count, char **arguments)
{
    const char *const keys[][2] = { { "gpus", variable_with_gpus() },   { "slurm_conf", "SLURM_CONF" },
                                    { "uid", "SLURM_JOB_UID" },         { "user", "SLURM_JOB_USER" },
                                    { "account", "SLURM_JOB_ACCOUNT" }, { "partition", "SLURM_JOB_PARTITION" } };
    struct text inbox = { 0 }, note = { 0 }, name = { 0 };
    const char *node = getenv("SLURMD_NODENAME"), *job = getenv("SLURM_JOB_ID");
    (void)spank;
    if (!node || !job || !find_inbox(count, arguments, &inbox))
        return ESPANK_SUCCESS;
    for (size_t i = 0; i < sizeof keys / sizeof keys[0]; i++) {
        const char *set = getenv(keys[i][1]), *value = set ? set : "";
        add(&note, "%s=%.*s\n", keys[i][0], (int)strcspn(value, "\n"), value);
    }
    add(&name, "%s.%s.job", node, job);
    write_file(step.hook_dir, name.bytes, &note);
    return ESPANK_SUCCESS;
}

int slurm_spank_init(spank_t spank, int count, char **arguments)
{
    (void)spank, (void)count, (void)arguments;
    if (spank_context() == S_CTX_REMOTE) {
        step.stepd = getpid();
        step.stepd_directory = open("/proc/self", O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    return ESPANK_SUCCESS;
}

int slurm_spank_task_post_fork(spank_t spank, int count, char **arguments)
{
    if (!step.begun)
        report(spank, count, arguments, BEGUN);
    step.begun = true;
    return ESPANK_SUCCESS;
}

int slurm_spank_task_exit(spank_t spank, int count, char **arguments)
{
    uint32_t tasks = 0;
    spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &tasks);
    if (++step.tasks_ended >= tasks)
        report(spank, count, arguments, TASKS_ENDED);
    return ESPANK_SUCCESS;
}

/* By now, processes that outlived the tasks have been killed. */
int slurm_spank_exit(spank_t spank, int count, char **arguments)
{
    if (spank_context() == S_CTX_REMOTE)
        report(spank, count, arguments, EXITING);
    return ESPANK_SUCCESS;
}
