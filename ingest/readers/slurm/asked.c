#include "ingest/readers/slurm/asked.h"

#include <string.h>

#include "ingest/readers/reader.h"

struct totals {
    int64_t cpus, nodes, memory_bytes;
};

/* A type is listed only if the site tracks it, so the lack of one says something only if the allocation has one. */
static void read_gpu(struct jt_sched_record *s, const char *text)
{
    const char *typed = strstr(text, "gres/gpu:");
    if (typed && !strstr(typed + 1, "gres/gpu:")) {
        const char *name = typed + strlen("gres/");
        s->asked_gpu = g_strndup(name, MIN(strcspn(name, "=,"), JT_ASKED_BYTES_MAX));
    } else if (!typed && s->gpu_types && strstr(text, "gres/gpu=")) {
        s->asked_gpu = jt_strdup("gpu");
    }
}

static struct totals read_totals(const char *text)
{
    struct totals totals = { JT_UNKNOWN, JT_UNKNOWN, JT_UNKNOWN };
    g_autofree char *copy = jt_strdup(text);
    for (char *rest = copy; rest;) {
        char *amount = strsep(&rest, ",");
        const char *name = strsep(&amount, "=");
        if (amount && strcmp(name, "cpu") == 0)
            totals.cpus = jt_parse_count(amount);
        else if (amount && strcmp(name, "node") == 0)
            totals.nodes = jt_parse_count(amount);
        else if (amount && strcmp(name, "mem") == 0)
            totals.memory_bytes = jt_parse_size(amount, JT_MIB);
    }
    return totals;
}

void jt_slurm_asked_tres(struct jt_sched_record *s, const char *text)
{
    if (!text || !*text)
        return;
    read_gpu(s, text);
    struct totals asked = read_totals(text);
    if (asked.cpus <= 0)
        return;
    s->asked_cpus = asked.cpus;
    if (asked.memory_bytes <= 0)
        return;
    s->asked_cpu_bytes = asked.memory_bytes / asked.cpus;
    /* Only memory that is asked for each CPU grows when the job gets more CPUs than it asked for. */
    if (s->cpus > asked.cpus && s->nodes == asked.nodes &&
        s->memory_bytes == jt_scale(s->asked_cpu_bytes, s->cpus, 1))
        s->memory_per = JT_MEMORY_PER_CPU;
}

void jt_slurm_report_asked_gpus(const struct jt_sched_record *s, const char *request)
{
    static gint reported;
    if (!request || jt_known(s->gpus) || s->gres)
        return;
    bool asked = strstr(request, "gpu") || strstr(request, "gres/shard") || strstr(request, "gres/mps");
    if (asked && g_atomic_int_compare_and_exchange(&reported, 0, 1))
        jt_log("job %.40s asked for GPUs, but its record does not say how many it held. The GPUs of such jobs are "
               "not charged until you import them with AllocTRES, or from: sacct -a -D --json",
               s->job_id ? s->job_id : "");
}

void jt_slurm_asked_memory(struct jt_sched_record *s, int64_t bytes, unsigned forms)
{
    if (bytes == 0) /* --mem=0, or --mem-per-gpu, whose amount is not recorded */
        s->memory_per = JT_MEMORY_PER_NODE | JT_MEMORY_PER_GPU;
    if (bytes <= 0)
        return;
    /* Where the record does not say which it is, the allocation does, unless there is one CPU on each node. */
    bool per_node = s->memory_bytes == jt_scale(bytes, s->nodes, 1);
    bool per_cpu = s->memory_bytes == jt_scale(bytes, s->cpus, 1);
    if (forms == (JT_MEMORY_PER_NODE | JT_MEMORY_PER_CPU) && per_node != per_cpu)
        forms = per_node ? JT_MEMORY_PER_NODE : JT_MEMORY_PER_CPU;
    s->memory_per = forms | (per_node || per_cpu ? 0 : JT_MEMORY_PER_GPU);
    s->asked_cpu_bytes = forms & JT_MEMORY_PER_CPU ? bytes : JT_UNKNOWN;
}
