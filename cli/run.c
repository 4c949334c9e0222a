/* jobtally run: measures a command, keeps the run, and reports on it. Whatever goes wrong with the keeping, the
 * command runs and its status is passed on. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/output.h"
#include "cli/own_file.h"
#include "cli/own_runs.h"
#include "collector/process/wrapper.h"
#include "lib/base/file.h"
#include "lib/base/identity.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/signals.h"
#include "lib/base/units.h"
#include "lib/db/open.h"
#include "reports/documents/job_document.h"

enum { OWN_FAILURE = 125, CANNOT_RUN = 126, NOT_FOUND = 127, NAME_MAX_BYTES = 1024 }; /* as env(1) has them */

static const struct jt_option options[] = {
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
    const char *cpus = jt_flag(call, "cpus"), *memory = jt_flag(call, "mem"), *id = jt_flag(call, "job");
    const char *name = jt_flag(call, "name"), *slash = strrchr(call->arguments.items[0], '/');
    *wrapping = (struct jt_wrapping){
        .name = name    ? name
                : slash ? slash + 1
                        : call->arguments.items[0],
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

/* Better to learn before a long command than after it. */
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

static void warn_unkept(struct jt_error *err)
{
    jt_hint(err, "The command goes on, but its run may not be kept. Set JOBTALLY_HOME to a directory with room.");
    jt_log_error(err);
}

static void keep(void *own_file, const struct jt_buffer *records)
{
    struct jt_error err;
    if (jt_own_file_add(own_file, records, &err) < 0)
        warn_unkept(&err);
}

/* Returns the database, if one is at hand. */
static struct jt_db *store(struct jt_own_file *own, const struct jt_settings *settings, bool joins)
{
    struct jt_error err;
    if (!own->marker)
        return NULL;
    if (jt_own_file_spool(own, &err) < 0) {
        jt_log_error(&err);
        return NULL;
    }
    jt_own_files_rescue(settings);
    /* A server that started inside a batch job would be killed with it. */
    bool passing = joins || getenv("SLURM_JOB_ID") || getenv("PBS_JOBID");
    setenv("PGCONNECT_TIMEOUT", "3", false); /* whoever waits for the command waits for this too */
    struct jt_db *db = jt_db_open(settings, passing ? JT_PRIVATE_RUNNING : JT_PRIVATE_CREATE, &err);
    if (db && jt_own_runs_store(db, settings, &err) == 0)
        return db;
    bool none_at_hand = !db && !settings->text[JT_SET_DATABASE] && (passing || err.errnum == ENOENT);
    if (!none_at_hand) {
        char advice[sizeof err.hint];
        memcpy(advice, err.hint, sizeof advice);
        jt_hint(&err, "%s%sJob %s is kept, and the next command that reaches the database stores it.", advice,
                *advice ? " " : "", own->id);
        jt_log_error(&err);
    }
    jt_db_close(db);
    return NULL;
}

static void report(const struct jt_own_file *own, const struct jt_settings *settings, struct jt_db *db,
                   const struct jt_output *output)
{
    struct jt_runs runs = { 0 };
    struct jt_error err;
    jt_own_runs_derive(&runs, &own->records, settings, db);
    const struct jt_run *run = runs.items;
    if (runs.count &&
        jt_output_write_job(output, jt_job_document(&run, 1, true), jt_samples_in(&own->records), &err) < 0)
        jt_log_error(&err);
    jt_runs_free(&runs);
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

/* From here on the run is in its file, so we may be told to hurry; but the status stays the command's. */
static void guard_status(int status)
{
    command_exit = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    signal(SIGINT, leave_now);
    signal(SIGTERM, leave_now);
    signal(SIGHUP, leave_now);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static int run(const struct jt_invocation *call, struct jt_error *err)
{
    const struct jt_settings *settings = &call->settings;
    struct jt_wrapping wrapping;
    struct jt_output output;
    struct jt_own_file own;
    if (read_options(call, &wrapping, err) < 0 || jt_output_choose_for_report(&output, call, "report", err) < 0 ||
        check_writable(output.path, err) < 0)
        return -1;
    if (!jt_flag(call, "report"))
        output.stream = STDERR_FILENO;
    if (output.pdf && !jt_flag(call, "report"))
        return jt_fail(err, EINVAL, "a PDF needs a file of its own; add --report report.pdf");
    if (jt_own_file_open(&own, settings, jt_flag(call, "job"), wrapping.subject.token, err) < 0)
        warn_unkept(err);
    char **argv = jt_alloc(call->arguments.count + 1, sizeof *argv);
    wrapping.argv = memcpy(argv, call->arguments.items, call->arguments.count * sizeof *argv);
    wrapping.keep = keep;
    wrapping.context = &own;
    jt_subject_set(&wrapping.subject, JT_LOCAL_CLUSTER, own.id, settings->text[JT_SET_HOST]);

    int status = jt_wrap_command(&wrapping, settings, err);
    if (status >= 0) {
        guard_status(status);
        struct jt_db *db = store(&own, settings, wrapping.joins);
        if (!wrapping.joins || jt_flag(call, "report"))
            report(&own, settings, db, &output);
        jt_db_close(db);
    }
    jt_own_file_close(&own);
    free(argv);
    if (status >= 0)
        return pass_on(status);
    jt_log_error(err);
    return err->errnum == ENOENT                            ? NOT_FOUND
           : err->errnum == EAGAIN || err->errnum == EMFILE ? OWN_FAILURE
                                                            : CANNOT_RUN;
}

const struct jt_command jt_run_command = {
    .name = "run",
    .syntax = {
        .command = "jobtally run",
        .arguments = "-- COMMAND...",
        .summary = "Run a command, and report what it and its children used.\n"
                   "Its streams, signals and exit status pass through. No root or scheduler is needed.",
        .examples = "  jobtally run -- make -j4\n"
                    "  jobtally run --cpus 8 --mem 16G --report run.json -- ./solver case.in\n"
                    "  mpirun -n 64 jobtally run --job case7 -- ./solver; jobtally job case7\n",
        .options = { options },
        .settings = JT_DATABASE_SETTINGS | JT_SETTING_BIT(JT_SET_FINDINGS_AFTER),
        .least_arguments = 1,
        .most_arguments = SIZE_MAX,
        .wraps_command = true,
    },
    .run = run,
    .own_failure = OWN_FAILURE,
};
