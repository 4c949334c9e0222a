/* The static jobtally for containers: the two commands that work from files alone. */
#include <errno.h>
#include <locale.h>
#include <stdio.h>

#include "cli/output.h"
#include "cli/own_file.h"
#include "cli/run.h"
#include "lib/base/memory.h"
#include "lib/base/version.h"
#include "model/findings/settings.h"
#include "reports/questions/filter.h"

static const char usage[] = "Usage: jobtally run [OPTION...] -- COMMAND...\n"
                            "       jobtally job [OPTION...] ID\n\n"
                            "This is the portable jobtally, which keeps runs in files and has no other commands.\n"
                            "For options and examples: jobtally run --help\n";

static int run(const struct jt_invocation *call, struct jt_error *err)
{
    return jt_run_measured(call, NULL, err);
}

static int job(const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_output output;
    if (jt_output_choose(&output, call, "output", JT_REPORT_FORMATS, err) < 0)
        return jt_wrong_usage(err);
    struct jt_own_job_key key = { call->arguments.items[0], jt_flag(call, "cluster"), jt_flag(call, "user"),
                                  jt_flag(call, "at") };
    jt_auto(jt_buffer) records = { 0 };
    jt_own_files_rescue(&call->settings, NULL);
    json_t *document = jt_own_job(&call->settings, NULL, &key, &records, err);
    if (!document && err->errnum == ENOENT)
        jt_hint(err, "The portable jobtally knows only the runs in JOBTALLY_HOME, which every rank must share.");
    return jt_output_write_job(&output, document, jt_samples_in(&records), err);
}

static const struct jt_command commands[] = {
    JT_RUN_COMMAND(run),
    {
        .name = "jobtally job",
        .arguments = "ID",
        .summary = "Show the report of a job that \"jobtally run\" measured.",
        .examples = "  jobtally job case7\n  jobtally job case7 -o report.html\n",
        .options = { jt_job_options, jt_report_output_options },
        .settings = JT_DATABASE_SETTINGS,
        .run = job,
    },
};

int main(int argc, char **argv)
{
    jt_settings_check_findings_with(jt_finding_check_setting);
    const char *word = argc > 1 ? argv[1] : NULL;
    setlocale(LC_CTYPE, "C.UTF-8");
    for (size_t i = 0; i < JT_COUNT(commands); i++)
        if (jt_text_equal(word, jt_subcommand_name(&commands[i])))
            return jt_command_run(&commands[i], argv + 2);
    if (jt_text_equal(word, "--version"))
        return puts("jobtally " JT_VERSION " (portable)") < 0;
    bool asked = jt_text_equal(word, "--help") || jt_text_equal(word, "-h") || jt_text_equal(word, "help");
    fputs(usage, asked ? stdout : stderr);
    return asked ? JT_EXIT_DONE : JT_EXIT_USAGE;
}
