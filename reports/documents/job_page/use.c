/* The key figures: what the job did with what it held, and how far they can be trusted. */
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "reports/documents/job_page/parts.h"

#define SHARED_WORDS "on a node shared with other jobs"

static struct jt_block *add_figure(struct jt_page *page, const char *label, const char *value, const char *text)
{
    struct jt_block *block = jt_page_add(page, JT_BLOCK_FIGURE, label, value || text ? text : "not measured");
    block->value = value ? jt_page_say(page, "%s", value) : NULL;
    return block;
}

/* The sparkline is of the mean over nodes or GPUs, where `full` is what each held; or is scaled to its peak. */
static void add_meter(struct jt_page *page, const char *label, double share, const char *text, const json_t *metric,
                      double full)
{
    struct jt_block *block = add_figure(page, label, isnan(share) ? NULL : jt_format_percent(share).text, text);
    const json_t *means = jt_json_at(metric, "spread.mean");
    double *trend = jt_page_values(page, means, json_array_size(means));
    block->share = share;
    block->trend = trend;
    block->trend_count = full > 0 && json_array_size(means) > 1 ? json_array_size(means) : 0;
    for (size_t i = 0; i < block->trend_count; i++)
        trend[i] /= full;
}

static const char *memory_words(struct jt_page *page, const json_t *memory)
{
    if (!has(memory, "peak_bytes"))
        return has(memory, "upper_bound_bytes") ? jt_page_say(page, "at most %s", SIZE(memory, "upper_bound_bytes"))
                                                : NULL;
    if (jt_number_at(memory, "cache_peak_bytes") >= 10 * JT_MIB)
        return jt_page_say(page, "peak %s, and %s of cache", SIZE(memory, "peak_bytes"),
                           SIZE(memory, "cache_peak_bytes"));
    return jt_page_say(page, "peak %s", SIZE(memory, "peak_bytes"));
}

static void add_traffic(struct jt_page *page, const char *label, const json_t *json, const char *in,
                        const char *in_words, const char *out, const char *out_words)
{
    add_figure(page, label, SIZE(json, in), jt_page_say(page, "%s, %s %s", in_words, SIZE(json, out), out_words));
}

static void add_io(struct jt_page *page, const json_t *io)
{
    bool partial = json_is_true(jt_json_at(io, "partial"));
    if (has(io, "read_bytes"))
        add_traffic(page, "I/O", io, "read_bytes", "read from storage", "write_bytes",
                    partial ? "written, at least" : "written");
    else if (has(io, "shared.read_bytes"))
        add_traffic(page, "I/O", io, "shared.read_bytes", "read", "shared.write_bytes", "written " SHARED_WORDS);
    else if (has(io, "syscall_read_bytes"))
        add_traffic(page, "I/O", io, "syscall_read_bytes", "read", "syscall_write_bytes",
                    "written, counting pipes and cache");
    else
        add_figure(page, "I/O", NULL, NULL);
}

static void add_energy(struct jt_page *page, const json_t *energy)
{
    bool gpus = has(energy, "gpu_joules"), nodes = has(energy, "node_joules");
    bool shared = jt_text_equal(jt_text_at(energy, "scope"), "shared");
    if (gpus && nodes && shared)
        add_figure(page, "Energy", ENERGY(energy, "joules"),
                   jt_page_say(page, "and %s " SHARED_WORDS, ENERGY(energy, "node_joules")));
    else if (gpus && nodes)
        add_figure(page, "Energy", ENERGY(energy, "joules"),
                   jt_page_say(page, "in all: GPUs %s, CPUs %s", ENERGY(energy, "gpu_joules"),
                               ENERGY(energy, "node_joules")));
    else if (nodes)
        add_figure(page, "Energy", ENERGY(energy, "node_joules"), shared ? SHARED_WORDS : "for CPUs and memory");
    else if (has(energy, "joules"))
        add_figure(page, "Energy", ENERGY(energy, "joules"), "for the GPUs only");
}

void jt_job_add_use(struct jt_page *page, const json_t *job, const json_t *metrics)
{
    double nodes = jt_number_at(job, "allocated.nodes");
    add_meter(page, "CPU", jt_number_at(job, "cpu.efficiency"),
              has(job, "cpu.used_seconds") ? jt_page_say(page, "%s of CPU time", SECONDS(job, "cpu.used_seconds"))
                                           : NULL,
              jt_json_at(metrics, "cpu_cores"), jt_number_at(job, "allocated.cores") / nodes);
    add_meter(page, "Memory", jt_number_at(job, "memory.efficiency"), memory_words(page, jt_json_at(job, "memory")),
              jt_json_at(metrics, "memory_bytes"), jt_number_at(job, "allocated.memory_bytes") / nodes);
    if (jt_number_at(job, "allocated.gpus") > 0 || has(job, "gpu.utilization"))
        add_meter(page, "GPU", jt_number_at(job, "gpu.utilization"),
                  has(job, "gpu.memory_peak_bytes") && has(job, "gpu.utilization")
                      ? jt_page_say(page, "peak %s of device memory", SIZE(job, "gpu.memory_peak_bytes"))
                      : NULL,
                  jt_json_at(metrics, "gpu_utilization"), 1);
    add_io(page, jt_json_at(job, "io"));
    if (has(job, "network.received_bytes"))
        add_traffic(page, "Network", jt_json_at(job, "network"), "received_bytes", "received", "sent_bytes",
                    jt_text_equal(jt_text_at(job, "network.scope"), "shared") ? "sent " SHARED_WORDS : "sent");
    add_energy(page, jt_json_at(job, "energy"));
}

void jt_job_add_notes(struct jt_page *page, const json_t *job)
{
    const json_t *notes = jt_json_at(job, "notes");
    if (jt_text_equal(jt_text_at(job, "cpu.source"), "scheduler"))
        jt_page_add(page, JT_BLOCK_NOTE, NULL, "The CPU figures are the scheduler's.");
    for (size_t i = 0; i < json_array_size(notes); i++)
        jt_page_add(page, JT_BLOCK_NOTE, NULL,
                    jt_page_say(page, "%s", json_string_value(json_array_get(notes, i))));
}
