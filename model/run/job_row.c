#include "model/run/job_row.h"

#include <glib.h>
#include <math.h>

#include "lib/base/number.h"
#include "lib/base/text.h"
#include "model/findings/findings.h"
#include "model/run/figures.h"

#define RATIO_UNITS 1e15 /* a double has about this many digits, so ratios that look different sort apart */

#define FIELD(member, kind) JT_FIELD(jt_job_row, member, kind),
const struct jt_field jt_job_row_fields[] = { JT_JOB_ROW_FIELDS(FIELD){ 0 } };

char *jt_search_name(const char *name)
{
    if (!name)
        return NULL;
    if (g_str_is_ascii(name)) /* this is far quicker, and gives the same */
        return g_ascii_strdown(name, -1);
    g_autofree char *valid = g_utf8_make_valid(name, -1);
    return g_utf8_casefold(valid, -1);
}

static int64_t sort_key(double figure)
{
    if (isnan(figure))
        return JT_UNKNOWN;
    return llround(fmin(figure, 9e18));
}

static void set_figures(struct jt_job_row *row, const struct jt_run *runs, size_t count)
{
    struct jt_figures total;
    jt_figures_of_run(&total, &runs[0]);
    row->elapsed_ms = runs[0].record.elapsed_ms;
    for (size_t i = 1; i < count; i++) {
        struct jt_figures one;
        jt_figures_of_run(&one, &runs[i]);
        jt_figures_add(&total, &one, false);
        row->elapsed_ms = jt_add(row->elapsed_ms, runs[i].record.elapsed_ms);
    }
    row->charged_us = sort_key(total.charged_us);
    row->wasted_us = total.wasted_us;
    row->cpu_efficiency = sort_key(jt_cpu_efficiency(&total) * RATIO_UNITS);
    row->memory_efficiency = sort_key(jt_memory_efficiency(&total) * RATIO_UNITS);
    row->gpu_utilization = sort_key(jt_gpu_utilization(&total) * RATIO_UNITS);
}

static bool visibility_varies(const struct jt_run *runs, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (!jt_text_equal(runs[i].record.user, runs[0].record.user) ||
            !jt_text_equal(runs[i].record.account, runs[0].record.account))
            return true;
    return false;
}

static void visit_run(struct jt_job_row row, const struct jt_run *run, jt_job_row_visitor *visit, void *context)
{
    g_autofree char *finding_ids = json_array_size(run->findings) ? jt_findings_ids(run->findings) : NULL;
    row.account = run->record.account;
    row.partition = run->record.partition;
    row.finding_ids = finding_ids;
    row.started_at = run->record.started_at;
    row.ended_at = run->record.ended_at;
    visit(context, &row);
}

static void visit_job(const struct jt_run *runs, size_t count, unsigned wanted, jt_job_row_visitor *visit,
                      void *context)
{
    if (count == 1 && !(wanted & JT_ROWS_OF_JOBS))
        return;
    const struct jt_run *latest = &runs[count - 1];
    const struct jt_sched_record *record = &latest->record;
    g_autofree char *search_name = jt_search_name(record->name);
    struct jt_job_row row = {
        .raw_id = record->raw_id,
        .cluster = record->cluster,
        .owner = latest->owner,
        .job_since = latest->job_since,
        .job_id = jt_text_equal(record->job_id, record->raw_id) ? NULL : record->job_id,
        .parent_id = record->parent_id,
        .search_name = search_name,
        .user = record->user,
        .state = record->state,
        .listed_at = record->started_at,
        .visibility_varies = visibility_varies(runs, count),
        .ordinal = JT_UNKNOWN,
    };
    set_figures(&row, runs, count);
    if (wanted & JT_ROWS_OF_JOBS)
        visit_run(row, latest, visit, context);
    if (!(wanted & JT_ROWS_OF_EARLIER_RUNS))
        return;
    for (const struct jt_run *run = runs; run < latest; run++) {
        row.ordinal = run->ordinal;
        row.run_user = run->record.user;
        visit_run(row, run, visit, context);
    }
}

static bool same_job(const struct jt_run *a, const struct jt_run *b)
{
    return a->job_since == b->job_since && jt_text_equal(a->record.raw_id, b->record.raw_id) &&
           jt_text_equal(a->record.cluster, b->record.cluster) && jt_text_equal(a->owner, b->owner);
}

void jt_job_rows_visit(const struct jt_runs *runs, unsigned wanted, jt_job_row_visitor *visit, void *context)
{
    size_t first = 0;
    while (first < runs->count) {
        size_t end = first + 1;
        while (end < runs->count && same_job(&runs->items[first], &runs->items[end]))
            end++;
        visit_job(&runs->items[first], end - first, wanted, visit, context);
        first = end;
    }
}
