#include "collector/cgroup/topology.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/cleanup.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"

static int64_t count_cores(int dir, const struct jt_cpuset *set)
{
    struct jt_cpuset counted = { 0 };
    int64_t cores = 0;
    for (unsigned cpu = 0; cpu < JT_CPUS_MAX; cpu++) {
        if (!jt_cpuset_has(set, cpu) || jt_cpuset_has(&counted, cpu))
            continue;
        char path[64], siblings[256];
        snprintf(path, sizeof path, "cpu%u/topology/thread_siblings_list", cpu);
        if (jt_file_peek(dir, path, siblings, sizeof siblings) < 0 || !jt_cpuset_add_list(&counted, siblings))
            return JT_UNKNOWN;
        cores++;
    }
    return cores;
}

bool jt_topology_online(const char *sysfs_root, struct jt_cpuset *set)
{
    jt_autofree char *path = jt_format("%s/devices/system/cpu/online", sysfs_root);
    char list[4096];
    return jt_file_peek(AT_FDCWD, path, list, sizeof list) > 0 && jt_cpuset_add_list(set, list);
}

void jt_topology_describe(const char *sysfs_root, const struct jt_cpuset *set, struct jt_event *facts)
{
    jt_autofree char *path = jt_format("%s/devices/system/cpu", sysfs_root);
    int dir = jt_dir_open(AT_FDCWD, path);
    struct jt_cpuset online = { 0 };
    if (jt_topology_online(sysfs_root, &online))
        facts->node_cpus = jt_cpuset_count(&online);
    facts->cpus = jt_cpuset_count(set);
    facts->cores = count_cores(dir, set);
    free(facts->cpuset);
    facts->cpuset = jt_cpuset_format(set);
    jt_close(dir);
}

void jt_topology_share_out(const char *sysfs_root, struct jt_event *facts)
{
    struct jt_event whole;
    struct jt_cpuset all = { 0 };
    jt_fields_init(jt_event_fields, &whole);
    if (jt_topology_online(sysfs_root, &all))
        jt_topology_describe(sysfs_root, &all, &whole);
    facts->node_cpus = whole.node_cpus;
    if (jt_known(whole.cores))
        facts->cores = jt_max(jt_scale(facts->cpus, whole.cores, whole.cpus), 1);
    jt_fields_free(jt_event_fields, &whole);
}
