/* options.h: command lines, declared as data. Flags are never abbreviated, so that a new flag cannot change
 * what an old script means. */
#pragma once

#include "lib/program/settings.h"

struct jt_option {
    const char *name;       /* without the dashes; NULL ends a table */
    const char *value_name; /* NULL for a switch */
    const char *help;
    char letter;
};

struct jt_syntax {
    const char *command;   /* such as "jobtally job" */
    const char *arguments; /* such as "ID" */
    const char *summary, *examples;
    const struct jt_option *options[3]; /* up to three tables */
    uint64_t settings;                  /* JT_SETTING_BITs of the settings that have a flag here */
    const char *own_file;               /* see jt_settings_load */
    size_t least_arguments, most_arguments;
    bool wraps_command; /* the first argument ends the flags */
    /* For --check-config and a reload: what only this program can tell about its settings, which it may complete.
     * It changes nothing and contacts nobody. May be NULL. */
    int (*check)(struct jt_settings *settings, struct jt_error *err);
};

struct jt_flag_info {
    struct jt_option option;
    char name[32];           /* as it is typed */
    enum jt_setting setting; /* JT_SETTING_COUNT for none */
    bool universal;
};
struct jt_flags {
    struct jt_flag_info *items;
    size_t count;
};
/* Every flag of one command: its own, those of its settings, and the universal ones. */
struct jt_flags jt_syntax_flags(const struct jt_syntax *syntax);
void jt_flags_free(struct jt_flags *flags);
char *jt_flag_help(const struct jt_flag_info *flag); /* with its default; the caller frees it */

struct jt_invocation {
    const struct jt_syntax *syntax;
    struct jt_settings settings;
    struct jt_strings arguments;
    struct jt_strings flags; /* name, value, name, value ... */
};

/* Reads the words after the command's own name, and loads the settings. Returns true to go on. Otherwise it
 * has printed help or an error, and *status is the exit status. Free the invocation either way. */
bool jt_invocation_read(struct jt_invocation *call, const struct jt_syntax *syntax, char **words, int *status);
/* Loads the settings as they are now, under the same flags, and checks them. Free them either way. */
int jt_invocation_read_again(const struct jt_invocation *call, struct jt_settings *settings, struct jt_error *err);
/* A flag's value, "" for a switch, or NULL if it was not given. */
const char *jt_flag(const struct jt_invocation *call, const char *name);
void jt_invocation_free(struct jt_invocation *call);
