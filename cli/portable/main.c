/* The static jobtally for containers: the two commands that work from files alone. */
#include <locale.h>
#include <stdio.h>

#include "cli/command.h"
#include "lib/base/log.h"
#include "lib/base/version.h"

static const char usage[] = "Usage: jobtally run [OPTION...] -- COMMAND...\n"
                            "       jobtally job [OPTION...] ID\n\n"
                            "This is the portable jobtally, which keeps runs in files and has no other commands.\n"
                            "For options and examples: jobtally run --help\n";

int jt_wrong_usage(const struct jt_error *err)
{
    jt_log_error(err);
    return JT_EXIT_USAGE;
}

static int perform(const struct jt_command *command, char **words)
{
    struct jt_invocation call;
    struct jt_error err;
    int status;
    if (!jt_invocation_read(&call, &command->syntax, words, &status)) {
        status = status && command->own_failure ? command->own_failure : status;
    } else if ((status = command->run(&call, &err)) < 0) {
        jt_log_error(&err);
        status = command->own_failure ? command->own_failure : JT_EXIT_FAILED;
    }
    jt_invocation_free(&call);
    return status;
}

int main(int argc, char **argv)
{
    const char *word = argc > 1 ? argv[1] : NULL;
    setlocale(LC_CTYPE, "C.UTF-8");
    if (jt_text_equal(word, jt_run_command.name))
        return perform(&jt_run_command, argv + 2);
    if (jt_text_equal(word, jt_job_command.name))
        return perform(&jt_job_command, argv + 2);
    if (jt_text_equal(word, "--version"))
        return puts("jobtally " JT_VERSION " (portable)") < 0;
    bool asked = jt_text_equal(word, "--help") || jt_text_equal(word, "-h") || jt_text_equal(word, "help");
    fputs(usage, asked ? stdout : stderr);
    return asked ? JT_EXIT_DONE : JT_EXIT_USAGE;
}
