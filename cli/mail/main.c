/* jobtally-mail: Slurm's MailProg. It returns at once, and sends the mail from a process of its own. */
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/signals.h"
#include "lib/base/units.h"
#include "lib/db/open.h"
#include "lib/program/describe.h"
#include "model/findings/settings.h"
#include "reports/documents/job_page/report.h"
#include "reports/questions/table.h"
#include "reports/render/formats.h"

#define LONGEST_PAUSE (15 * JT_SECOND)
#define MAIL_DELAY_MAX JT_HOUR /* a job that ended before that is an earlier one of the same id */
#define DEFAULT_WAIT (3 * JT_MINUTE)
#define LONGEST_WAIT (30 * JT_MINUTE)
enum { REPORT_SECONDS = 60, SENDMAIL_SECONDS = 600, WAITERS_MAX = 256 };

static const struct jt_option options[] = {
    { "sendmail", "PROGRAM", "its full path (default: /usr/sbin/sendmail)" },
    { "wait", "TIME", "how long to wait for the job's final record (default: 3m)" },
    { "from", "ADDRESS", "the sender (default: sendmail's choice)" },
    { "log", "FILE", "append to this file why a mail had no report, or was not sent" },
    { 0 },
};

static int check_settings(struct jt_settings *settings, struct jt_error *err)
{
    return jt_db_check_setting(settings, err);
}

static const struct jt_command program = {
    .name = "jobtally-mail",
    .arguments = "-s SUBJECT RECIPIENTS",
    .summary = "Send Slurm's mail, with the job's report if it has ended.",
    .examples = "  In slurm.conf: MailProg=/usr/bin/jobtally-mail\n",
    .options = { options },
    .settings = JT_DATABASE_SETTINGS,
    .check = check_settings,
};

#define BOUNDARY "=_jobtally" /* base64 has no underscore */

enum { ADDRESS_MAX = 254, SUBJECT_CHARACTERS = 400, WORD_BYTES = 39, LINE_BYTES = 57 };

struct mail {
    const char *from;     /* NULL leaves it to sendmail */
    struct jt_strings to; /* each passes is_address, as from does */
    const char *subject;  /* any bytes */
};

/* Whether it is a plain user or user@domain: nothing that sendmail could take for an option, file or command. */
static bool is_address(const char *text)
{
    return (g_ascii_isalnum(*text) || *text == '_') && strlen(text) <= ADDRESS_MAX &&
           !text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._+-='@")];
}

static void add_base64(struct jt_buffer *out, const char *before, const char *bytes, size_t size, const char *after)
{
    g_autofree char *encoded = g_base64_encode((const guchar *)bytes, size);
    jt_buffer_printf(out, "%s%s%s", before, encoded, after);
}

/* A name that looks like an encoded word is encoded too, or a reader would decode it into anything. */
static void add_subject(struct jt_buffer *out, const char *subject)
{
    g_autofree char *safe = jt_text_printable(subject);
    if (g_utf8_strlen(safe, -1) > SUBJECT_CHARACTERS)
        g_strlcpy(g_utf8_offset_to_pointer(safe, SUBJECT_CHARACTERS - 3), "...", 4);
    jt_buffer_puts(out, "Subject:");
    if (g_str_is_ascii(safe) && !strstr(safe, "=?")) {
        jt_buffer_printf(out, " %s\n", safe);
    } else {
        for (const char *from = safe, *to; *from; from = to) {
            for (to = from; *to && g_utf8_next_char(to) - from <= WORD_BYTES;)
                to = g_utf8_next_char(to);
            add_base64(out, " =?UTF-8?B?", from, (size_t)(to - from), "?=\n");
        }
    }
}

static void add_part(struct jt_buffer *out, const char *subtype, const char *text)
{
    jt_buffer_printf(out, "Content-Type: text/%s; charset=utf-8\nContent-Transfer-Encoding: base64\n\n", subtype);
    g_autoptr(GString) lines = g_string_new(text);
    g_string_replace(lines, "\n", "\r\n", 0); /* encoded text must have the line ends of the wire */
    for (size_t at = 0; at < lines->len; at += LINE_BYTES)
        add_base64(out, "", lines->str + at, MIN(lines->len - at, LINE_BYTES), "\n");
}

/* text and html are UTF-8. html, unless it is NULL, is attached under file_name, which must need no quoting. */
static void write_message(const struct mail *mail, const char *text, const char *html, const char *file_name,
                          struct jt_buffer *out)
{
    g_autofree char *to = jt_strings_join(&mail->to, ",\n ");
    if (mail->from)
        jt_buffer_printf(out, "From: %s\n", mail->from);
    jt_buffer_printf(out, "To: %s\n", to);
    add_subject(out, mail->subject);
    jt_buffer_puts(out, "Auto-Submitted: auto-generated\nMIME-Version: 1.0\n");
    if (!html) {
        add_part(out, "plain", text);
        return;
    }
    /* The page is attached, because mail readers do not draw the SVG in an HTML body. */
    jt_buffer_puts(out, "Content-Type: multipart/mixed; boundary=\"" BOUNDARY "\"\n\n--" BOUNDARY "\n");
    add_part(out, "plain", text);
    jt_buffer_printf(out, "--" BOUNDARY "\nContent-Disposition: attachment; filename=%s\n", file_name);
    add_part(out, "html", html);
    jt_buffer_puts(out, "--" BOUNDARY "--\n");
}

struct delivery {
    struct mail mail;
    struct jt_invocation call;
    const char *sendmail;
    int64_t wait_ms; /* unknown if the set-up is at fault, and so no report is to be had */
};

static const char *number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text && jt_parse_count(text) > 0 ? text : NULL;
}

/* Whether the mail is about the end of a job, and Slurm says whose. The job is never taken from the subject, which
 * holds the user's own words. */
static bool wants_report(void)
{
    const char *type = getenv("SLURM_JOB_MAIL_TYPE"), *user = getenv("SLURM_JOB_USER");
    return (jt_text_equal(type, "Ended") || jt_text_equal(type, "Failed")) && number_in("SLURM_JOB_ID") && user &&
           *user;
}

/* The id of the whole array or heterogeneous job, if the mail is about one. */
static const char *family_of(const struct mail *mail)
{
    return number_in(jt_text_after(mail->subject, "Slurm Array Summary ") ? "SLURM_ARRAY_JOB_ID"
                                                                          : "SLURM_HET_JOB_ID");
}

/* Only so many may wait, or a burst of mails would leave thousands of processes polling. The name of an abstract
 * socket serves as a lock that needs no directory, and goes with the process. */
static bool may_wait(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    for (int slot = 0; slot < WAITERS_MAX; slot++) {
        struct sockaddr_un name = { AF_UNIX };
        snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "jobtally-mail/%u/%d", geteuid(), slot);
        if (bind(fd, (struct sockaddr *)&name, sizeof name) == 0)
            return true;
    }
    return false;
}

/* Whether the job is the one that has just ended, and not an earlier run or job of its id. */
static bool has_just_ended(const json_t *job, int64_t called_at)
{
    const char *end = jt_text_at(job, "end");
    return end && jt_time_parse(end) >= called_at - MAIL_DELAY_MAX &&
           jt_text_equal(jt_text_at(job, "origin"), "scheduler") &&
           !jt_text_equal(jt_text_at(job, "state"), "requeued");
}

/* An array's mail names the task that started last, so with that one's record the others' are in too. */
static bool is_final(const json_t *job)
{
    const json_t *runs = jt_json_at(job, "runs"), *named = NULL;
    const char *state = getenv("SLURM_JOB_STATE");
    for (size_t i = 0; i < json_array_size(runs); i++)
        if (jt_text_equal(jt_text_at(json_array_get(runs, i), "raw_id"), getenv("SLURM_JOB_ID")))
            named = json_array_get(runs, i);
    const char *stored = jt_text_at(named, "state");
    return stored && !json_is_true(jt_json_at(job, "provisional")) &&
           (!state || g_ascii_strcasecmp(state, stored) == 0);
}

static void write_mail(const struct mail *mail, const json_t *job, struct jt_db *db, struct jt_buffer *out)
{
    jt_auto(jt_page) page = { 0 };
    jt_auto(jt_buffer) html = { 0 };
    jt_job_page(&page, job, jt_samples_stored(db));
    jt_page_write_html(&page, &html);
    g_autofree char *text = jt_job_text(job);
    g_autofree char *name = jt_format("job-%s.html", family_of(mail) ? family_of(mail) : number_in("SLURM_JOB_ID"));
    write_message(mail, text, html.data, name, out);
}

/* The connection is not held between tries, since many mails may be waiting. */
static int try_once(const struct mail *mail, const struct jt_settings *settings, int64_t called_at, bool last,
                    struct jt_buffer *out, struct jt_error *err)
{
    g_autoptr(jt_db) db = jt_db_open(settings, JT_PRIVATE_EXISTING, err);
    if (!db)
        return -1;
    const char *family = family_of(mail);
    json_auto_t *parameters =
        json_pack("{so ss*}", "id", family ? json_string(family) : json_sprintf("raw:%s", getenv("SLURM_JOB_ID")),
                  "cluster", getenv("SLURM_CLUSTER_NAME"));
    g_autofree char *user = jt_text_utf8(getenv("SLURM_JOB_USER"));
    json_auto_t *job =
        jt_ask(&jt_job_question, (struct jt_query){ db, settings, &(struct jt_viewer){ user }, parameters }, err);
    if (!job)
        return -1;
    if (!has_just_ended(job, called_at) || (!last && !is_final(job)))
        return jt_fail(err, ENOENT, "its end is not on record");
    write_mail(mail, job, db, out);
    return 0;
}

/* Waits up to wait_ms for the final record, and writes the mail with the report. It reads as the job's owner. */
static int wait_and_write(const struct mail *mail, const struct jt_settings *settings, int64_t wait_ms,
                          struct jt_buffer *out, struct jt_error *err)
{
    int64_t called_at = jt_now_ms(), deadline = jt_monotonic_ms() + (wait_ms && may_wait() ? wait_ms : 0);
    for (int64_t pause = JT_SECOND;; pause = jt_min(2 * pause, LONGEST_PAUSE)) {
        bool last = jt_monotonic_ms() >= deadline;
        int result = try_once(mail, settings, called_at, last, out, err);
        if (result == 0 || last)
            return result;
        jt_sleep_ms(jt_max(jt_min(pause, deadline - jt_monotonic_ms()), 0));
    }
}

static bool succeeds(pid_t child)
{
    int status = -1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

/* This runs in a child, so that neither a crash nor a database that hangs can lose the mail. */
static bool write_report(const struct delivery *d, int fd)
{
    pid_t child = fork();
    if (child)
        return succeeds(child);
    struct jt_buffer message = { 0 };
    struct jt_error err;
    alarm((unsigned)(d->wait_ms / JT_SECOND) + REPORT_SECONDS);
    int result = wait_and_write(&d->mail, &d->call.settings, d->wait_ms, &message, &err);
    if (result < 0)
        jt_log("no report of job %s: %s", getenv("SLURM_JOB_ID"), err.text);
    else
        result = jt_file_write_fd(fd, message.data, message.size);
    jt_buffer_free(&message);
    exit(result < 0);
}

static int write_plain(const struct delivery *d, int fd)
{
    jt_auto(jt_buffer) message = { 0 };
    g_autofree char *text = NULL;
    if (wants_report())
        text = jt_format("There is no report of this job yet. If it ran, try later: jobtally job %s\n",
                         getenv("SLURM_JOB_ID"));
    write_message(&d->mail, text ? text : "", NULL, NULL, &message);
    if (ftruncate(fd, 0) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return -1;
    return jt_file_write_fd(fd, message.data, message.size);
}

static bool run_sendmail(const struct delivery *d, int fd)
{
    pid_t child = fork();
    if (child)
        return succeeds(child);
    const char **words = jt_alloc(d->mail.to.count + 6, sizeof *words), **word = words;
    *word++ = d->sendmail;
    *word++ = "-i";
    if (d->mail.from) {
        *word++ = "-f";
        *word++ = d->mail.from;
    }
    *word++ = "--";
    for (size_t i = 0; i < d->mail.to.count; i++)
        *word++ = d->mail.to.items[i];
    alarm(SENDMAIL_SECONDS);
    if (lseek(fd, 0, SEEK_SET) == 0 && dup2(fd, STDIN_FILENO) >= 0)
        execv(d->sendmail, (char **)words);
    _exit(JT_EXIT_FAILED);
}

static void deliver(const struct delivery *d)
{
    int fd = memfd_create("mail", MFD_CLOEXEC);
    bool reported = jt_known(d->wait_ms) && wants_report() && write_report(d, fd);
    if ((!reported && write_plain(d, fd) < 0) || !run_sendmail(d, fd))
        jt_log("%s did not take the mail \"%s\"", d->sendmail, d->mail.subject);
    jt_close(fd);
}

/* Slurm reads our output to its end, and then kills our process group. So the sender must have left both before we
 * return, which is what the middle process is waited for. */
static int detach(const struct delivery *d)
{
    const char *log_path = jt_flag(&d->call, "log");
    pid_t child = fork();
    if (child)
        return succeeds(child) ? JT_EXIT_DONE : JT_EXIT_FAILED;
    int null = open("/dev/null", O_RDWR),
        log = log_path ? open(log_path, O_WRONLY | O_APPEND | O_CREAT, 0600) : null;
    if (log < 0)
        jt_log("cannot write %s: %s", log_path, strerror(errno));
    if (setsid() < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        dup2(log < 0 ? null : log, STDERR_FILENO) < 0)
        _exit(JT_EXIT_FAILED);
    closefrom(STDERR_FILENO + 1);
    child = fork();
    if (child)
        _exit(child < 0);
    deliver(d);
    return JT_EXIT_DONE;
}

/* A fault here costs the report and not the mail. Slurm logs what we print if we fail. */
static int read_options(struct delivery *d, char **words)
{
    int status = JT_EXIT_DONE;
    bool good = jt_invocation_read(&d->call, &program, words, &status);
    const char *wait = jt_flag(&d->call, "wait"), *from = jt_flag(&d->call, "from");
    d->sendmail = jt_flag(&d->call, "sendmail") ? jt_flag(&d->call, "sendmail") : "/usr/sbin/sendmail";
    d->wait_ms = JT_UNKNOWN;
    if (good)
        d->wait_ms = wait ? jt_parse_duration(wait) : DEFAULT_WAIT;
    if (good && (d->wait_ms < 0 || d->wait_ms > LONGEST_WAIT)) {
        jt_log("--wait %.40s is not a time from 0s to 30m", wait);
        d->wait_ms = JT_UNKNOWN;
        status = JT_EXIT_USAGE;
    }
    if (from && !is_address(from)) {
        jt_log("--from %.80s is not a plain address", from);
        return JT_EXIT_USAGE;
    }
    d->mail.from = from;
    return status;
}

static bool read_recipients(struct mail *mail, const char *list)
{
    jt_auto(jt_strings) given = { 0 };
    jt_strings_split(&given, list, ", ");
    for (size_t i = 0; i < given.count; i++)
        if (is_address(given.items[i]))
            jt_strings_push(&mail->to, jt_strdup(given.items[i]));
    bool all = given.count && mail->to.count == given.count;
    if (!all)
        jt_log("\"%.200s\" is not a list of plain addresses; only those that are get the mail", list);
    return all;
}

/* The last three words are Slurm's and the user's, and never meet the option parser. */
static int send_mail(struct delivery *d, int argc, char **argv)
{
    int status = JT_EXIT_USAGE;
    if (argc < 4 || strcmp(argv[argc - 3], "-s") != 0) {
        if (!jt_invocation_read(&d->call, &program, argv + 1, &status))
            return status;
        jt_log("the last words must be: -s SUBJECT RECIPIENTS");
        return JT_EXIT_USAGE;
    }
    argv[argc - 3] = NULL;
    d->mail.subject = argv[argc - 2];
    status = read_options(d, argv + 1);
    if (!read_recipients(&d->mail, argv[argc - 1]))
        status = JT_EXIT_FAILED;
    if (access(d->sendmail, X_OK) < 0) {
        jt_log("cannot run %s: %s", d->sendmail, strerror(errno));
        return JT_EXIT_FAILED;
    }
    return d->mail.to.count && detach(d) != JT_EXIT_DONE ? JT_EXIT_FAILED : status;
}

int main(int argc, char **argv)
{
    jt_settings_check_findings_with(jt_finding_check_setting);
    static struct delivery d;
    if (jt_describe_if_asked(argc, argv, &program, NULL, 0))
        return JT_EXIT_DONE;
    jt_signals_reset();
    int status = send_mail(&d, argc, argv);
    jt_invocation_free(&d.call);
    jt_strings_free(&d.mail.to);
    return status;
}
