#include "lib/program/describe.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/base/version.h"

enum { SOURCE_WIDTH = 64 }; /* after which a line of prose ends at the next space */

static void put_character(char c, bool starts_line)
{
    if (starts_line && c == '.')
        fputs("\\&", stdout);
    if (c == '\\')
        fputs("\\e", stdout);
    else if (c == '-')
        fputs("\\-", stdout);
    else if (c == '\'')
        fputs("\\(aq", stdout);
    else
        putchar(c);
}

static void put_text(const char *text)
{
    for (const char *c = text; *c; c++)
        put_character(*c, c == text || c[-1] == '\n');
}

static void put_prose(const char *text)
{
    jt_auto(jt_strings) words = { 0 };
    size_t width = 0;
    jt_strings_split(&words, text, " \n");
    for (size_t i = 0; i < words.count; i++) {
        width += strlen(words.items[i]) + 1;
        put_text(words.items[i]);
        bool last = i + 1 == words.count || width + strlen(words.items[i + 1]) > SOURCE_WIDTH;
        putchar(last ? '\n' : ' ');
        width = last ? 0 : width;
    }
}

static void put_in_font(char font, const char *before, const char *text)
{
    printf("%s\\f%c", before, font);
    put_text(text);
    fputs("\\fR", stdout);
}

static void put_title(const char *name, int section, const char *summary)
{
    const char *fixed = getenv("SOURCE_DATE_EPOCH"); /* for builds that repeat to the byte */
    int64_t when = fixed && jt_parse_count(fixed) >= 0 ? jt_parse_count(fixed) * JT_SECOND : jt_now_ms();
    fputs(".TH ", stdout);
    for (const char *c = name; *c; c++)
        put_character((char)toupper((unsigned char)*c), false);
    printf(" %d %.10s \"jobtally " JT_VERSION "\"\n.nh\n.ad l\n.SH NAME\n", section, jt_time_format(when).text);
    put_text(name);
    fputs(" \\-\n", stdout);
    jt_autofree char *sentence =
        jt_format("%c%.*s", tolower((unsigned char)*summary), (int)strcspn(summary + 1, ".\n"), summary + 1);
    put_prose(sentence);
}

static void put_usage(const struct jt_syntax *syntax)
{
    put_in_font('B', "", syntax->command);
    fputs("\n[\\fIOPTION\\fR...]", stdout);
    if (syntax->arguments)
        put_in_font('I', " ", syntax->arguments);
    putchar('\n');
}

static void put_options(const struct jt_syntax *syntax, bool universal_too)
{
    jt_auto(jt_flags) flags = jt_syntax_flags(syntax);
    for (const struct jt_flag_info *flag = flags.items; flag < flags.items + flags.count; flag++) {
        if (flag->universal && !universal_too)
            continue;
        fputs(".TP\n", stdout);
        if (flag->option.letter)
            printf("\\fB\\-%c\\fR, ", flag->option.letter);
        put_in_font('B', "\\fB\\-\\-\\fR", flag->name);
        if (flag->option.value_name)
            put_in_font('I', " ", flag->option.value_name);
        putchar('\n');
        jt_autofree char *help = jt_flag_help(flag);
        put_prose(help);
    }
}

static void put_examples(const char *examples)
{
    fputs(".EX\n", stdout);
    put_text(examples ? examples : "");
    fputs(".EE\n", stdout);
}

static void put_subcommand(const struct jt_syntax *syntax)
{
    fputs(".SS ", stdout);
    put_text(syntax->command);
    putchar('\n');
    put_usage(syntax);
    fputs(".PP\n", stdout);
    put_prose(syntax->summary);
    put_options(syntax, false);
    fputs(".PP\nFor example:\n", stdout);
    put_examples(syntax->examples);
}

static void put_references(const char *own)
{
    static const char *const pages[][2] = { { "jobtally", "1" },
                                            { "jobtally-collector", "1" },
                                            { "jobtally-ingest", "1" },
                                            { "jobtally-mail", "1" },
                                            { "jobtally.conf", "5" } };
    fputs(".SH SEE ALSO\n", stdout);
    for (size_t i = 0; i < JT_COUNT(pages); i++)
        if (strcmp(pages[i][0], own) != 0) {
            put_in_font('B', "", pages[i][0]);
            printf("(%s),\n", pages[i][1]);
        }
    fputs("and the manual, which is installed in \\fIshare/doc/jobtally\\fR.\n", stdout);
}

static void print_manual(struct jt_syntaxes program)
{
    const struct jt_syntax *own = program.items[0];
    put_title(own->command, 1, own->summary);
    fputs(".SH SYNOPSIS\n", stdout);
    put_usage(own);
    fputs(".SH DESCRIPTION\n", stdout);
    put_prose(own->summary);
    fputs(".SH OPTIONS\n", stdout);
    put_options(own, true);
    if (program.count > 1)
        fputs(".SH COMMANDS\nEach also takes the options above.\n", stdout);
    for (size_t i = 1; i < program.count; i++)
        put_subcommand(program.items[i]);
    printf(".SH EXIT STATUS\n.TP\n%d\nDone.\n.TP\n%d\nFailed, or some input was set aside.\n.TP\n%d\nWrong usage.\n"
           ".TP\n%d\nA check ran, and said no.\n.SH EXAMPLES\n",
           JT_EXIT_DONE, JT_EXIT_FAILED, JT_EXIT_USAGE, JT_EXIT_SAID_NO);
    put_examples(own->examples);
    put_references(own->command);
}

static void put_setting(const struct jt_setting_info *info)
{
    put_in_font('B', ".TP\n", info->key);
    put_in_font('I', " = ", info->value_name);
    putchar('\n');
    put_prose(info->help);
    if (info->default_value) {
        put_in_font('B', ".br\nDefault: ", info->default_value);
        fputs(".\n", stdout);
    }
    struct jt_short_text (*format)(int64_t) = info->kind == JT_SETTING_SIZE ? jt_format_size : jt_format_duration;
    if (info->kind == JT_SETTING_SIZE || info->kind == JT_SETTING_DURATION)
        printf("From %s to %s.\n", format(info->least).text, format(info->most).text);
    else if (info->kind == JT_SETTING_NUMBER)
        printf("From %" PRId64 " to %" PRId64 ".\n", info->least, info->most);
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
    put_references("jobtally.conf");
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

static void print_row(const struct jt_syntax *syntax)
{
    jt_auto(jt_flags) flags = jt_syntax_flags(syntax);
    fputs("\t\t['", stdout);
    for (const char *c = syntax->command; *c; c++)
        putchar(*c == ' ' ? '/' : *c);
    fputs("']='", stdout);
    for (const struct jt_flag_info *flag = flags.items; flag < flags.items + flags.count; flag++) {
        const char *value = flag->option.value_name;
        printf("--%s%s%s ", flag->name, value ? "=" : "", value ? value : "");
        if (flag->option.letter && value)
            printf("-%c=%s ", flag->option.letter, value);
    }
    const char *kind = syntax->arguments && strstr(syntax->arguments, "FILE") ? "FILE" : "";
    printf("%s'\n", syntax->wraps_command ? "COMMAND" : kind);
}

static void print_completion(struct jt_syntaxes program)
{
    const char *name = program.items[0]->command;
    printf("# bash completion for %s, from its --print-completion.\n"
           "_%s() {\n"
           "\tlocal cur prev words cword split command=%s\n"
           "\t_init_completion -s || return\n"
           "\tlocal -A takes=(\n",
           name, name, name);
    for (size_t i = 0; i < program.count; i++)
        print_row(program.items[i]);
    printf("%scomplete -F _%s %s\n", walk, name, name);
}

bool jt_describe_if_asked(int argc, char **argv, struct jt_syntaxes program)
{
    const char *word = argc == 2 ? argv[1] : NULL;
    if (jt_text_equal(word, "--print-manual"))
        print_manual(program);
    else if (argc > 1 && jt_text_equal(argv[1], "--print-settings-manual"))
        print_settings_manual(argv + 2);
    else if (jt_text_equal(word, "--print-completion"))
        print_completion(program);
    else
        return false;
    return true;
}
