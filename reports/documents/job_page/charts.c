/* The job over time. A few nodes or GPUs get a line each; many become a band and a heat map. */
#include "lib/base/text.h"
#include "record/metrics.h"
#include "reports/documents/job_page/parts.h"

enum { LINES_MAX = 4, PROGRAMS_MAX = 8 };

/* One chart of the metric table. */
struct subject {
    const struct jt_metric_row *metrics[2]; /* the second may be NULL */
    const struct jt_metric_chart *chart;
    const char *title;
    struct jt_axis y;
    bool peaks; /* draw each step's highest value, not its mean */
};

static struct jt_axis axis_of(const struct jt_metric_row *row)
{
    if (row->unit == JT_BYTES)
        return (struct jt_axis){ row->chart.axis, row->kind == JT_GAUGE ? JT_UNIT_BYTES : JT_UNIT_BYTE_RATE };
    if (row->unit == JT_MILLIJOULES)
        return (struct jt_axis){ row->chart.axis, JT_UNIT_WATTS };
    if (row->unit == JT_MICROSECONDS && row->scope == JT_PER_GPU)
        return (struct jt_axis){ row->chart.axis, JT_UNIT_RATIO, 1 };
    return (struct jt_axis){ row->chart.axis, JT_UNIT_NUMBER };
}

/* Returns false if no chart has that place. */
static bool find_subject(struct subject *subject, unsigned place, bool apu)
{
    *subject = (struct subject){ 0 };
    for (const struct jt_metric_row *row = jt_metrics; row < jt_metrics + JT_METRIC_END; row++) {
        const char *title = apu && row->chart.apu_title ? row->chart.apu_title : row->chart.title;
        if (row->chart.place == place && subject->chart)
            subject->metrics[1] = row;
        else if (row->chart.place == place)
            *subject = (struct subject){ { row }, &row->chart, title, axis_of(row), row->kind == JT_GAUGE };
    }
    return subject->chart != NULL;
}

struct drawing {
    struct jt_page *page;
    const json_t *run, *series; /* of one run */
    size_t points;
};

static const json_t *metric_of(const struct drawing *d, const struct jt_metric_row *row)
{
    return row && row->series ? json_object_get(jt_json_at(d->series, "metrics"), row->series) : NULL;
}

static const double *values_at(const struct drawing *d, const json_t *json, const char *path)
{
    return jt_page_values(d->page, jt_json_at(json, path), d->points);
}

static size_t lines_in(const json_t *metric)
{
    return json_array_size(jt_json_at(metric, "lines"));
}

static const json_t *line_of(const json_t *metric, size_t place)
{
    return json_array_get(jt_json_at(metric, "lines"), place);
}

static const char *name_of(const struct drawing *d, const json_t *line)
{
    bool one_node = json_array_size(jt_json_at(d->run, "nodes")) == 1;
    if (!has(line, "device"))
        return jt_page_say(d->page, "%s", jt_text_at(line, "host"));
    return jt_page_say(d->page, "%s%sGPU %s", one_node ? "" : jt_text_at(line, "host"), one_node ? "" : " ",
                       NUMBER(line, "device"));
}

static bool is_flat_zero(const json_t *metric)
{
    const json_t *peaks = jt_json_at(metric, "spread.max");
    for (size_t i = 0; i < json_array_size(peaks); i++)
        if (json_number_value(json_array_get(peaks, i)) > 0)
            return false;
    return true;
}

/* What each node held, if that is the same for all. */
static double limit_of(const struct drawing *d, const char *path)
{
    const json_t *nodes = jt_json_at(d->run, "nodes");
    double limit = path ? jt_number_at(json_array_get(nodes, 0), path) : NAN;
    for (size_t i = 1; !isnan(limit) && i < json_array_size(nodes); i++)
        if (jt_number_at(json_array_get(nodes, i), path) != limit)
            return NAN;
    return limit;
}

static struct jt_block *add_chart(const struct drawing *d, const struct subject *subject, const char *title,
                                  const json_t *metric, size_t traces)
{
    const char *scope = jt_text_at(metric, "scope");
    double limit = limit_of(d, subject->chart->limit);
    if (!jt_text_equal(scope, "job"))
        title = jt_page_say(d->page, "%s (whole node%s)", title, jt_text_equal(scope, "shared") ? ", shared" : "");
    struct jt_block *block = jt_page_add(d->page, JT_BLOCK_CHART, title, NULL);
    block->chart = (struct jt_chart){
        .x = { "time since the start", JT_UNIT_SECONDS, jt_number_at(d->series, "seconds") },
        .y = subject->y,
        .count = d->points,
        .step = jt_number_at(d->series, "step_seconds"),
        .traces = jt_page_alloc(d->page, traces, sizeof(struct jt_trace)),
        .limit = limit,
    };
    if (!isnan(limit))
        block->chart.limit_name = subject->y.unit == JT_UNIT_NUMBER ? "cores held" : "held";
    return block;
}

/* what tells two metrics in one chart apart, and is otherwise NULL. */
static void add_lines(const struct drawing *d, struct jt_chart *chart, const json_t *metric, const char *what,
                      bool peaks)
{
    for (size_t i = 0; i < lines_in(metric); i++) {
        const json_t *line = line_of(metric, i);
        const double *y = values_at(d, line, peaks ? "max" : "mean");
        const char *name = what ? what : name_of(d, line);
        if (what && lines_in(metric) > 1)
            name = jt_page_say(d->page, "%s %s", name_of(d, line), what);
        chart->traces[chart->trace_count++] =
            (struct jt_trace){ name, y, y, peaks ? NULL : values_at(d, line, "max") };
    }
}

static size_t outlier_of(const json_t *metric, size_t i)
{
    return (size_t)json_integer_value(json_array_get(jt_json_at(metric, "outliers"), i));
}

static void add_band(const struct drawing *d, const struct subject *subject, const char *title,
                     const json_t *metric)
{
    size_t outliers = json_array_size(jt_json_at(metric, "outliers"));
    struct jt_block *block = add_chart(d, subject, title, metric, 1 + outliers);
    struct jt_chart *chart = &block->chart;
    chart->traces[chart->trace_count++] =
        (struct jt_trace){ "median", values_at(d, metric, "spread.median"), values_at(d, metric, "spread.min"),
                           values_at(d, metric, "spread.max") };
    for (size_t i = 0; i < outliers; i++) {
        const json_t *line = line_of(metric, outlier_of(metric, i));
        chart->traces[chart->trace_count++] =
            (struct jt_trace){ name_of(d, line), values_at(d, line, subject->peaks ? "max" : "mean") };
    }
    block->text = jt_page_say(d->page, "The band holds all %zu %s.%s", lines_in(metric),
                              has(line_of(metric, 0), "device") ? "GPUs" : "nodes",
                              outliers ? " Those named stand out most." : "");
}

static void add_heat(const struct drawing *d, const struct subject *subject, const json_t *metric)
{
    const char *title =
        jt_page_say(d->page, "%s by %s", subject->title, has(line_of(metric, 0), "device") ? "device" : "node");
    struct jt_chart *chart = &add_chart(d, subject, title, metric, lines_in(metric))->chart;
    chart->kind = JT_CHART_HEAT;
    chart->limit_name = NULL;
    if (!subject->peaks)
        chart->y.least = fmax(chart->y.least, chart->limit);
    for (size_t i = 0; i < lines_in(metric); i++)
        chart->traces[chart->trace_count++] =
            (struct jt_trace){ name_of(d, line_of(metric, i)),
                               values_at(d, line_of(metric, i), subject->peaks ? "max" : "mean") };
    for (size_t i = 0; i < json_array_size(jt_json_at(metric, "outliers")); i++)
        chart->traces[outlier_of(metric, i)].marked = true;
}

static void add_subject(const struct drawing *d, const struct subject *subject)
{
    const json_t *metrics[2] = { metric_of(d, subject->metrics[0]), metric_of(d, subject->metrics[1]) };
    size_t lines = lines_in(metrics[0]) + lines_in(metrics[1]);
    if (!lines || metric_of(d, &jt_metrics[subject->chart->unless]) ||
        (!subject->chart->main && is_flat_zero(metrics[0]) && is_flat_zero(metrics[1])))
        return;
    if (lines <= LINES_MAX) {
        struct jt_chart *chart = &add_chart(d, subject, subject->title, metrics[metrics[0] ? 0 : 1], lines)->chart;
        for (size_t m = 0; m < 2 && subject->metrics[m]; m++)
            add_lines(d, chart, metrics[m], subject->metrics[m]->chart.legend, subject->peaks);
        return;
    }
    for (size_t m = 0; m < 2 && subject->metrics[m]; m++) {
        lines = lines_in(metrics[m]);
        const char *what = subject->metrics[m]->chart.legend;
        const char *title = what ? jt_page_say(d->page, "%s, %s", subject->title, what) : subject->title;
        if (lines > LINES_MAX)
            add_band(d, subject, title, metrics[m]);
        else if (lines)
            add_lines(d, &add_chart(d, subject, title, metrics[m], lines)->chart, metrics[m], NULL, subject->peaks);
        if (lines > LINES_MAX && subject->chart->main)
            add_heat(d, subject, metrics[m]);
    }
}

void jt_job_add_charts(struct jt_page *page, const json_t *job, const json_t *series)
{
    const json_t *runs = jt_json_at(job, "runs"), *drawn = jt_json_at(series, "runs");
    size_t all = json_array_size(runs), first = all - json_array_size(drawn);
    for (size_t i = first; i < all; i++) {
        struct drawing d = { page, json_array_get(runs, i), json_array_get(drawn, i - first) };
        d.points = (size_t)jt_number_at(d.series, "points");
        if (!json_object_size(jt_json_at(d.series, "metrics")))
            continue;
        jt_page_add(page, JT_BLOCK_HEADING, NULL,
                    all == 1
                        ? "Over time"
                        : jt_page_say(page, "Run %zu of %zu: %s from %s", i + 1, all, jt_text_at(d.run, "job_id"),
                                      jt_figure(d.run, "start", JT_CELL_TIME).text));
        struct subject subject;
        for (unsigned place = 1; find_subject(&subject, place, jt_job_is_on_apu(d.run)); place++)
            add_subject(&d, &subject);
        ADD_NOTE(page,
                 "Lines are means over %s, shaded up to the peak; for memory they are the peak. "
                 "A blank is a gap in the samples.",
                 SECONDS(d.series, "step_seconds"));
    }
    if (first)
        ADD_NOTE(page, "Only the last %zu runs are drawn.", all - first);
}

void jt_job_add_program_chart(struct jt_page *page, const json_t *job)
{
    const json_t *programs = jt_json_at(job, "programs");
    size_t count = json_array_size(programs) < PROGRAMS_MAX ? json_array_size(programs) : PROGRAMS_MAX;
    if (count < 2)
        return;
    const char **names = jt_page_alloc(page, count + 1, sizeof *names);
    double *seconds = jt_page_alloc(page, count + 1, sizeof *seconds);
    double whole = jt_number_at(job, "cpu.used_seconds"), rest = whole;
    struct jt_trace *trace = jt_page_alloc(page, 1, sizeof *trace);
    for (size_t i = 0; i < count; i++) {
        const char *name = jt_text_at(json_array_get(programs, i), "name");
        names[i] = jt_page_say(page, "%s", name ? name : "-");
        seconds[i] = jt_number_at(json_array_get(programs, i), "cpu_seconds");
        rest -= seconds[i];
    }
    if (rest > 0.01 * whole + 0.01) {
        names[count] = "(the rest)";
        seconds[count++] = rest;
    }
    trace->y = seconds;
    jt_page_add(page, JT_BLOCK_CHART, "The busiest programs", NULL)->chart =
        (struct jt_chart){ JT_CHART_BAR,    .y = { "CPU time", JT_UNIT_SECONDS },
                           .count = count,  .names = names,
                           .traces = trace, .trace_count = 1 };
}
