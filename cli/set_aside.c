#include "cli/command.h"

const struct jt_command jt_set_aside_list_command = { .name = "set-aside list", .syntax = { .command = "jobtally set-aside list", .summary = "" } };
const struct jt_command jt_set_aside_replay_command = { .name = "set-aside replay", .syntax = { .command = "jobtally set-aside replay", .summary = "" } };
