/* describe.h: a program's man page and bash completion, written from the syntax that it declares. */
#pragma once

#include "lib/program/options.h"

/* For the build. If the first argument is --print-manual, --print-completion or --print-settings-manual, prints
 * that and returns true. The ids of the findings follow the last, since the collector knows none.
 * `program` has its own syntax, then those of its subcommands, then NULL. */
bool jt_describe_if_asked(int argc, char **argv, const struct jt_syntax *const program[]);
