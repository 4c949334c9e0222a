/* describe.h: a program's man page and bash completion, written from the syntax that it declares. */
#pragma once

#include "lib/program/options.h"

/* The program's own syntax comes first, and then those of its subcommands. */
struct jt_syntaxes {
    const struct jt_syntax *const *items;
    size_t count;
};
#define JT_ONE_SYNTAX(syntax) ((struct jt_syntaxes){ (const struct jt_syntax *const[]){ syntax }, 1 })

/* For the build. If the only argument is --print-manual, --print-settings-manual or --print-completion, prints that
 * and returns true. */
bool jt_describe_if_asked(int argc, char **argv, struct jt_syntaxes program);

void jt_print_manual(struct jt_syntaxes program);
/* jobtally.conf(5). The build passes the ids after --print-settings-manual, since the collector knows no findings.
 */
void jt_print_settings_manual(char *const *finding_ids);
void jt_print_completion(struct jt_syntaxes program);
