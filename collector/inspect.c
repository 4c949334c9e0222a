#include "collector/inspect.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/jobs/finder.h"
#include "collector/jobs/job_list.h"
#include "lib/base/cleanup.h"
#include "lib/base/memory.h"
#include "lib/base/times.h"

/* What a job's sample may lack, and the usual reason on version 1 and 2. */
static const struct {
    enum jt_metric metric;
    const char *what, *reasons[2];
} gaps[] = {
    { JT_MEMORY_NEED, "memory", { "the job has no memory cgroup", "the memory controller is off for the job" } },
    { JT_MEMORY_BOUND, "short memory spikes", { "the job has no memory cgroup", "the kernel has no memory.peak" } },
    { JT_OOM_KILLS, "OOM kills", { "it needs a memory cgroup and Linux 4.13", "the memory controller is off" } },
    { JT_MEMORY_SWAP, "swap", { "swap accounting is off", "swap accounting is off" } },
    { JT_CPU_THROTTLED, "throttling", { "the job has no cpu cgroup", "the cpu controller is off for the job" } },
    { JT_CPU_PRESSURE, "pressure", { "it needs cgroup v2", "it is off; boot with psi=1" } },
    { JT_IO_SYSCALL_READ, "I/O", { "no process of the job could be read", "no process of the job could be read" } },
};

static struct jt_job_list *look(const struct jt_settings *settings, struct jt_error *err)
{
    jt_auto(jt_buffer) unsent = { 0 };
    struct jt_job_list *list = jt_job_list_open(settings, err);
    if (!list)
        return NULL;
    jt_job_list_update(list, true, &unsent);
    for (size_t i = 0; i < jt_job_list_count(list); i++) {
        struct jt_job *job = jt_job_list_at(list, i);
        if (!jt_job_cgroup(job)->version) /* the others were sampled as they were found */
            jt_job_begin_sample(job, true);
        jt_job_end_sample(job);
    }
    return list;
}

static json_t *sample_json(const struct jt_recorder *recorder)
{
    json_t *values = json_object();
    for (size_t i = 0; i < recorder->samples.count; i++) {
        const struct jt_column *column = &recorder->samples.columns[i];
        const struct jt_metric_row *metric = jt_metric_row(column->metric);
        if (!metric->name)
            continue;
        bool single = jt_metric_columns(column->metric) == 1;
        jt_autofree char *key = single ? jt_strdup(metric->name) : jt_format("%s.%u", metric->name, column->device);
        json_object_set_new(values, key, json_integer(column->points[column->count - 1].value));
    }
    return json_pack("{ss ss so so}", "raw_id", recorder->subject.raw_id, "at",
                     jt_time_format(recorder->sampled_at).text, "facts",
                     jt_fields_to_json(jt_event_fields, &recorder->facts, json_object()), "sample", values);
}

int jt_inspect_once(const struct jt_settings *settings, struct jt_error *err)
{
    struct jt_job_list *list = look(settings, err);
    if (!list)
        return -1;
    int result = 0;
    json_t *jobs = json_array();
    for (size_t i = 0; i < jt_job_list_count(list); i++)
        json_array_append_new(jobs, sample_json(jt_job_recorder(jt_job_list_at(list, i))));
    json_auto_t *all = json_pack("{ss ss so}", "cluster", settings->text[JT_SET_CLUSTER], "host",
                                 settings->text[JT_SET_HOST], "jobs", jobs);
    if (json_dumpf(all, stdout, JSON_INDENT(2)) < 0 || puts("") < 0 || fflush(stdout) != 0)
        result = jt_fail_errno(err, "cannot write the sample");
    jt_job_list_close(list);
    return result;
}

/* Returns whether there is any way to find jobs. */
static bool describe_discovery(const struct jt_job_list *list, struct jt_buffer *text)
{
    const struct jt_node_context *node = jt_job_list_node(list);
    jt_autofree char *top = jt_cgroup_directory(node->cgroup_version, node->settings->text[JT_SET_CGROUP_ROOT], "");
    bool has_cgroups = access(top, F_OK) == 0;
    if (has_cgroups)
        jt_buffer_printf(text, "Cgroups: version %d, in %s\n", node->cgroup_version, top);
    else
        jt_buffer_printf(text, "Cgroups: cannot be used: there is no %s, and the mount is not of version 2\n", top);
    if (node->in_container && jt_job_list_count(list))
        jt_buffer_printf(text, "Container: %s\n", jt_job_cgroup(jt_job_list_at(list, 0))->directories[JT_CPUACCT]);
    const char *pbs = "jobs without cgroups cannot be followed, as mom_priv/jobs is unreadable";
    if (node->pbs_has_cgroups)
        pbs = "jobs have cgroups";
    else if (node->pbs_watched)
        pbs = "no job cgroup is there, so jobs are followed by their processes";
    if (node->pbs_home)
        jt_buffer_printf(text, "PBS: %s; %s\n", node->pbs_home, pbs);
    if (node->watches.lacking)
        jt_buffer_puts(text, "inotify: not available, so jobs are found up to 10 s late\n");
    struct jt_error misnamed;
    if (jt_check_node_name(node, &misnamed) < 0) {
        jt_buffer_printf(text, "Slurm: %s. %s\n", misnamed.text, misnamed.hint);
        return false;
    }
    return has_cgroups || node->pbs_watched;
}

static void describe_access(const struct jt_node_context *node, struct jt_buffer *text)
{
    jt_autofree char *inbox = jt_inbox_path(node->settings->text[JT_SET_HOOK_DIR]);
    const char *hook_dir = node->settings->text[JT_SET_HOOK_DIR];
    /* Root may be asking on behalf of a service with an account of its own, which owns the spool. */
    const char *spool = node->settings->text[JT_SET_SPOOL];
    struct stat status;
    uid_t account = geteuid() == 0 && spool && stat(spool, &status) == 0 ? status.st_uid : geteuid();
    if (!node->in_container && access(hook_dir, F_OK) == 0 && !jt_inbox_is_private(hook_dir, account))
        jt_buffer_printf(text, "Hooks: not heard, since others could write to %s\n", hook_dir);
    else if (!node->in_container)
        jt_buffer_printf(text, "Hooks: %s %s\n", inbox,
                         access(inbox, F_OK) == 0 ? "takes their reports"
                                                  : "is missing, so they are silent until a collector runs");
    if (geteuid() != 0)
        jt_buffer_puts(text, "I/O: cannot be measured for other users' processes: that needs root\n");
    if (jt_proc_mounted(node->proc).gpfs)
        jt_buffer_puts(text, "Storage I/O: cannot be measured per job: GPFS is mounted\n");
}

static void describe_jobs(const struct jt_job_list *list, struct jt_buffer *text)
{
    const struct jt_node_context *node = jt_job_list_node(list);
    const struct jt_strings *nameless = jt_job_list_nameless(list);
    jt_buffer_printf(text, "Jobs: %zu\n", jt_job_list_count(list));
    for (size_t i = 0; i < jt_job_list_count(list); i++) {
        const struct jt_recorder *recorder = jt_job_recorder(jt_job_list_at(list, i));
        const struct jt_cgroup *cgroup = jt_job_cgroup(jt_job_list_at(list, i));
        jt_buffer_printf(text, "  %s (%s): %s\n", recorder->subject.raw_id, recorder->facts.scheduler,
                         cgroup->version ? cgroup->directories[JT_CPUACCT] : "by its processes");
        for (size_t g = 0; g < JT_COUNT(gaps); g++)
            if (!jt_series_find(&recorder->samples, gaps[g].metric, 0))
                jt_buffer_printf(text, "    cannot measure %s: %s\n", gaps[g].what,
                                 cgroup->version ? gaps[g].reasons[cgroup->version - 1] : "the job has no cgroup");
        if (recorder->facts.gpu_doubt)
            jt_buffer_printf(text, "    cannot judge its GPUs: %s\n", recorder->facts.gpu_doubt);
        if (!jt_known(recorder->facts.gpus) && !node->in_container)
            jt_buffer_puts(text, "    cannot measure idle GPUs: no hook has said which it was given\n");
    }
    for (size_t i = 0; i < nameless->count; i++)
        jt_buffer_printf(text, "  %s: no process in it tells which job it is\n", nameless->items[i]);
}

/* NVIDIA's driver answers after a first sample. The next one finds a job on another's GPU, and the last tells the
 * other job. */
static void ask_gpu_drivers(struct jt_job_list *list)
{
    for (int round = 0; round < 2; round++) {
        jt_devices_await(jt_job_list_node(list)->devices);
        for (size_t i = 0; i < jt_job_list_count(list); i++) {
            jt_job_begin_sample(jt_job_list_at(list, i), false);
            jt_job_end_sample(jt_job_list_at(list, i));
        }
    }
}

int jt_inspect_check(const struct jt_settings *settings, struct jt_error *err)
{
    struct jt_job_list *list = look(settings, err);
    if (!list)
        return -1;
    jt_auto(jt_buffer) text = { 0 };
    jt_buffer_printf(&text, "Node: %s of %s\n", settings->text[JT_SET_HOST], settings->text[JT_SET_CLUSTER]);
    int result = describe_discovery(list, &text) ? 0 : JT_EXIT_SAID_NO;
    describe_access(jt_job_list_node(list), &text);
    jt_devices_describe(jt_job_list_node(list)->devices, &text);
    ask_gpu_drivers(list);
    describe_jobs(list, &text);
    if (fputs(text.data, stdout) < 0 || fflush(stdout) != 0)
        result = jt_fail_errno(err, "cannot write the findings");
    jt_job_list_close(list);
    return result;
}
