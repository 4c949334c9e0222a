#include "reports/documents/job_page/report.h"

#include "lib/base/log.h"
#include "reports/documents/job_page/parts.h"
#include "reports/questions/text.h"
#include "reports/render/writers.h"

enum { SPARK_POINTS = 160 };

static void add_heading(struct jt_page *page, const char *text)
{
    jt_page_add(page, JT_BLOCK_HEADING, NULL, text);
}

static void add_over_time(struct jt_page *page, const json_t *job, struct jt_samples samples)
{
    struct jt_error err;
    json_t *series = jt_series_document(job, samples, JT_SERIES_POINTS, &err);
    if (series) {
        jt_job_add_charts(page, job, series);
    } else {
        jt_wrap(&err, "job %s has no charts", jt_text_at(job, "job_id"));
        jt_log_error(&err);
        jt_page_add(page, JT_BLOCK_NOTE, NULL, "There are no charts, because the job's samples could not be read.");
    }
    json_decref(series);
}

void jt_job_page(struct jt_page *page, const json_t *job, struct jt_samples samples)
{
    page->title = jt_page_say(page, "Job %s", jt_job_name(page, job));
    page->subtitle = jt_job_outcome(page, job);
    jt_job_add_lead(page, job, false);
    jt_job_add_use(page, job, NULL);
    jt_job_add_facts(page, job);
    jt_job_add_charge(page, job);
    jt_job_add_notes(page, job);
    if (json_array_size(jt_json_at(job, "findings")))
        add_heading(page, "Findings");
    jt_job_add_findings(page, job);
    if (jt_job_is_array(job)) {
        add_heading(page, "The array");
        jt_job_add_array(page, job);
        jt_job_add_array_charts(page, job);
    } else {
        add_over_time(page, job, samples);
    }
    size_t before = page->count;
    add_heading(page, "In detail");
    jt_job_add_program_chart(page, job);
    jt_job_add_tables(page, job);
    if (page->count == before + 1)
        page->count = before;
}

void jt_job_brief(struct jt_page *page, const json_t *job, const struct jt_samples *samples)
{
    struct jt_error only_an_ornament;
    json_t *series = samples && json_array_size(jt_json_at(job, "runs")) == 1
                         ? jt_series_document(job, *samples, SPARK_POINTS, &only_an_ornament)
                         : NULL;
    jt_job_add_lead(page, job, true);
    add_heading(page, NULL);
    jt_page_add(page, JT_BLOCK_FACT, "Job",
                jt_page_say(page, "%s, %s", jt_job_name(page, job), jt_job_outcome(page, job)));
    jt_job_add_facts(page, job);
    jt_job_add_use(page, job, jt_json_at(json_array_get(jt_json_at(series, "runs"), 0), "metrics"));
    if (jt_job_is_array(job))
        jt_job_add_array(page, job);
    else
        jt_job_add_brief_lists(page, job);
    jt_job_add_charge(page, job);
    jt_job_add_notes(page, job);
    if (json_array_size(jt_json_at(job, "findings")))
        add_heading(page, NULL);
    jt_job_add_findings(page, job);
    json_decref(series);
}

char *jt_job_text(const json_t *job)
{
    struct jt_page page = { 0 };
    struct jt_buffer out = { 0 };
    jt_job_brief(&page, job, NULL);
    jt_page_write_text(&page, false, &out);
    jt_page_free(&page);
    return jt_buffer_take(&out);
}
