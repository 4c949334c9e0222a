/* describe.h: a program's man page and bash completion, written from the syntax that it declares. */
#pragma once

#include "lib/program/options.h"

/* The program's own syntax comes first, and then those of its subcommands. */
struct jt_syntaxes {
    const struct jt_syntax *const *items;
    size_t count;
};
#define JT_ONE_SYNTAX(syntax) ((struct jt_syntaxes){ (const struct jt_syntax *const[]){ syntax }, 1 })

/* For the build. If the first argument is --print-manual, --print-completion or --print-settings-manual, prints
 * that and returns true. The ids of the findings follow the last, since the collector knows none. */
bool jt_describe_if_asked(int argc, char **argv, struct jt_syntaxes program);
