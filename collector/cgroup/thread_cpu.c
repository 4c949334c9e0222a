#include "collector/cgroup/thread_cpu.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/cleanup.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"

enum { ROWS_FRESH_MS = 100, THREADS_MAX = 2048 }; /* a chunk has room for 4096 columns */

void jt_thread_cpu_choose(struct jt_thread_cpu *threads, const struct jt_cpuset *set,
                          const struct jt_series *totals)
{
    jt_thread_cpu_free(threads);
    for (unsigned cpu = 0; cpu < JT_CPUS_MAX && threads->count < THREADS_MAX; cpu++)
        if (jt_cpuset_has(set, cpu))
            *JT_PUSH(threads->shares, threads->count) =
                (struct jt_cpu_share){ cpu, JT_UNKNOWN, jt_or(jt_series_last(totals, JT_THREAD_CPU, cpu), 0) };
}

void jt_thread_cpu_free(struct jt_thread_cpu *threads)
{
    free(threads->shares);
    *threads = (struct jt_thread_cpu){ 0 };
}

static void read_cgroup(const struct jt_thread_cpu *threads, const struct jt_cgroup *cgroup, int64_t *now_us)
{
    jt_auto(jt_buffer) text = { 0 };
    struct jt_error gone;
    char *at = jt_file_read(cgroup->fd, "cpuacct.usage_percpu", JT_MIB, &text, &gone) == 0 ? text.data : NULL;
    for (size_t cpu = 0, i = 0; at && i < threads->count; cpu++) {
        char *end;
        int64_t ns = strtoll(at, &end, 10);
        if (end == at)
            break;
        if (threads->shares[i].cpu == cpu)
            now_us[i++] = ns / 1000;
        at = end;
    }
}

static void read_node(const struct jt_thread_cpu *threads, struct jt_node_context *node, int64_t *now_us)
{
    struct jt_error unreadable;
    if (jt_monotonic_ms() - node->cpu_rows_at > ROWS_FRESH_MS) {
        node->cpu_rows.size = 0;
        jt_file_read(node->proc, "stat", 4 * JT_MIB, &node->cpu_rows, &unreadable);
        node->cpu_rows_at = jt_monotonic_ms();
    }
    char *at = node->cpu_rows.data;
    for (size_t i = 0; at && i < threads->count;) {
        at = strstr(at, "\ncpu");
        if (!at)
            break;
        unsigned long cpu = strtoul(at + strlen("\ncpu"), &at, 10);
        while (i < threads->count && threads->shares[i].cpu < cpu) /* offline */
            i++;
        if (i == threads->count || threads->shares[i].cpu != cpu)
            continue;
        int64_t ticks = 0;
        for (int field = 0; field < 3; field++) /* user, nice, system */
            ticks += strtoll(at, &at, 10);
        now_us[i++] = jt_scale(ticks, JT_MILLION, sysconf(_SC_CLK_TCK));
    }
}

void jt_thread_cpu_note(struct jt_thread_cpu *threads, struct jt_node_context *node, const struct jt_cgroup *cgroup,
                        int64_t job_us, struct jt_recorder *recorder)
{
    jt_autofree int64_t *now_us = jt_alloc(threads->count, sizeof *now_us);
    int64_t sum = 0, job_step = job_us - threads->job_us;
    for (size_t i = 0; i < threads->count; i++)
        now_us[i] = JT_UNKNOWN;
    if (cgroup->version == 1)
        read_cgroup(threads, cgroup, now_us);
    else
        read_node(threads, node, now_us);
    bool own = true;
    for (size_t i = 0; own && i < threads->count; i++) {
        own = jt_known(threads->shares[i].seen_us) && now_us[i] >= threads->shares[i].seen_us;
        sum += own ? now_us[i] - threads->shares[i].seen_us : 0;
    }
    own &= llabs(sum - job_step) <= job_step / 20;
    for (size_t i = 0; i < threads->count; i++) {
        struct jt_cpu_share *share = &threads->shares[i];
        if (cgroup->version == 1) {
            jt_recorder_note(recorder, JT_THREAD_CPU, share->cpu, now_us[i]);
        } else if (own) {
            share->total_us += now_us[i] - share->seen_us;
            jt_recorder_note(recorder, JT_THREAD_CPU, share->cpu, share->total_us);
        }
        share->seen_us = now_us[i];
    }
    threads->job_us = job_us;
}
