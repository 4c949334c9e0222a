#include "cli/mail/report.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/db/open.h"
#include "reports/documents/job_page/report.h"
#include "reports/questions/table.h"
#include "reports/render/values.h"
#include "reports/render/writers.h"

enum { WAITERS_MAX = 256 };
#define LONGEST_PAUSE (15 * JT_SECOND)
#define MAIL_DELAY_MAX JT_HOUR /* a job that ended before that is an earlier one of the same id */

static const char *number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text && jt_parse_count(text) > 0 ? text : NULL;
}

bool jt_mail_wants_report(void)
{
    const char *type = getenv("SLURM_JOB_MAIL_TYPE"), *user = getenv("SLURM_JOB_USER");
    return (jt_text_equal(type, "Ended") || jt_text_equal(type, "Failed")) && number_in("SLURM_JOB_ID") && user &&
           *user;
}

/* The id of the whole array or heterogeneous job, if the mail is about one. */
static const char *family_of(const struct jt_mail *mail)
{
    return number_in(jt_text_after(mail->subject, "Slurm Array Summary ") ? "SLURM_ARRAY_JOB_ID"
                                                                          : "SLURM_HET_JOB_ID");
}

/* So that a burst of mails does not leave thousands of processes polling. The name of an abstract socket serves as
 * a lock that needs no directory, and goes with the process. */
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

static void write_mail(const struct jt_mail *mail, const json_t *job, struct jt_db *db, struct jt_buffer *out)
{
    struct jt_page page = { 0 };
    struct jt_buffer html = { 0 };
    jt_job_page(&page, job, jt_samples_stored(db));
    jt_page_write_html(&page, &html);
    char *text = jt_job_text(job);
    char *name = jt_format("job-%s.html", family_of(mail) ? family_of(mail) : number_in("SLURM_JOB_ID"));
    jt_mail_write(mail, text, html.data, name, out);
    free(name);
    free(text);
    jt_buffer_free(&html);
    jt_page_free(&page);
}

/* The connection is not held between tries, since many mails may be waiting. */
static int try_once(const struct jt_mail *mail, const struct jt_settings *settings, int64_t called_at, bool last,
                    struct jt_buffer *out, struct jt_error *err)
{
    struct jt_db *db = jt_db_open(settings, JT_PRIVATE_EXISTING, err);
    if (!db)
        return -1;
    const char *family = family_of(mail);
    json_t *parameters =
        json_pack("{so ss*}", "id", family ? json_string(family) : json_sprintf("raw:%s", getenv("SLURM_JOB_ID")),
                  "cluster", getenv("SLURM_CLUSTER_NAME"));
    struct jt_viewer owner = { .user = jt_text_utf8(getenv("SLURM_JOB_USER")) };
    json_t *job = jt_ask(&jt_job_question, (struct jt_query){ db, settings, &owner, parameters }, err);
    int result = job ? 0 : -1;
    if (job && has_just_ended(job, called_at) && (last || is_final(job)))
        write_mail(mail, job, db, out);
    else if (job)
        result = jt_fail(err, ENOENT, "its end is not on record");
    json_decref(job);
    free(owner.user);
    json_decref(parameters);
    jt_db_close(db);
    return result;
}

int jt_mail_write_report(const struct jt_mail *mail, const struct jt_settings *settings, int64_t wait_ms,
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
