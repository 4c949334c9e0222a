/* jobtally job, jobs and usage. */
#include <errno.h>
#include <stdlib.h>

#include "cli/answers.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/own_runs.h"
#include "lib/base/log.h"
#include "lib/base/number.h"
#include "reports/documents/job_document.h"
#include "reports/questions/query.h"
#include "reports/render/values.h"

/* The files answer where the database cannot, and for a run that is still going, which it has not been given.
 * records is left empty unless they do. */
static json_t *or_own_job(json_t *stored, const struct jt_settings *settings, const struct jt_answers *answers,
                          const json_t *parameters, struct jt_buffer *records, struct jt_error *err)
{
    bool open = answers->db || answers->remote;
    if (stored ? !jt_text_equal(jt_text_at(stored, "origin"), "self") : answers->db && err->errnum != ENOENT)
        return stored;
    struct jt_error not_here;
    json_t *own = jt_own_runs_job(answers->db, settings, parameters, records, &not_here);
    if (!own || (stored && !json_is_true(jt_json_at(own, "provisional")))) {
        if (!stored && !open && err->errnum == ENOENT)
            jt_wrap(err, "there is no job %.60s", jt_text_at(parameters, "id"));
        json_decref(own);
        jt_buffer_free(records);
        return stored;
    }
    if (!answers->db && !stored && err->errnum != ENOENT)
        jt_log("%s; showing the job from its files, at the built-in rates", err->text);
    json_decref(stored);
    return own;
}

static int ask(const struct jt_query *query, const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_output output;
    if ((query->render_csv ? jt_output_choose_for_list(&output, call, err)
                           : jt_output_choose_for_report(&output, call, "output", err)) < 0)
        return jt_wrong_usage(err);
    json_t *parameters =
        jt_parameters_of(query, call, "id", call->arguments.count ? call->arguments.items[0] : NULL);
    struct jt_answers answers;
    json_t *document = jt_answers_open_with_own_runs(&answers, call, err) < 0
                           ? NULL
                           : jt_answers_ask(&answers, query, parameters, err);
    struct jt_buffer own = { 0 };
    if (query == &jt_job_query && !answers.wrong_usage)
        document = or_own_job(document, &call->settings, &answers, parameters, &own, err);
    if (output.csv && jt_text_at(document, "next_cursor"))
        jt_log("there are more jobs; raise --limit, or go on with --cursor %s",
               jt_text_at(document, "next_cursor"));
    int result;
    if (answers.wrong_usage)
        result = jt_wrong_usage(err);
    else if (query == &jt_job_query)
        result = jt_output_write_job(&output, document,
                                     own.size ? jt_samples_in(&own) : jt_answers_samples(&answers), err);
    else
        result = jt_output_write(&output, document, output.csv ? query->render_csv : query->render, err);
    jt_buffer_free(&own);
    jt_answers_close(&answers);
    json_decref(parameters);
    return result;
}

static int job(const struct jt_invocation *call, struct jt_error *err)
{
    return ask(&jt_job_query, call, err);
}

static int jobs(const struct jt_invocation *call, struct jt_error *err)
{
    return ask(&jt_jobs_query, call, err);
}

static int usage(const struct jt_invocation *call, struct jt_error *err)
{
    return ask(&jt_usage_query, call, err);
}

const struct jt_command jt_job_command = {
    .name = "job",
    .syntax = {
        .command = "jobtally job",
        .arguments = "ID",
        .summary = "Show one job's report.\n"
                   "ID is 123, 123_4 or 123+1. An array's id means the whole array, and raw:123 one task.",
        .examples = "  jobtally job 4711\n  jobtally job 4711_2 --cluster viper -o report.html\n",
        .options = { jt_job_options, jt_report_output_options },
        .settings = JT_ANSWER_SETTINGS,
        .least_arguments = 1,
        .most_arguments = 1,
    },
    .run = job,
};

const struct jt_command jt_jobs_command = {
    .name = "jobs",
    .syntax = {
        .command = "jobtally jobs",
        .summary = "List jobs, newest first.",
        .examples = "  jobtally jobs --user alice --period 2026-03\n  jobtally jobs --state running --finding idle_gpu\n",
        .options = { jt_filter_options, jt_page_options, jt_list_output_options },
        .settings = JT_ANSWER_SETTINGS,
    },
    .run = jobs,
};

const struct jt_command jt_usage_command = {
    .name = "usage",
    .syntax = {
        .command = "jobtally usage",
        .summary = "Add up charges and efficiency over finished runs.",
        .examples = "  jobtally usage --period last-month\n  jobtally usage --by account,month --format json\n",
        .options = { jt_usage_options, jt_filter_options, jt_list_output_options },
        .settings = JT_ANSWER_SETTINGS,
    },
    .run = usage,
};
