#include "ingest/sources/kafka_positions.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/times.h"

extern const char jt_sql_advance_positions[], jt_sql_set_position[];

enum { BROKER_TIMEOUT_MS = 5000 };

struct partition {
    char *topic;
    int32_t number;
    int64_t stored;  /* the database's position, as last seen; unknown at first */
    int64_t reached; /* the same, with what has been admitted since */
    int64_t next;    /* after the last offset admitted; before `reached` while old messages are read again */
    bool uncommitted, finished;
    bool may_have_skipped; /* the consumer may be past messages that were never admitted */
};

struct jt_positions {
    rd_kafka_t *kafka;
    struct jt_kafka_health *health;
    struct partition *items;
    size_t count;
    bool missed;
};

struct jt_positions *jt_positions_new(rd_kafka_t *kafka, struct jt_kafka_health *health)
{
    struct jt_positions *positions = jt_alloc(1, sizeof *positions);
    *positions = (struct jt_positions){ kafka, health };
    return positions;
}

void jt_positions_free(struct jt_positions *positions)
{
    if (!positions)
        return;
    for (size_t i = 0; i < positions->count; i++)
        free(positions->items[i].topic);
    free(positions->items);
    free(positions);
}

static void forget(struct partition *p)
{
    *p = (struct partition){ p->topic, p->number, JT_UNKNOWN, JT_UNKNOWN, JT_UNKNOWN, .may_have_skipped = true };
}

static struct partition *find(struct jt_positions *positions, const char *topic, int32_t number)
{
    for (struct partition *p = positions->items; p < positions->items + positions->count; p++)
        if (p->number == number && jt_text_equal(p->topic, topic))
            return p;
    struct partition *p = JT_PUSH(positions->items, positions->count);
    *p = (struct partition){ jt_strdup(topic), number };
    forget(p);
    return p;
}

/* Sends the consumer back. That fails if the partition is no longer ours, but then its next owner goes back itself.
 */
static bool seek(struct jt_positions *positions, struct partition *p, int64_t offset)
{
    rd_kafka_topic_t *topic = rd_kafka_topic_new(positions->kafka, p->topic, NULL);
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

static bool ask_broker(struct jt_positions *positions, const struct partition *p, struct extent *extent)
{
    rd_kafka_resp_err_t code = rd_kafka_query_watermark_offsets(positions->kafka, p->topic, p->number,
                                                                &extent->first, &extent->end, BROKER_TIMEOUT_MS);
    if (!code && !jt_known(p->reached) && extent->first > 0) {
        rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
        rd_kafka_topic_partition_list_add(list, p->topic, p->number);
        code = rd_kafka_committed(positions->kafka, list, BROKER_TIMEOUT_MS);
        code = code ? code : list->elems->err;
        extent->committed = list->elems->offset;
        rd_kafka_topic_partition_list_destroy(list);
    }
    if (code)
        jt_kafka_complain(positions->health, rd_kafka_err2str(code));
    return !code;
}

/* Moves a position that the broker no longer has, or never had, to the first offset that can be read. */
static int move_into_range(struct jt_positions *positions, struct partition *p, int64_t offset, struct jt_db *db,
                           struct jt_error *err)
{
    struct extent extent = { 0 };
    if (!ask_broker(positions, p, &extent))
        return JT_COMES_AGAIN;
    int64_t first = jt_min(extent.first, offset);
    int64_t from = jt_or(p->reached, jt_min(jt_max(extent.committed, 0), first));
    bool shrunk = from > extent.end;
    if (!shrunk && from >= first && jt_known(p->reached))
        return JT_ADMITTED;
    if (p->reached != p->stored) /* what is in hand must be stored before the position passes it */
        return JT_COMES_AGAIN;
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
        return JT_ADMITTED;
    jt_log("Kafka topic %s, partition %" PRId32 ": offsets %" PRId64 " to %" PRId64
           " expired before they were read; noted in the table jobtally.missed_offsets",
           p->topic, p->number, from, first - 1);
    positions->missed = true;
    return JT_ADMITTED;
}

static int resume(struct jt_positions *positions, struct partition *p, int64_t offset, bool at_end,
                  struct jt_db *db, struct jt_error *err)
{
    int admission = look_up(p, db, err) < 0 ? -1 : JT_ADMITTED;
    bool fits = jt_known(p->reached) && (at_end ? offset == p->reached : offset <= p->reached);
    if (admission == JT_ADMITTED && !fits)
        admission = move_into_range(positions, p, offset, db, err);
    if (admission != JT_ADMITTED) {
        p->may_have_skipped = true;
        seek(positions, p, offset);
    } else if (p->may_have_skipped && offset > p->reached) {
        p->may_have_skipped = !seek(positions, p, p->reached);
        admission = JT_COMES_AGAIN;
    } else {
        p->may_have_skipped = false; /* a gap that remains is empty: compaction and transactions leave gaps */
    }
    return admission;
}

int jt_positions_admit(struct jt_positions *positions, struct jt_db *db, const rd_kafka_message_t *message,
                       struct jt_error *err)
{
    struct partition *p = find(positions, rd_kafka_topic_name(message->rkt), message->partition);
    bool at_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    bool follows = !p->may_have_skipped && message->offset == p->next && (!at_end || p->next == p->reached);
    int admission = follows ? JT_ADMITTED : resume(positions, p, message->offset, at_end, db, err);
    if (admission != JT_ADMITTED)
        return admission;
    p->uncommitted |= !at_end || !follows;
    p->next = message->offset + !at_end;
    p->reached = jt_max(p->reached, p->next);
    p->finished |= at_end;
    return admission;
}

static int advance(struct jt_positions *positions, struct jt_db *db, struct jt_error *err)
{
    json_auto_t *moved = json_array();
    for (const struct partition *p = positions->items; p < positions->items + positions->count; p++)
        if (p->reached != p->stored)
            json_array_append_new(moved, json_pack("{ss si sI sI}", "topic", p->topic, "partition", p->number,
                                                   "first_offset", (json_int_t)p->stored, "next_offset",
                                                   (json_int_t)p->reached));
    json_auto_t *behind =
        json_array_size(moved) ? jt_db_rows_for(db, jt_sql_advance_positions, moved, err) : json_array();
    if (!behind)
        return -1;
    for (size_t i = 0; i < json_array_size(behind); i++) {
        const json_t *row = json_array_get(behind, i);
        struct partition *p = find(positions, jt_row_text(row, "topic"), (int32_t)jt_row_number(row, "partition"));
        jt_log("the database has lost some of Kafka topic %s, partition %" PRId32 "; that is read again", p->topic,
               p->number);
        seek(positions, p, p->stored); /* whatever comes next has the position looked up */
        forget(p);
    }
    return 0;
}

int jt_positions_commit(struct jt_positions *positions, struct jt_db *db, struct jt_error *err)
{
    if (advance(positions, db, err) < 0)
        return -1;
    rd_kafka_topic_partition_list_t *offsets = rd_kafka_topic_partition_list_new(0);
    for (struct partition *p = positions->items; p < positions->items + positions->count; p++) {
        if (p->uncommitted)
            rd_kafka_topic_partition_list_add(offsets, p->topic, p->number)->offset = p->next;
        p->uncommitted = false;
        p->stored = p->reached;
    }
    /* If this fails, the records come again, which changes nothing. */
    if (offsets->cnt)
        rd_kafka_commit(positions->kafka, offsets, true);
    rd_kafka_topic_partition_list_destroy(offsets);
    return 0;
}

bool jt_positions_at_end(struct jt_positions *positions)
{
    rd_kafka_topic_partition_list_t *assigned = NULL;
    if (rd_kafka_assignment(positions->kafka, &assigned))
        return false;
    bool all = assigned->cnt > 0;
    for (int i = 0; i < assigned->cnt; i++)
        all &= find(positions, assigned->elems[i].topic, assigned->elems[i].partition)->finished;
    rd_kafka_topic_partition_list_destroy(assigned);
    return all;
}

bool jt_positions_missed_any(const struct jt_positions *positions)
{
    return positions->missed;
}
