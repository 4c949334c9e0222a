#include "cli/command.h"

#include "lib/base/log.h"

int jt_wrong_usage(const struct jt_error *err)
{
    jt_log_error(err);
    return JT_EXIT_USAGE;
}

int jt_command_run(const struct jt_command *command, char **words)
{
    struct jt_invocation call;
    struct jt_error err;
    int status;
    bool failed;
    if (jt_invocation_read(&call, &command->syntax, words, &status)) {
        status = command->run(&call, &err);
        failed = status < 0;
    } else {
        failed = status != JT_EXIT_DONE;
    }
    jt_invocation_free(&call);
    if (status < 0) {
        jt_log_error(&err);
        status = JT_EXIT_FAILED;
    }
    return failed && command->own_failure ? command->own_failure : status;
}
