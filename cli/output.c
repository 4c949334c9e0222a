#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"
#include "reports/values.h"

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
                                  strcasecmp(format, "json") == 0, strcasecmp(format, "csv") == 0 };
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

int jt_output_write(const struct jt_output *output, json_t *document, char *(*render)(const json_t *),
                    struct jt_error *err)
{
    if (!document)
        return -1;
    char *text = output->json ? jt_json_print(document) : render(document);
    int fd =
        output->path ? open(output->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666) : dup(output->stream);
    int result = 0;
    if (fd < 0 || jt_file_write_fd(fd, text, strlen(text)) < 0)
        result = jt_fail_errno(err, "cannot write %s", output->path ? output->path : "the output");
    if (fd >= 0 && close(fd) < 0 && result == 0)
        result = jt_fail_errno(err, "cannot write %s", output->path ? output->path : "the output");
    free(text);
    json_decref(document);
    return result;
}
