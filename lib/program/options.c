#include "lib/program/options.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/version.h"
#include "lib/program/passwords.h"

static const struct jt_option universal[] = {
    { "config", "FILE", "read settings from this file too" },
    { "check-config", NULL, "check the settings, and exit" },
    { "help", NULL, "show this help", 'h' },
    { "version", NULL, "show the version" },
    { 0 },
};

bool jt_command_wraps_command(const struct jt_command *command)
{
    return command->arguments && jt_text_after(command->arguments, "-- ");
}

bool jt_command_needs_argument(const struct jt_command *command)
{
    return jt_command_wraps_command(command) || (command->arguments && isupper((unsigned char)*command->arguments));
}

static struct jt_flag_info describe_flag(struct jt_option option, enum jt_setting setting, bool is_universal)
{
    struct jt_flag_info flag = { .option = option, .setting = setting, .universal = is_universal };
    for (size_t i = 0; option.name[i] && i + 1 < sizeof flag.name; i++)
        flag.name[i] = (char)(option.name[i] == '_' ? '-' : option.name[i]);
    if (setting != JT_SETTING_COUNT && jt_setting_catalogue[setting].default_value)
        snprintf(flag.help, sizeof flag.help, "%s (default: %s)", option.help,
                 jt_setting_catalogue[setting].default_value);
    else
        snprintf(flag.help, sizeof flag.help, "%s", option.help);
    return flag;
}

struct jt_flag_info *jt_command_flags(const struct jt_command *command)
{
    struct jt_flag_info *flags = NULL;
    size_t count = 0;
    for (size_t i = 0; i < JT_COUNT(command->options); i++)
        for (const struct jt_option *option = command->options[i]; option && option->name; option++)
            *JT_PUSH(flags, count) = describe_flag(*option, JT_SETTING_COUNT, false);
    for (enum jt_setting i = 0; i < JT_SETTING_COUNT; i++) {
        const struct jt_setting_info *info = &jt_setting_catalogue[i];
        if (command->settings & JT_SETTING_BIT(i))
            *JT_PUSH(flags, count) =
                describe_flag((struct jt_option){ info->key, info->value_name, info->help }, i, false);
    }
    for (const struct jt_option *option = universal; option->name; option++)
        *JT_PUSH(flags, count) = describe_flag(*option, JT_SETTING_COUNT, true);
    return jt_grow(flags, count, sizeof *flags);
}

static void print_help(const struct jt_command *command, const struct jt_flag_info *flags)
{
    printf("Usage: %s [OPTION...]%s%s\n\n%s\n\nOptions:\n", command->name, command->arguments ? " " : "",
           command->arguments ? command->arguments : "", command->summary);
    for (const struct jt_flag_info *flag = flags; *flag->name; flag++) {
        const struct jt_option *option = &flag->option;
        int width = option->letter ? printf("  -%c, ", option->letter) : printf("  ");
        width += printf("--%s %s", flag->name, option->value_name ? option->value_name : "");
        printf("%*s %s\n", width < 24 ? 24 - width : 0, "", flag->help);
    }
    printf("\nExamples:\n%s", command->examples);
}

static const struct jt_flag_info *find_flag(const struct jt_flag_info *flags, const char *word,
                                            struct jt_error *err)
{
    const char *start = word + strspn(word, "-");
    jt_autofree char *name = jt_format("%.*s", (int)strcspn(start, "="), start);
    struct jt_nearest nearest = { .typed = name };
    for (const struct jt_flag_info *flag = flags; *flag->name; flag++) {
        if (start == word + 2 ? strcmp(name, flag->name) == 0 : word[1] == flag->option.letter && !word[2])
            return flag;
        jt_nearest_offer(&nearest, flag->name);
    }
    jt_fail(err, EINVAL, "there is no option %.*s", (int)strcspn(word, "="), word);
    if (nearest.best)
        jt_hint(err, "Did you mean --%s?", nearest.best);
    return NULL;
}

/* Takes the flag at **words, and moves on to its value if that is the next word. */
static int take_flag(struct jt_invocation *call, const struct jt_flag_info *flags, char ***words,
                     struct jt_error *err)
{
    const struct jt_flag_info *flag = find_flag(flags, **words, err);
    if (!flag)
        return -1;
    const char *equals = strchr(**words, '='), *value = equals ? equals + 1 : "";
    const char *value_name = flag->option.value_name;
    if (equals && !value_name)
        return jt_fail(err, EINVAL, "--%s takes no value", flag->name);
    if (!equals && value_name && (*words)[1] && !jt_text_after((*words)[1], "--"))
        value = *++*words;
    if (value_name && !*value)
        return jt_fail(err, EINVAL, "--%s needs a value: --%s %s", flag->name, flag->name, value_name);
    if (jt_flag(call, flag->name))
        return jt_fail(err, EINVAL, "--%s is given twice", flag->name);
    if (flag->setting == JT_SET_DATABASE && jt_database_has_password(value)) {
        jt_fail(err, EINVAL, "--%s holds a password, which every user can see in the list of processes",
                flag->name);
        return jt_hint(err, "Put the password in ~/.pgpass, or the whole setting in JOBTALLY_DATABASE or in a "
                            "settings file of mode 600. If others may have seen it, replace it.");
    }
    jt_strings_push(&call->flags, jt_strdup(flag->name));
    jt_strings_push(&call->flags, jt_strdup(value));
    return 0;
}

static int read_words(struct jt_invocation *call, const struct jt_command *command,
                      const struct jt_flag_info *flags, char **words, struct jt_error *err)
{
    for (bool flags_over = false; *words; words++) {
        if (!flags_over && strcmp(*words, "--") == 0) {
            flags_over = true;
        } else if (flags_over || (*words)[0] != '-' || !(*words)[1]) {
            jt_strings_push(&call->arguments, jt_strdup(*words));
            flags_over |= jt_command_wraps_command(command);
        } else if (take_flag(call, flags, &words, err) < 0) {
            return -1;
        }
    }
    if (jt_flag(call, "help") || jt_flag(call, "version") || jt_flag(call, "check-config"))
        return 0;
    const char *shown = command->arguments ? command->arguments : "";
    size_t most = jt_command_needs_argument(command) || *shown == '[' ? 1 : 0;
    if (!call->arguments.count && jt_command_needs_argument(command))
        return jt_fail(err, EINVAL, "something is missing from: %s %s", command->name, shown);
    if (call->arguments.count > most && !strstr(shown, "..."))
        return jt_fail(err, EINVAL, "unexpected argument \"%s\"", call->arguments.items[most]);
    return 0;
}

/* Returns an exit status. */
static int load_settings(const struct jt_invocation *call, struct jt_settings *settings, bool check,
                         struct jt_error *err)
{
    if (jt_settings_load(settings, call->command->own_file, jt_flag(call, "config"), err) < 0)
        return JT_EXIT_FAILED;
    jt_autofree struct jt_flag_info *flags = jt_command_flags(call->command);
    for (const struct jt_flag_info *flag = flags; *flag->name; flag++) {
        const char *value = flag->setting == JT_SETTING_COUNT ? NULL : jt_flag(call, flag->name);
        if (value && jt_settings_set(settings, flag->setting, value, err) < 0)
            return JT_EXIT_USAGE;
        /* Only a command that uses the encoding checks it, since the static binary cannot load iconv's modules. */
        if (flag->setting == JT_SET_ENCODING && jt_encoding_check(settings->text[JT_SET_ENCODING], err) < 0)
            return JT_EXIT_USAGE;
    }
    if (check && call->command->check && call->command->check(settings, err) < 0)
        return JT_EXIT_FAILED;
    return JT_EXIT_DONE;
}

/* A closed standard stream would be given to the next file or socket, and our messages would land in that. These
 * stand-ins fail every write, and a wrapped command still finds the streams closed. */
static void reserve_standard_streams(void)
{
    int fd = 0;
    while (fd >= 0 && fd <= STDERR_FILENO)
        fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    jt_close(fd);
}

bool jt_invocation_read(struct jt_invocation *call, const struct jt_command *command, char **words, int *status)
{
    jt_autofree struct jt_flag_info *flags = jt_command_flags(command);
    struct jt_error err;
    bool go_on = false;
    reserve_standard_streams();
    *call = (struct jt_invocation){ .command = command };
    *status = JT_EXIT_DONE;
    if (read_words(call, command, flags, words, &err) < 0) {
        *status = JT_EXIT_USAGE;
        if (!err.hint[0])
            jt_hint(&err, "See: %s --help", command->name);
    } else if (jt_flag(call, "help")) {
        print_help(command, flags);
    } else if (jt_flag(call, "version")) {
        puts("jobtally " JT_VERSION);
    } else if (jt_flag(call, "check-config")) {
        *status = load_settings(call, &call->settings, true, &err);
        if (*status == JT_EXIT_DONE)
            printf("%s: the settings are good\n", command->name);
    } else {
        *status = load_settings(call, &call->settings, false, &err);
        go_on = *status == JT_EXIT_DONE;
    }
    if (*status != JT_EXIT_DONE)
        jt_log_error(&err);
    return go_on;
}

int jt_invocation_read_again(const struct jt_invocation *call, struct jt_settings *settings, struct jt_error *err)
{
    return load_settings(call, settings, true, err) == JT_EXIT_DONE ? 0 : -1;
}

const char *jt_flag(const struct jt_invocation *call, const char *name)
{
    for (size_t i = 0; i < call->flags.count; i += 2)
        if (strcmp(call->flags.items[i], name) == 0)
            return call->flags.items[i + 1];
    return NULL;
}

void jt_invocation_free(struct jt_invocation *call)
{
    jt_settings_free(&call->settings);
    jt_strings_free(&call->arguments);
    jt_strings_free(&call->flags);
}

int jt_command_run(const struct jt_command *command, char **words)
{
    jt_auto(jt_invocation) call = { 0 };
    struct jt_error err;
    int status;
    if (!jt_invocation_read(&call, command, words, &status))
        return status != JT_EXIT_DONE && command->own_failure ? command->own_failure : status;
    status = command->run(&call, &err);
    if (status >= 0)
        return status;
    jt_log_error(&err);
    return command->own_failure ? command->own_failure : JT_EXIT_FAILED;
}

int jt_wrong_usage(const struct jt_error *err)
{
    jt_log_error(err);
    return JT_EXIT_USAGE;
}
