#include "ingest/sources/intake.h"

#include "lib/base/number.h"
#include "lib/base/times.h"

extern const char jt_sql_note_intake[];

#define NOTE_EVERY (10 * JT_SECOND)
#define COLLECTORS_RETRY (2 * JT_MINUTE) /* longer than any jt_retry_pause */

struct jt_intake jt_intake_for(const struct jt_settings *settings, bool once)
{
    char *const *text = settings->text;
    bool by_network = text[JT_SET_KAFKA_BROKERS] || text[JT_SET_INGEST_LISTEN];
    bool misses_posts = once && text[JT_SET_INGEST_LISTEN];
    return (struct jt_intake){ .reads_nodes = (by_network || text[JT_SET_SPOOL]) && !misses_posts,
                               .retry_ms = by_network && !once ? COLLECTORS_RETRY : 0,
                               .noted_at = JT_UNKNOWN,
                               .turn_at = JT_UNKNOWN,
                               .reachable_since = JT_UNKNOWN,
                               .behind_since = JT_UNKNOWN };
}

static bool has_passed(int64_t since, int64_t length)
{
    return jt_known(since) && jt_monotonic_ms() - since >= length;
}

int jt_intake_note(struct jt_intake *intake, const struct jt_progress *progress, struct jt_db *db,
                   struct jt_error *err)
{
    int64_t now = jt_monotonic_ms();
    if (has_passed(intake->turn_at, COLLECTORS_RETRY)) /* the database was away, and posts were refused */
        intake->reachable_since = JT_UNKNOWN;
    intake->turn_at = now;
    intake->reachable_since = progress->cut_off ? JT_UNKNOWN : jt_or(intake->reachable_since, now);
    intake->behind_since = progress->behind ? jt_or(intake->behind_since, now) : JT_UNKNOWN;

    bool has_all = !progress->behind && has_passed(intake->reachable_since, intake->retry_ms);
    bool has_backlog = has_passed(intake->behind_since, NOTE_EVERY);
    bool is_due = !jt_known(intake->noted_at) || has_passed(intake->noted_at, NOTE_EVERY);
    if (!intake->reads_nodes || !is_due || !(has_all || has_backlog))
        return 0;
    intake->noted_at = now;
    return jt_db_do(db, jt_sql_note_intake, JT_PARAMS(has_all ? "true" : "false"), err);
}
