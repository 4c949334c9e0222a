#include "cli/command.h"

const struct jt_command jt_pseudonymise_command = { .name = "pseudonymise", .syntax = { .command = "jobtally pseudonymise", .summary = "" } };
