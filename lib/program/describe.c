#include "lib/program/describe.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/units.h"
#include "lib/base/version.h"

enum { SOURCE_WIDTH = 64 }; /* after which a line of prose ends at the next space */

static void put_escaped(const char *text)
{
    for (const char *c = text; *c; c++) {
        if (*c == '.' && (c == text || c[-1] == '\n'))
            fputs("\\&", stdout);
        if (*c == '\\')
            fputs("\\e", stdout);
        else if (*c == '-')
            fputs("\\-", stdout);
        else if (*c == '\'')
            fputs("\\(aq", stdout);
        else
            putchar(*c);
    }
}

/* Prints roff markup, with a text between its two parts. Prints nothing for a NULL text. */
static void put(const char *before, const char *text, const char *after)
{
    if (!text)
        return;
    fputs(before, stdout);
    put_escaped(text);
    fputs(after, stdout);
}

static void put_prose(const char *text)
{
    jt_auto(jt_strings) words = { 0 };
    size_t width = 0;
    jt_strings_split(&words, text, " \n");
    for (size_t i = 0; i < words.count; i++) {
        width += strlen(words.items[i]) + 1;
        bool last = i + 1 == words.count || width + strlen(words.items[i + 1]) > SOURCE_WIDTH;
        put("", words.items[i], last ? "\n" : " ");
        width = last ? 0 : width;
    }
}

static void put_title(const char *name, int section, const char *summary)
{
    const char *fixed = getenv("SOURCE_DATE_EPOCH"); /* for builds that repeat to the byte */
    int64_t when = fixed && jt_parse_count(fixed) >= 0 ? jt_parse_count(fixed) * JT_SECOND : jt_now_ms();
    jt_autofree char *capitals = jt_text_map(name, toupper);
    put(".TH ", capitals, "");
    printf(" %d %.10s \"jobtally " JT_VERSION "\"\n.nh\n.ad l\n", section, jt_time_format(when).text);
    put(".SH NAME\n", name, " \\-\n");
    jt_autofree char *sentence =
        jt_format("%c%.*s", tolower((unsigned char)*summary), (int)strcspn(summary + 1, ".\n"), summary + 1);
    put_prose(sentence);
}

static void put_usage(const struct jt_command *command)
{
    put("\\fB", command->name, "\\fR\n[\\fIOPTION\\fR...]");
    put(" \\fI", command->arguments, "\\fR");
    putchar('\n');
}

static void put_options(const struct jt_command *command, bool universal_too)
{
    jt_autofree struct jt_flag_info *flags = jt_command_flags(command);
    for (const struct jt_flag_info *flag = flags; *flag->name && (universal_too || !flag->universal); flag++) {
        fputs(".TP\n", stdout);
        if (flag->option.letter)
            printf("\\fB\\-%c\\fR, ", flag->option.letter);
        put("\\fB\\-\\-\\fR\\fB", flag->name, "\\fR");
        put(" \\fI", flag->option.value_name, "\\fR");
        putchar('\n');
        put_prose(flag->help);
    }
}

static void put_subcommand(const struct jt_command *command)
{
    put(".SS ", command->name, "\n");
    put_usage(command);
    fputs(".PP\n", stdout);
    put_prose(command->summary);
    put_options(command, false);
    put(".PP\nFor example:\n.EX\n", command->examples, ".EE\n");
}

static void put_references(const char *own)
{
    static const char *const programs[] = { "jobtally", "jobtally-collector", "jobtally-ingest", "jobtally-mail" };
    fputs(".SH SEE ALSO\n", stdout);
    for (size_t i = 0; i < JT_COUNT(programs); i++)
        if (!jt_text_equal(programs[i], own))
            put("\\fB", programs[i], "\\fR(1),\n");
    if (own)
        fputs("\\fBjobtally.conf\\fR(5),\n", stdout);
    fputs("and the manual, which is installed in \\fIshare/doc/jobtally\\fR.\n", stdout);
}

static void print_manual(const struct jt_command *own, const struct jt_command *subcommands, size_t count)
{
    put_title(own->name, 1, own->summary);
    fputs(".SH SYNOPSIS\n", stdout);
    put_usage(own);
    fputs(".SH DESCRIPTION\n", stdout);
    put_prose(own->summary);
    fputs(".SH OPTIONS\n", stdout);
    put_options(own, true);
    if (count)
        fputs(".SH COMMANDS\nEach also takes the options above.\n", stdout);
    for (size_t i = 0; i < count; i++)
        put_subcommand(&subcommands[i]);
    printf(".SH EXIT STATUS\n.TP\n%d\nDone.\n.TP\n%d\nFailed, or some input was set aside.\n.TP\n%d\nWrong usage.\n"
           ".TP\n%d\nA check ran, and said no.\n",
           JT_EXIT_DONE, JT_EXIT_FAILED, JT_EXIT_USAGE, JT_EXIT_SAID_NO);
    put(".SH EXAMPLES\n.EX\n", own->examples, ".EE\n");
    put_references(own->name);
}

static void put_setting(const struct jt_setting_info *info)
{
    put(".TP\n\\fB", info->key, "\\fR");
    put(" = \\fI", info->value_name, "\\fR\n");
    put_prose(info->help);
    put(".br\nDefault: \\fB", info->default_value, "\\fR.\n");
    jt_autofree char *range = jt_setting_range(info);
    put("From ", range, ".\n");
}

static void print_settings_manual(char *const *finding_ids)
{
    put_title("jobtally.conf", 5, "The settings of all jobtally programs.");
    fputs(".SH DESCRIPTION\n", stdout);
    put_prose(
        "Each program reads jobtally.conf in /etc/jobtally and in ~/.config/jobtally. After it, the collector "
        "reads collector.conf, ingest reads ingest.conf, and jobtally serve reads serve.conf. Next come the "
        "file of --config, variables such as JOBTALLY_KAFKA_BROKERS, and flags such as --kafka-brokers. The "
        "last value wins, and an empty one restores the default.");
    fputs(".PP\n", stdout);
    put_prose("A line is KEY = VALUE, or a comment after ; or #. Check a program's files with its --check-config. "
              "Services read them again on SIGHUP.");
    fputs(".SH SETTINGS\nThese stand before any section.\n", stdout);
    for (size_t i = 0; i < JT_SETTING_COUNT; i++)
        put_setting(&jt_setting_catalogue[i]);
    fputs(".SH SECTIONS\n.TP\n.B [kafka]\nProperties for librdkafka.\n.TP\n\\fB[finding\\fR \\fIID\\fB]\\fR\n"
          "Tunes one finding, as the manual describes. The ids are:\n",
          stdout);
    for (size_t i = 0; finding_ids[i]; i++)
        printf("%s%c\n", finding_ids[i], finding_ids[i + 1] ? ',' : '.');
    put_references(NULL);
}

/* The completion script is a table `takes` of the program's commands, and this code, which walks it. A row has the
 * flags, with =KIND if they need a value, and then the kind of the arguments. */
static const char walk[] =
    "\t)\n"
    "\tlocal at=1 i name choices=()\n"
    "\twhile ((at < cword)) && [[ \" ${!takes[*]} \" == *\" $command/${words[at]}\"[/\\ ]* ]]; do\n"
    "\t\tcommand+=/${words[at++]}\n"
    "\tdone\n"
    "\tlocal row=\" ${takes[$command]-} \"\n"
    "\tfor ((i = at; i <= COMP_CWORD; i++)); do # these words, unlike `words`, are also split at =\n"
    "\t\t[[ $row == *' COMMAND '* ]] || break\n"
    "\t\tname=${COMP_WORDS[i - 1]}\n"
    "\t\tif [[ $name == -- || ${COMP_WORDS[i]} != [-=]* && $name != = && $row != *\" $name=\"* ]]; then\n"
    "\t\t\t_command_offset \"$i\"\n"
    "\t\t\treturn\n"
    "\t\tfi\n"
    "\tdone\n"
    "\tcase $row in\n"
    "\t*\" $prev=FILE \"* | *\" $prev=PROGRAM \"*) _filedir ;;\n"
    "\t*\" $prev=DIR \"*) _filedir -d ;;\n"
    "\t*\" $prev=\"*) ;;\n"
    "\t*)\n"
    "\t\tif [[ $cur == -* ]]; then\n"
    "\t\t\tfor name in $row; do [[ $name != --* ]] || choices+=(\"${name%=*}\"); done\n"
    "\t\telif [[ $row == *' FILE '* ]]; then\n"
    "\t\t\t_filedir\n"
    "\t\t\treturn\n"
    "\t\telif ((at == cword)); then\n"
    "\t\t\tfor name in \"${!takes[@]}\"; do\n"
    "\t\t\t\t[[ $name == \"$command\"/* ]] && name=${name#\"$command\"/} && choices+=(\"${name%/*}\")\n"
    "\t\t\tdone\n"
    "\t\tfi\n"
    "\t\tmapfile -t COMPREPLY < <(compgen -W \"${choices[*]}\" -- \"$cur\")\n"
    "\t\t;;\n"
    "\tesac\n"
    "}\n";

static void print_row(const struct jt_command *command)
{
    jt_autofree struct jt_flag_info *flags = jt_command_flags(command);
    fputs("\t\t['", stdout);
    for (const char *c = command->name; *c; c++)
        putchar(*c == ' ' ? '/' : *c);
    fputs("']='", stdout);
    for (const struct jt_flag_info *flag = flags; *flag->name; flag++) {
        const char *value = flag->option.value_name;
        printf("--%s%s%s ", flag->name, value ? "=" : "", value ? value : "");
        if (flag->option.letter && value)
            printf("-%c=%s ", flag->option.letter, value);
    }
    const char *kind = command->arguments && strstr(command->arguments, "FILE") ? "FILE" : "";
    printf("%s'\n", jt_command_wraps_command(command) ? "COMMAND" : kind);
}

static void print_completion(const struct jt_command *own, const struct jt_command *subcommands, size_t count)
{
    const char *name = own->name;
    printf("# bash completion for %s, from its --print-completion.\n"
           "_%s() {\n"
           "\tlocal cur prev words cword split command=%s\n"
           "\t_init_completion -s || return\n"
           "\tlocal -A takes=(\n",
           name, name, name);
    print_row(own);
    for (size_t i = 0; i < count; i++)
        print_row(&subcommands[i]);
    printf("%scomplete -F _%s %s\n", walk, name, name);
}

bool jt_describe_if_asked(int argc, char **argv, const struct jt_command *own, const struct jt_command *subcommands,
                          size_t count)
{
    const char *word = argc == 2 ? argv[1] : NULL;
    if (jt_text_equal(word, "--print-manual"))
        print_manual(own, subcommands, count);
    else if (argc > 1 && jt_text_equal(argv[1], "--print-settings-manual"))
        print_settings_manual(argv + 2);
    else if (jt_text_equal(word, "--print-completion"))
        print_completion(own, subcommands, count);
    else
        return false;
    return true;
}
