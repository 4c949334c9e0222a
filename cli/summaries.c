/* jobtally user, account, cluster and compare. */
#include <errno.h>
#include <unistd.h>

#include "cli/answers.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/own_runs.h"
#include "lib/base/identity.h"
#include "lib/base/number.h"
#include "reports/documents/job_document.h"
#include "reports/questions/summary/summary.h"
#include "reports/render/values.h"

static const struct jt_option output_options[] = {
    { "format", "FORMAT", "text, json, csv, html or pdf (default: by the file's ending, else text)" },
    { "output", "FILE", "write to this file", 'o' },
    { 0 },
};

/* Without a database there are still the files of `jobtally run`. */
static json_t *find_own(const void *settings, const json_t *parameters, struct jt_error *err)
{
    struct jt_own_job_key key = { .id = jt_text_at(parameters, "id") };
    struct jt_buffer records = { 0 };
    json_t *job = jt_own_job(settings, NULL, &key, &records, err);
    jt_buffer_free(&records);
    return job;
}

static json_t *document_of(const struct jt_query *query, const struct jt_invocation *call, const json_t *parameters,
                           bool *wrong_usage, struct jt_error *err)
{
    struct jt_answers answers;
    struct jt_error not_here;
    bool open = jt_answers_open_with_own_runs(&answers, call, err) == 0;
    json_t *document = open ? jt_answers_ask(&answers, query, parameters, err) : NULL;
    bool from_files = !document && !answers.db && err->errnum == ENOENT && query == &jt_compare_query;
    if (from_files)
        document = jt_compare_jobs(parameters, find_own, &call->settings, open ? &not_here : err);
    *wrong_usage = (open || from_files) && !document && err->errnum == EINVAL;
    jt_answers_close(&answers);
    return document;
}

static int write_out(const struct jt_output *output, const struct jt_query *query, json_t *document,
                     struct jt_error *err)
{
    if (!document || !(output->html || output->pdf))
        return jt_output_write(output, document, output->csv ? query->render_csv : query->render, err);
    struct jt_page page = { 0 };
    (query == &jt_compare_query ? jt_comparison_page : jt_summary_page)(&page, document);
    int result = jt_output_write_page(output, &page, err);
    jt_page_free(&page);
    json_decref(document);
    return result;
}

/* value, unless it is NULL, is the parameter `key`. */
static int ask(const struct jt_query *query, const struct jt_invocation *call, const char *key, const char *value,
               struct jt_error *err)
{
    struct jt_output output;
    if (jt_output_choose_for_report(&output, call, "output", err) < 0 && !output.csv) {
        if (!output.pdf) {
            jt_output_choose(&output, call, "output", err);
            jt_hint(err, "Use --format text, json, csv, html or pdf.");
        }
        return jt_wrong_usage(err);
    }
    if (value && jt_flag(call, key) && !jt_text_equal(value, jt_flag(call, key))) {
        jt_fail(err, EINVAL, "\"%.60s\" and --%s %.60s do not agree", value, key, jt_flag(call, key));
        return jt_wrong_usage(err);
    }
    json_t *parameters = jt_parameters_of(query, call, key, value);
    bool wrong_usage;
    json_t *document = document_of(query, call, parameters, &wrong_usage, err);
    json_decref(parameters);
    if (wrong_usage)
        return jt_wrong_usage(err);
    return write_out(&output, query, document, err);
}

static const char *name_in(const struct jt_invocation *call)
{
    return call->arguments.count ? call->arguments.items[0] : NULL;
}

static int user(const struct jt_invocation *call, struct jt_error *err)
{
    char *own = name_in(call) || jt_flag(call, "user") ? NULL : jt_user_name(geteuid());
    int status = ask(&jt_user_query, call, "user", own ? own : name_in(call), err);
    free(own);
    return status;
}

static int account(const struct jt_invocation *call, struct jt_error *err)
{
    return ask(&jt_account_query, call, "account", name_in(call), err);
}

static int cluster(const struct jt_invocation *call, struct jt_error *err)
{
    return ask(&jt_cluster_query, call, "cluster", name_in(call), err);
}

static int compare(const struct jt_invocation *call, struct jt_error *err)
{
    char *ids = jt_strings_join(&call->arguments, ",");
    int status = ask(&jt_compare_query, call, "id", ids, err);
    free(ids);
    return status;
}

const struct jt_command jt_user_command = {
    .name = "user",
    .syntax = {
        .command = "jobtally user",
        .arguments = "[NAME]",
        .summary = "Sum up a user's cost and efficiency, and what to change.\n"
                   "NAME defaults to you. A period is also set against the one before it.",
        .examples = "  jobtally user --period last-month\n  jobtally user alice --period 2026-Q1 -o alice.pdf\n",
        .options = { jt_filter_options, output_options },
        .settings = JT_ANSWER_SETTINGS,
        .most_arguments = 1,
    },
    .run = user,
};

const struct jt_command jt_account_command = {
    .name = "account",
    .syntax = {
        .command = "jobtally account",
        .arguments = "NAME",
        .summary = "The same for an account, with its users.",
        .examples = "  jobtally account physics --period 2026-03 -o physics.html\n",
        .options = { jt_filter_options, output_options },
        .settings = JT_ANSWER_SETTINGS,
        .least_arguments = 1,
        .most_arguments = 1,
    },
    .run = account,
};

const struct jt_command jt_cluster_command = {
    .name = "cluster",
    .syntax = {
        .command = "jobtally cluster",
        .arguments = "[NAME]",
        .summary = "Show occupancy and real use by class, and who wastes most.\nWithout NAME, of all clusters.",
        .examples = "  jobtally cluster viper --period last-month -o viper.html\n",
        .options = { jt_filter_options, output_options },
        .settings = JT_ANSWER_SETTINGS,
        .most_arguments = 1,
    },
    .run = cluster,
};

const struct jt_command jt_compare_command = {
    .name = "compare",
    .syntax = {
        .command = "jobtally compare",
        .arguments = "ID...",
        .summary = "Compare jobs that did the same work: speed-up, cost and energy.",
        .examples = "  jobtally compare 4711 4712 4713\n  jobtally compare 4720_{1..4} -o scaling.html\n",
        .options = { jt_job_options, output_options },
        .settings = JT_ANSWER_SETTINGS,
        .least_arguments = 1,
        .most_arguments = SIZE_MAX,
    },
    .run = compare,
};
