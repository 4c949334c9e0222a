#include "cli/command.h"

const struct jt_command jt_doctor_command = { .name = "doctor", .syntax = { .command = "jobtally doctor", .summary = "" } };
