#include "cli/ask.h"

#include <errno.h>
#include <unistd.h>

#include "cli/own_runs.h"
#include "cli/remote.h"
#include "lib/base/identity.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/db/open.h"
#include "reports/questions/table.h"

/* One run of a question's command. */
struct asking {
    const struct jt_question *question;
    const struct jt_settings *settings;
    json_t *parameters;
    bool is_remote;
    struct jt_db *db;             /* NULL if it is remote, or there is no database */
    struct jt_buffer own_records; /* the job's, if it was found in the files of `jobtally run` */
    struct jt_lazy_lists *lazy;   /* NULL if the answer is for a page */
    bool is_wrong_usage;
};

static void set_parameter(json_t *parameters, const char *name, const char *value)
{
    g_autofree char *valid = value ? jt_text_utf8(value) : NULL;
    if (valid)
        json_object_set_new(parameters, name, json_string(valid));
}

json_t *jt_parameters_of(const struct jt_invocation *call, const struct jt_option *options)
{
    json_t *parameters = json_object();
    for (const struct jt_option *option = options; option && option->name; option++)
        set_parameter(parameters, option->name, jt_flag(call, option->name));
    return parameters;
}

static int read_parameters(struct asking *asking, const struct jt_invocation *call, struct jt_error *err)
{
    const struct jt_question *question = asking->question;
    const char *name = question->argument.name;
    for (size_t i = 0; i < JT_COUNT(question->syntax.options); i++)
        json_object_update_new(asking->parameters, jt_parameters_of(call, question->syntax.options[i]));
    if (call->arguments.count) {
        g_autofree char *value = jt_strings_join(&call->arguments, ",");
        const char *flag = jt_flag(call, name);
        if (flag && !jt_text_equal(flag, value))
            return jt_fail(err, EINVAL, "\"%.60s\" and --%s %.60s do not agree", value, name, flag);
        set_parameter(asking->parameters, name, value);
    }
    if (jt_text_equal(name, "user") && !jt_text_at(asking->parameters, name)) {
        g_autofree char *own = jt_user_name(geteuid());
        set_parameter(asking->parameters, name, own);
    }
    return question->check ? question->check(asking->parameters, err) : 0;
}

struct jt_db *jt_db_open_with_own_runs(const struct jt_settings *settings, struct jt_error *err)
{
    struct jt_db *db = jt_db_open(settings, JT_PRIVATE_EXISTING, err);
    if (db && jt_own_runs_store(db, settings, err) < 0 && err->errnum != EACCES)
        jt_log("some of your own runs are not stored yet: %s", err->text);
    return db;
}

static struct jt_query query_of(const struct asking *asking)
{
    static const struct jt_viewer admin = { 0 }; /* whoever can open the database can read all of it */
    return (struct jt_query){ asking->db, asking->settings, &admin, asking->parameters, asking->lazy };
}

/* Asks the server or the database. errnum is ENOENT if there is neither. */
static json_t *ask_source(struct asking *asking, struct jt_error *err)
{
    const struct jt_question *question = asking->question;
    if (question->reads_runs)
        jt_own_files_rescue(asking->settings, NULL);
    if (!asking->is_remote) {
        asking->db = question->reads_runs ? jt_db_open_with_own_runs(asking->settings, err)
                                          : jt_db_open(asking->settings, JT_PRIVATE_EXISTING, err);
        if (!asking->db)
            return NULL;
    }
    json_t *document = asking->is_remote ? jt_remote_ask(asking->settings, question, asking->parameters, err)
                                         : jt_ask(question, query_of(asking), err);
    asking->is_wrong_usage = !document && err->errnum == EINVAL;
    return document;
}

/* The files of `jobtally run` answer if the database lacks the job, or if the run is still going, since the
 * database gets its samples only at the end. Takes over `stored`, the answer of the database or the server. */
static json_t *job_or_own(struct asking *asking, json_t *stored, struct jt_error *err)
{
    if (stored && !jt_text_equal(jt_text_at(stored, "origin"), "self"))
        return stored;
    if (!stored && asking->db && err->errnum != ENOENT)
        return NULL;
    struct jt_error not_here;
    json_auto_t *own =
        jt_own_runs_job(asking->db, asking->settings, asking->parameters, &asking->own_records, &not_here);
    if (!own || (stored && !json_is_true(jt_json_at(own, "provisional")))) {
        if (!stored && !asking->db && !asking->is_remote && err->errnum == ENOENT)
            jt_wrap(err, "there is no job %.60s", jt_text_at(asking->parameters, "id"));
        jt_buffer_free(&asking->own_records);
        return stored;
    }
    if (!asking->db && !stored && err->errnum != ENOENT)
        jt_log("%s; showing the job from its files, at the built-in rates", err->text);
    json_decref(stored);
    return json_incref(own);
}

static json_t *find_own_job(const struct jt_query *query, struct jt_error *err)
{
    struct jt_own_job_key key = { .id = jt_text_at(query->parameters, "id") };
    jt_auto(jt_buffer) records = { 0 };
    return jt_own_job(query->settings, NULL, &key, &records, err);
}

/* If a server was asked and the files fail too, its error is the one to show. */
static json_t *compare_own_jobs(struct asking *asking, struct jt_error *err)
{
    struct jt_query query = query_of(asking);
    struct jt_error not_here;
    json_t *comparison = jt_compare_jobs(&query, find_own_job, asking->is_remote ? &not_here : err);
    asking->is_wrong_usage = !comparison && err->errnum == EINVAL;
    return comparison;
}

/* Three questions have an answer even where there is no database. */
static json_t *find_answer(struct asking *asking, struct jt_error *err)
{
    const struct jt_question *question = asking->question;
    json_t *document = ask_source(asking, err);
    if (question == &jt_job_question && !asking->is_wrong_usage)
        return job_or_own(asking, document, err);
    if (document || asking->db || err->errnum != ENOENT)
        return document;
    if (question == &jt_compare_question)
        return compare_own_jobs(asking, err);
    if (question == &jt_rates_question && !asking->is_remote)
        return jt_ask(question, query_of(asking), err);
    return NULL;
}

static json_t *series_from_server(void *context, size_t points, struct jt_error *err)
{
    const struct asking *asking = context;
    json_object_set_new(asking->parameters, "points", json_sprintf("%zu", points));
    return jt_remote_ask(asking->settings, &jt_series_question, asking->parameters, err);
}

static struct jt_samples samples_of(struct asking *asking, const json_t *job)
{
    if (asking->own_records.size)
        return jt_samples_in(&asking->own_records);
    if (!asking->is_remote)
        return jt_samples_stored(asking->db);
    /* The route of a series has the cluster in its path. */
    json_object_set(asking->parameters, "cluster", json_object_get(job, "cluster"));
    return (struct jt_samples){ .context = asking, .fetch = series_from_server };
}

static int write_answer(const struct jt_output *output, const struct jt_answer *answer, struct jt_error *err)
{
    if (output->format == JT_AS_JSON)
        return jt_output_write_json(output, answer->document, answer->lazy, err);
    jt_auto(jt_buffer) out = { 0 };
    if (jt_answer_write(answer, output->format, &out, err) < 0)
        return -1;
    return jt_output_put(output, out.data, out.size, err);
}

int jt_output_write_answer(const struct jt_output *output, const struct jt_question *question,
                           const json_t *document, struct jt_error *err)
{
    return document ? write_answer(output, &(struct jt_answer){ question, document }, err) : -1;
}

static int ask_and_write(struct asking *asking, const struct jt_invocation *call, struct jt_error *err)
{
    const struct jt_question *question = asking->question;
    struct jt_output output;
    if (jt_output_choose(&output, call, "output", jt_question_formats(question), err) < 0 ||
        read_parameters(asking, call, err) < 0)
        return jt_wrong_usage(err);
    jt_auto(jt_lazy_lists) lazy = { 0 };
    asking->lazy = jt_lazy_for(output.format, &lazy);
    json_auto_t *document = find_answer(asking, err);
    if (!document)
        return asking->is_wrong_usage ? jt_wrong_usage(err) : -1;
    if (question == &jt_job_question && output.format != JT_AS_JSON)
        return jt_output_write_job(&output, json_incref(document), samples_of(asking, document), err);
    if (output.format == JT_AS_CSV && jt_text_at(document, "next_cursor"))
        jt_log("there are more jobs; raise --limit, or go on with --cursor %s",
               jt_text_at(document, "next_cursor"));
    if (write_answer(&output, &(struct jt_answer){ question, document, .lazy = &lazy }, err) < 0)
        return -1;
    return json_is_false(json_object_get(document, "allowed")) ? JT_EXIT_SAID_NO : JT_EXIT_DONE;
}

static int run(const struct jt_invocation *call, struct jt_error *err)
{
    const struct jt_question *const *question = JT_ALL_QUESTIONS;
    while (!jt_text_equal((*question)->syntax.name, call->command->name))
        question++;
    json_auto_t *parameters = json_object();
    struct asking asking = { *question, &call->settings, parameters,
                             (*question)->paths[0] && jt_goes_to_server(call) };
    int status = ask_and_write(&asking, call, err);
    jt_buffer_free(&asking.own_records);
    jt_db_close(asking.db);
    return status;
}

struct jt_command jt_question_command(const struct jt_question *question)
{
    struct jt_command command = question->syntax;
    command.run = run;
    command.options[2] = question->lists[0].rows ? jt_list_output_options : jt_report_output_options;
    command.settings = question->paths[0] ? JT_ANSWER_SETTINGS : JT_DATABASE_SETTINGS;
    return command;
}
