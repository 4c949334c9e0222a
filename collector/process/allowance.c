#include "collector/process/allowance.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "collector/cgroup/topology.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"

/* In millionths of a CPU. */
static int64_t quota_in(const char *directory)
{
    char text[64];
    int dir = jt_dir_open(AT_FDCWD, directory);
    int64_t quota = jt_file_number(dir, "cpu.cfs_quota_us"), period = jt_file_number(dir, "cpu.cfs_period_us");
    if (jt_file_peek(dir, "cpu.max", text, sizeof text) > 0) {
        quota = jt_keyed_number(text, "");
        period = jt_keyed_number(text + strcspn(text, " "), " ");
    }
    jt_close(dir);
    return quota > 0 && period > 0 ? jt_max(jt_scale(quota, JT_MILLION, period), 1) : JT_UNKNOWN;
}

/* A container may see only the lower part of its path, mounted at the top; the walk up ends there too. */
static int64_t tightest_quota(const char *mount, const char *path)
{
    char *directory = jt_format("%s%s", mount, path), *slash = directory + strlen(directory);
    int64_t ppm = JT_UNKNOWN;
    for (; slash && slash >= directory + strlen(mount); slash = strrchr(directory, '/')) {
        *slash = '\0';
        ppm = jt_min(ppm, quota_in(directory));
    }
    free(directory);
    return ppm;
}

static int64_t cgroup_quota(const char *cgroup_root)
{
    char text[8192], *version_1 = jt_format("%s/cpu", cgroup_root);
    struct jt_strings lines = { 0 };
    int64_t ppm = JT_UNKNOWN;
    jt_file_peek(AT_FDCWD, "/proc/self/cgroup", text, sizeof text);
    jt_strings_split(&lines, text, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i], *path = strchr(line, '/');
        if (path && jt_text_after(line, "0::"))
            ppm = jt_min(ppm, tightest_quota(cgroup_root, path));
        else if (path && (strstr(line, ":cpu:") || strstr(line, ":cpu,") || strstr(line, ",cpu:")))
            ppm = jt_min(ppm, tightest_quota(version_1, path));
    }
    jt_strings_free(&lines);
    free(version_1);
    return ppm;
}

void jt_allowance_describe(const char *sysfs_root, const char *cgroup_root, int64_t cpus, struct jt_event *facts)
{
    struct jt_cpuset set = { 0 };
    if (sched_getaffinity(0, sizeof set, (cpu_set_t *)&set) == 0)
        jt_topology_describe(sysfs_root, &set, facts);
    int64_t allowed = facts->cpus, quota = cgroup_quota(cgroup_root);
    if (jt_known(cpus)) {
        facts->cpus = cpus;
    } else if (jt_known(quota) && quota / JT_MILLION < jt_or(allowed, JT_CPUS_MAX)) {
        facts->cpus = (quota + JT_MILLION - 1) / JT_MILLION;
        facts->cpu_quota_ppm = quota; /* even a whole number, since ranks in one container share it */
    }
    /* The kernel spreads fewer threads over whole cores; more than there are, we take at their word. */
    if (jt_known(facts->cores))
        facts->cores = facts->cpus > allowed ? facts->cpus : jt_min(facts->cores, facts->cpus);
}
