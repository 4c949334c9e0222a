#include "cli/ask.h"

#include <errno.h>

#include "cli/own_jobs.h"
#include "cli/own_runs.h"
#include "cli/remote.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/db/open.h"
#include "reports/questions/table.h"

struct jt_db *jt_db_open_with_own_runs(const struct jt_settings *settings, struct jt_error *err)
{
    struct jt_db *db = jt_db_open(settings, JT_PRIVATE_EXISTING, err);
    if (db && jt_own_runs_store(db, settings, err) < 0 && err->errnum != EACCES)
        jt_log("some of your own runs are not stored yet: %s", err->text);
    return db;
}

static bool is_remote(const struct jt_asking *asking)
{
    return asking->question->paths[0] && jt_goes_to_server(asking->call);
}

static json_t *series_from_server(void *context, size_t points, struct jt_error *err)
{
    const struct jt_asking *asking = context;
    json_auto_t *parameters = json_deep_copy(asking->query.parameters);
    /* The route of a series has the cluster in its path. */
    json_object_set(parameters, "cluster", json_object_get(asking->document, "cluster"));
    json_object_set_new(parameters, "points", json_sprintf("%zu", points));
    return jt_remote_ask(asking->query.settings, &jt_series_question, parameters, err);
}

/* Asks the server or the database. */
static json_t *ask_site(struct jt_asking *asking, struct jt_error *err)
{
    const struct jt_question *question = asking->question;
    struct jt_query *query = &asking->query;
    json_t *document;
    if (is_remote(asking)) {
        asking->samples = (struct jt_samples){ .context = asking, .fetch = series_from_server };
        document = jt_remote_ask(query->settings, question, query->parameters, err);
    } else {
        query->db = question->reads_runs ? jt_db_open_with_own_runs(query->settings, err)
                                         : jt_db_open(query->settings, JT_PRIVATE_EXISTING, err);
        if (!query->db)
            return NULL;
        asking->samples = jt_samples_stored(query->db);
        document = jt_ask(question, *query, err);
    }
    asking->is_wrong_usage = !document && err->errnum == EINVAL;
    return document;
}

/* Whether ask_site failed because there is neither a server nor a database. */
static bool has_no_site(const struct jt_asking *asking, const struct jt_error *err)
{
    return !asking->query.db && !is_remote(asking) && err->errnum == ENOENT;
}

static json_t *ask_files(const struct jt_asking *asking, struct jt_error *err)
{
    jt_auto(jt_rate_book) rates = { 0 };
    jt_rate_book_init(&rates);
    jt_own_runs_rates(asking->query.db, &rates);
    return jt_own_jobs_ask(asking->question, asking->query, &rates, err);
}

/* A database gets a run only when it ends, and a server may never get it. Takes over the stored job. */
static json_t *fresher_job(struct jt_asking *asking, json_t *stored)
{
    bool is_self = jt_text_equal(jt_text_at(stored, "origin"), "self");
    if (!is_self && !jt_text_equal(jt_text_at(asking->query.parameters, "id"), JT_LAST_JOB))
        return stored;
    struct jt_error not_here;
    json_auto_t *own = ask_files(asking, &not_here);
    bool is_later = jt_row_time(own, "start") > jt_row_time(stored, "start");
    if (!is_later && !(is_self && json_is_true(jt_json_at(own, "provisional")) &&
                       jt_text_equal(jt_text_at(own, "job_id"), jt_text_at(stored, "job_id"))))
        return stored;
    json_decref(stored);
    asking->samples = jt_own_samples(asking->query.settings);
    return json_incref(own);
}

/* err says why ask_site failed. */
static bool files_may_answer(const struct jt_asking *asking, const struct jt_error *err)
{
    const struct jt_question *question = asking->question;
    if (asking->is_wrong_usage || (asking->query.db && err->errnum != ENOENT))
        return false;
    if (question == &jt_jobs_question) /* a list of one's own runs must not pass for a site's */
        return !is_remote(asking) && !asking->query.settings->text[JT_SET_DATABASE];
    return question == &jt_job_question || question == &jt_compare_question;
}

/* If the files fail too, their error is shown only where there was nothing else to ask. */
static json_t *answer_from_files(struct jt_asking *asking, struct jt_error *err)
{
    struct jt_error of_files;
    json_t *document = ask_files(asking, &of_files);
    asking->samples = jt_own_samples(asking->query.settings);
    if (document && err->errnum != ENOENT)
        jt_log("%s; showing your runs from their files, at the built-in rates", err->text);
    if (!document && has_no_site(asking, err)) {
        *err = of_files;
        asking->is_wrong_usage = err->errnum == EINVAL;
    }
    return document;
}

static json_t *find_answer(struct jt_asking *asking, struct jt_error *err)
{
    const struct jt_question *question = asking->question;
    bool has_files = question->reads_runs && jt_own_jobs_exist(asking->query.settings);
    if (has_files)
        jt_own_files_rescue(asking->query.settings, NULL);
    json_t *document = ask_site(asking, err);
    if (document)
        return has_files && question == &jt_job_question ? fresher_job(asking, document) : document;
    if (has_files && files_may_answer(asking, err))
        return answer_from_files(asking, err);
    if (question == &jt_rates_question && has_no_site(asking, err))
        return jt_ask(question, asking->query, err);
    return NULL;
}

static int run(const struct jt_invocation *call, struct jt_error *err)
{
    const struct jt_question *const *question = JT_ALL_QUESTIONS;
    while (!jt_text_equal((*question)->syntax.name, call->command->name))
        question++;
    struct jt_asking asking = { call, *question };
    int status = jt_find_and_write(&asking, find_answer, err);
    jt_db_close(asking.query.db);
    return status;
}

struct jt_command jt_question_command(const struct jt_question *question)
{
    struct jt_command command = jt_question_syntax(question);
    command.run = run;
    if (question->paths[0])
        command.settings = JT_ANSWER_SETTINGS;
    return command;
}
