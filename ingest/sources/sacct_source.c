/* Follows Slurm's records, running jobs included: one sacct call per interval, however many ingest processes
 * there are, over a window that starts at a watermark kept in the database. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ingest/readers/slurm/sacct_row.h"
#include "ingest/sources/source.h"
#include "ingest/store/batch.h"
#include "lib/base/file.h"
#include "lib/base/identity.h"
#include "lib/base/signals.h"
#include "lib/program/slurm_conf.h"

extern const char jt_sql_claim_source[], jt_sql_advance_source[];

#define TIME_LIMIT (50 * JT_SECOND)
#define OUTPUT_LIMIT (256 * JT_MIB)
#define WIDEST_WINDOW JT_DAY
#define NARROWEST_WINDOW (30 * JT_MINUTE) /* wider than what advance_source.sql asks for again */
#define FIRST_LOOK_BACK (23 * JT_HOUR)    /* so that the first call reaches the present */

/* One sacct process, bounded in time and output, that runs while ingest goes on. */
struct call {
    pid_t pid; /* 0 once reaped */
    int64_t deadline;
    FILE *output;
    int errors_fd;
    /* sacct escapes nothing. With a delimiter that nobody can know beforehand, no job's name can end a field or
     * forge a row. */
    char delimiter[24];
    const char *encoding;
};

static char **make_command(const struct jt_settings *settings, int64_t from, int64_t to, bool steps,
                           const char *delimiter)
{
    GString *format = g_string_new("--format=");
    for (size_t i = 0; i < JT_SACCT_ASKED; i++)
        g_string_append_printf(format, "%s%s", i ? "," : "", jt_sacct_field_names[jt_sacct_asked[i]]);
    struct jt_strings words = { 0 };
    jt_strings_push(&words, jt_strdup(settings->text[JT_SET_SACCT]));
    jt_strings_split(&words, "--allusers --duplicates --parsable --noheader --noconvert", " ");
    jt_strings_push(&words, jt_format("--delimiter=%s", delimiter));
    jt_strings_push(&words, jt_format("--starttime=%.19s", jt_time_format(from).text));
    jt_strings_push(&words, jt_format("--endtime=%.19s", jt_time_format(to).text));
    jt_strings_push(&words, g_string_free(format, FALSE));
    if (!steps)
        jt_strings_push(&words, jt_strdup("--allocations"));
    if (settings->text[JT_SET_CLUSTER])
        jt_strings_push(&words, jt_format("--clusters=%s", settings->text[JT_SET_CLUSTER]));
    jt_strings_push(&words, NULL);
    return words.items;
}

static void confine(void *unused)
{
    (void)unused;
    setpgid(0, 0); /* so that a wrapper script's children can be ended with it */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ OUTPUT_LIMIT, OUTPUT_LIMIT });
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
    jt_signals_reset();
}

static void free_call(struct call *call)
{
    if (call->pid > 0) {
        kill(-call->pid, SIGKILL);
        waitpid(call->pid, NULL, 0);
    }
    if (call->output)
        fclose(call->output);
    jt_close(call->errors_fd);
    free(call);
}

/* Asks for the rows of [from, to]. NULL on failure. */
static struct call *start_call(const struct jt_settings *settings, int64_t from, int64_t to, bool steps,
                               struct jt_error *err)
{
    struct call *call = jt_alloc(1, sizeof *call);
    call->deadline = jt_monotonic_ms() + TIME_LIMIT;
    call->encoding = settings->text[JT_SET_ENCODING];
    call->errors_fd = memfd_create("sacct-errors", MFD_CLOEXEC);
    call->output = fdopen(memfd_create("sacct-output", MFD_CLOEXEC), "r");
    snprintf(call->delimiter, sizeof call->delimiter, "@%016" PRIx64 "=", jt_random());
    if (!call->output || call->errors_fd < 0) {
        jt_fail_errno(err, "cannot make room for sacct's output");
        free_call(call);
        return NULL;
    }
    g_auto(GStrv) command = make_command(settings, from, to, steps, call->delimiter);
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "TZ", "UTC0", TRUE);
    environment = g_environ_setenv(environment, "SLURM_TIME_FORMAT", "%s", TRUE);
    g_autoptr(GError) problem = NULL;
    signal(SIGCHLD, SIG_DFL);
    if (g_spawn_async_with_fds(NULL, command, environment, G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, confine,
                               NULL, &call->pid, -1, fileno(call->output), call->errors_fd, &problem))
        return call;
    jt_fail(err, ENOENT, "cannot run sacct: %s", problem->message);
    free_call(call);
    return NULL;
}

/* Returns 0 while sacct runs, and 1 once it has succeeded. After ETIMEDOUT or EFBIG, a shorter window may help. */
static int poll_call(struct call *call, struct jt_error *err)
{
    int status = 0;
    if (!call->pid)
        return 1;
    if (waitpid(call->pid, &status, WNOHANG) == 0) {
        if (jt_monotonic_ms() < call->deadline)
            return 0;
        return jt_fail(err, ETIMEDOUT, "sacct did not finish in %s", jt_format_duration(TIME_LIMIT).text);
    }
    call->pid = 0;
    if (lseek(fileno(call->output), 0, SEEK_END) >= OUTPUT_LIMIT)
        return jt_fail(err, EFBIG, "sacct printed more than %s", jt_format_size(OUTPUT_LIMIT).text);
    char said[256] = "";
    ssize_t length = pread(call->errors_fd, said, sizeof said - 1, 0);
    /* An error about slurmdbd means that rows may be missing, whatever the exit status. */
    if (status != 0 || (length > 0 && strstr(said, "error: ") && strstr(said, "slurmdbd")))
        return jt_fail(err, EIO, "sacct failed: %.*s", length > 0 ? (int)strcspn(said, "\n") : 40,
                       length > 0 ? said : "it gave no reason");
    return 1;
}

/* Returns the fields of the next row, and then what follows its last delimiter; or NULL at the end. Any text of a
 * user's can hold newlines, even the account where Slurm does not check it, so only the delimiters end a row. */
static char **next_row(struct call *call)
{
    g_autofree char *line = NULL;
    jt_auto(jt_buffer) row = { 0 };
    size_t capacity = 0, count = 0;
    for (ssize_t length; (length = getline(&line, &capacity, call->output)) > 0;) {
        if (!row.size && line[strspn(line, " \r\n")] == '\0')
            continue;
        for (const char *at = strstr(line, call->delimiter); at; at = strstr(at + 1, call->delimiter))
            count++;
        if (row.size && count > JT_SACCT_ASKED) { /* the row was cut short, and this line starts the next */
            fseek(call->output, -length, SEEK_CUR);
            break;
        }
        jt_buffer_puts(&row, line);
        if (!count || count >= JT_SACCT_ASKED)
            break;
    }
    char **values = row.size ? g_strsplit(row.data, call->delimiter, -1) : NULL;
    /* Each field is decoded alone, so that a name that ends in half a character cannot swallow the delimiter. */
    for (char **value = values; value && *value && call->encoding; value++) {
        g_autofree char *raw = *value;
        *value = jt_decode(call->encoding, raw, strlen(raw)).data;
    }
    return values;
}

struct follower {
    const struct jt_settings *settings;
    char *name;
    bool once, finished;
    int64_t next_try, window, window_end;
    int64_t rewind_to; /* until the first call */
    bool to_present;
    bool without_steps; /* for one call, since too many steps must not hold up the charges */
    struct call *call;
    struct jt_complaint complaint;
};

/* Each cluster has a watermark of its own. Where its name is not known, the program stands for it. */
static char *source_name(const struct jt_settings *settings)
{
    const char *program = settings->text[JT_SET_SACCT];
    g_autofree char *cluster = jt_strdup(settings->text[JT_SET_CLUSTER]);
    if (!cluster && strcmp(basename(program), "sacct") == 0)
        cluster = jt_slurm_cluster_name();
    g_autofree char *known_as = jt_text_utf8(cluster ? cluster : program);
    return jt_format("sacct:%s", known_as);
}

static int open_follower(void *state, const struct jt_settings *settings, bool once, struct jt_error *err)
{
    int64_t day;
    if (jt_typed_date("sacct_since", settings->text[JT_SET_SACCT_SINCE], &day, err) < 0)
        return -1;
    *(struct follower *)state =
        (struct follower){ .settings = settings,
                           .name = source_name(settings),
                           .once = once,
                           .rewind_to = jt_known(day) ? jt_max(day, 0) * JT_DAY : JT_UNKNOWN,
                           .window = WIDEST_WINDOW };
    return 0;
}

static void give_up(struct follower *follower, struct jt_error *problem, struct jt_progress *progress)
{
    bool too_much = problem->errnum == ETIMEDOUT || problem->errnum == EFBIG;
    bool can_ask_for_less = too_much && !follower->without_steps;
    if (too_much) {
        follower->without_steps = follower->window == NARROWEST_WINDOW;
        follower->window = jt_max(follower->window / 4, NARROWEST_WINDOW);
    }
    jt_hint(problem, "Check that \"%s --allusers\" works for this account. The next good call catches up.",
            follower->settings->text[JT_SET_SACCT]);
    jt_complain(&follower->complaint, problem);
    progress->troubled = true;
    follower->finished = follower->once && !can_ask_for_less;
    g_clear_pointer(&follower->call, free_call);
}

static int start_if_due(struct follower *follower, struct jt_db *db, struct jt_progress *progress,
                        struct jt_error *err)
{
    const struct jt_settings *settings = follower->settings;
    if (follower->finished || (!follower->once && jt_monotonic_ms() < follower->next_try))
        return 0;
    char pause[24];
    int64_t now = jt_now_ms(), interval = settings->number[JT_SET_SACCT_INTERVAL];
    snprintf(pause, sizeof pause, "%" PRId64, follower->once ? 0 : interval);
    json_auto_t *rows = jt_db_rows(
        db, jt_sql_claim_source,
        JT_PARAMS(follower->name, pause, jt_time_format(jt_min(follower->rewind_to, now - FIRST_LOOK_BACK)).text,
                  jt_known(follower->rewind_to) ? "true" : "false"),
        err);
    if (!rows)
        return -1;
    const char *watermark = json_string_value(json_array_get(rows, 0));
    follower->next_try = jt_monotonic_ms() + (watermark ? interval : jt_min(interval / 10, JT_SECOND));
    if (!watermark)
        return 0;
    struct jt_error problem;
    int64_t from = jt_min(jt_or(jt_time_parse(watermark), 0), now - JT_MINUTE);
    follower->rewind_to = JT_UNKNOWN;
    follower->to_present = now - from <= follower->window;
    follower->window_end = follower->to_present ? now : from + follower->window;
    /* The call reaches a little further, for jobs of this very second and a controller whose clock is ahead. */
    follower->call =
        start_call(settings, from, follower->window_end + JT_MINUTE, !follower->without_steps, &problem);
    if (!follower->call)
        give_up(follower, &problem, progress);
    return 0;
}

/* The last job row, while its steps are read. It is blank if that row was no run. */
struct held_run {
    struct jt_sched_record record;
    struct jt_sacct_steps steps;
};

static void pass_on(struct held_run *run, struct jt_batch *batch)
{
    if (run->record.raw_id) {
        jt_sacct_steps_finish(&run->steps, &run->record);
        jt_batch_add_sched_record(batch, &run->record);
    }
    jt_fields_free(jt_sched_record_fields, &run->record);
}

static int take_row(struct held_run *run, char **values, struct jt_batch *batch, struct jt_error *err)
{
    if (g_strv_length(values) != JT_SACCT_ASKED + 1)
        return jt_fail(err, EINVAL, "the row does not have the fields that were asked for");
    const char *fields[JT_SACCT_FIELD_COUNT] = { 0 };
    for (size_t i = 0; i < JT_SACCT_ASKED; i++)
        fields[jt_sacct_asked[i]] = values[i];
    if (strchr(fields[JT_SACCT_RAW_ID], '.')) {
        if (run->record.raw_id && jt_sacct_step_is_of(fields[JT_SACCT_RAW_ID], run->record.raw_id))
            jt_sacct_steps_add(&run->steps, &run->record, fields);
        return 0;
    }
    pass_on(run, batch);
    run->steps = jt_sacct_steps_start(fields, NULL);
    int outcome = jt_sacct_live_record(&run->record, fields, err);
    if (outcome != JT_TO_KEEP)
        jt_fields_free(jt_sched_record_fields, &run->record);
    return outcome == JT_UNUSABLE ? jt_wrap(err, "job %.40s", fields[JT_SACCT_JOB_ID]) : 0;
}

/* Returns false at the end of the rows. */
static bool add_row(struct call *call, struct held_run *run, struct jt_batch *batch)
{
    struct jt_error problem;
    g_auto(GStrv) values = next_row(call);
    if (!values) {
        pass_on(run, batch);
    } else if (take_row(run, values, batch, &problem) < 0) {
        char **kept = g_strv_length(values) == JT_SACCT_ASKED + 1 ? values + JT_SACCT_FIRST_KEPT : values;
        g_autofree char *row = g_strjoinv("|", kept); /* the same text in every call, whatever its delimiter */
        jt_batch_set_aside(batch, row, strlen(row), &(struct jt_channel){ .place = "sacct" }, problem.text);
    }
    return values != NULL;
}

static int store_rows(struct follower *follower, struct jt_db *db, struct jt_progress *progress,
                      struct jt_error *err)
{
    struct held_run run = { jt_blank_record() };
    rewind(follower->call->output);
    for (bool more = true; more;) {
        jt_auto(jt_batch) batch = { 0 };
        while (more && !jt_batch_is_full(&batch))
            more = add_row(follower->call, &run, &batch);
        int set_aside = jt_batch_store(&batch, db, err);
        if (set_aside < 0) {
            jt_sacct_steps_free(&run.steps);
            jt_fields_free(jt_sched_record_fields, &run.record);
            return -1;
        }
        progress->set_aside += set_aside;
    }
    return jt_db_do(db, jt_sql_advance_source,
                    JT_PARAMS(follower->name, jt_time_format(follower->window_end).text,
                              follower->to_present ? "true" : "false"),
                    err);
}

static int step(void *state, struct jt_db *db, struct jt_progress *progress, struct jt_error *err)
{
    struct follower *follower = state;
    struct jt_error problem;
    if (!follower->call && start_if_due(follower, db, progress, err) < 0)
        return -1;
    int ended = follower->call ? poll_call(follower->call, &problem) : 0;
    if (ended < 0) {
        give_up(follower, &problem, progress);
    } else if (ended) {
        if (store_rows(follower, db, progress, err) < 0)
            return -1;
        jt_complaint_over(&follower->complaint, "sacct works again");
        if (follower->without_steps)
            jt_log("sacct's steps before %s were too many to read, so some jobs lack their CPU and memory use",
                   jt_time_format(follower->window_end).text);
        follower->without_steps = false;
        follower->window = jt_min(follower->window * 2, WIDEST_WINDOW);
        follower->finished = follower->once && follower->to_present;
        g_clear_pointer(&follower->call, free_call);
    } else if (follower->once && !follower->finished) {
        jt_sleep_ms(20);
    }
    progress->more |= follower->once && !follower->finished;
    return 0;
}

static void close_follower(void *state)
{
    struct follower *follower = state;
    g_clear_pointer(&follower->call, free_call);
    free(follower->name);
}

const struct jt_source jt_sacct_source = { JT_SET_SACCT, sizeof(struct follower), open_follower, step,
                                           close_follower };
