#include "reports/documents/job_array.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/run/states.h"
#include "reports/render/values.h"

#define SLOWEST 5

typedef const struct jt_run *const *run_list;

static bool is_array(run_list runs, size_t count)
{
    bool several = false, tasks = false;
    for (size_t r = 0; r < count; r++) {
        several |= !jt_text_equal(runs[r]->record.raw_id, runs[0]->record.raw_id);
        tasks |= runs[r]->record.parent_id && !strchr(runs[r]->record.job_id, '+');
    }
    return several && tasks;
}

bool jt_array_sizes(struct jt_array_sizes *sizes, run_list runs, size_t count)
{
    if (!is_array(runs, count))
        return false;
    /* A task that only a collector has seen so far knows no limits, and would make the others' unknown. */
    bool any = false;
    size_t completed = 0;
    for (size_t r = 0; r < count; r++)
        completed += jt_text_equal(runs[r]->record.state, "completed");
    for (size_t r = 0; r < count; r++) {
        if (!runs[r]->record.parent_id)
            continue;
        struct jt_request held = jt_request_held(runs[r]), fitting = jt_request_fitting(runs[r]);
        bool stopped = completed && jt_request_until_stopped(&fitting, runs[r]);
        if (!any)
            *sizes = (struct jt_array_sizes){ held, fitting, jt_dialect_of(runs[r]), completed };
        any = true;
        sizes->stopped += stopped;
        sizes->ran_out |= jt_run_ran_out_of_memory(runs[r]) || jt_text_equal(runs[r]->record.state, "timeout");
        jt_request_widen(&sizes->held, held);
        jt_request_widen(&sizes->fitting, fitting);
    }
    return any;
}

/* How the CPUs divide into tasks and threads is not known, so they are named only if they should change. */
char *jt_array_request(const struct jt_array_sizes *sizes)
{
    return jt_request_text(&sizes->fitting, sizes->dialect,
                           jt_request_changes(&sizes->fitting, &sizes->held) | JT_ASK_MEMORY | JT_ASK_TIME);
}

static double elapsed_of(const struct jt_run *run)
{
    return jt_known(run->record.ended_at) ? jt_ratio(run->record.elapsed_ms, JT_SECOND) : NAN;
}

static double efficiency_of(const struct jt_run *run)
{
    return jt_use_cpu_efficiency(&run->use);
}

static double memory_of(const struct jt_run *run)
{
    return jt_ratio(run->use.memory_peak_bytes, 1);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Over the tasks for which the figure is known. */
static json_t *spread_of(run_list tasks, size_t count, double (*figure)(const struct jt_run *run), bool whole)
{
    double *values = jt_alloc(count, sizeof *values);
    size_t known = 0;
    for (size_t t = 0; t < count; t++) {
        values[known] = figure(tasks[t]);
        known += !isnan(values[known]);
    }
    JT_SORT(values, known, ascending);
    double median = known ? (values[(known - 1) / 2] + values[known / 2]) / 2 : NAN;
    json_t *json = json_pack("{so so so}", "min", jt_json_number(known ? values[0] : NAN), "median",
                             jt_json_number(whole ? round(median) : median), "max",
                             jt_json_number(known ? values[known - 1] : NAN));
    free(values);
    return json;
}

static int by_id(const void *a, const void *b)
{
    return strverscmp((*(run_list)a)->record.job_id, (*(run_list)b)->record.job_id);
}

static int slowest_first(const void *a, const void *b)
{
    int order = jt_compare((*(run_list)b)->record.elapsed_ms, (*(run_list)a)->record.elapsed_ms);
    return order ? order : by_id(a, b);
}

json_t *jt_array_document(run_list runs, size_t run_count)
{
    struct jt_array_sizes sizes;
    if (!jt_array_sizes(&sizes, runs, run_count))
        return json_null();
    const size_t size = sizeof(const struct jt_run *);
    const struct jt_run **tasks = jt_alloc(run_count, size);
    size_t count = 0;
    for (size_t r = 0; r < run_count; r++)
        if (runs[r]->latest)
            tasks[count++] = runs[r];
    json_t *unsuccessful = json_array(), *slowest = json_array();
    jt_sort((void *)tasks, count, size, by_id);
    for (size_t t = 0; t < count; t++)
        if (jt_state_is_unsuccessful(tasks[t]->record.state))
            json_array_append_new(unsuccessful, json_string(tasks[t]->record.job_id));
    jt_sort((void *)tasks, count, size, slowest_first);
    for (size_t t = 0; t < count && t < SLOWEST; t++)
        json_array_append_new(slowest, json_pack("{ss so}", "job_id", tasks[t]->record.job_id, "elapsed_seconds",
                                                 jt_json_per(tasks[t]->record.elapsed_ms, 1000)));
    char *request = jt_array_request(&sizes);
    /* clang-format off */
    json_t *json = json_pack("{sI so so so so so ss?}",
        "tasks", (json_int_t)count,
        "failed", unsuccessful,
        "slowest", slowest,
        "elapsed_seconds", spread_of(tasks, count, elapsed_of, false),
        "cpu_efficiency", spread_of(tasks, count, efficiency_of, false),
        "memory_peak_bytes", spread_of(tasks, count, memory_of, true),
        "request", request);
    /* clang-format on */
    free(request);
    free((void *)tasks);
    return json;
}
