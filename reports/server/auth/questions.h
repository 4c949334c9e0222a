/* questions.h: what the command line may ask a server, and where. */
#pragma once

#include "reports/questions/query.h"

#define JT_ASK_PATH "/cli/v1/ask"
#define JT_LOGIN_PATH "/api/v1/login"

struct jt_named_query {
    const char *name; /* NULL ends the list */
    const struct jt_query *query;
    bool needs_id;
};
extern const struct jt_named_query jt_named_queries[];
const char *jt_question_name(const struct jt_query *query);
