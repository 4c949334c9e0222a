#include "collector/jobs/assignment.h"

#include "collector/cgroup/topology.h"
#include "collector/jobs/hook_files.h"
#include "collector/jobs/pbs.h"
#include "lib/base/memory.h"
#include "lib/base/times.h"

/* With PrologFlags=RunInJob a job's cgroup comes before its note, so a job that is requeued onto its node finds the
 * last run's. Only the GPUs differ, so the note is read again where Slurm gives out GPUs. */
void jt_assignment_read(struct jt_assignment *assignment, const struct jt_node_context *node, enum jt_job_kind kind,
                        struct jt_job_gpus *gpus, struct jt_recorder *recorder)
{
    struct jt_event *facts = &recorder->facts;
    const char *raw_id = recorder->subject.raw_id;
    jt_autofree char *names = NULL;
    jt_autofree char *slurm_conf = NULL;
    bool read = (!assignment->note_read || assignment->may_change) &&
                jt_note_read(node->settings, raw_id, facts, &names, &slurm_conf);
    if (read && !assignment->note_read) {
        assignment->note_read = recorder->facts_changed = true;
        if (jt_known(facts->cpus) && !facts->cpuset)
            jt_topology_share_out(node->settings->text[JT_SET_SYSFS_ROOT], facts);
    }
    if (kind == JT_SLURM_JOB) {
        if (names)
            assignment->may_change =
                jt_job_gpus_assign_by_slurm(gpus, names, slurm_conf, recorder, jt_monotonic_ms());
        return;
    }
    if (!jt_known(facts->uid)) {
        facts->uid = jt_pbs_owner(node, raw_id);
        recorder->facts_changed |= jt_known(facts->uid);
    }
    if (assignment->gpus_known)
        return;
    if (!names)
        names = jt_pbs_gpus(node, raw_id);
    assignment->gpus_known = names != NULL;
    if (names)
        jt_job_gpus_assign(gpus, names, recorder, jt_monotonic_ms());
}
