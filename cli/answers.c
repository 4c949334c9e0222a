#include "cli/answers.h"

#include <errno.h>

#include "cli/own_file.h"
#include "cli/own_runs.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/db/open.h"
#include "reports/server/auth/questions.h"

bool jt_goes_to_server(const struct jt_invocation *call)
{
    return call->settings.text[JT_SET_SERVER] &&
           (jt_flag(call, "server") || !(jt_flag(call, "database") || jt_flag(call, "home")));
}

static void set_text(json_t *parameters, const char *key, const char *value)
{
    char *valid = value ? jt_text_utf8(value) : NULL;
    if (valid)
        json_object_set_new(parameters, key, json_string(valid));
    free(valid);
}

json_t *jt_parameters_of(const struct jt_query *query, const struct jt_invocation *call, const char *key,
                         const char *value)
{
    json_t *parameters = json_object();
    for (size_t i = 0; i < JT_COUNT(query->options); i++)
        for (const struct jt_option *option = query->options[i]; option && option->name; option++)
            set_text(parameters, option->name, jt_flag(call, option->name));
    set_text(parameters, key, value);
    return parameters;
}

int jt_answers_open(struct jt_answers *answers, const struct jt_invocation *call, struct jt_error *err)
{
    *answers = (struct jt_answers){ .settings = &call->settings };
    if (!jt_goes_to_server(call))
        answers->db = jt_db_open(&call->settings, JT_PRIVATE_EXISTING, err);
    else if (!(answers->remote = jt_remote_open(&call->settings, err)))
        err->errnum = EIO;
    return answers->db || answers->remote ? 0 : -1;
}

int jt_answers_open_with_own_runs(struct jt_answers *answers, const struct jt_invocation *call,
                                  struct jt_error *err)
{
    jt_own_files_rescue(&call->settings);
    int result = jt_answers_open(answers, call, err);
    if (answers->db && jt_own_runs_store(answers->db, &call->settings, err) < 0 && err->errnum != EACCES)
        jt_log("some of your own runs are not stored yet: %s", err->text);
    return result;
}

static json_t *ask_server(struct jt_remote *remote, const struct jt_query *query, const json_t *parameters,
                          struct jt_error *err)
{
    char *text = json_dumps(parameters, JSON_COMPACT);
    json_t *question = json_pack("{ss ss}", "question", jt_question_name(query), "parameters", text);
    json_t *document = jt_remote_call(remote, &(struct jt_munged_request){ "GET", JT_ASK_PATH, question }, err);
    json_decref(question);
    free(text);
    return document;
}

json_t *jt_answers_ask(struct jt_answers *answers, const struct jt_query *query, const json_t *parameters,
                       struct jt_error *err)
{
    json_t *document =
        answers->remote ? ask_server(answers->remote, query, parameters, err)
                        : jt_ask(query, answers->db, answers->settings, &(struct jt_viewer){ 0 }, parameters, err);
    answers->wrong_usage = !document && err->errnum == EINVAL;
    answers->parameters = parameters;
    return document;
}

static json_t *series_from_server(void *context, size_t points, struct jt_error *err)
{
    const struct jt_answers *answers = context;
    json_t *parameters = json_deep_copy(answers->parameters);
    json_object_set_new(parameters, "points", json_sprintf("%zu", points));
    json_t *series = ask_server(answers->remote, &jt_series_query, parameters, err);
    json_decref(parameters);
    return series;
}

struct jt_samples jt_answers_samples(struct jt_answers *answers)
{
    return answers->remote ? (struct jt_samples){ .context = answers, .fetch = series_from_server }
                           : jt_samples_stored(answers->db);
}

void jt_answers_close(struct jt_answers *answers)
{
    jt_remote_close(answers->remote);
    jt_db_close(answers->db);
}
