#include "collector/jobs/job_facts.h"

#include <stdlib.h>
#include <string.h>

#include "collector/cgroup/topology.h"
#include "collector/jobs/pbs.h"
#include "collector/jobs/prolog.h"
#include "collector/process/allowance.h"
#include "collector/process/given_gpus.h"
#include "lib/base/memory.h"

static void update(struct jt_recorder *recorder, int64_t *fact, int64_t value)
{
    if (!jt_known(value) || value == *fact)
        return;
    *fact = value;
    recorder->facts_changed = true;
}

static bool read_limits(struct jt_job_facts *known, const struct jt_node_context *node, bool container,
                        struct jt_cgroup *cgroup, struct jt_recorder *recorder)
{
    struct jt_cpuset cpuset = { 0 };
    update(recorder, &recorder->facts.memory_limit_bytes, jt_cgroup_memory_limit(cgroup));
    if (!jt_cgroup_cpuset(cgroup, &cpuset) || memcmp(&cpuset, &known->cpuset, sizeof cpuset) == 0)
        return false;
    known->cpuset = cpuset;
    if (!container)
        jt_topology_describe(node->settings->text[JT_SET_SYSFS_ROOT], &cpuset, &recorder->facts);
    recorder->facts_changed = true;
    return true;
}

/* What the collector itself may use, as for a command under `jobtally run`. */
static void read_allowance(const struct jt_node_context *node, struct jt_job_devices *devices,
                           struct jt_recorder *recorder)
{
    const char *sysfs_root = node->settings->text[JT_SET_SYSFS_ROOT];
    char *gpus = jt_given_gpus(sysfs_root);
    jt_allowance_describe(sysfs_root, node->settings->text[JT_SET_CGROUP_ROOT], JT_UNKNOWN, &recorder->facts);
    if (gpus)
        jt_job_devices_assign(devices, gpus, recorder);
    free(gpus);
}

/* With no cpuset, the scheduler's count of CPUs stands for that share of the node's threads and cores. */
static void share_out_cores(const struct jt_node_context *node, struct jt_event *facts)
{
    struct jt_event whole;
    struct jt_cpuset all = { 0 };
    jt_fields_init(jt_event_fields, &whole);
    if (jt_topology_online(node->settings->text[JT_SET_SYSFS_ROOT], &all))
        jt_topology_describe(node->settings->text[JT_SET_SYSFS_ROOT], &all, &whole);
    facts->node_cpus = whole.node_cpus;
    if (jt_known(whole.cores))
        facts->cores = jt_max(jt_scale(facts->cpus, whole.cores, whole.cpus), 1);
    jt_fields_free(jt_event_fields, &whole);
}

static void read_notes(struct jt_job_facts *known, const struct jt_node_context *node, enum jt_job_kind kind,
                       struct jt_job_devices *devices, struct jt_recorder *recorder)
{
    struct jt_event *facts = &recorder->facts;
    char *gpus = NULL;
    if (!known->note_read &&
        jt_prolog_read(node->settings->text[JT_SET_HOOK_DIR], &recorder->subject, facts, &gpus)) {
        known->note_read = recorder->facts_changed = true;
        if (jt_known(facts->cpus) && !facts->cpuset)
            share_out_cores(node, facts);
    }
    if (kind == JT_PBS_JOB && !jt_known(facts->uid))
        update(recorder, &facts->uid, jt_pbs_owner(node, recorder->subject.raw_id));
    if (kind == JT_PBS_JOB && !known->gpus_known && !gpus)
        gpus = jt_pbs_gpus(node, recorder->subject.raw_id);
    if (gpus && !known->gpus_known) {
        jt_job_devices_assign(devices, gpus, recorder);
        known->gpus_known = recorder->facts_changed = true;
    }
    free(gpus);
}

bool jt_job_facts_read(struct jt_job_facts *known, const struct jt_node_context *node, enum jt_job_kind kind,
                       struct jt_cgroup *cgroup, struct jt_job_devices *devices, struct jt_recorder *recorder)
{
    bool changed = cgroup->version && read_limits(known, node, kind == JT_CONTAINER_JOB, cgroup, recorder);
    if (kind != JT_CONTAINER_JOB)
        read_notes(known, node, kind, devices, recorder);
    else if (!jt_known(recorder->facts.cpus))
        read_allowance(node, devices, recorder);
    return changed;
}
