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

struct jt_invocation;

/* A program, or one of its subcommands. */
struct jt_command {
    const char *name; /* such as "jobtally job" */
    /* As the help shows them, which also says how many there are: "ID", "[ID]", "ID..." or "[ID...]". With
     * "-- COMMAND...", the first of them ends the flags. */
    const char *arguments;
    const char *summary, *examples;
    const struct jt_option *options[3]; /* up to three tables */
    uint64_t settings;                  /* JT_SETTING_BITs of the settings that have a flag here */
    const char *own_file;               /* see jt_settings_load */
    /* For --check-config and a reload: what only this program can tell about its settings, which it may complete.
     * It changes nothing and contacts nobody. May be NULL. */
    int (*check)(struct jt_settings *settings, struct jt_error *err);
    /* For jt_command_run. Returns an exit status, or -1 with err set. */
    int (*run)(const struct jt_invocation *call, struct jt_error *err);
    int own_failure; /* the status for any failure, if not the usual 1 and 2 */
};

bool jt_command_needs_argument(const struct jt_command *command);
bool jt_command_wraps_command(const struct jt_command *command);

struct jt_flag_info {
    struct jt_option option;
    char name[32];           /* as it is typed */
    char help[256];          /* with the default */
    enum jt_setting setting; /* JT_SETTING_COUNT for none */
    bool universal;
};
/* Every flag of one command: its own, those of its settings, and the universal ones. An empty name ends the array,
 * which the caller frees. */
struct jt_flag_info *jt_command_flags(const struct jt_command *command);

struct jt_invocation {
    const struct jt_command *command;
    struct jt_settings settings;
    struct jt_strings arguments;
    struct jt_strings flags; /* name, value, name, value ... */
};

/* Reads the words after the command's own name, and loads the settings. Returns true to go on. Otherwise it
 * has printed help or an error, and *status is the exit status. Free the invocation either way. */
bool jt_invocation_read(struct jt_invocation *call, const struct jt_command *command, char **words, int *status);
/* Loads the settings as they are now, under the same flags, and checks them. Free them either way. */
int jt_invocation_read_again(const struct jt_invocation *call, struct jt_settings *settings, struct jt_error *err);
/* A flag's value, "" for a switch, or NULL if it was not given. */
const char *jt_flag(const struct jt_invocation *call, const char *name);
void jt_invocation_free(struct jt_invocation *call);
/* Reads the words after the command's name, runs it, prints any error, and returns the exit status. */
int jt_command_run(const struct jt_command *command, char **words);
/* For an error that is the command line's fault: prints it, and returns the exit status. */
int jt_wrong_usage(const struct jt_error *err);
