#include "reports/server/auth/ask_route.h"

#include <errno.h>

#include "lib/base/memory.h"
#include "reports/render/values.h"

const struct jt_option jt_ask_options[] = {
    { "question", "NAME", "which query" },
    { "parameters", "JSON", "its parameters, as an object of strings" },
    { 0 },
};

static bool takes(const struct jt_named_query *question, const char *name)
{
    for (size_t i = 0; i < JT_COUNT(question->query->options); i++)
        for (const struct jt_option *option = question->query->options[i]; option && option->name; option++)
            if (jt_text_equal(option->name, name))
                return true;
    return question->needs_id && jt_text_equal(name, "id");
}

static json_t *ask(struct jt_call *call, json_t *parameters, struct jt_error *err)
{
    const struct jt_named_query *question = jt_named_queries;
    while (question->name && !jt_text_equal(question->name, jt_text_at(call->parameters, "question")))
        question++;
    bool good =
        question->name && json_is_object(parameters) && (!question->needs_id || jt_text_at(parameters, "id"));
    const char *name;
    json_t *value;
    json_object_foreach (parameters, name, value)
        good = good && json_is_string(value) && takes(question, name);
    if (good)
        return jt_call_ask(call, question->query, parameters, err);
    jt_fail(err, EINVAL, "the server does not understand the question");
    jt_hint(err, "Use the same release of jobtally as the server.");
    return NULL;
}

/* A problem document, with the error's two parts as members of their own. */
static void refuse(struct jt_http_reply *reply, const struct jt_error *err)
{
    jt_http_problem(reply, err->errnum == EINVAL ? 400 : 404, err->text, "");
    json_t *problem = json_loadb(reply->body.data, reply->body.size, 0, NULL);
    char *hint = jt_text_utf8(err->hint);
    json_object_set_new(problem, "hint", json_string(hint));
    char *text = jt_json_print(problem);
    jt_buffer_free(&reply->body);
    jt_buffer_puts(&reply->body, text);
    free(text);
    free(hint);
    json_decref(problem);
}

int jt_answer_question(struct jt_call *call, struct jt_error *err)
{
    const char *given = jt_text_at(call->parameters, "parameters");
    json_t *parameters = json_loads(given ? given : "{}", 0, NULL), *document = ask(call, parameters, err);
    json_decref(parameters);
    /* What the database itself says is not for whoever asks. */
    if (!document && ((err->errnum != EINVAL && err->errnum != ENOENT) ||
                      (call->db && jt_text_after(err->text, jt_db_label(call->db)))))
        return -1;
    if (!document) {
        refuse(call->reply, err);
        return 0;
    }
    char *text = json_dumps(document, JSON_COMPACT | JSON_ENSURE_ASCII);
    jt_http_send(call->reply, 200, "application/json", text ? text : "null");
    free(text);
    json_decref(document);
    return 0;
}
