/* answers.h: where a command's questions go: to the server if one is set, and otherwise to the database. */
#pragma once

#include "cli/remote.h"
#include "reports/questions/query.h"

#define JT_ANSWER_SETTINGS \
    (JT_DATABASE_SETTINGS | JT_SETTING_BIT(JT_SET_SERVER) | JT_SETTING_BIT(JT_SET_TOKEN_FILE))

struct jt_answers {
    const struct jt_settings *settings;
    struct jt_db *db; /* once open, it has one of these two */
    struct jt_remote *remote;
    bool wrong_usage;         /* the last question failed, by the command line's fault */
    const json_t *parameters; /* the last question's, borrowed */
};

/* --database or --home on the command line overrides a server in the settings. */
bool jt_goes_to_server(const struct jt_invocation *call);
/* The query's parameters from the command's flags, and `key` too unless its value is NULL. */
json_t *jt_parameters_of(const struct jt_query *query, const struct jt_invocation *call, const char *key,
                         const char *value);

/* Close it either way. errnum is ENOENT if there is nothing to ask. */
int jt_answers_open(struct jt_answers *answers, const struct jt_invocation *call, struct jt_error *err);
/* The same, for questions about runs: a database is first given those that `jobtally run` has left in files. */
int jt_answers_open_with_own_runs(struct jt_answers *answers, const struct jt_invocation *call,
                                  struct jt_error *err);
json_t *jt_answers_ask(struct jt_answers *answers, const struct jt_query *query, const json_t *parameters,
                       struct jt_error *err);
/* Of the job that was asked for last. */
struct jt_samples jt_answers_samples(struct jt_answers *answers);
void jt_answers_close(struct jt_answers *answers);
