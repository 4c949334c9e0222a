#include "lib/http/reply_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/http/gzip.h"

struct jt_reply_file {
    int fd;
    uint64_t size;
    bool is_gzip;
    struct jt_gzip *gzip; /* only while it is written, since it takes 256 KiB */
    GChecksum *md5;
};

static atomic_uint_fast64_t size_of_all;

/* The default is not /tmp, because that is often kept in memory. */
static const char *directory(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/var/tmp";
}

static int cannot_write(struct jt_error *err)
{
    jt_fail(err, ENOSPC, "cannot keep a large reply in %s: %s", directory(), strerror(errno));
    return jt_hint(err, "Set TMPDIR to a directory that the server may write to, and that has room.");
}

struct jt_reply_file *jt_reply_file_new(bool compress, struct jt_error *err)
{
    g_autofree char *path = jt_format("%s/jobtally-reply-XXXXXX", directory());
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0) {
        cannot_write(err);
        return NULL;
    }
    unlink(path);
    struct jt_reply_file *file = jt_alloc(1, sizeof *file);
    file->fd = fd;
    file->is_gzip = compress;
    file->gzip = compress ? jt_gzip_new() : NULL;
    file->md5 = g_checksum_new(G_CHECKSUM_MD5);
    return file;
}

void jt_reply_file_free(struct jt_reply_file *file)
{
    if (!file)
        return;
    size_of_all -= file->size;
    close(file->fd);
    jt_gzip_free(file->gzip);
    g_checksum_free(file->md5);
    free(file);
}

static int append(struct jt_reply_file *file, const char *bytes, size_t size, struct jt_error *err)
{
    file->size += size;
    size_of_all += size;
    return jt_file_write_fd(file->fd, bytes, size) < 0 ? cannot_write(err) : 0;
}

int jt_reply_file_add(struct jt_reply_file *file, const char *bytes, size_t size, bool last, struct jt_error *err)
{
    g_checksum_update(file->md5, (const guchar *)bytes, (gssize)size);
    if (!file->gzip)
        return append(file, bytes, size, err);
    jt_auto(jt_buffer) packed = { 0 };
    jt_gzip_add(file->gzip, bytes, size, last, &packed);
    if (last)
        g_clear_pointer(&file->gzip, jt_gzip_free);
    return append(file, packed.data, packed.size, err);
}

bool jt_reply_file_is_gzip(const struct jt_reply_file *file)
{
    return file->is_gzip;
}

const char *jt_reply_file_md5(const struct jt_reply_file *file)
{
    return g_checksum_get_string(file->md5);
}

uint64_t jt_reply_file_size(const struct jt_reply_file *file)
{
    return file->size;
}

ssize_t jt_reply_file_read(const struct jt_reply_file *file, uint64_t position, char *bytes, size_t room)
{
    return TEMP_FAILURE_RETRY(pread(file->fd, bytes, room, (off_t)position));
}

uint64_t jt_reply_files_size(void)
{
    return size_of_all;
}
