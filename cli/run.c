/* Whatever goes wrong with keeping the run, the command runs and its status is passed on. */
#include "cli/run.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/own_file.h"
#include "cli/own_jobs.h"
#include "collector/process/wrapper.h"
#include "lib/base/identity.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/signals.h"
#include "lib/base/units.h"

enum { CANNOT_RUN = 126, NOT_FOUND = 127 }; /* as in env(1) */
enum { NAME_MAX_BYTES = 1024 };

const struct jt_option jt_run_options[] = {
    { "name", "NAME", "the job's name (default: the command's)" },
    { "job", "ID", "join the others that run under this id, and print no report" },
    { "cpus", "N", "CPUs to measure against (default: all that it may use)" },
    { "mem", "SIZE", "memory to measure against, such as 4G; not enforced" },
    { "report", "FILE", "write the report here, not to standard error" },
    { "format", "FORMAT", "text, json, html or pdf (default: by the file's ending, else text)" },
    { 0 },
};

/* As Open MPI, PMIx, MPICH and Intel MPI, MVAPICH, Cray's PALS and srun say it. */
static int64_t mpi_rank(void)
{
    static const char *const names[] = { "OMPI_COMM_WORLD_RANK", "PMIX_RANK",   "PMI_RANK",
                                         "MV2_COMM_WORLD_RANK",  "PALS_RANKID", "SLURM_PROCID" };
    for (size_t i = 0; i < JT_COUNT(names); i++) {
        const char *value = getenv(names[i]);
        if (value)
            return jt_parse_count(value) <= INT32_MAX ? jt_parse_count(value) : JT_UNKNOWN;
    }
    return JT_UNKNOWN;
}

static int read_options(const struct jt_invocation *call, struct jt_wrapping *wrapping, struct jt_error *err)
{
    const char *cpus = jt_flag(call, "cpus"), *memory = jt_flag(call, "mem");
    const char *id = jt_flag(call, "job"), *name = jt_flag(call, "name");
    *wrapping = (struct jt_wrapping){
        .name = name ? name : basename(call->arguments.items[0]),
        .cpus = cpus ? jt_parse_count(cpus) : JT_UNKNOWN,
        .memory_bytes = memory ? jt_parse_size(memory, JT_MIB) : JT_UNKNOWN,
        .joins = id != NULL,
        .rank = id ? mpi_rank() : JT_UNKNOWN,
        .keeps_stdout = jt_flag(call, "report"),
        .subject = { .self = true, .token = jt_random() },
    };
    if (cpus && (wrapping->cpus < 1 || wrapping->cpus > 65536))
        return jt_fail(err, EINVAL, "--cpus %s is not a whole number from 1 to 65536", cpus);
    if (memory && (wrapping->memory_bytes < 1 || wrapping->memory_bytes > JT_VALUE_MAX))
        return jt_fail(err, EINVAL, "--mem %s is not a size, such as 500M or 4G", memory);
    if (name && strlen(name) > NAME_MAX_BYTES)
        return jt_fail(err, EINVAL, "--name is longer than %d bytes", NAME_MAX_BYTES);
    if (!id || jt_text_is_name(id))
        return 0;
    jt_fail(err, EINVAL, "--job %s cannot be a job's id", id);
    return jt_hint(err, JT_NAME_RULE);
}

/* It is better to learn of an unwritable report before a long command than after it. */
static int check_writable(const char *path, struct jt_error *err)
{
    if (!path || access(path, W_OK) == 0)
        return 0;
    int fd = errno == ENOENT ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666) : -1;
    if (fd < 0)
        return errno == EEXIST ? 0 : jt_fail_errno(err, "cannot write %s", path);
    close(fd);
    return unlink(path) < 0 ? jt_fail_errno(err, "cannot write %s", path) : 0;
}

static int choose_output(const struct jt_invocation *call, struct jt_output *output, struct jt_error *err)
{
    if (jt_output_choose(output, call, "report", JT_REPORT_FORMATS, err) < 0)
        return -1;
    if (jt_flag(call, "report"))
        return check_writable(output->path, err);
    output->stream = STDERR_FILENO;
    if (output->format == JT_AS_PDF)
        return jt_fail(err, EINVAL, "a PDF needs a file of its own; add --report report.pdf");
    return 0;
}

static void keep(void *file, const struct jt_buffer *records)
{
    jt_own_file_add(file, records);
}

static void preview(void *file, const struct jt_buffer *records)
{
    jt_own_file_preview(file, records);
}

/* Only a person is told: a file or a pipe gets nothing but the command's own output and the report. */
static void say_id(const struct jt_invocation *call, const struct jt_own_file *file)
{
    const char *id = jt_own_file_id(file);
    if (!jt_flag(call, "job") && !jt_flag(call, "report") && jt_own_file_is_kept(file) && isatty(STDERR_FILENO))
        jt_log("this is job %s; see it meanwhile with: jobtally job %s", id, id);
}

static void store_and_report(const struct jt_invocation *call, struct jt_own_file *file, jt_run_storer *store,
                             const struct jt_output *output)
{
    bool reports = !jt_flag(call, "job") || jt_flag(call, "report");
    jt_auto(jt_rate_book) rates = { 0 };
    struct jt_error err;
    jt_rate_book_init(&rates);
    if (jt_own_file_spool(file)) {
        /* Thousands of ranks may end at once, and must not each look at all the others. */
        jt_own_files_rescue(&call->settings, jt_flag(call, "job") ? call->settings.text[JT_SET_HOST] : NULL);
        if (store)
            store(call, jt_own_file_id(file), reports ? &rates : NULL);
    }
    const struct jt_buffer *records = jt_own_file_records(file);
    json_t *job = reports ? jt_own_job_in(records, &call->settings, &rates) : NULL;
    if (job && jt_output_write_job(output, job, jt_samples_in(records), &err) < 0)
        jt_log_error(&err);
}

/* Dying of the same signal, and not merely exiting with 128 more, is what lets Ctrl-C end a shell's loop. */
static int pass_on(int status)
{
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }); /* ours would overwrite the command's */
    jt_signals_reset();
    raise(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}

static volatile sig_atomic_t command_exit;

static void leave_now(int number)
{
    (void)number;
    _exit(command_exit);
}

/* The run is in its file by now, so a signal may end us early. The exit status must still be the command's. */
static void guard_status(int status)
{
    command_exit = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    signal(SIGINT, leave_now);
    signal(SIGTERM, leave_now);
    signal(SIGHUP, leave_now);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

int jt_run_measured(const struct jt_invocation *call, jt_run_storer *store, struct jt_error *err)
{
    const struct jt_settings *settings = &call->settings;
    struct jt_wrapping wrapping;
    struct jt_output output;
    if (read_options(call, &wrapping, err) < 0 || choose_output(call, &output, err) < 0)
        return -1;
    struct jt_own_file *file = jt_own_file_open(settings, jt_flag(call, "job"), wrapping.subject.token);
    g_autofree char **argv = jt_alloc(call->arguments.count + 1, sizeof *argv);
    memcpy(argv, call->arguments.items, call->arguments.count * sizeof *argv);
    wrapping.argv = argv;
    wrapping.keep = keep;
    wrapping.preview = preview;
    wrapping.context = file;
    jt_subject_set(&wrapping.subject, JT_LOCAL_CLUSTER, jt_own_file_id(file), settings->text[JT_SET_HOST]);

    say_id(call, file);
    int status = jt_wrap_command(&wrapping, settings, err);
    if (status >= 0) {
        guard_status(status);
        store_and_report(call, file, store, &output);
    }
    jt_own_file_close(file);
    if (status >= 0)
        return pass_on(status);
    jt_log_error(err);
    if (err->errnum == EAGAIN || err->errnum == EMFILE)
        return JT_RUN_OWN_FAILURE;
    return err->errnum == ENOENT ? NOT_FOUND : CANNOT_RUN;
}
