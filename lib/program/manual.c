/* The man pages, in man(7). */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/base/version.h"
#include "lib/program/describe.h"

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
    struct jt_strings words = { 0 };
    size_t width = 0;
    jt_strings_split(&words, text, " \n");
    for (size_t i = 0; i < words.count; i++) {
        width += strlen(words.items[i]) + 1;
        put_text(words.items[i]);
        bool last = i + 1 == words.count || width + strlen(words.items[i + 1]) > SOURCE_WIDTH;
        putchar(last ? '\n' : ' ');
        width = last ? 0 : width;
    }
    jt_strings_free(&words);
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
    char *sentence =
        jt_format("%c%.*s", tolower((unsigned char)*summary), (int)strcspn(summary + 1, ".\n"), summary + 1);
    put_prose(sentence);
    free(sentence);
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
    struct jt_flags flags = jt_syntax_flags(syntax);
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
        char *help = jt_flag_help(flag);
        put_prose(help);
        free(help);
    }
    free(flags.items);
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

void jt_print_manual(struct jt_syntaxes program)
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

void jt_print_settings_manual(char *const *finding_ids)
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
