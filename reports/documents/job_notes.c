#include <math.h>

#include "lib/base/number.h"
#include "lib/base/units.h"
#include "reports/documents/job_array.h"
#include "reports/documents/job_verdict.h"
#include "reports/render/values.h"

#define NOTE(...) json_array_append_new(notes, json_sprintf(__VA_ARGS__))

static bool says(const json_t *job, const char *path, const char *text)
{
    return jt_text_equal(jt_text_at(job, path), text);
}

static bool far_apart(double ours, double theirs, double share, double least)
{
    return fabs(ours - theirs) > fmax(share * fmax(ours, theirs), least);
}

static void note_cpu(json_t *notes, const json_t *job, double stated_seconds, const char *tool)
{
    double used = jt_number_at(job, "cpu.used_seconds"), threads = jt_number_at(job, "cpu.thread_efficiency");
    /* Our efficiency over theirs is the number of threads per core, unless a cap or a gap in the samples bent it.
     */
    double factor = jt_number_at(job, "cpu.efficiency") / threads;
    if (factor > 1.4 && threads > 0.01 &&
        (jt_number_at(job, "coverage") > 0.9 || says(job, "cpu.source", "scheduler")))
        NOTE("Counted by hardware thread, as %s does, the CPU efficiency is %s. Ours counts cores, since one "
             "thread can keep a core busy.",
             tool, jt_format_percent(threads).text);
    if (says(job, "cpu.source", "collector") && used > stated_seconds && far_apart(used, stated_seconds, 0.05, 2))
        NOTE("The CPU time in %s is %s: it misses processes that were killed or never waited for. Ours is the "
             "kernel's.",
             tool, jt_format_duration((int64_t)(stated_seconds * 1000)).text);
}

static void note_memory(json_t *notes, const json_t *job, int64_t stated_bytes, const char *tool)
{
    double peak = jt_number_at(job, "memory.peak_bytes"), stated = jt_ratio(stated_bytes, 1);
    if (says(job, "memory.source", "scheduler"))
        NOTE("The memory peak is the scheduler's, which polls and can miss a spike.");
    else if (far_apart(peak, stated, 0.25, 64.0 * (double)JT_MIB))
        NOTE("The memory peak in %s is %s: %s.", tool, jt_format_size(stated_bytes).text,
             stated < peak ? "it polls, and misses spikes, /dev/shm and an APU's device memory"
                           : "it can count page cache, and shared pages once for each process");
    if (jt_number_at(job, "memory.swap_peak_bytes") > fmax(0.05 * peak, (double)JT_MIB))
        NOTE("Up to %s more was in swap.",
             jt_format_size((int64_t)jt_number_at(job, "memory.swap_peak_bytes")).text);
}

static void note_gaps(json_t *notes, const json_t *job, bool end_missed, size_t count)
{
    double coverage = jt_number_at(job, "coverage");
    if (coverage > 0 && coverage < 0.95)
        NOTE("Samples cover %s of the job; the rest counts as neither busy nor idle.",
             jt_format_percent(coverage).text);
    if (end_missed && says(job, "cpu.source", "collector") &&
        jt_number_at(job, "elapsed_seconds") < 60.0 * (double)count)
        NOTE("The job's last second may be missing, since no hook handed over its final counters.");
    if (json_is_true(jt_json_at(job, "io.partial")))
        NOTE("Some of the I/O could not be counted, so its figures are lower bounds.");
    if (says(job, "io.scope", "shared") || says(job, "network.scope", "shared") ||
        says(job, "energy.scope", "shared"))
        NOTE("Other jobs shared a node, so figures marked as shared are not this job's alone.");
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

json_t *jt_job_notes(const json_t *job, const struct jt_run *const *runs, size_t count)
{
    json_t *notes = json_array();
    double stated_seconds = 0;
    int64_t stated_bytes = JT_UNKNOWN;
    bool end_missed = false;
    for (size_t r = 0; r < count; r++) {
        stated_seconds += jt_ratio(runs[r]->record.stated_cpu_us, JT_MILLION);
        stated_bytes = jt_max(stated_bytes, runs[r]->record.stated_memory_bytes);
        end_missed |= runs[r]->detail && runs[r]->detail->counters.end_missed;
    }
    const char *tool = says(job, "scheduler", "slurm") ? "seff"
                       : says(job, "scheduler", "pbs") ? "qstat"
                                                       : "the scheduler";
    note_cpu(notes, job, stated_seconds, says(job, "origin", "self") ? "top" : tool);
    note_memory(notes, job, stated_bytes, tool);
    note_gaps(notes, job, end_missed, count);
    note_quota(notes, runs[count - 1]);
    struct jt_array_sizes sizes;
    if (jt_array_sizes(&sizes, runs, count))
        note_array(notes, &sizes);
    return notes;
}
