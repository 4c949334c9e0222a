/* secret.h: the files that hold keys and tokens, and where these may be sent. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"

enum { JT_KEY_MIN = 32, JT_KEY_MAX = 255, JT_KEYS_MAX = 4 };

/* Collectors send the first. Ingest takes any, so that a key can be changed without a pause. */
struct jt_cluster_keys {
    char text[JT_KEYS_MAX][JT_KEY_MAX + 1];
    size_t count;
};

/* path is the setting cluster_key_file, and may be NULL. No message holds any of the content. */
int jt_cluster_keys_read(const char *path, struct jt_cluster_keys *keys, struct jt_error *err);
/* Takes a time that does not depend on the keys' content. */
bool jt_cluster_keys_match(const struct jt_cluster_keys *keys, const char *offered);

/* Reads a file, unless it has one of the forbidden permission bits or belongs to some other user than root. */
int jt_secret_read(const char *path, mode_t forbidden, struct jt_buffer *out, struct jt_error *err);
/* Whether a host's name or address can only mean this machine. */
bool jt_is_loopback(const char *host);
