#include "reports/documents/job_verdict.h"

#include <glib.h>
#include <math.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "model/run/gres.h"
#include "model/run/silent_nodes.h"
#include "model/run/stated_use.h"
#include "model/run/states.h"

#define GOOD_CPU 0.75
#define GOOD_GPU 0.5
#define MUCH_AT_STAKE 0.3

enum grade { UNKNOWN, GOOD, FAIR, POOR };
static const char *const grade_names[] = { "unknown", "good", "fair", "poor" };

static json_t *verdict(enum grade grade, json_t *text, json_t *advice)
{
    return json_pack("{ss so so}", "grade", grade_names[grade], "text", text, "advice", advice);
}

static const char *so_far(const struct jt_job_summary *job)
{
    return jt_known(job->last->record.ended_at) ? "" : " so far";
}

static bool is_brief(const struct jt_job_summary *job)
{
    return job->elapsed_ms < JT_MINUTE * (int64_t)job->run_count;
}

static bool cpu_is_stated(const struct jt_job_summary *job)
{
    return jt_known(job->figures.use.cpu_used_us) && job->figures.use.cpu_stated;
}

/* A critical finding makes a job poor only if it is widespread: one bad task does not make a poor array. */
static enum grade grade_of(const struct jt_job_finding *finding, const struct jt_job_summary *job)
{
    if (finding->worst.severity == JT_INFO)
        return GOOD;
    bool widespread =
        2 * finding->runs >= job->run_count || finding->hours > MUCH_AT_STAKE * jt_charged_hours(&job->figures);
    return finding->worst.severity == JT_CRITICAL && widespread ? POOR : FAIR;
}

/* NULL if none is more than a note. */
static const struct jt_job_finding *worst_finding(const struct jt_job_summary *job)
{
    const struct jt_job_finding *worst = NULL;
    for (size_t i = 0; i < job->finding_count; i++)
        if (grade_of(&job->findings[i], job) > (worst ? grade_of(worst, job) : GOOD))
            worst = &job->findings[i];
    return worst;
}

static json_t *judge_by_finding(const struct jt_job_summary *job, const struct jt_job_finding *worst,
                                enum grade *grade)
{
    const struct jt_finding *finding = jt_finding_named(worst->worst.id);
    const char *headline = finding ? finding->headline : worst->worst.id;
    *grade = grade_of(worst, job);
    if (worst->runs < job->run_count)
        return json_sprintf("A %s use%s: %s in some runs.", grade_names[*grade], so_far(job), headline);
    return json_sprintf("A %s use of the machine%s: %s.", grade_names[*grade], so_far(job), headline);
}

static json_t *judge_by_load(const struct jt_job_summary *job, enum grade *grade)
{
    const struct jt_figures *figures = &job->figures;
    bool gpus = figures->held.gpus > 0 || jt_holds_gpus(&job->last->record) || jt_gpu_utilization(figures) >= 0;
    const char *what = gpus ? "GPUs" : "cores";
    double load = gpus ? jt_gpu_utilization(figures) : jt_cpu_efficiency(figures);
    bool stated = gpus ? figures->use.gpu_stated : cpu_is_stated(job);
    bool covered = stated || (gpus ? jt_gpu_coverage(figures) : jt_coverage(figures)) >= JT_LEAST_COVERAGE;
    /* Busy cores do not make up for an APU's GPU, which may have been idle. */
    bool apu_unseen = !gpus && jt_text_equal(jt_charge_class(figures), "apu");
    *grade = UNKNOWN;
    if (figures->counters.gpus_in_doubt)
        return json_string("The job cannot be judged: it is not certain which GPUs were its own.");
    if (covered && !apu_unseen && load >= (gpus ? GOOD_GPU : GOOD_CPU))
        *grade = GOOD;
    else if (is_brief(job))
        return json_string(*so_far(job) ? "It is too early to judge this job." : "The job was too short to judge.");
    else if (isnan(load))
        return json_sprintf("The job cannot be judged: the use of its %s is not known.", what);
    else if (!covered)
        return json_string("Too little of the job was seen to judge it.");
    else if (apu_unseen)
        return json_string("The job cannot be judged: the use of its GPUs is not known.");
    else if (stated) /* it may have run one thread per core, or lost the time of killed processes */
        return json_string("The scheduler's record alone is not enough to judge this job.");
    else
        *grade = FAIR;
    return json_sprintf("A %s use of the machine%s: the %s were %s busy.", grade_names[*grade], so_far(job), what,
                        jt_format_percent(load).text);
}

/* Counted over the last run of each task or component. */
struct outcomes {
    size_t tasks, unsuccessful, timed_out, node_failures;
    size_t unexplained; /* unsuccessful, and no finding says why */
};

static bool is_explained(const struct jt_run *run)
{
    return jt_findings_have(run->findings, "out_of_memory") || jt_findings_have(run->findings, "timeout") ||
           (jt_text_equal(run->record.state, "timeout") && jt_findings_have(run->findings, "stalled"));
}

static struct outcomes outcomes_of(const struct jt_job_summary *job)
{
    struct outcomes outcomes = { 0 };
    for (size_t r = 0; r < job->run_count; r++) {
        const char *state = job->runs[r]->record.state;
        if (!job->runs[r]->latest)
            continue;
        outcomes.tasks++;
        if (job->runs[r]->carried_on)
            continue;
        outcomes.unsuccessful += jt_state_is(state, JT_STATE_UNSUCCESSFUL);
        outcomes.timed_out += jt_state_is(state, JT_STATE_TIMED_OUT);
        outcomes.node_failures += jt_state_is(state, JT_STATE_NODE_FAILURE);
        outcomes.unexplained += jt_state_is(state, JT_STATE_UNSUCCESSFUL) && !is_explained(job->runs[r]);
    }
    return outcomes;
}

/* However busy it was, a job that did not succeed is not a good one. */
static json_t *verdict_on_failure(const struct jt_job_summary *job, struct outcomes outcomes, enum grade grade)
{
    const char *well = grade == GOOD ? ", though it used the machine well until then" : "";
    if (grade == GOOD)
        grade = FAIR;
    const char *verb = "failed";
    if (outcomes.timed_out)
        verb = outcomes.timed_out == outcomes.unsuccessful ? "timed out" : "failed or timed out";
    bool node = outcomes.node_failures == outcomes.unsuccessful;
    json_t *text;
    if (outcomes.tasks > 1)
        text = json_sprintf("%zu of the %zu %s %s%s.", outcomes.unsuccessful, outcomes.tasks,
                            job->is_array ? "tasks" : "parts", verb, node ? ", because a node did" : "");
    else if (node)
        text = json_string("The job was lost, because a node failed.");
    else
        text = json_sprintf("The job %s%s.", verb, well);
    if (node)
        return verdict(grade, text, json_string("The job is not at fault. Submit again what was lost."));
    if (outcomes.tasks > 1)
        return verdict(grade, text, json_sprintf("Find out why they %s: start with their error output.", verb));
    return verdict(grade, text, json_sprintf("Find out why it %s: start with its error output.", verb));
}

static json_t *verdict_on_stale(const struct jt_job_summary *job)
{
    if (!job->finding_count || !jt_text_equal(job->findings[0].worst.id, JT_SILENT_NODE))
        return verdict(UNKNOWN, json_string("The job cannot be judged now: its figures are out of date."),
                       json_string("Nothing in the job. If this lasts, ask your admins to run: jobtally doctor"));
    json_auto_t *hosts = jt_silent_hosts_of_runs(job->runs, job->run_count);
    size_t count = json_array_size(hosts);
    g_autofree char *who = count == 1 ? jt_format("node %s is", json_string_value(json_array_get(hosts, 0)))
                                      : jt_format("%zu of its nodes are", count);
    return verdict(UNKNOWN, json_sprintf("The job cannot be judged now: %s silent.", who),
                   json_string(job->findings[0].advice));
}

json_t *jt_job_verdict(const struct jt_job_summary *job)
{
    if (job->stale)
        return verdict_on_stale(job);
    enum grade grade;
    const struct jt_job_finding *worst = worst_finding(job);
    json_auto_t *text = worst ? judge_by_finding(job, worst, &grade) : judge_by_load(job, &grade);
    struct outcomes outcomes = outcomes_of(job);
    if (outcomes.unexplained && grade != POOR)
        return verdict_on_failure(job, outcomes, grade);
    const char *advice = grade == GOOD ? "Nothing." : "Nothing to suggest from what is known.";
    if (job->finding_count)
        advice = worst ? worst->advice : job->findings[0].advice;
    return verdict(grade, json_incref(text), json_string(advice));
}

#define NOTE(...) json_array_append_new(notes, json_sprintf(__VA_ARGS__))

static bool far_apart(double ours, double theirs, double share, double least)
{
    return fabs(ours - theirs) > fmax(share * fmax(ours, theirs), least);
}

/* Where the job's owner would see other figures. */
static const char *schedulers_tool(const struct jt_job_summary *job)
{
    const char *scheduler = jt_run_scheduler(job->last);
    if (jt_text_equal(scheduler, "slurm"))
        return "seff";
    return jt_text_equal(scheduler, "pbs") ? "qstat" : "the scheduler";
}

static void note_cpu(json_t *notes, const struct jt_job_summary *job)
{
    const struct jt_figures *figures = &job->figures;
    const char *tool = *job->last->owner ? "top" : schedulers_tool(job);
    double threads = jt_thread_efficiency(figures);
    /* This is the number of threads per core, unless a cap or a gap in the samples changed either figure. */
    double factor = jt_cpu_efficiency(figures) / threads;
    if (factor > 1.4 && threads > 0.01 && (jt_coverage(figures) > 0.9 || cpu_is_stated(job)))
        NOTE("Counted by hardware thread, as %s does, the CPU efficiency is %s. Ours counts cores, since one "
             "thread can keep a core busy.",
             tool, jt_format_percent(threads).text);
    double used = jt_ratio(figures->use.cpu_used_us, JT_MILLION), stated = 0;
    for (size_t r = 0; r < job->run_count; r++)
        stated += jt_ratio(job->runs[r]->record.stated_cpu_us, JT_MILLION);
    if (!cpu_is_stated(job) && used > stated && far_apart(used, stated, 0.05, 2))
        NOTE("The CPU time in %s is %s: it misses processes that were killed or never waited for. Ours is the "
             "kernel's.",
             tool, jt_format_duration((int64_t)(stated * 1000)).text);
}

static void note_stated_cpu(json_t *notes, const struct jt_run *run)
{
    if (jt_stated_use_fits_one_node(run))
        NOTE("One node could have done all the work that the scheduler saw. Either the others were idle, or ranks "
             "were started by ssh and are not counted, so the CPU time is a lower bound.");
    else if (jt_stated_cpu_is_a_bound(run))
        NOTE("A step was killed. The scheduler can lose such a step's CPU time, so that is a lower bound.");
}

static void note_stated_memory(json_t *notes, const struct jt_use *use)
{
    if (use->memory_in_doubt)
        NOTE("The memory figure was stored by an earlier release, and may be far too low or too high. No advice "
             "rests on it until the job is imported again.");
    else if (jt_known(use->memory_peak_bytes))
        NOTE("The memory peak is the scheduler's. It may count page cache, or miss a spike.");
    else
        NOTE("The scheduler's record gives only a bound on the memory peak. It may count page cache, or miss a "
             "spike.");
}

static void note_memory(json_t *notes, const struct jt_job_summary *job)
{
    const struct jt_use *use = &job->figures.use;
    int64_t stated = JT_UNKNOWN;
    for (size_t r = 0; r < job->run_count; r++)
        stated = jt_max(stated, job->runs[r]->record.stated_memory_bytes);
    double peak = jt_ratio(use->memory_peak_bytes, 1);
    if (use->memory_stated)
        note_stated_memory(notes, use);
    else if (far_apart(peak, jt_ratio(stated, 1), 0.25, 64.0 * (double)JT_MIB))
        NOTE("The memory peak in %s is %s: %s.", schedulers_tool(job), jt_format_size(stated).text,
             stated < use->memory_peak_bytes ? "it polls, and misses spikes, /dev/shm and an APU's device memory"
                                             : "it can count page cache, and shared pages once for each process");
    int64_t swap = job->figures.counters.of[JT_MEMORY_SWAP];
    if (jt_ratio(swap, 1) > fmax(0.05 * peak, (double)JT_MIB))
        NOTE("Up to %s more was in swap.", jt_format_size(swap).text);
}

static void note_gaps(json_t *notes, const struct jt_job_summary *job)
{
    const struct jt_figures *figures = &job->figures;
    double coverage = jt_coverage(figures);
    if (coverage > 0 && coverage < 0.95)
        NOTE("Samples cover %s of the job; the rest counts as neither busy nor idle.",
             jt_format_percent(coverage).text);
    bool collected = jt_known(figures->use.cpu_used_us) && !figures->use.cpu_stated;
    if (figures->counters.end_missed && collected && is_brief(job))
        NOTE("The job's last second may be missing, since no hook handed over its final counters.");
    if (figures->counters.left_running)
        NOTE("The command left a process running, and what that used afterwards is not measured. To include it, "
             "end the command with: wait");
    if (jt_io_is_partial(figures))
        NOTE("Some of the I/O could not be counted, so its figures are lower bounds.");
    bool traffic = jt_known(figures->counters.of[JT_NODE_RECEIVED]) || jt_known(figures->counters.of[JT_NODE_SENT]);
    if (jt_text_equal(jt_io_scope(figures), "shared") || (traffic && figures->counters.network_shared) ||
        figures->counters.energy_shared)
        NOTE("Other jobs shared a node, so figures marked as shared are not this job's alone.");
}

const char *jt_job_set_aside(const struct jt_job_summary *job)
{
    for (size_t r = 0; r < job->run_count; r++)
        if (job->runs[r]->set_aside)
            return job->runs[r]->set_aside;
    return NULL;
}

/* The charge counts whole CPUs, on each host. */
static void note_quota(json_t *notes, const struct jt_run *run)
{
    int64_t quota_ppm = run->detail ? run->detail->counters.quota_cpus_ppm : JT_UNKNOWN;
    if (jt_known(quota_ppm) && quota_ppm < jt_scale(run->record.cpus, JT_MILLION, 1))
        NOTE("The CPU quota of %s is rounded up to %s for the charge. Efficiency is measured against the quota.",
             jt_format_number(jt_ratio(quota_ppm, JT_MILLION)).text,
             jt_format_number((double)run->record.cpus).text);
}

static void note_array(json_t *notes, const struct jt_array_sizes *sizes)
{
    if (sizes->stopped && jt_request_changes(&sizes->fitting, &sizes->held))
        NOTE("The array's request rests on the tasks that completed. Those that were stopped may need more.");
    if (sizes->ran_out)
        NOTE("Some tasks ran out of memory or time, so the array's request is a guess for them.");
    if (sizes->fitting.memory_polled && sizes->fitting.memory_bytes != sizes->held.memory_bytes)
        NOTE("The memory in the array's request rests on polled figures, so try it on a few tasks first.");
}

json_t *jt_job_notes(const struct jt_job_summary *job)
{
    json_t *notes = json_array();
    if (jt_job_set_aside(job))
        NOTE("%s samples are set aside, and are not in these figures: %s.",
             job->is_array ? "A task's" : "The job's", jt_job_set_aside(job));
    if (job->last->carried_on)
        NOTE("The job reached its time limit, and a like job followed, so its work is taken to have been saved.");
    note_cpu(notes, job);
    note_stated_cpu(notes, job->last);
    note_memory(notes, job);
    note_gaps(notes, job);
    note_quota(notes, job->runs[job->run_count - 1]);
    if (job->is_array)
        note_array(notes, &job->sizes);
    return notes;
}
