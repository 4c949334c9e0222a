/* The static jobtally for containers: the commands that work from files alone. */
#include <errno.h>
#include <locale.h>
#include <stdio.h>

#include "cli/answer.h"
#include "cli/own_file.h"
#include "cli/own_jobs.h"
#include "cli/run.h"
#include "lib/base/memory.h"
#include "lib/base/version.h"
#include "model/findings/settings.h"
#include "reports/questions/table.h"

static const char usage[] = "Usage: jobtally run [OPTION...] -- COMMAND...\n"
                            "       jobtally job [OPTION...] ID|last\n"
                            "       jobtally jobs [OPTION...]\n"
                            "       jobtally compare [OPTION...] ID...\n\n"
                            "This is the portable jobtally, which keeps runs in files and has no other commands.\n"
                            "For options and examples: jobtally COMMAND --help\n";

static const struct jt_question *const questions[] = { &jt_job_question, &jt_jobs_question, &jt_compare_question };

static const struct jt_question *question_named(const char *word)
{
    for (size_t i = 0; i < JT_COUNT(questions); i++)
        if (jt_text_equal(word, jt_subcommand_name(&questions[i]->syntax)))
            return questions[i];
    return NULL;
}

static json_t *find_in_files(struct jt_asking *asking, struct jt_error *err)
{
    jt_own_files_rescue(asking->query.settings, NULL);
    json_t *document = jt_own_jobs_ask(asking->question, asking->query, NULL, err);
    asking->samples = jt_own_samples(asking->query.settings);
    asking->is_wrong_usage = !document && err->errnum == EINVAL;
    if (!document && err->errnum == ENOENT)
        jt_hint(err, "The portable jobtally knows only the runs in JOBTALLY_HOME, which every rank must share.");
    return document;
}

static int ask(const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_asking asking = { call, question_named(jt_subcommand_name(call->command)) };
    return jt_find_and_write(&asking, find_in_files, err);
}

static int run(const struct jt_invocation *call, struct jt_error *err)
{
    return jt_run_measured(call, NULL, err);
}

int main(int argc, char **argv)
{
    static const struct jt_command run_command = JT_RUN_COMMAND(run);
    jt_settings_check_findings_with(jt_finding_check_setting);
    const char *word = argc > 1 ? argv[1] : NULL;
    setlocale(LC_CTYPE, "C.UTF-8");
    if (jt_text_equal(word, "run"))
        return jt_command_run(&run_command, argv + 2);
    const struct jt_question *question = question_named(word);
    if (question) {
        struct jt_command command = jt_question_syntax(question);
        command.run = ask;
        return jt_command_run(&command, argv + 2);
    }
    if (jt_text_equal(word, "--version"))
        return puts("jobtally " JT_VERSION " (portable)") < 0;
    bool asked = jt_text_equal(word, "--help") || jt_text_equal(word, "-h") || jt_text_equal(word, "help");
    fputs(usage, asked ? stdout : stderr);
    return asked ? JT_EXIT_DONE : JT_EXIT_USAGE;
}
