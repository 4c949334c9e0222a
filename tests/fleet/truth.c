/* What the scheduler says of a run, and what a report of it should say. Nothing here uses the product's model. */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "lib/base/number.h"
#include "lib/base/units.h"
#include "tests/fleet/fleet.h"

enum { ACCOUNTS = 40, THREADS_PER_CORE = 2, APU_WEIGHT = 2 }; /* the last two as in rates.ini */

static void list_hosts(const struct jt_fleet *fleet, const struct jt_fleet_run *run, struct jt_buffer *out)
{
    for (unsigned i = 0; i < run->node_count; i++)
        jt_buffer_printf(out, "%s%s", i ? "," : "", fleet->nodes[run->nodes[i]].host);
}

void jt_fleet_write_jobcomp(const struct jt_fleet *fleet, const struct jt_fleet_run *run, struct jt_buffer *line)
{
    unsigned nodes = run->node_count, cpus = nodes * jt_fleet_cpus(run), gpus = nodes * jt_fleet_gpus(run);
    int64_t elapsed = (run->end - run->start) / JT_SECOND;
    jt_buffer_printf(line, "{\"jobid\":%" PRId64 ",\"cluster\":\"%s\",\"username\":\"user%03u\",\"user_id\":%u,",
                     run->id, fleet->options->settings->text[JT_SET_CLUSTER], run->user, 20000 + run->user);
    jt_buffer_printf(line,
                     "\"account\":\"project%02u\",\"partition\":\"%s\",\"qos\":\"normal\",\"job_name\":\"case\",",
                     run->user % ACCOUNTS, run->apu ? "apu" : "cpu");
    jt_buffer_printf(line, "\"@submit\":\"%.19s\",\"@start\":\"%.19s\",\"@end\":\"%.19s\",",
                     jt_time_format(run->submit).text, jt_time_format(run->start).text,
                     jt_time_format(run->end).text);
    jt_buffer_printf(line, "\"elapsed\":%" PRId64 ",\"time_limit\":%" PRId64 ",\"state\":\"%s\",", elapsed,
                     (elapsed / 3600 + 1) * 3600, run->node_fails ? "NODE_FAIL" : "COMPLETED");
    jt_buffer_printf(line, "\"exit_code\":\"0:0\",\"total_cpus\":%u,\"total_nodes\":%u,\"nodes\":\"", cpus, nodes);
    list_hosts(fleet, run, line);
    jt_buffer_printf(line, "\",\"tres_alloc\":\"cpu=%u,mem=%" PRId64 "G,node=%u", cpus,
                     nodes * jt_fleet_memory(run) / JT_GIB, nodes);
    if (gpus)
        jt_buffer_printf(line, ",gres/gpu=%u", gpus);
    jt_buffer_puts(line, "\"}\n");
}

static json_t *totals_json(const struct jt_fleet_totals *t)
{
    return json_pack("{sI sI sI sI sI sI sI sI so}", "cpu_us", t->cpu_us, "read_bytes", t->read_bytes,
                     "write_bytes", t->write_bytes, "energy_mj", t->energy_mj, "gpu_busy_us", t->gpu_busy_us,
                     "gpu_watched_us", t->gpu_watched_us, "node_peak_bytes", t->node_peak_bytes,
                     "summed_peak_bytes", t->summed_peak_bytes, "gpu_utilization",
                     t->gpus ? json_real(t->gpu_loads / (double)t->gpus) : json_null());
}

void jt_fleet_write_truth(const struct jt_fleet *fleet, const struct jt_fleet_run *run, FILE *out)
{
    int64_t elapsed = (run->end - run->start) / JT_SECOND, clock_errors = 0;
    int64_t cpus = (int64_t)run->node_count * jt_fleet_cpus(run), core_seconds = cpus / THREADS_PER_CORE * elapsed;
    struct jt_buffer hosts = { 0 };
    list_hosts(fleet, run, &hosts);
    for (unsigned i = 0; i < run->node_count; i++)
        clock_errors += llabs(fleet->nodes[run->nodes[i]].clock_error);
    json_t *truth = json_pack(
        "{so so so ss ss ss sI sI sI sI sI sI so so}", "raw_id", json_sprintf("%" PRId64, run->id), "user",
        json_sprintf("user%03u", run->user), "account", json_sprintf("project%02u", run->user % ACCOUNTS), "hosts",
        hosts.data, "state", run->node_fails ? "node_fail" : "completed", "start", jt_time_format(run->start).text,
        "elapsed_seconds", elapsed, "cpus", cpus, "gpus", (int64_t)run->node_count * jt_fleet_gpus(run),
        "charged_core_seconds", core_seconds * (run->apu ? APU_WEIGHT : 1), "unsent_ms", run->unsent_ms,
        "clock_errors_ms", clock_errors, "actual", totals_json(&run->actual), "sent", totals_json(&run->sent));
    json_dumpf(truth, out, JSON_COMPACT);
    fputc('\n', out);
    json_decref(truth);
    jt_buffer_free(&hosts);
}
