/* remote.h: requests to the `jobtally serve` that the setting `server` names. They carry the token in token_file if
 * that is set; over a Unix socket, nothing; and otherwise a MUNGE credential. */
#pragma once

#include "lib/program/settings.h"
#include "reports/server/auth/munge.h"

struct jt_remote;

struct jt_remote *jt_remote_open(const struct jt_settings *settings, struct jt_error *err); /* borrows them */
/* The reply's JSON, or NULL. errnum is EINVAL or ENOENT only where the server's own query said so. */
json_t *jt_remote_call(struct jt_remote *remote, const struct jt_munged_request *request, struct jt_error *err);
void jt_remote_close(struct jt_remote *remote); /* accepts NULL */
