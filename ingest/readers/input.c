#include "ingest/readers/input.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"

enum { BLOCK = 128 << 10, GZIP_RATIO_MAX = 500, GZIP_FREE_BYTES = 64 << 20 };

struct jt_input {
    char *name, *head;
    const char *encoding;
    gzFile file; /* zlib passes what is not gzip through */
    struct jt_decoder *decoder;
    int64_t size, line_number, left;
    char raw[BLOCK];
    size_t undecoded; /* bytes at the start of raw: a character that the last block cut */
    struct jt_buffer text, line;
    size_t at; /* in text */
};

/* Memory is bounded in any case, so this only saves time. zlib cannot tell how much has come through a pipe. */
static bool is_bomb(struct jt_input *input)
{
    int64_t unpacked = gzdirect(input->file) ? 0 : gztell(input->file);
    int64_t packed = unpacked > GZIP_FREE_BYTES ? gzoffset(input->file) : 0;
    return packed > 0 && unpacked / packed > GZIP_RATIO_MAX;
}

/* A crash leaves NUL bytes in a log, and some Kafka messages end in one. No record holds any. Returns how many runs
 * of them the start of the text had. */
static int remove_nul_bytes(struct jt_buffer *text)
{
    int runs = 0;
    size_t kept = strlen(text->data);
    for (size_t i = kept; i < text->size; i++) {
        runs += i < 256 && !text->data[i] && text->data[i + 1];
        if (text->data[i])
            text->data[kept++] = text->data[i];
    }
    text->size = kept;
    text->data[kept] = '\0';
    return runs;
}

/* Returns 1, or 0 at the end. */
static int read_block(struct jt_input *input, struct jt_error *err)
{
    enum { NUL_RUNS_MAX = 12 };
    int64_t room = jt_min(BLOCK - (int64_t)input->undecoded, gzdirect(input->file) ? input->left : INT64_MAX);
    int code, got = gzread(input->file, input->raw + input->undecoded, (unsigned)room);
    const char *reason = gzerror(input->file, &code);
    if (got < 0 || (got == 0 && code != Z_OK)) {
        const char *colon = strstr(reason, ": "); /* after zlib's own name for the descriptor */
        return jt_fail(err, code == Z_ERRNO ? EIO : EINVAL, "cannot read %s beyond line %" PRId64 ": %s",
                       input->name, input->line_number - 1, colon ? colon + 2 : reason);
    }
    if (is_bomb(input)) {
        jt_fail(err, EINVAL, "%s unpacks to more than the limit of %d times its size", input->name, GZIP_RATIO_MAX);
        return jt_hint(err, "No scheduler's records do. If these are such, unpack the file first.");
    }
    input->left -= got;
    size_t size = input->undecoded + (size_t)got;
    input->at = input->text.size = 0;
    input->undecoded = jt_decoder_add(input->decoder, got ? input->raw : NULL, got ? size : 0, &input->text);
    memmove(input->raw, input->raw + size - input->undecoded, input->undecoded);
    /* Without its NUL bytes, UTF-16 would pass for text, with every letter beyond ASCII garbled. */
    if (remove_nul_bytes(&input->text) > NUL_RUNS_MAX && !input->head) {
        jt_fail(err, EINVAL, "%s is not a text file in %s", input->name,
                input->encoding ? input->encoding : "UTF-8");
        return jt_hint(err, JT_ENCODING_HINT);
    }
    return got > 0 || input->text.size;
}

/* Returns 1 once there is a byte to take, or 0 at the end. */
static int fill(struct jt_input *input, struct jt_error *err)
{
    int more = 1;
    while (more > 0 && input->at == input->text.size)
        more = read_block(input, err);
    return more;
}

struct jt_input *jt_input_open_part(int fd, const char *name, const char *encoding, struct jt_input_part part,
                                    struct jt_error *err)
{
    struct stat status;
    bool ready = fd >= 0 && fstat(fd, &status) == 0 && (!part.from || lseek(fd, part.from, SEEK_SET) >= 0);
    gzFile file = ready ? gzdopen(fd, "r") : NULL;
    if (!file) {
        jt_fail_errno(err, "cannot read %s", name);
        jt_close(fd);
        return NULL;
    }
    g_autoptr(jt_input) input = jt_alloc(1, sizeof *input);
    input->name = jt_text_utf8(name);
    input->encoding = encoding;
    input->file = file;
    input->decoder = jt_decoder_new(encoding);
    input->size = S_ISREG(status.st_mode) ? status.st_size : 0;
    input->line_number = part.line;
    input->left = part.to - part.from;
    if (fill(input, err) < 0)
        return NULL;
    input->at = jt_text_after(input->text.data, JT_BYTE_ORDER_MARK) ? strlen(JT_BYTE_ORDER_MARK) : 0;
    input->head = g_strdelimit(jt_text_utf8(input->text.data + input->at), "\r", '\n');
    return g_steal_pointer(&input);
}

static const struct jt_input_part whole = { 0, INT64_MAX, 1 };

struct jt_input *jt_input_open(const char *path, const char *encoding, struct jt_error *err)
{
    if (strcmp(path, "-") == 0)
        return jt_input_open_part(dup(STDIN_FILENO), "standard input", encoding, whole, err);
    return jt_input_open_part(open(path, O_RDONLY | O_CLOEXEC), path, encoding, whole, err);
}

struct jt_input *jt_input_open_bytes(const char *name, const void *bytes, size_t size, struct jt_error *err)
{
    int fd = memfd_create("records", MFD_CLOEXEC);
    if (fd >= 0 && (jt_file_write_fd(fd, bytes, size) < 0 || lseek(fd, 0, SEEK_SET) < 0)) {
        jt_close(fd);
        fd = -1;
    }
    return jt_input_open_part(fd, name, NULL, whole, err);
}

void jt_input_close(struct jt_input *input)
{
    if (!input)
        return;
    gzclose(input->file);
    jt_decoder_free(input->decoder);
    jt_buffer_free(&input->text);
    jt_buffer_free(&input->line);
    free(input->name);
    free(input->head);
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
    char byte = input->text.data[input->at++];
    input->line_number += byte == '\n';
    return (unsigned char)byte;
}

/* The next byte must begin a line's ending. */
static int pass_ending(struct jt_input *input, struct jt_error *err)
{
    input->line_number++;
    if (input->text.data[input->at++] != '\r')
        return 0;
    if (fill(input, err) < 0)
        return -1;
    input->at += input->text.data[input->at] == '\n';
    return 0;
}

int jt_input_line(struct jt_input *input, struct jt_line *line, struct jt_error *err)
{
    *line = (struct jt_line){ .number = input->line_number };
    input->line.size = 0;
    do {
        int more = fill(input, err);
        line->unterminated = more == 0;
        if (more <= 0)
            return more < 0 ? -1 : line->text != NULL;
        size_t length = strcspn(input->text.data + input->at, "\r\n");
        jt_buffer_add(&input->line, input->text.data + input->at, length);
        line->text = input->line.data;
        input->at += length;
        line->too_long = input->line.size > JT_LINE_MAX;
        if (line->too_long)
            return jt_fail(err, EINVAL, "%s:%" PRId64 ": the line is longer than the limit of %zu MiB", input->name,
                           line->number, JT_LINE_MAX >> 20);
    } while (input->at == input->text.size);
    return pass_ending(input, err) < 0 ? -1 : 1;
}

int jt_input_skip_line(struct jt_input *input, struct jt_error *err)
{
    do {
        int more = fill(input, err);
        if (more <= 0)
            return more;
        input->at += strcspn(input->text.data + input->at, "\r\n");
    } while (input->at == input->text.size);
    return pass_ending(input, err);
}

int jt_input_each_line(struct jt_input *input, jt_line_handler *take, void *context, struct jt_error *err)
{
    for (;;) {
        struct jt_line line;
        int more = jt_input_line(input, &line, err);
        if (more <= 0)
            return more;
        if (take(context, &line, err) < 0)
            return -1;
    }
}
