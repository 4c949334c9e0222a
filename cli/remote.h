/* remote.h: requests to the `jobtally serve` that the setting `server` names. They carry the token in token_file if
 * that is set; over a Unix socket, nothing; and otherwise a MUNGE credential. */
#pragma once

#include "cli/command.h"
#include "reports/questions/question.h"
#include "reports/server/auth/munge.h"

#define JT_ANSWER_SETTINGS \
    (JT_DATABASE_SETTINGS | JT_SETTING_BIT(JT_SET_SERVER) | JT_SETTING_BIT(JT_SET_TOKEN_FILE))

/* --database or --home on the command line overrides a server in the settings. */
bool jt_goes_to_server(const struct jt_invocation *call);

/* The reply's JSON, or NULL. errnum is EINVAL or ENOENT only where the server's own question said so. */
json_t *jt_remote_call(const struct jt_settings *settings, const struct jt_munged_request *request,
                       struct jt_error *err);
/* The same for a question, by its first route. */
json_t *jt_remote_ask(const struct jt_settings *settings, const struct jt_question *question,
                      const json_t *parameters, struct jt_error *err);
