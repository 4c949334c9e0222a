#include "cli/answer.h"

#include <errno.h>
#include <unistd.h>

#include "lib/base/identity.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "reports/questions/table.h"

struct jt_command jt_question_syntax(const struct jt_question *question)
{
    struct jt_command command = question->syntax;
    command.options[2] = question->lists[0].rows ? jt_list_output_options : jt_report_output_options;
    command.settings = JT_DATABASE_SETTINGS;
    return command;
}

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

static int read_parameters(json_t *parameters, const struct jt_asking *asking, const char *caller,
                           struct jt_error *err)
{
    const struct jt_question *question = asking->question;
    const struct jt_invocation *call = asking->call;
    const char *name = question->argument.name;
    for (size_t i = 0; i < JT_COUNT(question->syntax.options); i++)
        json_object_update_new(parameters, jt_parameters_of(call, question->syntax.options[i]));
    if (call->arguments.count) {
        g_autofree char *value = jt_strings_join(&call->arguments, ",");
        const char *flag = jt_flag(call, name);
        if (flag && !jt_text_equal(flag, value))
            return jt_fail(err, EINVAL, "\"%.60s\" and --%s %.60s do not agree", value, name, flag);
        set_parameter(parameters, name, value);
    }
    if (jt_text_equal(name, "user") && !jt_text_at(parameters, name))
        set_parameter(parameters, name, caller);
    return question->check ? question->check(parameters, err) : 0;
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

int jt_find_and_write(struct jt_asking *asking, jt_answer_finder *find, struct jt_error *err)
{
    const struct jt_question *question = asking->question;
    g_autofree char *caller = jt_user_name(geteuid());
    json_auto_t *parameters = json_object();
    struct jt_output output;
    if (jt_output_choose(&output, asking->call, "output", jt_question_formats(question), err) < 0 ||
        read_parameters(parameters, asking, caller, err) < 0)
        return jt_wrong_usage(err);
    /* Whoever can open the database or the files can read all that they hold. */
    const struct jt_viewer admin = { .name = caller, .is_person = true };
    jt_auto(jt_lazy_lists) lazy = { 0 };
    asking->query =
        (struct jt_query){ NULL, &asking->call->settings, &admin, parameters, jt_lazy_for(output.format, &lazy) };
    json_auto_t *document = find(asking, err);
    if (!document)
        return asking->is_wrong_usage ? jt_wrong_usage(err) : -1;
    asking->document = document;
    if (question == &jt_job_question && output.format != JT_AS_JSON)
        return jt_output_write_job(&output, json_incref(document), asking->samples, err);
    if (output.format == JT_AS_CSV && jt_text_at(document, "next_cursor"))
        jt_log("there are more jobs; raise --limit, or go on with --cursor %s",
               jt_text_at(document, "next_cursor"));
    if (write_answer(&output, &(struct jt_answer){ question, document, .lazy = &lazy }, err) < 0)
        return -1;
    return json_is_false(json_object_get(document, "allowed")) ? JT_EXIT_SAID_NO : JT_EXIT_DONE;
}
