/* Whose job it was, when it ran, what it held, and how that was charged. */
#include "lib/base/buffer.h"
#include "lib/base/text.h"
#include "reports/documents/job_page/parts.h"

enum { NAME_COLUMNS = 60, PARTS_MAX = 3 };

/* Empties the buffer. */
static const char *take(struct jt_page *page, struct jt_buffer *text)
{
    const char *record = jt_page_say(page, "%s", text->data);
    jt_buffer_free(text);
    return record;
}

static const char *name_at(struct jt_page *page, const json_t *job, const char *path)
{
    return jt_page_clip(page, jt_text_at(job, path), NAME_COLUMNS);
}

const char *jt_job_name(struct jt_page *page, const json_t *job)
{
    if (!jt_text_at(job, "name"))
        return jt_page_say(page, "%s", jt_text_at(job, "job_id"));
    return jt_page_say(page, "%s \"%s\"", jt_text_at(job, "job_id"), name_at(page, job, "name"));
}

const char *jt_job_outcome(struct jt_page *page, const json_t *job)
{
    const char *state = jt_text_at(job, "state");
    struct jt_buffer text = { 0 };
    jt_buffer_puts(&text, jt_text_at(job, "user") ? name_at(page, job, "user") : "user not yet known");
    if (jt_text_at(job, "account"))
        jt_buffer_printf(&text, " (%s)", name_at(page, job, "account"));
    jt_buffer_printf(&text, " on %s: %s", jt_text_at(job, "cluster"),
                     state                                          ? state
                     : json_is_true(jt_json_at(job, "provisional")) ? "ended, state not yet known"
                                                                    : "ended, state unknown");
    if (has(job, "exit_signal"))
        jt_buffer_printf(&text, " (signal %s)", NUMBER(job, "exit_signal"));
    else if (jt_number_at(job, "exit_code") > 0)
        jt_buffer_printf(&text, " (exit code %s)", NUMBER(job, "exit_code"));
    return take(page, &text);
}

static void add_time(struct jt_page *page, const json_t *job)
{
    size_t runs = json_array_size(jt_json_at(job, "runs"));
    struct jt_buffer text = { 0 };
    jt_buffer_puts(&text, SECONDS(job, "elapsed_seconds"));
    if (runs > 1)
        jt_buffer_printf(&text, " in %zu runs", runs);
    jt_buffer_printf(&text, " from %s", jt_figure(job, "start", JT_CELL_TIME).text);
    if (has(job, "time_limit_seconds"))
        jt_buffer_printf(&text, ", limit %s", SECONDS(job, "time_limit_seconds"));
    jt_page_add(page, JT_BLOCK_FACT, "Ran", take(page, &text));
}

/* The state of a job of several runs is its last run's, which would hide an array's failed tasks. */
static void add_run_states(struct jt_page *page, const json_t *runs)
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
        jt_page_add(page, JT_BLOCK_FACT, "States", take(page, &text));
    jt_buffer_free(&text);
    json_decref(counts);
}

static void add_held(struct jt_page *page, const json_t *job)
{
    const json_t *held = jt_json_at(job, "allocated"), *nodes = jt_json_at(job, "nodes");
    struct jt_buffer text = { 0 };
    if (has(held, "cores"))
        jt_buffer_printf(&text, "%s core%s", NUMBER(held, "cores"), plural(held, "cores"));
    else
        jt_buffer_puts(&text, "an unknown number of cores");
    if (jt_number_at(held, "cpus") > jt_number_at(held, "cores"))
        jt_buffer_printf(&text, " (%s thread%s)", NUMBER(held, "cpus"), plural(held, "cpus"));
    if (jt_number_at(held, "gpus") > 0)
        jt_buffer_printf(&text, ", %s GPU%s", NUMBER(held, "gpus"), plural(held, "gpus"));
    if (has(held, "memory_bytes"))
        jt_buffer_printf(&text, ", %s", SIZE(held, "memory_bytes"));
    if (json_array_size(nodes) == 1)
        jt_buffer_printf(&text, " on %s", jt_text_at(json_array_get(nodes, 0), "host"));
    else if (has(held, "nodes"))
        jt_buffer_printf(&text, " on %s node%s", NUMBER(held, "nodes"), plural(held, "nodes"));
    if (jt_text_at(job, "partition"))
        jt_buffer_printf(&text, " in %s", name_at(page, job, "partition"));
    if (jt_job_is_array(job))
        jt_buffer_puts(&text, ", per task");
    jt_page_add(page, JT_BLOCK_FACT, "Held", take(page, &text));
}

void jt_job_add_facts(struct jt_page *page, const json_t *job)
{
    add_time(page, job);
    add_run_states(page, jt_json_at(job, "runs"));
    add_held(page, job);
}

static const char *sum_for(struct jt_page *page, const json_t *part)
{
    struct jt_buffer text = { 0 };
    bool by_cores = jt_text_equal(jt_text_at(part, "basis"), "cores");
    jt_buffer_printf(&text, "%s %score%s x %s h x weight %s", NUMBER(part, "billed_cores"),
                     by_cores ? "" : "billed ", plural(part, "billed_cores"), NUMBER(part, "hours"),
                     NUMBER(part, "weight"));
    if (jt_number_at(part, "gpu_weight") * jt_number_at(part, "gpus") > 0)
        jt_buffer_printf(&text, " + %s GPU%s x %s h x %s", NUMBER(part, "gpus"), plural(part, "gpus"),
                         NUMBER(part, "hours"), NUMBER(part, "gpu_weight"));
    jt_buffer_printf(&text, " (%s)%s = %s charged hours", jt_text_at(part, "class"),
                     json_is_true(jt_json_at(part, "free")) ? ", free in this state" : "",
                     NUMBER(part, "charged_hours"));
    return take(page, &text);
}

void jt_job_add_charge(struct jt_page *page, const json_t *job)
{
    const json_t *parts = jt_json_at(job, "charge.parts");
    size_t count = json_array_size(parts);
    bool threads_unset = false;
    if (!has(job, "charge.charged_hours")) {
        jt_page_add(page, JT_BLOCK_FACT, "Charge", "not known yet");
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (i < PARTS_MAX)
            jt_page_add(page, JT_BLOCK_FACT, i ? NULL : "Charge", sum_for(page, json_array_get(parts, i)));
        threads_unset |= !has(json_array_get(parts, i), "threads_per_core");
    }
    if (count > 1)
        jt_page_add(
            page, JT_BLOCK_FACT, NULL,
            jt_page_say(page, "%s charged hours in all, in %zu parts", NUMBER(job, "charge.charged_hours"), count));
    if (threads_unset)
        jt_page_add(page, JT_BLOCK_NOTE, NULL, "The rates set no threads_per_core, so each CPU counts as a core.");
    if (json_is_true(jt_json_at(job, "provisional")))
        jt_page_add(page, JT_BLOCK_NOTE, NULL, "This is an estimate until the job's final record comes.");
}
