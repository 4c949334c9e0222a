#include "ingest/sources/sacct_call.h"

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

#include "lib/base/file.h"
#include "lib/base/identity.h"
#include "lib/base/signals.h"

#define TIME_LIMIT (50 * JT_SECOND)
#define OUTPUT_LIMIT (256 * JT_MIB)

/* Only the last two are free text, so only they can make a row go on to another line. */
static const enum jt_sacct_field asked[] = {
    JT_SACCT_CLUSTER,    JT_SACCT_JOB_ID,    JT_SACCT_RAW_ID,  JT_SACCT_USER,        JT_SACCT_UID,
    JT_SACCT_ACCOUNT,    JT_SACCT_PARTITION, JT_SACCT_QOS,     JT_SACCT_RESERVATION, JT_SACCT_STATE,
    JT_SACCT_EXIT_CODE,  JT_SACCT_SUBMIT,    JT_SACCT_START,   JT_SACCT_END,         JT_SACCT_ELAPSED,
    JT_SACCT_TIME_LIMIT, JT_SACCT_NODES,     JT_SACCT_CPUS,    JT_SACCT_NODE_LIST,   JT_SACCT_TRES,
    JT_SACCT_TOTAL_CPU,  JT_SACCT_TASKS,     JT_SACCT_MAX_RSS, JT_SACCT_USAGE,       JT_SACCT_CONSTRAINTS,
    JT_SACCT_NAME,
};
enum { ASKED = JT_COUNT(asked), FIRST_FREE = ASKED - 2 };

struct jt_sacct_call {
    pid_t pid; /* 0 once reaped */
    int64_t deadline;
    FILE *output;
    int errors_fd;
    /* sacct escapes nothing. With a delimiter that nobody can know beforehand, no job's name can end a field or
     * forge a row. */
    char delimiter[24];
    const char *encoding;
    char *row;
};

static char **make_command(const char *program, const char *cluster, int64_t from, int64_t to, bool steps,
                           const char *delimiter)
{
    GString *format = g_string_new("--format=");
    for (size_t i = 0; i < ASKED; i++)
        g_string_append_printf(format, "%s%s", i ? "," : "", jt_sacct_field_names[asked[i]]);
    GPtrArray *words = g_ptr_array_new();
    const char *const fixed[] = {
        program, "--allusers", "--duplicates", "--parsable", "--noheader", "--noconvert"
    };
    for (size_t i = 0; i < JT_COUNT(fixed); i++)
        g_ptr_array_add(words, g_strdup(fixed[i]));
    g_ptr_array_add(words, g_strdup_printf("--delimiter=%s", delimiter));
    g_ptr_array_add(words, g_strdup_printf("--starttime=%.19s", jt_time_format(from).text));
    g_ptr_array_add(words, g_strdup_printf("--endtime=%.19s", jt_time_format(to).text));
    g_ptr_array_add(words, g_string_free(format, FALSE));
    if (!steps)
        g_ptr_array_add(words, g_strdup("--allocations"));
    if (cluster)
        g_ptr_array_add(words, g_strdup_printf("--clusters=%s", cluster));
    g_ptr_array_add(words, NULL);
    return (char **)g_ptr_array_free(words, FALSE);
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

struct jt_sacct_call *jt_sacct_call_start(const struct jt_settings *settings, int64_t from, int64_t to, bool steps,
                                          struct jt_error *err)
{
    struct jt_sacct_call *call = jt_alloc(1, sizeof *call);
    call->deadline = jt_monotonic_ms() + TIME_LIMIT;
    call->encoding = settings->text[JT_SET_ENCODING];
    call->errors_fd = memfd_create("sacct-errors", MFD_CLOEXEC);
    call->output = fdopen(memfd_create("sacct-output", MFD_CLOEXEC), "r");
    snprintf(call->delimiter, sizeof call->delimiter, "@%016" PRIx64 "=", jt_random());
    if (!call->output || call->errors_fd < 0) {
        jt_fail_errno(err, "cannot make room for sacct's output");
        jt_sacct_call_free(call);
        return NULL;
    }
    g_auto(GStrv) command = make_command(settings->text[JT_SET_SACCT], settings->text[JT_SET_CLUSTER], from, to,
                                         steps, call->delimiter);
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "TZ", "UTC0", TRUE);
    environment = g_environ_setenv(environment, "SLURM_TIME_FORMAT", "%s", TRUE);
    g_autoptr(GError) problem = NULL;
    signal(SIGCHLD, SIG_DFL);
    if (g_spawn_async_with_fds(NULL, command, environment, G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, confine,
                               NULL, &call->pid, -1, fileno(call->output), call->errors_fd, &problem))
        return call;
    jt_fail(err, ENOENT, "cannot run sacct: %s", problem->message);
    jt_sacct_call_free(call);
    return NULL;
}

int jt_sacct_call_poll(struct jt_sacct_call *call, struct jt_error *err)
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
    jt_sacct_call_rewind(call);
    return 1;
}

void jt_sacct_call_rewind(struct jt_sacct_call *call)
{
    rewind(call->output);
}

static size_t count_fields(const char *text, const char *delimiter)
{
    size_t count = 0;
    for (const char *at = strstr(text, delimiter); at; at = strstr(at + 1, delimiter))
        count++;
    return count;
}

int jt_sacct_call_next(struct jt_sacct_call *call, struct jt_buffer *raw, const char **fields)
{
    g_autofree char *line = NULL;
    size_t capacity = 0, count = 0;
    jt_buffer_free(raw);
    while (getline(&line, &capacity, call->output) > 0) {
        if (!raw->size && line[strspn(line, " \r\n")] == '\0')
            continue;
        jt_decode(call->encoding, line, strlen(line), raw);
        count += count_fields(line, call->delimiter);
        if (count < FIRST_FREE || count >= ASKED)
            break;
    }
    if (!raw->size)
        return 0;
    free(call->row);
    call->row = jt_buffer_take(raw);
    char *at = call->row;
    count = count_fields(at, call->delimiter); /* a wrong encoding may have swallowed some */
    for (size_t i = 0; i < count; i++) {
        char *end = strstr(at, call->delimiter);
        *end = '\0';
        if (i < ASKED)
            fields[asked[i]] = at;
        jt_buffer_printf(raw, "%s|", at); /* the same row is then the same text in every call */
        at = end + strlen(call->delimiter);
    }
    jt_buffer_puts(raw, at);
    return count == ASKED ? 1 : -1;
}

int jt_sacct_call_split(char *raw, const char **fields, struct jt_error *err)
{
    char *end = strrchr(raw, '|');
    if (end && !end[1 + strspn(end + 1, "\r\n")])
        *end = '\0';
    else
        raw = NULL;
    for (size_t i = 0; i < ASKED - 1; i++)
        fields[asked[i]] = strsep(&raw, "|");
    fields[asked[ASKED - 1]] = raw;
    if (!raw)
        return jt_fail(err, EINVAL, "the row does not have the fields that were asked for");
    if (*fields[JT_SACCT_CONSTRAINTS] && strchr(raw, '|'))
        return jt_fail(err, EINVAL, "the row does not show where the constraints end and the name begins");
    return 0;
}

int jt_sacct_call_record(struct jt_sched_record *record, const char *const fields[], struct jt_error *err)
{
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    int outcome = jt_sacct_row_convert(record, fields, utc, err);
    record->source = jt_strdup(jt_sacct_text_reader.source);
    return outcome == JT_RAN && jt_sched_record_accept(record, err) < 0 ? JT_UNUSABLE : outcome;
}

void jt_sacct_call_free(struct jt_sacct_call *call)
{
    if (!call)
        return;
    if (call->pid > 0) {
        kill(-call->pid, SIGKILL);
        waitpid(call->pid, NULL, 0);
    }
    if (call->output)
        fclose(call->output);
    jt_close(call->errors_fd);
    free(call->row);
    free(call);
}
