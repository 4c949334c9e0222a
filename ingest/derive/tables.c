#include "ingest/derive/tables.h"

#include <math.h>

#include "lib/base/number.h"
#include "model/charge/calendar.h"
#include "model/findings/findings.h"
#include "model/run/days.h"
#include "model/run/job_row.h"
#include "model/run/run_row.h"

static void add_run_rows(struct jt_copy *copy, const struct jt_run *runs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct jt_run_row row;
        jt_run_row_make(&row, &runs[i]);
        jt_copy_add(copy, &row);
        jt_run_row_free(&row);
    }
}

static void add_runs(struct jt_copy *copy, const struct jt_derived *key)
{
    add_run_rows(copy, key->runs->items, key->runs->count);
}

static void add_unstarted(struct jt_copy *copy, const struct jt_derived *key)
{
    add_run_rows(copy, key->runs->unstarted, key->runs->unstarted_count);
}

static void add_nodes(struct jt_copy *copy, const struct jt_derived *key)
{
    for (size_t i = 0; i < key->runs->count; i++) {
        const struct jt_run *run = &key->runs->items[i];
        g_autofree char *by_node = jt_run_nodes_text(run);
        if (by_node)
            jt_copy_add(copy, &(struct jt_run_row){ .run = *run, .by_node = by_node });
    }
}

static void add_job_row(void *copy, const struct jt_job_row *row)
{
    jt_copy_add(copy, row);
}

static void add_jobs(struct jt_copy *copy, const struct jt_derived *key)
{
    jt_job_rows_visit(key->runs, JT_ROWS_OF_JOBS, add_job_row, copy);
}

static void add_earlier_runs(struct jt_copy *copy, const struct jt_derived *key)
{
    jt_job_rows_visit(key->runs, JT_ROWS_OF_EARLIER_RUNS, add_job_row, copy);
}

static const struct jt_piece job_pieces[] = { { jt_job_row_fields, 0 }, { 0 } };

static void add_day(void *copy, const struct jt_run_day *day)
{
    jt_copy_add(copy, day);
}

static void add_days(struct jt_copy *copy, const struct jt_derived *key)
{
    for (size_t i = 0; i < key->runs->count; i++)
        jt_run_visit_days(&key->runs->items[i], key->zone, add_day, copy);
}

static const struct jt_piece day_pieces[] = { { jt_run_day_fields, 0 }, { 0 } };

struct finding_row {
    struct jt_run run; /* first, so that the run's pieces fit the row too */
    const char *finding, *finding_ids;
    int64_t at_stake, day;
    bool overnight;
};
static const struct jt_field finding_fields[] = {
    JT_FIELD(finding_row, finding, TEXT),   JT_FIELD(finding_row, finding_ids, TEXT),
    JT_FIELD(finding_row, at_stake, COUNT), JT_FIELD(finding_row, day, DAY),
    JT_FIELD(finding_row, overnight, FLAG), { 0 },
};
static const struct jt_piece finding_pieces[] = { JT_RUN_PIECES, { finding_fields, 0 }, { 0 } };

static void add_findings_of(struct jt_copy *copy, const struct jt_run *run, GTimeZone *zone)
{
    g_autofree char *ids = jt_findings_ids(run->findings);
    struct finding_row row = { .run = *run, .finding_ids = ids };
    row.run.record.ended_at = jt_max(run->record.ended_at, run->record.started_at);
    row.day = jt_local_day(zone, run->record.started_at);
    row.overnight = jt_local_day(zone, row.run.record.ended_at) > row.day;
    for (size_t i = 0; i < json_array_size(run->findings); i++) {
        struct jt_raised raised = jt_raised_at(run->findings, i);
        row.finding = raised.id;
        row.at_stake = llround(raised.hours * 1e6);
        jt_copy_add(copy, &row);
    }
}

static void add_findings(struct jt_copy *copy, const struct jt_derived *key)
{
    for (size_t i = 0; i < key->runs->count; i++) {
        const struct jt_run *run = &key->runs->items[i];
        if (run->booked && json_array_size(run->findings))
            add_findings_of(copy, run, key->zone);
    }
}

const struct jt_derived_table jt_derived_tables[] = {
    { "run", jt_run_row_pieces, add_runs },
    { "run_nodes", jt_run_row_pieces, add_nodes },
    { "job", job_pieces, add_jobs },
    { "earlier_run", job_pieces, add_earlier_runs },
    { "run_day", day_pieces, add_days },
    { "run_finding", finding_pieces, add_findings },
    { "unstarted", jt_run_row_pieces, add_unstarted },
};
const size_t jt_derived_table_count = G_N_ELEMENTS(jt_derived_tables);
