#include "ingest/readers/slurm/forgery.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum {
    HELD_MAX = 16, /* more records than fit into a working directory */
    STEP_BYTES_HELD = 1 << 18,
    NAMES_MAX = 200000,
    ESTABLISHED = 3, /* records, after which a user or an account has habits */
    IN_ORDER_MIN = 8,
    FOLLOWERS = 4,
    LARGE_NODE = 512, /* CPUs */
    HUGE_NODE = 2048,
};
#define CLOCK_SLACK (2 * JT_HOUR) /* more than the hour that the clocks repeat */

/* Honest files have each of these now and then. So it takes two of them, or one that is GLARING. */
enum { OUT_OF_ORDER = 1, ODD_ACCOUNT = 2, ODD_SIZE = 4, RESTATED = 8, GLARING = 16 };
static const char *const sign_texts[] = {
    "is out of the file's order",
    "charges an account that only other users have",
    "has far more CPUs on a node than any record before it",
    "tells another story of a run just above it",
};

/* Where a record belongs in its file: by its job's id in sacct's, and by its end in jobcomp's. */
struct place {
    int64_t key, submitted_at;
    unsigned cluster;
};

struct entry {
    struct jt_sched_record record;
    int outcome, signs;
    int64_t line;
    char *evidence;
    struct place place;
};

struct jt_forgery_filter {
    struct jt_reading *reading;
    enum jt_text_format format;
    struct entry *held[HELD_MAX]; /* the oldest first */
    size_t count;
    GHashTable *users, *accounts, *pairs; /* how many records each has had */
    int64_t largest_node, passed, descents;
    struct place last; /* of the last record that was passed on */
};

jt_forgery_filter *jt_forgery_filter_new(struct jt_reading *reading, enum jt_text_format format)
{
    jt_forgery_filter *filter = jt_alloc(1, sizeof *filter);
    filter->reading = reading;
    filter->format = format;
    filter->users = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
    filter->accounts = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
    filter->pairs = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
    filter->last.key = JT_UNKNOWN;
    return filter;
}

static void drop(jt_forgery_filter *filter, size_t index)
{
    struct entry *entry = filter->held[index];
    jt_fields_free(jt_sched_record_fields, &entry->record);
    free(entry->evidence);
    free(entry);
    filter->count--;
    for (size_t i = index; i < filter->count; i++)
        filter->held[i] = filter->held[i + 1];
}

void jt_forgery_filter_free(jt_forgery_filter *filter)
{
    while (filter->count)
        drop(filter, filter->count - 1);
    g_hash_table_destroy(filter->users);
    g_hash_table_destroy(filter->accounts);
    g_hash_table_destroy(filter->pairs);
    free(filter);
}

/* Counts the name, and returns how often it was seen before. */
static int64_t count_name(GHashTable *table, const char *name)
{
    int64_t *seen = g_hash_table_lookup(table, name);
    if (!seen) {
        seen = jt_alloc(1, sizeof *seen);
        g_hash_table_insert(table, jt_strdup(name), seen);
    }
    return (*seen)++;
}

static char *pair_name(const char *user, const char *account)
{
    return g_strconcat(user, "\n", account, NULL);
}

static int account_sign(jt_forgery_filter *filter, const struct jt_sched_record *s)
{
    if (!s->user || !s->account || g_hash_table_size(filter->pairs) >= NAMES_MAX)
        return 0;
    g_autofree char *pair = pair_name(s->user, s->account);
    int64_t of_user = count_name(filter->users, s->user), of_account = count_name(filter->accounts, s->account);
    bool is_new = count_name(filter->pairs, pair) == 0;
    return is_new && of_user >= ESTABLISHED && of_account >= ESTABLISHED ? ODD_ACCOUNT : 0;
}

static int64_t cpus_of_a_node(const struct jt_sched_record *s)
{
    int64_t nodes = s->hosts && !strpbrk(s->hosts, ",[") ? jt_or(s->nodes, 1) : s->nodes;
    return nodes > 0 && s->cpus > 0 ? s->cpus / nodes : 0;
}

static int size_sign(jt_forgery_filter *filter, int64_t cpus)
{
    int64_t usual = filter->passed + (int64_t)filter->count < HELD_MAX ? HUGE_NODE : LARGE_NODE;
    if (!filter->largest_node || cpus <= usual || cpus <= 4 * filter->largest_node) {
        filter->largest_node = jt_max(filter->largest_node, cpus);
        return 0;
    }
    return cpus > HUGE_NODE ? ODD_SIZE | GLARING : ODD_SIZE;
}

/* A resize is logged as a record of no length that starts when the next one does. */
static int restated_sign(const jt_forgery_filter *filter, const struct jt_sched_record *s)
{
    for (size_t i = 0; i < filter->count && s->elapsed_ms > 0; i++) {
        const struct jt_sched_record *other = &filter->held[i]->record;
        if (other->started_at != s->started_at || other->elapsed_ms <= 0 ||
            !jt_text_equal(other->raw_id, s->raw_id) || g_strcmp0(other->cluster, s->cluster) != 0)
            continue;
        if (other->cpus != s->cpus || g_strcmp0(other->user, s->user) || g_strcmp0(other->account, s->account))
            return RESTATED;
    }
    return 0;
}

static struct place place_of(const jt_forgery_filter *filter, const struct jt_sched_record *s)
{
    const char *id = s->parent_id ? s->parent_id : s->raw_id;
    struct place place = { s->ended_at, s->submitted_at, s->cluster ? g_str_hash(s->cluster) : 0 };
    if (filter->format == JT_SACCT_TEXT)
        place.key = id ? jt_parse_count(id) : JT_UNKNOWN;
    return place;
}

/* Whether `here` breaks an order that the records on either side of it keep. */
static int order_sign_between(const jt_forgery_filter *filter, struct place before, struct place here,
                              struct place after)
{
    bool by_end = filter->format == JT_JOBCOMP_TEXT;
    int64_t slack = by_end ? CLOCK_SLACK : 0;
    if (!jt_known(before.key) || !jt_known(here.key) || after.key < before.key || before.cluster != here.cluster ||
        after.cluster != here.cluster)
        return 0;
    if (here.key >= before.key - slack && here.key <= after.key + slack)
        return 0;
    /* sacct sorts by the submit time first, and a requeue resets that. */
    if (!by_end && before.submitted_at < after.submitted_at && before.submitted_at <= here.submitted_at &&
        here.submitted_at <= after.submitted_at)
        return 0;
    bool far_ahead = by_end ? here.key > after.key : (here.key - after.key) / 100 > after.key - before.key;
    bool strict = filter->passed >= IN_ORDER_MIN && !filter->descents;
    return far_ahead && strict ? OUT_OF_ORDER | GLARING : OUT_OF_ORDER;
}

/* A file that was sorted by something else has no order to break. */
static bool has_order(const jt_forgery_filter *filter)
{
    int descents = 0;
    for (size_t i = 1; i < filter->count; i++)
        descents += filter->held[i]->place.key < filter->held[i - 1]->place.key;
    return descents <= 1 && filter->descents * HELD_MAX <= filter->passed;
}

static int signs_of(const jt_forgery_filter *filter, size_t index)
{
    const struct entry *entry = filter->held[index];
    struct place before = index ? filter->held[index - 1]->place : filter->last;
    int order = 0;
    for (size_t i = index + 1; !order && i < filter->count && i <= index + FOLLOWERS; i++)
        order = order_sign_between(filter, before, entry->place, filter->held[i]->place);
    return entry->signs | (order && has_order(filter) ? order : 0);
}

static bool is_forged(int signs)
{
    return __builtin_popcount((unsigned)signs) >= 2;
}

/* The reason is in reading->problem. */
static int set_aside(jt_forgery_filter *filter, size_t index, struct jt_error *err)
{
    const struct entry *entry = filter->held[index];
    jt_hint(&filter->reading->problem,
            "Check it with: sacct -a -D --json -j %.40s. If it is true, import it as a file of its own.",
            entry->record.raw_id ? entry->record.raw_id : "JOBID");
    int result = jt_reading_set_aside(filter->reading, entry->line, entry->evidence, err);
    drop(filter, index);
    return result;
}

static int set_aside_for_signs(jt_forgery_filter *filter, int signs, struct jt_error *err)
{
    jt_auto(jt_buffer) reasons = { 0 };
    for (size_t i = 0; i < JT_COUNT(sign_texts); i++)
        if (signs & 1 << i)
            jt_buffer_printf(&reasons, "%s%s", reasons.size ? ", and " : "", sign_texts[i]);
    jt_fail(&filter->reading->problem, EINVAL, "the record may be part of another job's name or directory: it %s",
            reasons.data);
    return set_aside(filter, 0, err);
}

/* In jobcomp's text the account follows the directory, so whoever forges a record also writes the end of the real
 * one. */
static bool holds_a_forgery(const jt_forgery_filter *filter)
{
    return filter->format == JT_JOBCOMP_TEXT && filter->count > 1 && is_forged(signs_of(filter, 1)) &&
           g_strcmp0(filter->held[0]->record.user, filter->held[1]->record.user) != 0;
}

static int judge_oldest(jt_forgery_filter *filter, struct jt_error *err)
{
    struct entry *entry = filter->held[0];
    int signs = signs_of(filter, 0);
    if (is_forged(signs))
        return set_aside_for_signs(filter, signs, err);
    if (holds_a_forgery(filter)) {
        jt_fail(&filter->reading->problem, EINVAL,
                "the record's account is in doubt: its name or directory may run on into line %" PRId64,
                filter->held[1]->line);
        return set_aside(filter, 0, err);
    }
    if (jt_known(entry->place.key)) {
        filter->passed++;
        filter->descents += entry->place.key < filter->last.key;
        filter->last = entry->place;
    }
    int result =
        jt_reading_take(filter->reading, entry->outcome, &entry->record, entry->line, entry->evidence, err);
    drop(filter, 0);
    return result;
}

int jt_forgery_filter_flush(jt_forgery_filter *filter, struct jt_error *err)
{
    while (filter->count)
        if (judge_oldest(filter, err) < 0)
            return -1;
    return 0;
}

int jt_forgery_filter_take(jt_forgery_filter *filter, int outcome, struct jt_sched_record *record, int64_t line,
                           const char *evidence, struct jt_error *err)
{
    if (outcome == JT_UNUSABLE)
        return jt_reading_take(filter->reading, outcome, record, line, evidence, err);
    struct entry *entry = jt_alloc(1, sizeof *entry);
    *entry = (struct entry){ *record, outcome, .line = line, .evidence = jt_strdup(evidence),
                             .place = place_of(filter, record) };
    entry->signs =
        account_sign(filter, record) | size_sign(filter, cpus_of_a_node(record)) | restated_sign(filter, record);
    *record = jt_blank_record();
    filter->held[filter->count++] = entry;
    if (entry->record.steps && strnlen(entry->record.steps, STEP_BYTES_HELD) == STEP_BYTES_HELD)
        return jt_forgery_filter_flush(filter, err);
    return filter->count == HELD_MAX ? judge_oldest(filter, err) : 0;
}

static bool has_used(const jt_forgery_filter *filter, const char *user, const char *account)
{
    g_autofree char *pair = user && account ? pair_name(user, account) : NULL;
    return pair && g_hash_table_contains(filter->pairs, pair);
}

/* The job whose text it was: the last one of a user of that account, or else the last that does not look forged. */
static size_t find_author(const jt_forgery_filter *filter, const char *account)
{
    for (size_t i = filter->count; i--;)
        if (!(filter->held[i]->signs & ~ODD_ACCOUNT) && has_used(filter, filter->held[i]->record.user, account))
            return i;
    size_t author = filter->count - 1;
    while (author && filter->held[author]->signs & ~ODD_ACCOUNT)
        author--;
    return author;
}

int jt_forgery_filter_stray_end(jt_forgery_filter *filter, int64_t line, const char *account, struct jt_error *err)
{
    size_t author = filter->count ? find_author(filter, account) : 0;
    while (filter->count > author) {
        jt_fail(&filter->reading->problem, EINVAL,
                "the record may be, or end in, part of a job's name or directory that runs on to line %" PRId64,
                line);
        if (set_aside(filter, author, err) < 0)
            return -1;
    }
    return 0;
}

bool jt_sacct_step_leads(const char *step_id)
{
    static const char *const leading[] = { ".batch", ".extern", ".interactive", NULL };
    const char *dot = strchr(step_id, '.');
    return dot && g_strv_contains(leading, dot);
}
