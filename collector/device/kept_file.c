#include "collector/device/kept_file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/number.h"
#include "lib/base/units.h"

#define TEXT_LIMIT (64 * JT_MIB)

struct jt_kept_file jt_kept_file(char *owned_path)
{
    return (struct jt_kept_file){ .path = owned_path, .fd = -1 };
}

void jt_kept_file_free(struct jt_kept_file *file)
{
    jt_close(file->fd);
    free(file->path);
    *file = jt_kept_file(NULL);
}

static bool is_open(struct jt_kept_file *file)
{
    errno = ENOENT;
    if (file->fd < 0 && file->path)
        file->fd = open(file->path, O_RDONLY | O_CLOEXEC);
    return file->fd >= 0;
}

static int give_up(struct jt_kept_file *file)
{
    jt_close(file->fd);
    return file->fd = -1;
}

ssize_t jt_kept_file_peek(struct jt_kept_file *file, void *bytes, size_t size)
{
    ssize_t length = is_open(file) ? pread(file->fd, bytes, size, 0) : -1;
    return length < 0 ? give_up(file) : length;
}

int64_t jt_kept_file_number(struct jt_kept_file *file)
{
    char text[32] = "";
    if (jt_kept_file_peek(file, text, sizeof text - 1) < 0)
        return JT_UNKNOWN;
    int64_t number = jt_line_number(text, 0);
    errno = EBADMSG;
    return number;
}

int jt_kept_file_text(struct jt_kept_file *file, struct jt_buffer *out)
{
    bool done =
        is_open(file) && lseek(file->fd, 0, SEEK_SET) == 0 && jt_file_read_fd(file->fd, TEXT_LIMIT, out) == 0;
    return done ? 0 : give_up(file);
}

int64_t jt_line_number(const char *line, int place)
{
    line += strspn(line, " \t");
    for (int i = 0; i < place; i++) {
        line += strcspn(line, " \t\n");
        line += strspn(line, " \t");
    }
    char *end;
    unsigned long long number = strtoull(line, &end, 10);
    bool whole = isdigit((unsigned char)*line) && (!*end || isspace((unsigned char)*end));
    return whole && number <= INT64_MAX ? (int64_t)number : JT_UNKNOWN;
}
