#include "cli/answers.h"

#include <errno.h>

#include "common/db/open.h"
#include "common/memory.h"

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

int jt_answers_open(struct jt_answers *answers, const struct jt_settings *settings, struct jt_error *err)
{
    *answers = (struct jt_answers){ .db = jt_db_open(settings, JT_PRIVATE_EXISTING, err) };
    return answers->db ? 0 : -1;
}

json_t *jt_answers_ask(struct jt_answers *answers, const struct jt_query *query, const json_t *parameters,
                       struct jt_error *err)
{
    json_t *document = jt_ask(query, answers->db, &(struct jt_viewer){ 0 }, parameters, err);
    answers->wrong_usage = !document && err->errnum == EINVAL;
    return document;
}

void jt_answers_close(struct jt_answers *answers)
{
    jt_db_close(answers->db);
}
