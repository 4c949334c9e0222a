/* listen.h: what a server needs before it starts: a socket, a certificate, and enough descriptors. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/program/settings.h"

enum {
    JT_LISTEN_TLS = 1,
    JT_LISTEN_ANY_PORT = 2, /* take a free port in place of the address's */
    JT_LISTEN_PRIVATE = 4,  /* without TLS, listen on nothing but loopback */
};
/* A socket that listens on the address, which came from that setting; or -1. url is the caller's to free. */
int jt_http_listen(const char *address, enum jt_setting setting, unsigned flags, char **url, struct jt_error *err);

/* Starts as { 0 }. Both stay empty if the settings name no files. */
struct jt_http_tls {
    struct jt_buffer certificate, key;
};
int jt_http_tls_read(struct jt_http_tls *tls, const struct jt_settings *settings, struct jt_error *err);
void jt_http_tls_free(struct jt_http_tls *tls);
/* Raises the limit on open files as far as it goes. Returns how many of the wanted connections then fit. */
unsigned jt_http_allow_connections(unsigned wanted);
