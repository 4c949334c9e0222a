#include "model/run/infer.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/cpuset.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/measure/walk.h"

struct jt_slices jt_slices_of_host(const struct jt_slices *slices, const char *host)
{
    size_t low = 0, high = slices->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(slices->items[middle].observation->subject.host, host) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    while (high < slices->count && strcmp(slices->items[high].observation->subject.host, host) == 0)
        high++;
    return (struct jt_slices){ high > low ? slices->items + low : NULL, high - low };
}

struct jt_holding jt_infer_holding(const struct jt_slices *host_slices)
{
    struct jt_holding held = { JT_UNKNOWN, JT_UNKNOWN, JT_UNKNOWN, JT_UNKNOWN, JT_UNKNOWN, false };
    if (!host_slices->count)
        return held;
    struct jt_cpuset threads = { 0 };
    int64_t cpu_sum = JT_UNKNOWN, core_sum = JT_UNKNOWN, node_cpus = JT_UNKNOWN;
    for (size_t i = 0; i < host_slices->count; i++) {
        const struct jt_event *facts = &host_slices->items[i].observation->facts;
        if (facts->cpuset)
            jt_cpuset_add_list(&threads, facts->cpuset);
        cpu_sum = jt_add(cpu_sum, facts->cpus);
        core_sum = jt_add(core_sum, facts->cores);
        node_cpus = jt_max(node_cpus, facts->node_cpus);
        held.cpus = jt_max(held.cpus, facts->cpus);
        held.quota_ppm = jt_max(held.quota_ppm, facts->cpu_quota_ppm);
        held.gpus = jt_max(held.gpus, facts->gpus);
        held.memory_bytes = jt_max(held.memory_bytes, facts->memory_limit_bytes);
    }
    if (jt_known(held.cpus))
        held.cpus = jt_max(held.cpus, jt_min(cpu_sum, jt_cpuset_count(&threads)));
    held.cores = jt_scale(held.cpus, core_sum, cpu_sum);
    if (held.quota_ppm > 0 && jt_known(held.cpus) && held.quota_ppm <= held.cpus * JT_MILLION) {
        held.cpus = (held.quota_ppm + JT_MILLION - 1) / JT_MILLION;
        held.cores = jt_known(held.cores) ? jt_min(held.cores, held.cpus) : JT_UNKNOWN;
    } else {
        held.quota_ppm = JT_UNKNOWN;
    }
    if (held.gpus > 0 && host_slices->count > 1) { /* ranks may each be given their own */
        size_t distinct;
        free(jt_gpu_names(host_slices, &distinct));
        held.gpus = jt_max(held.gpus, (int64_t)distinct);
    }
    held.whole_node = jt_known(node_cpus) && held.cpus >= node_cpus;
    return held;
}

static void add_up_hosts(struct jt_sched_record *s, const struct jt_slices *slices)
{
    struct jt_strings hosts = { 0 };
    bool cpus_known = true, memory_known = true;
    for (size_t i = 0; i < slices->count;) {
        const char *host = slices->items[i].observation->subject.host;
        struct jt_slices here = jt_slices_of_host(slices, host);
        struct jt_holding held = jt_infer_holding(&here);
        cpus_known &= jt_known(held.cpus);
        memory_known &= jt_known(held.memory_bytes);
        s->cpus = cpus_known ? jt_add(s->cpus, held.cpus) : JT_UNKNOWN;
        s->memory_bytes = memory_known ? jt_add(s->memory_bytes, held.memory_bytes) : JT_UNKNOWN;
        s->gpus = jt_add(s->gpus, held.gpus);
        jt_strings_push(&hosts, jt_strdup(host));
        i += here.count;
    }
    s->nodes = (int64_t)hosts.count;
    s->hosts = jt_strings_join(&hosts, ",");
    jt_strings_free(&hosts);
}

/* A node sees a scheduler's job leave, but not why. */
static const char *final_state(const struct jt_sched_record *s)
{
    if (!jt_known(s->exit_code))
        return NULL;
    if (s->exit_signal == SIGINT || s->exit_signal == SIGTERM || s->exit_signal == SIGHUP)
        return "cancelled";
    return s->exit_code ? "failed" : "completed";
}

void jt_infer_sched_record(struct jt_sched_record *s, const struct jt_slices *slices, const char *owner)
{
    int64_t last_at = JT_UNKNOWN;
    bool ended = true;
    for (size_t i = 0; i < slices->count; i++) {
        const struct jt_observation *o = slices->items[i].observation;
        struct jt_subject subject = o->subject;
        struct jt_sched_record seen;
        jt_fields_init(jt_sched_record_fields, &seen);
        seen.cluster = subject.cluster;
        seen.raw_id = seen.job_id = subject.raw_id;
        seen.user = *owner ? (char *)owner : o->facts.user; /* a self run cannot name its own payer */
        seen.account = *owner ? NULL : o->facts.account;
        seen.partition = *owner ? NULL : o->facts.partition;
        seen.gpu_types = o->facts.gpu_type;
        seen.name = o->facts.name;
        jt_fields_fill(jt_sched_record_fields, s, &seen);
        s->started_at = jt_min(s->started_at, o->first_at);
        s->exit_code = jt_max(s->exit_code, o->facts.exit_code);
        s->exit_signal = jt_max(s->exit_signal, o->facts.exit_signal);
        last_at = jt_max(last_at, o->last_at);
        ended &= o->facts.ended;
    }
    s->source = jt_strdup(JT_SOURCE_COLLECTOR);
    s->elapsed_ms = last_at - s->started_at;
    s->ended_at = ended ? last_at : JT_UNKNOWN;
    s->state = jt_strdup(ended ? final_state(s) : "running");
    add_up_hosts(s, slices);
    if (s->elapsed_ms > JT_RUN_LONGEST) /* a broken clock, which must not be charged for */
        s->cpus = JT_UNKNOWN;
}
