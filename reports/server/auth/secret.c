#include "reports/server/auth/secret.h"

#include <glib.h>
#include <sys/random.h>

#include "lib/base/buffer.h"

char *jt_secret_new(struct jt_error *err)
{
    unsigned char bytes[32];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes) {
        jt_fail_errno(err, "cannot get random bytes");
        return NULL;
    }
    struct jt_buffer secret = { 0 };
    jt_buffer_puts(&secret, JT_SECRET_PREFIX);
    for (size_t i = 0; i < sizeof bytes; i++)
        jt_buffer_printf(&secret, "%02x", bytes[i]);
    return jt_buffer_take(&secret);
}

char *jt_secret_hash(const char *secret)
{
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, secret, -1);
}
