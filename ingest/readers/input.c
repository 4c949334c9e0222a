#include "ingest/readers/input.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"

enum { GZIP_RATIO_MAX = 500, GZIP_FREE_BYTES = 64 << 20 };

struct jt_input {
    char *name, *head, *line;
    gzFile file; /* zlib passes what is not gzip through */
    int64_t size, line_number, left;
    bool utf16, started;
    iconv_t converter;
    char raw[JT_INPUT_HEAD / 2];
    size_t raw_left; /* of a UTF-16 character that the last block cut */
    char text[JT_INPUT_HEAD + 1];
    size_t at, end;
};

static int convert(struct jt_input *input, size_t size, struct jt_error *err)
{
    char *in = input->raw, *out = input->text;
    size_t room = JT_INPUT_HEAD;
    input->raw_left += size;
    if (iconv(input->converter, &in, &input->raw_left, &out, &room) == (size_t)-1 && errno != EINVAL)
        return jt_fail(err, EINVAL, "%s: damaged UTF-16 text after line %" PRId64, input->name, input->line_number);
    memmove(input->raw, in, input->raw_left);
    input->end = (size_t)(out - input->text);
    return 0;
}

/* Memory is bounded in any case; this saves the time. How much has come through a pipe is not known. */
static bool is_bomb(struct jt_input *input)
{
    int64_t unpacked = gzdirect(input->file) ? 0 : gztell(input->file);
    int64_t packed = unpacked > GZIP_FREE_BYTES ? gzoffset(input->file) : 0;
    return packed > 0 && unpacked / packed > GZIP_RATIO_MAX;
}

/* Returns 1, or 0 at the end. */
static int refill(struct jt_input *input, struct jt_error *err)
{
    int64_t room =
        jt_min((int64_t)(sizeof input->raw - input->raw_left), gzdirect(input->file) ? input->left : INT64_MAX);
    int code, got = gzread(input->file, input->raw + input->raw_left, (unsigned)room);
    input->left -= got;
    const char *reason = gzerror(input->file, &code);
    input->at = input->end = 0;
    if (got < 0 || (got == 0 && code != Z_OK)) {
        const char *colon = strstr(reason, ": "); /* after zlib's own name for the descriptor */
        return jt_fail(err, code == Z_ERRNO ? EIO : EINVAL, "cannot read %s beyond line %" PRId64 ": %s",
                       input->name, input->line_number - 1, colon ? colon + 2 : reason);
    }
    if (is_bomb(input)) {
        jt_fail(err, EINVAL, "%s unpacks to more than the limit of %d times its size", input->name, GZIP_RATIO_MAX);
        return jt_hint(err, "No scheduler's records do. If these are such, unpack the file first.");
    }
    if (!input->started && got >= 2 &&
        (memcmp(input->raw, "\xff\xfe", 2) == 0 || memcmp(input->raw, "\xfe\xff", 2) == 0)) {
        input->converter = iconv_open("UTF-8", "UTF-16");
        if (!(input->utf16 = (intptr_t)input->converter != -1))
            return jt_fail_errno(err, "cannot read the UTF-16 of %s", input->name);
    }
    input->started = true;
    if (!input->utf16)
        memcpy(input->text, input->raw, input->end = (size_t)got);
    else if (convert(input, (size_t)got, err) < 0)
        return -1;
    /* A crash leaves NUL bytes in a log, and some Kafka messages end in one. No record holds any. */
    size_t kept = 0;
    for (size_t i = 0; i < input->end; i++)
        if (input->text[i])
            input->text[kept++] = input->text[i];
    input->text[input->end = kept] = '\0';
    return got > 0;
}

/* Returns 1 once there is a byte to take, or 0 at the end. */
static int fill(struct jt_input *input, struct jt_error *err)
{
    int more = 1;
    while (more > 0 && input->at == input->end)
        more = refill(input, err);
    return more;
}

struct jt_input *jt_input_open(const char *path, struct jt_error *err)
{
    bool standard = strcmp(path, "-") == 0;
    return jt_input_open_part(standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC),
                              standard ? "standard input" : path, 0, INT64_MAX, 1, err);
}

struct jt_input *jt_input_open_bytes(const char *name, const void *bytes, size_t size, struct jt_error *err)
{
    int fd = memfd_create("records", MFD_CLOEXEC);
    if (fd >= 0 && (jt_file_write_fd(fd, bytes, size) < 0 || lseek(fd, 0, SEEK_SET) < 0)) {
        jt_close(fd);
        fd = -1;
    }
    return jt_input_open_part(fd, name, 0, INT64_MAX, 1, err);
}

struct jt_input *jt_input_open_part(int fd, const char *name, int64_t from, int64_t to, int64_t line,
                                    struct jt_error *err)
{
    int errnum = errno;
    struct jt_input *input = jt_alloc(1, sizeof *input);
    struct stat status;
    input->name = jt_text_utf8(name);
    input->line_number = line;
    input->left = to - from;
    errno = errnum;
    if (fd < 0 || fstat(fd, &status) < 0 || (from && lseek(fd, from, SEEK_SET) < 0) ||
        !(input->file = gzdopen(fd, "r"))) {
        jt_fail_errno(err, "cannot read %s", name);
        jt_close(fd);
    } else if (fill(input, err) >= 0) {
        input->size = S_ISREG(status.st_mode) ? status.st_size : 0;
        input->at = jt_text_after(input->text, "\xef\xbb\xbf") ? 3 : 0;
        input->head = jt_text_utf8(input->text + input->at);
        for (char *at = input->head;
             (at = strchr(at, '\r'));) /* CRLF then gives an empty line, which does no harm */
            *at = '\n';
        return input;
    }
    jt_input_close(input);
    return NULL;
}

void jt_input_close(struct jt_input *input)
{
    if (!input)
        return;
    if (input->file)
        gzclose(input->file);
    if (input->utf16)
        iconv_close(input->converter);
    free(input->name);
    free(input->head);
    free(input->line);
    free(input);
}

const char *jt_input_name(const struct jt_input *input)
{
    return input->name;
}

const char *jt_input_head(const struct jt_input *input)
{
    return input->head;
}

double jt_input_progress(const struct jt_input *input)
{
    return input->size ? (double)gzoffset(input->file) / (double)input->size : -1;
}

int64_t jt_input_line_number(const struct jt_input *input)
{
    return input->line_number;
}

int jt_input_byte(struct jt_input *input, struct jt_error *err)
{
    int more = fill(input, err);
    if (more <= 0)
        return more - 1;
    input->line_number += input->text[input->at] == '\n';
    return (unsigned char)input->text[input->at++];
}

int jt_input_line(struct jt_input *input, struct jt_line *line, struct jt_error *err)
{
    struct jt_buffer bytes = { 0 };
    int more = 0;
    *line = (struct jt_line){ .number = input->line_number, .unterminated = true };
    while (line->unterminated && (more = fill(input, err)) > 0) {
        size_t length = strcspn(input->text + input->at, "\r\n");
        jt_buffer_add(&bytes, input->text + input->at, length);
        input->at += length;
        if (bytes.size > JT_LINE_MAX) {
            more = jt_fail(err, EINVAL, "%s:%" PRId64 ": the line is longer than the limit of %zu MiB", input->name,
                           line->number, JT_LINE_MAX >> 20);
            break;
        }
        if (input->at == input->end)
            continue;
        line->unterminated = false;
        input->line_number++;
        if (input->text[input->at++] == '\r' && (more = fill(input, err)) > 0)
            input->at += input->text[input->at] == '\n';
    }
    free(input->line);
    line->text = input->line = more >= 0 && bytes.data ? jt_text_utf8(bytes.data) : NULL;
    jt_buffer_free(&bytes);
    return more < 0 ? -1 : line->text != NULL;
}
