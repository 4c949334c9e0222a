/* Takes records, and Slurm's job completion messages, from Kafka. An offset is committed only after the database
 * has committed what lies before it, so a crash repeats records and never skips one.
 *
 * The database keeps each partition's position beside the records, and that position counts: the group's committed
 * offset only says where a consumer starts. So a restored database gets again what it lacks, and what Kafka has
 * removed meanwhile is reported in the table missed_offsets. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "ingest/import/import.h"
#include "ingest/sources/source.h"
#include "ingest/store/batch.h"
#include "lib/net/kafka.h"

extern const char jt_sql_advance_positions[], jt_sql_set_position[];

/* With once: long enough for the group to drop a consumer that was killed. */
#define ONCE_TIMEOUT (30 * JT_SECOND)
#define RESTART_PAUSE (10 * JT_SECOND) /* so that a lasting cause does not keep the group rebalancing */
enum { BROKER_TIMEOUT_MS = 5000 };

/* A message is at most 512 KiB as a collector sends it, but compressed it can be far larger than a broker allows.
 * Tiny ones cost more than their bytes, so a batch is full by their number too. */
enum { MESSAGE_MAX = 4 << 20, PENDING_MAX = 10000 };
enum { COMPLETION_MAX = 6 << 20, COMPLETION_VALUES_MAX = 10000, COMPLETIONS_FULL = 2 << 20 };

enum { COMES_AGAIN, ADMITTED }; /* a message that comes again is dropped, as the consumer has been sent back */

struct partition {
    char *topic;
    int32_t number;
    int64_t stored;  /* the database's position, as last seen; unknown at first */
    int64_t reached; /* the same, with what has been admitted since */
    int64_t next;    /* after the last offset admitted; before `reached` while old messages are read again */
    bool uncommitted, finished;
    bool may_have_skipped; /* the consumer may be past messages that were never admitted */
};

struct consumer {
    rd_kafka_t *kafka;
    struct jt_kafka_health health;
    const struct jt_settings *settings;
    const char *jobcomp_topic;
    struct jt_batch batch;
    struct jt_buffer completions; /* messages of jobcomp/kafka, one to a line */
    struct partition *partitions;
    size_t partition_count;
    int pending; /* messages that are not yet stored */
    bool once, missed;
    int64_t heard_at, restart_at; /* monotonic; the second is 0 while the handle is sound */
};

static void forget(struct partition *p)
{
    *p = (struct partition){ p->topic, p->number, JT_UNKNOWN, JT_UNKNOWN, JT_UNKNOWN, .may_have_skipped = true };
}

static struct partition *find(struct consumer *consumer, const char *topic, int32_t number)
{
    for (struct partition *p = consumer->partitions; p < consumer->partitions + consumer->partition_count; p++)
        if (p->number == number && jt_text_equal(p->topic, topic))
            return p;
    struct partition *p = JT_PUSH(consumer->partitions, consumer->partition_count);
    *p = (struct partition){ jt_strdup(topic), number };
    forget(p);
    return p;
}

/* This fails if the partition is no longer ours, but then its next owner seeks for itself. */
static bool seek(struct consumer *consumer, struct partition *p, int64_t offset)
{
    rd_kafka_topic_t *topic = rd_kafka_topic_new(consumer->kafka, p->topic, NULL);
    bool done = topic && !rd_kafka_seek(topic, p->number, offset, BROKER_TIMEOUT_MS);
    if (topic)
        rd_kafka_topic_destroy(topic);
    p->finished = false;
    return done;
}

static struct jt_short_text digits(int64_t number)
{
    struct jt_short_text result;
    snprintf(result.text, sizeof result.text, "%" PRId64, number);
    return result;
}

/* Another consumer may have had the partition meanwhile. */
static int look_up(struct partition *p, struct jt_db *db, struct jt_error *err)
{
    json_auto_t *rows = jt_db_rows(db, "SELECT next_offset FROM kafka_position WHERE topic = $1 AND partition = $2",
                                   JT_PARAMS(p->topic, digits(p->number).text), err);
    if (!rows)
        return -1;
    int64_t stored = json_array_size(rows) ? json_integer_value(json_array_get(rows, 0)) : JT_UNKNOWN;
    if (jt_known(stored) && (!jt_known(p->reached) || stored >= p->reached))
        p->stored = p->reached = stored;
    return 0;
}

/* What the broker knows of a partition. */
struct extent {
    int64_t first, end;
    int64_t committed; /* asked for only where the database has no position; negative if there is none */
};

static bool ask_broker(struct consumer *consumer, const struct partition *p, struct extent *extent)
{
    rd_kafka_resp_err_t code = rd_kafka_query_watermark_offsets(consumer->kafka, p->topic, p->number,
                                                                &extent->first, &extent->end, BROKER_TIMEOUT_MS);
    if (!code && !jt_known(p->reached) && extent->first > 0) {
        rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
        rd_kafka_topic_partition_list_add(list, p->topic, p->number);
        code = rd_kafka_committed(consumer->kafka, list, BROKER_TIMEOUT_MS);
        code = code ? code : list->elems->err;
        extent->committed = list->elems->offset;
        rd_kafka_topic_partition_list_destroy(list);
    }
    if (code)
        jt_kafka_complain(&consumer->health, rd_kafka_err2str(code));
    return !code;
}

/* Moves a position that the broker no longer has, or never had, to the first offset that can be read. */
static int move_into_range(struct consumer *consumer, struct partition *p, int64_t offset, struct jt_db *db,
                           struct jt_error *err)
{
    struct extent extent = { 0 };
    if (!ask_broker(consumer, p, &extent))
        return COMES_AGAIN;
    int64_t first = jt_min(extent.first, offset);
    int64_t from = jt_or(p->reached, jt_min(jt_max(extent.committed, 0), first));
    bool shrunk = from > extent.end;
    if (!shrunk && from >= first && jt_known(p->reached))
        return ADMITTED;
    if (p->reached != p->stored) /* admitted messages must be stored before the position passes it */
        return COMES_AGAIN;
    if (jt_db_do(db, jt_sql_set_position,
                 JT_PARAMS(p->topic, digits(p->number).text, digits(first).text, digits(from).text), err) < 0)
        return -1;
    p->stored = p->reached = first;
    p->may_have_skipped |= shrunk;
    if (shrunk)
        jt_log("Kafka topic %s, partition %" PRId32 " ends at offset %" PRId64 ", yet was read up to %" PRId64
               ": it is new, or has lost messages. It is read from its start",
               p->topic, p->number, extent.end, from);
    if (from >= first)
        return ADMITTED;
    jt_log("Kafka topic %s, partition %" PRId32 ": offsets %" PRId64 " to %" PRId64
           " expired before they were read; noted in the table jobtally.missed_offsets",
           p->topic, p->number, from, first - 1);
    consumer->missed = true;
    return ADMITTED;
}

static int resume(struct consumer *consumer, struct partition *p, int64_t offset, bool at_end, struct jt_db *db,
                  struct jt_error *err)
{
    int admission = look_up(p, db, err) < 0 ? -1 : ADMITTED;
    bool fits = jt_known(p->reached) && (at_end ? offset == p->reached : offset <= p->reached);
    if (admission == ADMITTED && !fits)
        admission = move_into_range(consumer, p, offset, db, err);
    if (admission != ADMITTED) {
        p->may_have_skipped = true;
        seek(consumer, p, offset);
    } else if (p->may_have_skipped && offset > p->reached) {
        p->may_have_skipped = !seek(consumer, p, p->reached);
        admission = COMES_AGAIN;
    } else {
        p->may_have_skipped = false; /* a gap that remains is empty: compaction and transactions leave gaps */
    }
    return admission;
}

/* Sees every message, and every end of a partition. If the database fails, the message comes again. */
static int admit(struct consumer *consumer, struct jt_db *db, const rd_kafka_message_t *message,
                 struct jt_error *err)
{
    struct partition *p = find(consumer, rd_kafka_topic_name(message->rkt), message->partition);
    bool at_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    bool follows = !p->may_have_skipped && message->offset == p->next && (!at_end || p->next == p->reached);
    int admission = follows ? ADMITTED : resume(consumer, p, message->offset, at_end, db, err);
    if (admission != ADMITTED)
        return admission;
    p->uncommitted |= !at_end || !follows;
    p->next = message->offset + !at_end;
    p->reached = jt_max(p->reached, p->next);
    p->finished |= at_end;
    return admission;
}

/* With check_all, it also finds the losses of partitions that have had no message since. */
static int advance(struct consumer *consumer, bool check_all, struct jt_db *db, struct jt_error *err)
{
    json_auto_t *moved = json_array();
    for (const struct partition *p = consumer->partitions; p < consumer->partitions + consumer->partition_count;
         p++)
        if (p->reached != p->stored || (check_all && jt_known(p->stored)))
            json_array_append_new(moved, json_pack("{ss si sI sI}", "topic", p->topic, "partition", p->number,
                                                   "first_offset", (json_int_t)p->stored, "next_offset",
                                                   (json_int_t)p->reached));
    json_auto_t *behind =
        json_array_size(moved) ? jt_db_rows_for(db, jt_sql_advance_positions, moved, err) : json_array();
    if (!behind)
        return -1;
    for (size_t i = 0; i < json_array_size(behind); i++) {
        const json_t *row = json_array_get(behind, i);
        struct partition *p = find(consumer, jt_row_text(row, "topic"), (int32_t)jt_row_number(row, "partition"));
        jt_log("the database has lost some of Kafka topic %s, partition %" PRId32 "; that is read again", p->topic,
               p->number);
        seek(consumer, p, p->stored); /* whatever comes next has the position looked up */
        forget(p);
    }
    return 0;
}

/* Notes, in the database and then in Kafka, that all that was admitted has been stored. */
static int commit_positions(struct consumer *consumer, bool check_all, struct jt_db *db, struct jt_error *err)
{
    if (advance(consumer, check_all, db, err) < 0)
        return -1;
    rd_kafka_topic_partition_list_t *offsets = rd_kafka_topic_partition_list_new(0);
    for (struct partition *p = consumer->partitions; p < consumer->partitions + consumer->partition_count; p++) {
        if (p->uncommitted)
            rd_kafka_topic_partition_list_add(offsets, p->topic, p->number)->offset = p->next;
        p->uncommitted = false;
        p->stored = p->reached;
    }
    /* If this fails, the records come again, which changes nothing. */
    if (offsets->cnt)
        rd_kafka_commit(consumer->kafka, offsets, true);
    rd_kafka_topic_partition_list_destroy(offsets);
    return 0;
}

/* Whether there are partitions assigned, and each has been read to its end. */
static bool is_at_end(struct consumer *consumer)
{
    rd_kafka_topic_partition_list_t *assigned = NULL;
    if (rd_kafka_assignment(consumer->kafka, &assigned))
        return false;
    bool all = assigned->cnt > 0;
    for (int i = 0; i < assigned->cnt; i++)
        all &= find(consumer, assigned->elems[i].topic, assigned->elems[i].partition)->finished;
    rd_kafka_topic_partition_list_destroy(assigned);
    return all;
}

static void close_handle(rd_kafka_t *kafka)
{
    rd_kafka_consumer_close(kafka);
    rd_kafka_destroy(kafka);
}

static void close_consumer(void *state)
{
    struct consumer *consumer = state;
    g_clear_pointer(&consumer->kafka, close_handle);
    for (size_t i = 0; i < consumer->partition_count; i++)
        free(consumer->partitions[i].topic);
    free(consumer->partitions);
    jt_batch_free(&consumer->batch);
    jt_buffer_free(&consumer->completions);
}

static int subscribe(struct consumer *consumer, struct jt_error *err)
{
    const char *topic = consumer->settings->text[JT_SET_KAFKA_TOPIC];
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(topics, topic, RD_KAFKA_PARTITION_UA);
    if (consumer->jobcomp_topic)
        rd_kafka_topic_partition_list_add(topics, consumer->jobcomp_topic, RD_KAFKA_PARTITION_UA);
    rd_kafka_poll_set_consumer(consumer->kafka);
    rd_kafka_resp_err_t code = rd_kafka_subscribe(consumer->kafka, topics);
    rd_kafka_topic_partition_list_destroy(topics);
    return code ? jt_fail(err, EINVAL, "cannot subscribe to %s: %s", topic, rd_kafka_err2str(code)) : 0;
}

/* Replaces any earlier handle, which stays if no new one can be made. */
static int open_handle(struct consumer *consumer, struct jt_error *err)
{
    const struct jt_settings *settings = consumer->settings;
    /* clang-format off */
    const char *const defaults[] = {
        "session.timeout.ms", "15000",
        "fetch.wait.max.ms", "200",
        "fetch.min.bytes", "65536", /* or each message would cost a request */
        "queued.max.messages.kbytes", "16384", /* fetching pauses beyond this, but each broker may add one reply */
        "fetch.max.bytes", "4194304",
        "topic.metadata.refresh.interval.ms", "30000",
        NULL,
    };
    const char *const fixed[] = {
        "group.id", settings->text[JT_SET_KAFKA_GROUP],
        "enable.auto.commit", "false",
        "auto.offset.reset", "earliest",
        "enable.partition.eof", "true",
        NULL,
    };
    /* clang-format on */
    rd_kafka_t *kafka =
        jt_kafka_open(RD_KAFKA_CONSUMER, rd_kafka_conf_new(), settings, defaults, fixed, &consumer->health, err);
    if (!kafka)
        return -1;
    g_clear_pointer(&consumer->kafka, close_handle);
    consumer->kafka = kafka;
    for (size_t i = 0; i < consumer->partition_count; i++)
        forget(&consumer->partitions[i]);
    return subscribe(consumer, err);
}

static int open_consumer(void *state, const struct jt_settings *settings, bool once, struct jt_error *err)
{
    struct consumer *consumer = state;
    *consumer = (struct consumer){
        .health.consequence = "Records wait on the nodes and in Kafka meanwhile.",
        .settings = settings,
        .jobcomp_topic = settings->text[JT_SET_JOBCOMP_TOPIC],
        .once = once,
        .heard_at = jt_monotonic_ms(),
    };
    return open_handle(consumer, err);
}

/* For when all that was admitted has been stored. */
static void restart_if_due(struct consumer *consumer)
{
    struct jt_error err;
    if (!consumer->restart_at && jt_kafka_is_dead(consumer->kafka))
        consumer->restart_at = jt_monotonic_ms() + RESTART_PAUSE;
    if (!consumer->restart_at || jt_monotonic_ms() < consumer->restart_at)
        return;
    consumer->restart_at = 0;
    if (open_handle(consumer, &err) < 0)
        jt_log_error(&err);
}

static bool is_full(const struct consumer *consumer)
{
    return jt_batch_is_full(&consumer->batch) || consumer->completions.size >= COMPLETIONS_FULL ||
           consumer->pending >= PENDING_MAX;
}

/* Each message is checked on its own, so that one that is cut short cannot swallow the next. */
static int add_completion(struct consumer *consumer, const rd_kafka_message_t *message, struct jt_error *err)
{
    if (jt_json_within_limits(message->payload, message->len, COMPLETION_VALUES_MAX, err) < 0)
        return -1;
    g_autofree char *text =
        jt_decode(consumer->settings->text[JT_SET_ENCODING], message->payload, message->len).data;
    g_autofree char *valid = jt_text_utf8(text);
    json_auto_t *json = json_loads(valid, JSON_DECODE_INT_AS_REAL, NULL);
    if (!json_is_number(json_object_get(json, "jobid")))
        return jt_fail(err, EINVAL, "not a JSON record of jobcomp/kafka");
    jt_buffer_printf(&consumer->completions, "%s\n", g_strdelimit(text, "\r\n", ' '));
    return 0;
}

/* A completion may hold a job's script, so of a bad one only the place and a hash are set aside. */
static void add(struct consumer *consumer, const rd_kafka_message_t *message)
{
    const char *topic = rd_kafka_topic_name(message->rkt);
    g_autofree char *place = jt_format("Kafka topic %s, partition %" PRId32 ", offset %" PRId64, topic,
                                       message->partition, message->offset);
    bool completion = jt_text_equal(topic, consumer->jobcomp_topic);
    size_t limit = completion ? COMPLETION_MAX : MESSAGE_MAX;
    struct jt_error problem;
    int result = 0;
    if (message->len > limit)
        result = jt_fail(&problem, EINVAL, "the message is larger than the limit of %zu MiB", limit >> 20);
    else if (completion)
        result = add_completion(consumer, message, &problem);
    else
        jt_batch_add_records(&consumer->batch, message->payload, message->len,
                             &(struct jt_channel){ .place = place, .cluster = true });
    if (result < 0)
        jt_withhold(&consumer->batch, message->payload, message->len, place, problem.text);
    consumer->pending++;
}

/* Returns 0 if there is no use in polling on for now. */
static int take(struct consumer *consumer, const rd_kafka_message_t *message, struct jt_db *db,
                struct jt_error *err)
{
    if (message->err == RD_KAFKA_RESP_ERR__MAX_POLL_EXCEEDED) {
        jt_log("left the Kafka group while waiting for the database; joining it again");
        return 1;
    }
    if (message->err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART && message->rkt) {
        /* The old handle would look for the topic again only at its next refresh. */
        if (jt_kafka_create_topic(consumer->kafka, rd_kafka_topic_name(message->rkt), &consumer->health))
            consumer->restart_at = jt_monotonic_ms() + JT_SECOND;
        return 1;
    }
    if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        jt_kafka_complain(&consumer->health, rd_kafka_message_errstr(message));
        return 1;
    }
    int admission = admit(consumer, db, message, err);
    if (admission != ADMITTED)
        return admission < 0 ? -1 : 0;
    jt_kafka_works(&consumer->health);
    consumer->heard_at = jt_monotonic_ms();
    if (!message->err)
        add(consumer, message);
    return 1;
}

/* On failure they are kept for another try. */
static int store_completions(struct consumer *consumer, struct jt_db *db, struct jt_progress *progress,
                             struct jt_error *err)
{
    struct jt_buffer *lines = &consumer->completions;
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autoptr(jt_input) input = jt_input_open_bytes(consumer->jobcomp_topic, lines->data, lines->size, err);
    struct jt_import_options how = { db, .zone = utc, .cluster = consumer->settings->text[JT_SET_CLUSTER],
                                     .reader = &jt_jobcomp_json_reader };
    struct jt_import_counts counts = { 0 };
    if (!input || jt_import_input(input, &how, &counts, err) < 0)
        return -1;
    progress->set_aside += (int)counts.set_aside;
    jt_buffer_free(lines);
    return 0;
}

static int store(struct consumer *consumer, struct jt_db *db, struct jt_progress *progress, struct jt_error *err)
{
    int set_aside = jt_batch_store(&consumer->batch, db, err);
    if (set_aside < 0)
        return -1;
    progress->set_aside += set_aside;
    if (consumer->completions.size && store_completions(consumer, db, progress, err) < 0)
        return -1;
    consumer->pending = 0;
    return commit_positions(consumer, progress->reconnected, db, err);
}

static int step(void *state, struct jt_db *db, struct jt_progress *progress, struct jt_error *err)
{
    struct consumer *consumer = state;
    int taken = 1;
    for (int wait_ms = consumer->once ? 100 : 0; taken > 0 && !is_full(consumer); wait_ms = 0) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(consumer->kafka, wait_ms);
        if (!message)
            break;
        taken = take(consumer, message, db, err);
        rd_kafka_message_destroy(message);
    }
    progress->more |= is_full(consumer);
    progress->behind |= is_full(consumer);
    progress->troubled |= consumer->missed;
    if (taken < 0 || store(consumer, db, progress, err) < 0)
        return -1;
    restart_if_due(consumer);
    bool at_end = is_at_end(consumer);
    progress->cut_off |= !at_end || consumer->health.outage.pause_ms;
    if (consumer->once && !at_end) {
        int64_t timeout = consumer->health.outage.pause_ms ? 5 * JT_SECOND : ONCE_TIMEOUT;
        bool given_up = jt_monotonic_ms() - consumer->heard_at > timeout;
        if (given_up)
            jt_kafka_complain(&consumer->health, "no partition of the topic could be read to its end");
        progress->more |= !given_up;
        progress->troubled |= given_up;
    }
    return 0;
}

const struct jt_source jt_kafka_source = { JT_SET_KAFKA_BROKERS, sizeof(struct consumer), open_consumer, step,
                                           close_consumer };
