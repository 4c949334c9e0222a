/* command.h: a subcommand of jobtally is one struct, and one row in main.c; or else a question, see ask.h. */
#pragma once

#include <jansson.h>

#include "lib/program/options.h"

extern const struct jt_command jt_run_command, jt_import_command, jt_imports_undo_command, jt_export_command,
    jt_audit_command, jt_doctor_command, jt_set_aside_list_command, jt_set_aside_replay_command,
    jt_pseudonymise_command, jt_init_command, jt_rates_load_command, jt_serve_command, jt_login_command,
    jt_token_create_command, jt_token_revoke_command, jt_local_status_command, jt_local_stop_command,
    jt_allocation_grant_command, jt_allocation_revoke_command, jt_allocation_refund_command,
    jt_allocation_correct_command, jt_allocation_account_command, jt_allocation_import_command;

#define JT_DATABASE_SETTINGS (JT_SETTING_BIT(JT_SET_DATABASE) | JT_SETTING_BIT(JT_SET_HOME))

/* One word, or two. */
static inline const char *jt_subcommand_name(const struct jt_command *command)
{
    return jt_text_after(command->name, "jobtally ");
}
