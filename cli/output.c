#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "reports/documents/job_page/report.h"
#include "reports/render/values.h"
#include "reports/render/writers.h"

const struct jt_option jt_output_options[] = {
    { "format", "FORMAT", "text or json (default: by the file's ending, else text)" },
    { "output", "FILE", "write to this file", 'o' },
    { 0 },
};

const struct jt_option jt_list_output_options[] = {
    { "format", "FORMAT", "text, json or csv (default: by the file's ending, else text)" },
    { "output", "FILE", "write to this file", 'o' },
    { 0 },
};

const struct jt_option jt_report_output_options[] = {
    { "format", "FORMAT", "text, json, html or pdf (default: by the file's ending, else text)" },
    { "output", "FILE", "write to this file", 'o' },
    { 0 },
};

static const char *format_by_ending(const char *path)
{
    /* Text in a file of one of these names would be a lie, so those that are not made are refused. */
    static const char *const endings[] = { "json", "csv", "html", "pdf" };
    const char *dot = path ? strrchr(path, '.') : NULL;
    for (size_t i = 0; dot && i < JT_COUNT(endings); i++)
        if (strcasecmp(dot + 1, endings[i]) == 0)
            return endings[i];
    return "text";
}

int jt_output_choose(struct jt_output *output, const struct jt_invocation *call, const char *path_flag,
                     struct jt_error *err)
{
    const char *path = jt_flag(call, path_flag), *format = jt_flag(call, "format");
    if (!format)
        format = format_by_ending(path);
    *output = (struct jt_output){ jt_text_equal(path, "-") ? NULL : path, STDOUT_FILENO,
                                  strcasecmp(format, "json") == 0,        strcasecmp(format, "csv") == 0,
                                  strcasecmp(format, "html") == 0,        strcasecmp(format, "pdf") == 0 };
    if (output->json || strcasecmp(format, "text") == 0)
        return 0;
    jt_fail(err, EINVAL, "this command cannot write the format \"%s\"", format);
    return jt_hint(err, "Use --format text or --format json.");
}

int jt_output_choose_for_list(struct jt_output *output, const struct jt_invocation *call, struct jt_error *err)
{
    if (jt_output_choose(output, call, "output", err) == 0 || output->csv)
        return 0;
    return jt_hint(err, "Use --format text, json or csv.");
}

int jt_output_choose_for_report(struct jt_output *output, const struct jt_invocation *call, const char *path_flag,
                                struct jt_error *err)
{
    if (jt_output_choose(output, call, path_flag, err) < 0 && !output->html && !output->pdf)
        return jt_hint(err, "Use --format text or --format json; or html or pdf, for charts.");
    if (!output->pdf || output->path || !isatty(output->stream))
        return 0;
    jt_fail(err, EINVAL, "a PDF cannot be shown on a terminal");
    return jt_hint(err, "Name a file, as in --%s report.pdf.", path_flag);
}

static int put(const struct jt_output *output, const char *bytes, size_t size, struct jt_error *err)
{
    int fd =
        output->path ? open(output->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666) : dup(output->stream);
    int result = 0;
    if (fd < 0 || jt_file_write_fd(fd, bytes, size) < 0)
        result = jt_fail_errno(err, "cannot write %s", output->path ? output->path : "the output");
    if (fd >= 0 && close(fd) < 0 && result == 0)
        result = jt_fail_errno(err, "cannot write %s", output->path ? output->path : "the output");
    return result;
}

int jt_output_write(const struct jt_output *output, json_t *document, char *(*render)(const json_t *),
                    struct jt_error *err)
{
    if (!document)
        return -1;
    char *text = output->json ? jt_json_print(document) : render(document);
    int result = put(output, text, strlen(text), err);
    free(text);
    json_decref(document);
    return result;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The environment is asked, since our own locale is always UTF-8. */
static bool is_rich(const struct jt_output *output)
{
    const char *locale = variable("LC_ALL")     ? variable("LC_ALL")
                         : variable("LC_CTYPE") ? variable("LC_CTYPE")
                                                : variable("LANG");
    return !output->path && isatty(output->stream) && !variable("NO_COLOR") &&
           !jt_text_equal(variable("TERM"), "dumb") && locale &&
           (strcasestr(locale, "UTF-8") || strcasestr(locale, "UTF8"));
}

int jt_output_write_page(const struct jt_output *output, const struct jt_page *page, struct jt_error *err)
{
    struct jt_buffer out = { 0 };
    int result = 0;
    if (output->pdf)
        result = jt_page_write_pdf(page, &out, err);
    else if (output->html)
        jt_page_write_html(page, &out);
    else
        jt_page_write_text(page, is_rich(output), &out);
    if (result == 0)
        result = put(output, out.data, out.size, err);
    jt_buffer_free(&out);
    return result;
}

int jt_output_write_job(const struct jt_output *output, json_t *job, struct jt_samples samples,
                        struct jt_error *err)
{
    if (!job || output->json)
        return jt_output_write(output, job, NULL, err);
    struct jt_page page = { 0 };
    jt_keep_freed_memory();
    if (output->html || output->pdf)
        jt_job_page(&page, job, samples);
    else
        jt_job_brief(&page, job, is_rich(output) ? &samples : NULL);
    int result = jt_output_write_page(output, &page, err);
    jt_page_free(&page);
    json_decref(job);
    return result;
}
