/* jobtally: finds the subcommand, reads its options and runs it. */
#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "cli/ask.h"
#include "ingest/derive/upgrade.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/version.h"
#include "lib/db/migrate.h"
#include "lib/db/open.h"
#include "lib/program/describe.h"
#include "model/findings/settings.h"
#include "reports/questions/table.h"

/* The commands that are not questions. */
static const struct jt_command *const other_commands[] = {
    &jt_run_command,
    &jt_import_command,
    &jt_imports_undo_command,
    &jt_export_command,
    &jt_audit_command,
    &jt_doctor_command,
    &jt_set_aside_list_command,
    &jt_set_aside_replay_command,
    &jt_pseudonymise_command,
    &jt_init_command,
    &jt_rates_load_command,
    &jt_serve_command,
    &jt_login_command,
    &jt_token_create_command,
    &jt_token_revoke_command,
    &jt_local_status_command,
    &jt_local_stop_command,
    &jt_allocation_grant_command,
    &jt_allocation_revoke_command,
    &jt_allocation_refund_command,
    &jt_allocation_correct_command,
    &jt_allocation_account_command,
    &jt_allocation_import_command,
};

static struct jt_command commands[JT_COUNT(other_commands) + JT_COUNT(JT_ALL_QUESTIONS)];
static size_t command_count;

/* The second word of a command's name if its first is `word`: "" if it has none, and NULL if the first differs. */
static const char *after_first_word(const struct jt_command *command, const char *word)
{
    const char *rest = *word ? jt_text_after(jt_subcommand_name(command), word) : NULL;
    if (!rest || !*rest)
        return rest;
    return *rest == ' ' ? rest + 1 : NULL;
}

/* A question follows the commands that start with the same word. The other questions follow the first command. */
static void list_commands(void)
{
    for (size_t i = 0; i < JT_COUNT(other_commands); i++)
        commands[command_count++] = *other_commands[i];
    size_t next_place = 1;
    for (const struct jt_question *const *question = JT_ALL_QUESTIONS; *question; question++) {
        if (!(*question)->syntax.name)
            continue;
        struct jt_command command = jt_question_command(*question);
        const char *name = jt_subcommand_name(&command);
        g_autofree char *word = g_strndup(name, strcspn(name, " "));
        size_t place = command_count;
        while (place && !after_first_word(&commands[place - 1], word))
            place--;
        if (!place)
            place = next_place;
        if (place <= next_place)
            next_place++;
        memmove(commands + place + 1, commands + place, (command_count - place) * sizeof command);
        commands[place] = command;
        command_count++;
    }
}

static int check_settings(struct jt_settings *settings, struct jt_error *err)
{
    return settings->text[JT_SET_DATABASE] ? jt_db_check_setting(settings, err) : 0;
}

static const struct jt_command program = {
    .name = "jobtally",
    .arguments = "COMMAND",
    .summary = "Job accounting and performance reports for HPC clusters.",
    .examples = "  jobtally job 4711\n"
                "  jobtally run -- make -j8\n"
                "  jobtally usage --by account --period last-month\n"
                "  jobtally --check-config\n",
    .check = check_settings,
};

static void print_commands(FILE *to, const char *group)
{
    fprintf(to, "Usage: jobtally COMMAND [OPTION...]\n\n%s\n\n", program.summary);
    for (size_t i = 0; i < command_count; i++) {
        const char *summary = commands[i].summary;
        if (!group || after_first_word(&commands[i], group))
            fprintf(to, "  %-22s%.*s\n", jt_subcommand_name(&commands[i]), (int)strcspn(summary, "\n"), summary);
    }
    if (!group)
        fprintf(to, "\nExamples:\n%s", program.examples);
    fputs("\nFor a command's options and examples: jobtally COMMAND --help\n", to);
}

static bool asks_for_help(const char *word)
{
    return jt_text_equal(word, "--help") || jt_text_equal(word, "-h") || jt_text_equal(word, "help");
}

static bool asks_for_check(char **words)
{
    if (*words[0] != '-')
        return false; /* a command, which has its own check */
    for (; *words && strcmp(*words, "--") != 0; words++)
        if (strcmp(*words, "--check-config") == 0)
            return true;
    return false;
}

/* Says what is wrong with a first word that is not a whole command. */
static int refuse(const char *word)
{
    struct jt_nearest nearest = { .typed = word };
    jt_auto(jt_strings) first_words = { 0 };
    jt_auto(jt_buffer) choices = { 0 };
    for (size_t i = 0; i < command_count; i++) {
        const char *name = jt_subcommand_name(&commands[i]), *second = after_first_word(&commands[i], word);
        if (second)
            jt_buffer_printf(&choices, "%s%s", choices.size ? ", " : "", second);
        jt_strings_push(&first_words, g_strndup(name, strcspn(name, " ")));
        jt_nearest_offer(&nearest, first_words.items[i]);
    }
    struct jt_error err;
    if (choices.size)
        jt_fail(&err, EINVAL, "\"%s\" must be followed by one of: %s", word, choices.data);
    else
        jt_fail(&err, EINVAL, *word == '-' ? "a command must come before %s" : "there is no command \"%s\"", word);
    if (nearest.best && !choices.size)
        jt_hint(&err, "Did you mean \"%s\"?", nearest.best);
    else
        jt_hint(&err, "See: jobtally --help");
    return jt_wrong_usage(&err);
}

static int dispatch(char **words)
{
    for (size_t i = 0; i < command_count; i++) {
        const char *second = after_first_word(&commands[i], words[0]);
        if (second && (!*second || jt_text_equal(second, words[1])))
            return jt_command_run(&commands[i], words + (*second ? 2 : 1));
        if (second && asks_for_help(words[1])) {
            print_commands(stdout, words[0]);
            return JT_EXIT_DONE;
        }
    }
    return refuse(words[0]);
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "C.UTF-8"); /* names are UTF-8 whatever the locale, and tables need their widths */
    jt_settings_check_findings_with(jt_finding_check_setting);
    jt_schema_move_runs_with(jt_move_old_runs);
    list_commands();
    int status = JT_EXIT_DONE;
    if (argc < 2) {
        print_commands(stderr, NULL);
        status = JT_EXIT_USAGE;
    } else if (asks_for_help(argv[1])) {
        print_commands(stdout, NULL);
    } else if (strcmp(argv[1], "--version") == 0) {
        puts("jobtally " JT_VERSION);
    } else if (asks_for_check(argv + 1)) {
        jt_auto(jt_invocation) call = { 0 };
        jt_invocation_read(&call, &program, argv + 1, &status);
    } else if (!jt_describe_if_asked(argc, argv, &program, commands, command_count)) {
        status = dispatch(argv + 1);
    }
    if (fflush(stdout) != 0 && status == JT_EXIT_DONE) {
        jt_log("cannot write the output: %s", strerror(errno));
        status = JT_EXIT_FAILED;
    }
    return status;
}
