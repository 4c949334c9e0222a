/* describe.h: a program's man page and bash completion, written from its struct jt_command. */
#pragma once

#include "lib/program/options.h"

/* For the build. If the first argument is --print-manual, --print-completion or --print-settings-manual, prints
 * that and returns true. The ids of the findings follow the last, since the collector knows none. */
bool jt_describe_if_asked(int argc, char **argv, const struct jt_command *own, const struct jt_command *subcommands,
                          size_t count);
