/* trial.h: whether a server could start, asked beside one that may be running. */
#pragma once

#include "lib/http/server.h"

/* Starts and stops one that answers nothing, on a free port of the setting's host, if that is set. */
int jt_http_try(const struct jt_settings *settings, enum jt_setting setting, bool with_tls, bool private_only,
                struct jt_error *err);
