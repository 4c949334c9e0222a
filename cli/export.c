/* jobtally export. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/ask.h"
#include "cli/own_file.h"
#include "cli/own_runs.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "reports/questions/export/export.h"

static const struct jt_option options[] = {
    { "format", "FORMAT", "jsonl (the default), xdmod or js1" },
    { "output", "FILE", "write to this file, which only you can read if it is new", 'o' },
    { 0 },
};

/* It is opened only at the first line, so that a mistyped filter does not cost the last export. */
struct destination {
    const char *path; /* NULL for standard output */
    FILE *file;
};

static int cannot_write(const struct destination *to, struct jt_error *err)
{
    return jt_fail_errno(err, "cannot write %s", to->path ? to->path : "the output");
}

static int write_bytes(void *context, const char *bytes, size_t size, struct jt_error *err)
{
    struct destination *to = context;
    if (!to->file) {
        int fd = to->path ? open(to->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : dup(STDOUT_FILENO);
        to->file = fd < 0 ? NULL : fdopen(fd, "w");
        if (!to->file) {
            jt_close(fd);
            return cannot_write(to, err);
        }
    }
    return fwrite(bytes, 1, size, to->file) == size ? 0 : cannot_write(to, err);
}

static int from_database(const struct jt_invocation *call, enum jt_format format, const json_t *filters,
                         const struct jt_sink *sink, struct jt_error *err)
{
    const struct destination *to = sink->context;
    jt_own_files_rescue(&call->settings, NULL);
    g_autoptr(jt_db) db = jt_db_open_with_own_runs(&call->settings, err);
    if (!db)
        return -1;
    int64_t left_out = jt_export(format, db, &(struct jt_viewer){ 0 }, filters, sink, err);
    if (left_out < 0)
        return err->errnum == EINVAL && !to->file ? jt_wrong_usage(err) : -1;
    if (left_out)
        jt_log("left out for want of a numeric id or a count of CPUs: %" PRId64 " of the runs", left_out);
    return JT_EXIT_DONE;
}

static int run(const struct jt_invocation *call, struct jt_error *err)
{
    const char *name = jt_flag(call, "format"), *path = jt_flag(call, "output");
    enum jt_format format = name ? jt_format_named(name) : JT_AS_JSONL;
    if (!(format & JT_EXPORT_FORMATS)) {
        jt_fail(err, EINVAL, "there is no export format \"%.40s\"", name);
        jt_hint(err, "Use jsonl, xdmod or js1.");
        return jt_wrong_usage(err);
    }
    struct destination to = { .path = jt_text_equal(path, "-") ? NULL : path };
    struct jt_sink sink = { write_bytes, &to };
    json_auto_t *filters = jt_parameters_of(call, jt_filter_options);
    int status;
    if (!call->arguments.count) {
        status = from_database(call, format, filters, &sink, err);
    } else if (json_object_size(filters) || format != JT_AS_JSONL) {
        jt_fail(err, EINVAL, "spool files are printed whole, and only as jsonl");
        status = jt_wrong_usage(err);
    } else {
        status = jt_export_spool_files(&call->arguments, &sink, err);
    }
    if (status == JT_EXIT_DONE)
        status = write_bytes(&to, "", 0, err); /* no runs make an empty file */
    if (to.file && fclose(to.file) != 0 && status == JT_EXIT_DONE)
        status = cannot_write(&to, err);
    return status;
}

const struct jt_command jt_export_command = {
    .name = "jobtally export",
    .arguments = "[SPOOL_FILE...]",
    .summary = "Write jobs for XDMoD or Jobstats' readers, or everything for \"jobtally import\".\n"
               "A period holds the runs that ended in it. Given spool files, it prints their records instead.",
    .examples = "  jobtally export | gzip > jobtally.jsonl.gz\n"
                "  jobtally export --format xdmod --cluster viper --period last-month -o viper.log\n",
    .options = { options, jt_filter_options },
    .settings = JT_DATABASE_SETTINGS,
    .run = run,
};
