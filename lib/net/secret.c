#include "lib/net/secret.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/cleanup.h"
#include "lib/base/file.h"

#define MAKE_ONE "Make one with: (umask 077; openssl rand -hex 32 >FILE)"
enum { SECRET_MAX = 65536 };

int jt_secret_read(const char *path, mode_t forbidden, struct jt_buffer *out, struct jt_error *err)
{
    struct stat status;
    int result = 0;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0 || jt_file_read_fd(fd, SECRET_MAX, out) < 0) {
        result = jt_fail_errno(err, "cannot read %s", path);
    } else if (status.st_mode & forbidden) {
        jt_fail(err, EPERM, "%s holds a secret, but is open to others (mode %03o)", path, status.st_mode & 0777);
        result = jt_hint(err, "Run: chmod 600 %s. If others may have read it, replace the secret.", path);
    } else if (status.st_uid && status.st_uid != geteuid()) {
        jt_fail(err, EPERM, "%s holds a secret, but belongs to another user (uid %u)", path, status.st_uid);
        result = jt_hint(err, "Give it to root, or to the user that this program runs as.");
    }
    jt_close(fd);
    return result;
}

static bool is_key(const char *text)
{
    size_t length = 0;
    while (text[length] > ' ' && text[length] <= '~')
        length++;
    return !text[length] && length >= JT_KEY_MIN && length <= JT_KEY_MAX;
}

int jt_cluster_keys_read(const char *path, struct jt_cluster_keys *keys, struct jt_error *err)
{
    *keys = (struct jt_cluster_keys){ 0 };
    if (!path) {
        jt_fail(err, EINVAL, "records are posted with a key, but cluster_key_file is not set");
        return jt_hint(err, MAKE_ONE);
    }
    jt_auto(jt_buffer) content = { 0 };
    jt_auto(jt_strings) lines = { 0 };
    if (jt_secret_read(path, S_IRWXG | S_IRWXO, &content, err) < 0)
        return -1;
    jt_strings_split(&lines, content.data, "\r\n");
    while (keys->count < lines.count && keys->count < JT_KEYS_MAX && is_key(lines.items[keys->count])) {
        snprintf(keys->text[keys->count], sizeof *keys->text, "%s", lines.items[keys->count]);
        keys->count++;
    }
    if (keys->count && keys->count == lines.count)
        return 0;
    jt_fail(err, EINVAL, "%s must hold 1 to %d keys, one a line, each of %d to %d visible ASCII characters", path,
            JT_KEYS_MAX, JT_KEY_MIN, JT_KEY_MAX);
    return jt_hint(err, MAKE_ONE);
}

bool jt_cluster_keys_match(const struct jt_cluster_keys *keys, const char *offered)
{
    char padded[JT_KEY_MAX + 1] = { 0 }; /* one that is too long fills the last byte, which no key does */
    memcpy(padded, offered, strnlen(offered, sizeof padded));
    bool found = false;
    for (size_t k = 0; k < keys->count; k++) {
        volatile unsigned char difference = 0;
        for (size_t i = 0; i < sizeof padded; i++)
            difference |= (unsigned char)(padded[i] ^ keys->text[k][i]);
        found |= !difference;
    }
    return found;
}

bool jt_is_loopback(const char *host)
{
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return jt_text_equal(host, "localhost") || jt_text_equal(host, "::1") || jt_text_equal(host, "[::1]");
}
