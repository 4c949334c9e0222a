#include "reports/documents/comparison_page.h"

#include <math.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "reports/documents/job_page/parts.h"

static const char *size_of(struct jt_page *page, const json_t *job)
{
    const char *unit = jt_text_at(job, "scales_by");
    return jt_page_say(page, "%s %s%s", NUMBER(job, unit), jt_text_equal(unit, "gpus") ? "GPU" : "core",
                       jt_number_at(job, unit) == 1 ? "" : "s");
}

static void add_choice(struct jt_page *page, const char *label, const json_t *comparison, const char *key)
{
    const json_t *jobs = jt_json_at(comparison, "jobs");
    const char *id = jt_text_at(comparison, key);
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        if (jt_text_equal(jt_text_at(job, "job_id"), id))
            jt_page_add(page, JT_BLOCK_LEAD, label,
                        jt_page_say(page, "%s is %s on %s: %s, %s charged h", key, id, size_of(page, job),
                                    SECONDS(job, "elapsed_seconds"), NUMBER(job, "charged_hours")))
                ->tone = JT_TONE_GOOD;
    }
}

static void add_leads(struct jt_page *page, const json_t *c)
{
    const json_t *gain = jt_json_at(c, "gpu_against_cpu");
    add_choice(page, "Cost", c, "cheapest");
    add_choice(page, "Time", c, "fastest");
    if (!jt_text_at(c, "fastest"))
        jt_page_add(page, JT_BLOCK_LEAD, "Choice", "none: no job completed in one run that could be timed");
    if (json_is_object(gain))
        jt_page_add(page, JT_BLOCK_FACT, "GPUs",
                    jt_page_say(page,
                                "The fastest job with GPUs (%s) had %s times the speed of the fastest "
                                "without (%s)%s.",
                                jt_text_at(gain, "gpu_job"), NUMBER(gain, "speedup"), jt_text_at(gain, "cpu_job"),
                                isnan(jt_number_at(gain, "cost_ratio"))
                                    ? ""
                                    : jt_page_say(page, ", at %s times the cost", NUMBER(gain, "cost_ratio"))));
}

static bool is_baseline(const json_t *job)
{
    return jt_text_equal(jt_text_at(job, "baseline"), jt_text_at(job, "job_id"));
}

static void add_notes(struct jt_page *page, const json_t *comparison)
{
    const json_t *jobs = jt_json_at(comparison, "jobs");
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        const char *id = jt_text_at(job, "job_id");
        if (is_baseline(job))
            jt_page_add(page, JT_BLOCK_NOTE, NULL,
                        jt_page_say(page, "Job %s (%s) is the baseline of the %s jobs of class %s.", id,
                                    size_of(page, job),
                                    jt_text_equal(jt_text_at(job, "scales_by"), "gpus") ? "GPU" : "CPU",
                                    jt_text_at(job, "class") ? jt_text_at(job, "class") : "(mixed)"));
        if (jt_text_at(job, "left_out"))
            jt_page_add(page, JT_BLOCK_NOTE, NULL,
                        jt_page_say(page, "Job %s is not ranked: it %s.", id, jt_text_at(job, "left_out")));
        else if (json_is_true(jt_json_at(job, "provisional")))
            jt_page_add(page, JT_BLOCK_NOTE, NULL, jt_page_say(page, "The charge of job %s is an estimate.", id));
    }
    if (!json_is_true(jt_json_at(comparison, "energies_alike")))
        jt_page_add(page, JT_BLOCK_NOTE, NULL,
                    "The energies cannot be compared: some count other devices, or only a part of the job.");
}

static int by_size(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void add_scaling(struct jt_page *page, const json_t *jobs, const json_t *base)
{
    const char *unit = jt_text_at(base, "scales_by"), *units = jt_text_equal(unit, "gpus") ? "GPUs" : "Cores";
    double(*points)[2] = jt_page_alloc(page, json_array_size(jobs), sizeof *points);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        if (jt_text_equal(jt_text_at(job, "baseline"), jt_text_at(base, "job_id"))) {
            points[count][0] = jt_number_at(job, unit);
            points[count++][1] = jt_number_at(job, "speedup");
        }
    }
    JT_SORT(points, count, by_size);
    if (count < 2 || !(points[0][0] > 0 && points[count - 1][0] > points[0][0]))
        return;
    double *xs = jt_page_alloc(page, 3 * count, sizeof *xs), *measured = xs + count, *ideal = measured + count;
    for (size_t i = 0; i < count; i++) {
        xs[i] = points[i][0];
        measured[i] = points[i][1];
        ideal[i] = xs[i] / xs[0];
    }
    struct jt_trace *traces = jt_page_alloc(page, 2, sizeof *traces);
    traces[0] = (struct jt_trace){ "measured", measured, .joined = true };
    traces[1] = (struct jt_trace){ "ideal", ideal, .joined = true };
    jt_page_add(page, JT_BLOCK_CHART,
                jt_page_say(page, "Scaling from %s (job %s)", size_of(page, base), jt_text_at(base, "job_id")),
                NULL)
        ->chart = (struct jt_chart){ JT_CHART_XY, { units },        { "Speed-up" },  count,
                                     .xs = xs,    .traces = traces, .trace_count = 2 };
}

/* A job that is not ranked gets no bar, which would make it look quick and cheap. */
static void add_bars(struct jt_page *page, const json_t *jobs, const char *path, struct jt_axis axis)
{
    double *values = jt_page_alloc(page, json_array_size(jobs), sizeof *values);
    struct jt_chart chart = { JT_CHART_BAR, .y = axis, .trace_count = 1,
                              .names = jt_page_alloc(page, json_array_size(jobs), sizeof *chart.names),
                              .traces = jt_page_alloc(page, 1, sizeof *chart.traces) };
    chart.traces->y = values;
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        values[chart.count] = jt_number_at(job, path);
        if (!isnan(values[chart.count]) && !jt_text_at(job, "left_out"))
            chart.names[chart.count++] = jt_page_say(page, "%s: %s", jt_text_at(job, "job_id"), size_of(page, job));
    }
    if (chart.count > 1)
        jt_page_add(page, JT_BLOCK_CHART, axis.label, NULL)->chart = chart;
}

void jt_comparison_page(struct jt_page *page, const json_t *comparison, const struct jt_list_column *columns)
{
    const json_t *jobs = jt_json_at(comparison, "jobs");
    page->title = jt_page_say(page, "%zu jobs compared", json_array_size(jobs));
    page->subtitle = "The figures hold if all of them did the same work";
    add_leads(page, comparison);
    jt_page_add_table(page, "Side by side", columns, jobs);
    add_notes(page, comparison);
    size_t before_charts = page->count;
    jt_page_add(page, JT_BLOCK_HEADING, NULL, "Scaling and cost");
    for (size_t i = 0; i < json_array_size(jobs); i++)
        if (is_baseline(json_array_get(jobs, i)))
            add_scaling(page, jobs, json_array_get(jobs, i));
    add_bars(page, jobs, "elapsed_seconds", (struct jt_axis){ "Run time", JT_UNIT_SECONDS });
    add_bars(page, jobs, "charged_hours", (struct jt_axis){ "Charged hours" });
    if (json_is_true(jt_json_at(comparison, "energies_alike")))
        add_bars(page, jobs, "energy_kwh", (struct jt_axis){ "Energy (kWh)" });
    if (page->count == before_charts + 1)
        page->count = before_charts;
}
