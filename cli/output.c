#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/base/json_writer.h"
#include "lib/base/memory.h"
#include "reports/documents/job_page/report.h"
#include "reports/render/formats.h"

const struct jt_option jt_output_options[] = {
    { "format", "FORMAT", "text or json (default: by the file's ending, else text)" },
    { "output", "FILE", "write to this file", 'o' },
    { 0 },
};

const struct jt_option jt_list_output_options[] = {
    { "format", "FORMAT", "text, json, csv, html or pdf (default: by the file's ending, else text)" },
    { "output", "FILE", "write to this file", 'o' },
    { 0 },
};

const struct jt_option jt_report_output_options[] = {
    { "format", "FORMAT", "text, json, html or pdf (default: by the file's ending, else text)" },
    { "output", "FILE", "write to this file", 'o' },
    { 0 },
};

static int refuse_format(const char *name, unsigned formats, struct jt_error *err)
{
    jt_fail(err, EINVAL, "this command cannot write the format \"%s\"", name);
    if (formats & JT_AS_CSV)
        return jt_hint(err, "Use --format text, json, csv, html or pdf.");
    if (formats & JT_AS_HTML)
        return jt_hint(err, "Use --format text or --format json; or html or pdf, for charts.");
    return jt_hint(err, "Use --format text or --format json.");
}

int jt_output_choose(struct jt_output *output, const struct jt_invocation *call, const char *path_flag,
                     unsigned formats, struct jt_error *err)
{
    const char *path = jt_flag(call, path_flag), *name = jt_flag(call, "format");
    const char *dot = path ? strrchr(path, '.') : NULL;
    enum jt_format ending = dot ? jt_format_named(dot + 1) : 0;
    if (!name)
        name = ending & (JT_REPORT_FORMATS | JT_AS_CSV) ? jt_format_info(ending)->name : "text";
    *output = (struct jt_output){ jt_text_equal(path, "-") ? NULL : path, STDOUT_FILENO, jt_format_named(name) };
    if (!(output->format & formats))
        return refuse_format(name, formats, err);
    if (output->format != JT_AS_PDF || output->path || !isatty(output->stream))
        return 0;
    jt_fail(err, EINVAL, "a PDF cannot be shown on a terminal");
    return jt_hint(err, "Name a file, as in --%s report.pdf.", path_flag);
}

static int cannot_write(const struct jt_output *output, struct jt_error *err)
{
    return jt_fail_errno(err, "cannot write %s", output->path ? output->path : "the output");
}

static int open_output(const struct jt_output *output)
{
    return output->path ? open(output->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666) : dup(output->stream);
}

/* Writes the last bytes, and closes the descriptor, which may be -1 after a failure to open it. */
static int finish_output(const struct jt_output *output, int fd, const char *bytes, size_t size,
                         struct jt_error *err)
{
    if (fd < 0 || jt_file_write_fd(fd, bytes, size) < 0) {
        jt_close(fd);
        return cannot_write(output, err);
    }
    return close(fd) < 0 ? cannot_write(output, err) : 0;
}

int jt_output_put(const struct jt_output *output, const char *bytes, size_t size, struct jt_error *err)
{
    return finish_output(output, open_output(output), bytes, size, err);
}

struct open_output {
    const struct jt_output *output;
    int fd;
};

static int write_piece(void *context, struct jt_buffer *piece, struct jt_error *err)
{
    const struct open_output *to = context;
    if (jt_file_write_fd(to->fd, piece->data, piece->size) < 0)
        return cannot_write(to->output, err);
    piece->size = 0;
    return 0;
}

int jt_output_write_json(const struct jt_output *output, const json_t *document, struct jt_lazy_lists *lazy,
                         struct jt_error *err)
{
    struct open_output to = { output, open_output(output) };
    if (to.fd < 0)
        return cannot_write(output, err);
    jt_auto(jt_buffer) text = { 0 };
    if (jt_json_write(document, (struct jt_json_output){ &text, lazy, .drain = write_piece, .context = &to }, err) <
        0) {
        jt_close(to.fd);
        return -1;
    }
    return finish_output(output, to.fd, text.data, text.size, err);
}

int jt_output_write(const struct jt_output *output, json_t *document, char *(*render)(const json_t *),
                    struct jt_error *err)
{
    json_auto_t *taken = document;
    if (!taken)
        return -1;
    if (output->format == JT_AS_JSON)
        return jt_output_write_json(output, taken, NULL, err);
    g_autofree char *text = render(taken);
    return jt_output_put(output, text, strlen(text), err);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The environment is asked, since our own locale is always UTF-8. */
static bool is_rich(const struct jt_output *output)
{
    const char *locale = variable("LC_ALL");
    if (!locale)
        locale = variable("LC_CTYPE");
    if (!locale)
        locale = variable("LANG");
    return !output->path && isatty(output->stream) && !variable("NO_COLOR") &&
           !jt_text_equal(variable("TERM"), "dumb") && locale &&
           (strcasestr(locale, "UTF-8") || strcasestr(locale, "UTF8"));
}

int jt_output_write_job(const struct jt_output *output, json_t *job, struct jt_samples samples,
                        struct jt_error *err)
{
    if (!job || output->format == JT_AS_JSON)
        return jt_output_write(output, job, NULL, err);
    json_auto_t *taken = job;
    jt_auto(jt_page) page = { 0 };
    jt_auto(jt_buffer) out = { 0 };
    jt_keep_freed_memory();
    if (output->format == JT_AS_TEXT) {
        jt_job_brief(&page, taken, is_rich(output) ? &samples : NULL);
        jt_page_write_text(&page, is_rich(output), &out);
    } else {
        jt_job_page(&page, taken, samples);
        if (jt_page_write(&page, output->format, &out, err) < 0)
            return -1;
    }
    return jt_output_put(output, out.data, out.size, err);
}
