/* parts.h: what the files of the server give each other. */
#pragma once

#include <microhttpd.h>

#include "lib/http/server.h"

/* A listening socket, or -1. url is the caller's to free. */
int jt_http_listen(const char *address, const struct jt_http_options *options, char **url, struct jt_error *err);
/* Queues the reply, and frees it. */
enum MHD_Result jt_http_queue(const struct jt_http_request *request, struct jt_http_reply *reply);
