/* One job on one screen: what it held, what it used, what it cost, and what to change. */
#include <glib.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "common/buffer.h"
#include "common/text.h"
#include "common/units.h"
#include "reports/cells.h"
#include "reports/text.h"
#include "reports/values.h"

enum { WIDTH = 80, INDENT = 9, BAR = 20, LISTED_MAX = 4 };

#define NUMBER(json, path) jt_figure(json, path, JT_CELL_NUMBER).text
#define PERCENT(json, path) jt_figure(json, path, JT_CELL_PERCENT).text
#define SIZE(json, path) jt_figure(json, path, JT_CELL_SIZE).text
#define SECONDS(json, path) jt_figure(json, path, JT_CELL_SECONDS).text

static bool has(const json_t *json, const char *path)
{
    return !isnan(jt_number_at(json, path));
}

static const char *plural(const json_t *json, const char *path)
{
    return jt_number_at(json, path) == 1 ? "" : "s";
}

/* How many bytes of text go on a line: up to a space, and never splitting a line to paste from its flags. */
static size_t line_length(const char *text, long room)
{
    if (g_utf8_strlen(text, -1) <= room)
        return strlen(text);
    const char *limit = g_utf8_offset_to_pointer(text, room), *paste = strstr(text, " #SBATCH"), *space = limit;
    if (paste && paste <= limit)
        return (size_t)(paste - text);
    while (space > text && *space != ' ')
        space--;
    return (size_t)((space > text ? space : limit) - text);
}

/* All output passes through here, and so is made safe for a terminal. */
__attribute__((format(printf, 3, 4))) static void row(struct jt_buffer *out, const char *label, const char *fmt,
                                                      ...)
{
    va_list args;
    va_start(args, fmt);
    char *raw = g_strdup_vprintf(fmt, args), *safe = jt_text_printable(raw);
    va_end(args);
    for (const char *text = safe; *text; text += strspn(text, " "), label = "") {
        size_t length = line_length(text, WIDTH - INDENT);
        jt_buffer_printf(out, "%-*s%.*s\n", INDENT, label, (int)length, text);
        text += length;
    }
    free(safe);
    g_free(raw);
}

/* The state of a job of several runs is its last run's, which would hide an array's failed tasks. */
static void add_run_states(struct jt_buffer *out, const json_t *runs)
{
    json_t *counts = json_object(), *item;
    struct jt_buffer text = { 0 };
    const char *state;
    size_t i;
    json_array_foreach (runs, i, item) {
        state = jt_text_at(item, "state") ? jt_text_at(item, "state") : "not yet known";
        json_object_set_new(counts, state, json_integer(json_integer_value(json_object_get(counts, state)) + 1));
    }
    json_object_foreach (counts, state, item)
        jt_buffer_printf(&text, "%s%lld %s", text.size ? ", " : "", json_integer_value(item), state);
    if (json_object_size(counts) > 1)
        row(out, "Runs", "%s", text.data);
    jt_buffer_free(&text);
    json_decref(counts);
}

static void add_heading(struct jt_buffer *out, const json_t *job)
{
    const char *name = jt_text_at(job, "name"), *state = jt_text_at(job, "state"), *user = jt_text_at(job, "user");
    struct jt_buffer text = { 0 };
    jt_buffer_puts(&text, jt_text_at(job, "job_id"));
    if (name) {
        char *shown = g_utf8_substring(name, 0, MIN(g_utf8_strlen(name, -1), 60));
        jt_buffer_printf(&text, " \"%s%s\"", shown, strlen(shown) < strlen(name) ? "..." : "");
        g_free(shown);
    }
    jt_buffer_printf(&text, " on %s: %s", jt_text_at(job, "cluster"),
                     state                                          ? state
                     : json_is_true(jt_json_at(job, "provisional")) ? "ended, state not yet known"
                                                                    : "ended, state unknown");
    if (has(job, "exit_signal"))
        jt_buffer_printf(&text, " (signal %s)", NUMBER(job, "exit_signal"));
    else if (jt_number_at(job, "exit_code") > 0)
        jt_buffer_printf(&text, " (exit code %s)", NUMBER(job, "exit_code"));
    row(out, "Job", "%s", text.data);
    jt_buffer_free(&text);

    jt_buffer_puts(&text, user ? user : "not yet known");
    if (jt_text_at(job, "account"))
        jt_buffer_printf(&text, ", account %s", jt_text_at(job, "account"));
    if (jt_text_at(job, "partition"))
        jt_buffer_printf(&text, ", partition %s", jt_text_at(job, "partition"));
    row(out, "User", "%s", text.data);
    jt_buffer_free(&text);

    size_t runs = json_array_size(jt_json_at(job, "runs"));
    jt_buffer_puts(&text, SECONDS(job, "elapsed_seconds"));
    if (runs > 1)
        jt_buffer_printf(&text, " in %zu runs", runs);
    jt_buffer_printf(&text, " from %s", jt_figure(job, "start", JT_CELL_TIME).text);
    if (has(job, "time_limit_seconds"))
        jt_buffer_printf(&text, ", limit %s", SECONDS(job, "time_limit_seconds"));
    row(out, "Ran", "%s", text.data);
    jt_buffer_free(&text);
}

static void add_held(struct jt_buffer *out, const json_t *job)
{
    const json_t *held = jt_json_at(job, "allocated"), *nodes = jt_json_at(job, "nodes");
    struct jt_buffer text = { 0 };
    if (has(held, "cores"))
        jt_buffer_printf(&text, "%s core%s", NUMBER(held, "cores"), plural(held, "cores"));
    else
        jt_buffer_puts(&text, "an unknown number of cores");
    if (jt_number_at(held, "cpus") > jt_number_at(held, "cores"))
        jt_buffer_printf(&text, " (%s threads)", NUMBER(held, "cpus"));
    if (jt_number_at(held, "gpus") > 0)
        jt_buffer_printf(&text, ", %s GPU%s", NUMBER(held, "gpus"), plural(held, "gpus"));
    if (has(held, "memory_bytes"))
        jt_buffer_printf(&text, ", %s", SIZE(held, "memory_bytes"));
    if (json_array_size(nodes) == 1)
        jt_buffer_printf(&text, " on %s", jt_text_at(json_array_get(nodes, 0), "host"));
    else if (has(held, "nodes"))
        jt_buffer_printf(&text, " on %s node%s", NUMBER(held, "nodes"), plural(held, "nodes"));
    row(out, "Held", "%s", text.data);
    jt_buffer_free(&text);
}

static void add_bar(struct jt_buffer *out, const char *label, const json_t *job, const char *path,
                    const char *detail)
{
    char bar[BAR + 1] = "";
    for (int i = 0; i < BAR; i++)
        bar[i] = i + 0.5 <= jt_number_at(job, path) * BAR ? '#' : '.';
    if (has(job, path))
        row(out, label, "[%s] %6s%s%s", bar, PERCENT(job, path), *detail ? "  " : "", detail);
    else
        row(out, label, "%s", *detail ? detail : "not measured");
}

static void add_use(struct jt_buffer *out, const json_t *job)
{
    char detail[256] = "";
    if (has(job, "cpu.used_seconds"))
        g_snprintf(detail, sizeof detail, "%s of CPU time", SECONDS(job, "cpu.used_seconds"));
    add_bar(out, "CPU", job, "cpu.efficiency", detail);

    detail[0] = '\0';
    if (jt_number_at(job, "memory.cache_peak_bytes") >= 10 * JT_MIB && has(job, "memory.peak_bytes"))
        g_snprintf(detail, sizeof detail, "peak %s, and %s of cache", SIZE(job, "memory.peak_bytes"),
                   SIZE(job, "memory.cache_peak_bytes"));
    else if (has(job, "memory.peak_bytes"))
        g_snprintf(detail, sizeof detail, "peak %s", SIZE(job, "memory.peak_bytes"));
    else if (has(job, "memory.upper_bound_bytes"))
        g_snprintf(detail, sizeof detail, "at most %s", SIZE(job, "memory.upper_bound_bytes"));
    add_bar(out, "Memory", job, "memory.efficiency", detail);

    detail[0] = '\0';
    if (has(job, "gpu.memory_peak_bytes") && has(job, "gpu.utilization"))
        g_snprintf(detail, sizeof detail, "peak %s of device memory", SIZE(job, "gpu.memory_peak_bytes"));
    if (jt_number_at(job, "allocated.gpus") > 0 || has(job, "gpu.utilization"))
        add_bar(out, "GPU", job, "gpu.utilization", detail);

    if (has(job, "io.read_bytes"))
        row(out, "I/O", "%s read from storage, %s written", SIZE(job, "io.read_bytes"),
            SIZE(job, "io.write_bytes"));
    else if (has(job, "io.syscall_read_bytes"))
        row(out, "I/O", "%s read, %s written, counting pipes and cache", SIZE(job, "io.syscall_read_bytes"),
            SIZE(job, "io.syscall_write_bytes"));
    else
        row(out, "I/O", "not measured");
    bool cpu = jt_text_equal(jt_text_at(job, "cpu.source"), "scheduler");
    bool memory = jt_text_equal(jt_text_at(job, "memory.source"), "scheduler");
    if (cpu || memory)
        row(out, "", "The %s the scheduler's%s.",
            cpu && memory ? "CPU and memory figures are"
            : cpu         ? "CPU figure is"
                          : "memory figure is",
            memory ? ", which misses spikes" : "");
    if (jt_number_at(job, "coverage") > 0 && jt_number_at(job, "coverage") < 0.995)
        row(out, "", "Samples cover %s of the job's node time.", PERCENT(job, "coverage"));
}

static void add_nodes(struct jt_buffer *out, const json_t *nodes)
{
    size_t count = json_array_size(nodes), shown = count > LISTED_MAX ? LISTED_MAX - 1 : count;
    for (size_t i = 0; count > 1 && i < shown; i++) {
        const json_t *node = json_array_get(nodes, i);
        const char *label = i ? "" : "Nodes", *host = jt_text_at(node, "host");
        if (!has(node, "cpu.used_seconds"))
            row(out, label, "%s: not measured", host);
        else
            row(out, label, "%s: CPU %s, memory %s%s%s", host, PERCENT(node, "cpu.efficiency"),
                SIZE(node, "memory.peak_bytes"), has(node, "gpu.utilization") ? ", GPU " : "",
                has(node, "gpu.utilization") ? PERCENT(node, "gpu.utilization") : "");
    }
    if (shown < count)
        row(out, "", "and %zu more; --format json lists them all", count - shown);
}

static void add_part(struct jt_buffer *out, const char *label, const json_t *part)
{
    struct jt_buffer text = { 0 };
    bool by_cores = jt_text_equal(jt_text_at(part, "basis"), "cores");
    jt_buffer_printf(&text, "%s %score%s x %s h x weight %s", NUMBER(part, "billed_cores"),
                     by_cores ? "" : "billed ", plural(part, "billed_cores"), NUMBER(part, "hours"),
                     NUMBER(part, "weight"));
    if (jt_number_at(part, "gpu_weight") * jt_number_at(part, "gpus") > 0)
        jt_buffer_printf(&text, " + %s GPU%s x %s h x %s", NUMBER(part, "gpus"), plural(part, "gpus"),
                         NUMBER(part, "hours"), NUMBER(part, "gpu_weight"));
    row(out, label, "%s (%s)%s = %s charged hours", text.data, jt_text_at(part, "class"),
        json_is_true(jt_json_at(part, "free")) ? ", free in this state" : "", NUMBER(part, "charged_hours"));
    jt_buffer_free(&text);
}

static void add_charge(struct jt_buffer *out, const json_t *job)
{
    const json_t *parts = jt_json_at(job, "charge.parts");
    size_t count = json_array_size(parts);
    bool threads_unset = false;
    if (!has(job, "charge.charged_hours")) {
        row(out, "Charge", "not known yet");
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (i < LISTED_MAX - 1)
            add_part(out, i ? "" : "Charge", json_array_get(parts, i));
        threads_unset |= !has(json_array_get(parts, i), "threads_per_core");
    }
    if (count > 1)
        row(out, "", "%s charged hours in all, in %zu parts", NUMBER(job, "charge.charged_hours"), count);
    if (threads_unset)
        row(out, "", "The rates set no threads_per_core, so each CPU counts as a core.");
    if (json_is_true(jt_json_at(job, "provisional")))
        row(out, "", "This is an estimate until the job's final record comes.");
}

static void add_findings(struct jt_buffer *out, const json_t *findings)
{
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        const char *severity = jt_text_at(finding, "severity");
        jt_buffer_puts(out, i ? "" : "\n");
        row(out,
            strcmp(severity, "critical") == 0  ? "Problem"
            : strcmp(severity, "warning") == 0 ? "Warning"
                                               : "Note",
            "%s: %s", jt_text_at(finding, "id"), jt_text_at(finding, "message"));
        row(out, "", "%s", jt_text_at(finding, "advice"));
    }
}

char *jt_job_text(const json_t *job)
{
    struct jt_buffer out = { 0 };
    add_heading(&out, job);
    add_run_states(&out, jt_json_at(job, "runs"));
    add_held(&out, job);
    jt_buffer_puts(&out, "\n");
    add_use(&out, job);
    if (jt_number_at(job, "coverage") > 0)
        add_nodes(&out, jt_json_at(job, "nodes"));
    jt_buffer_puts(&out, "\n");
    add_charge(&out, job);
    add_findings(&out, jt_json_at(job, "findings"));
    return jt_buffer_take(&out);
}
