#include "collector/cgroup.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "common/memory.h"
#include "common/number.h"
#include "common/units.h"

enum { DEPTH_MAX = 6 }; /* beneath a step */

char *jt_cgroup_folder(int version, const char *root, const char *path)
{
    return jt_format("%s%s/%s", root, version == 1 ? "/cpuacct" : "", path);
}

int jt_cgroup_open(struct jt_cgroup *cgroup, int version, const char *root, const char *path)
{
    char *folder = jt_cgroup_folder(version, root, path);
    *cgroup = (struct jt_cgroup){ version, root, .fd = jt_dir_open(AT_FDCWD, folder) };
    free(folder);
    if (cgroup->fd < 0)
        return -1;
    cgroup->path = jt_strdup(path);
    return 0;
}

void jt_cgroup_close(struct jt_cgroup *cgroup)
{
    jt_close(cgroup->fd);
    free(cgroup->path);
}

/* Version 1 has a tree for each controller, whose name starts its files' names. Leaves text empty on failure. */
static bool peek(const struct jt_cgroup *cgroup, const char *file, char *text, size_t size)
{
    char path[PATH_MAX];
    if (cgroup->version == 2 || jt_text_after(file, "cpuacct."))
        return jt_file_peek(cgroup->fd, file, text, size) > 0;
    snprintf(path, sizeof path, "%s/%.*s/%s/%s", cgroup->root, (int)strcspn(file, "."), file, cgroup->path, file);
    return jt_file_peek(AT_FDCWD, path, text, size) > 0;
}

static int64_t number(const struct jt_cgroup *cgroup, const char *file, const char *key)
{
    char text[256] = "";
    return peek(cgroup, file, text, sizeof text) ? jt_keyed_number(text, key) : JT_UNKNOWN;
}

int64_t jt_cgroup_cpu_us(const struct jt_cgroup *cgroup)
{
    if (cgroup->version == 2)
        return number(cgroup, "cpu.stat", "usage_usec ");
    return jt_scale(number(cgroup, "cpuacct.usage", ""), 1, 1000);
}

void jt_cgroup_note_memory(const struct jt_cgroup *cgroup, struct jt_recorder *recorder)
{
    char stat[8192];
    bool v2 = cgroup->version == 2;
    if (!peek(cgroup, "memory.stat", stat, sizeof stat))
        return;
    /* The kernel counts shared memory as cache, but a job cannot do without it. */
    int64_t anonymous = jt_keyed_number(stat, v2 ? "anon " : "total_rss ");
    int64_t files = jt_keyed_number(stat, v2 ? "file " : "total_cache ");
    int64_t shared = jt_or(jt_keyed_number(stat, v2 ? "shmem " : "total_shmem "), 0);
    if (jt_known(anonymous))
        jt_recorder_note(recorder, JT_MEMORY_NEED, 0, jt_add(anonymous, shared));
    if (jt_known(files))
        jt_recorder_note(recorder, JT_MEMORY_CACHE, 0, jt_max(files - shared, 0));
    jt_recorder_note(recorder, JT_MEMORY_BOUND, 0,
                     number(cgroup, v2 ? "memory.peak" : "memory.max_usage_in_bytes", ""));
}

int64_t jt_cgroup_memory_limit(const struct jt_cgroup *cgroup)
{
    int64_t limit = number(cgroup, cgroup->version == 2 ? "memory.max" : "memory.limit_in_bytes", "");
    return limit <= JT_VALUE_MAX ? limit : JT_UNKNOWN; /* version 1 writes "none" as nearly 2^63 */
}

bool jt_cgroup_cpuset(const struct jt_cgroup *cgroup, struct jt_cpuset *set)
{
    char list[4096];
    return (peek(cgroup, cgroup->version == 2 ? "cpuset.cpus.effective" : "cpuset.effective_cpus", list,
                 sizeof list) ||
            peek(cgroup, "cpuset.cpus", list, sizeof list)) &&
           jt_cpuset_add_list(set, list);
}

static int64_t highest(const char *text, const char *key)
{
    int64_t value = JT_UNKNOWN;
    for (const char *at = strstr(text, key); at; at = strstr(at + 1, key))
        value = jt_max(value, jt_keyed_number(at, key));
    return value;
}

void jt_cgroup_block_io(const struct jt_cgroup *cgroup, int64_t *read_bytes, int64_t *write_bytes)
{
    char stat[8192] = "";
    if (cgroup->version == 2)
        peek(cgroup, "io.stat", stat, sizeof stat);
    *read_bytes = highest(stat, "rbytes=");
    *write_bytes = highest(stat, "wbytes=");
}

static void add_pids(int parent, const char *path, int depth, struct jt_pids *pids)
{
    int dir = jt_dir_open(parent, path);
    struct jt_buffer text = { 0 };
    struct jt_strings children = { 0 };
    struct jt_error gone;
    if (dir >= 0 && jt_file_read(dir, "cgroup.procs", 16 * JT_MIB, &text, &gone) == 0)
        for (char *at = text.data, *end;; at = end) {
            long pid = strtol(at, &end, 10);
            if (end == at)
                break;
            if (pid > 0) /* 0 stands for a process in another namespace */
                jt_pids_add(pids, (pid_t)pid);
        }
    if (dir >= 0 && depth > 0)
        jt_dir_list(dir, ".", true, &children);
    for (size_t i = 0; i < children.count; i++)
        add_pids(dir, children.items[i], depth - 1, pids);
    jt_strings_free(&children);
    jt_buffer_free(&text);
    jt_close(dir);
}

void jt_cgroup_step_pids(const struct jt_cgroup *cgroup, const char *step, struct jt_pids *pids)
{
    add_pids(cgroup->fd, step, DEPTH_MAX, pids);
    if (cgroup->version == 1) { /* there, slurmstepd is not in the tree that counts CPU time */
        char *path = jt_format("%s/memory/%s/%s", cgroup->root, cgroup->path, step);
        add_pids(AT_FDCWD, path, 0, pids);
        free(path);
    }
    jt_pids_sort_unique(pids);
}
