/* answers.h: where a command's questions go. */
#pragma once

#include "reports/query.h"

struct jt_answers {
    struct jt_db *db;
    bool wrong_usage; /* the last question failed, by the command line's fault */
};

/* The query's parameters from the command's flags, and `key` too unless its value is NULL. */
json_t *jt_parameters_of(const struct jt_query *query, const struct jt_invocation *call, const char *key,
                         const char *value);

/* Close it either way. errnum is as for jt_db_open. */
int jt_answers_open(struct jt_answers *answers, const struct jt_settings *settings, struct jt_error *err);
json_t *jt_answers_ask(struct jt_answers *answers, const struct jt_query *query, const json_t *parameters,
                       struct jt_error *err);
void jt_answers_close(struct jt_answers *answers);
