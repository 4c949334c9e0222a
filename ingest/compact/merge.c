/* From chunks to segments. What comes of it depends only on the samples, not on when or how often they came. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ingest/compact/parts.h"
#include "ingest/store/batch.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/raw.h"
#include "model/segment/segment.h"
#include "record/chunk.h"

extern const char jt_sql_read_part[], jt_sql_read_stretches[], jt_sql_advance_compaction[];

enum { POINTS_AT_ONCE = 1 << 19, OBSERVATIONS_AT_ONCE = 1024, CHUNKS_AT_ONCE = 8192 };

struct gathered {
    struct arrival {
        int64_t id;
        struct jt_subject subject;
        struct jt_series series;
    } * items;
    size_t count, points; /* the points of all but the last */
};

static size_t points_in(const struct jt_series *series)
{
    size_t points = 0;
    for (size_t c = 0; c < series->count; c++)
        points += series->columns[c].count;
    return points;
}

static int by_time(const void *a, const void *b)
{
    return jt_compare(*(const int64_t *)a, *(const int64_t *)b);
}

/* Adds the stretches in which it has samples to the parameters of read_stretches.sql. */
static void ask_for_stretches(const struct arrival *arrival, struct jt_buffer *ids, struct jt_buffer *starts)
{
    int64_t *found = NULL;
    size_t count = 0;
    for (size_t c = 0; c < arrival->series.count; c++) {
        const struct jt_column *column = &arrival->series.columns[c];
        for (size_t i = 0; i < column->count; i = jt_column_place(column, found[count - 1] + JT_SEGMENT_WINDOW))
            *JT_PUSH(found, count) = jt_window_of(column->points[i].at);
    }
    JT_SORT(found, count, by_time);
    for (size_t i = 0; i < count; i++)
        if (!i || found[i] != found[i - 1]) {
            jt_raw_element(ids, arrival->id);
            jt_raw_element(starts, found[i]);
        }
    free(found);
}

static void add_series(struct jt_series *series, const struct jt_series *more)
{
    for (const struct jt_column *from = more->columns; from < more->columns + more->count; from++) {
        struct jt_column *column = jt_series_column(series, from->metric, from->device);
        size_t before = column->count;
        memcpy(jt_column_extend(column, from->count), from->points, from->count * sizeof *from->points);
        jt_column_merge(column, before, false);
    }
}

/* May leave a column empty. */
static void leave_out(struct jt_series *series, const struct jt_series *known)
{
    for (struct jt_column *column = series->columns; column < series->columns + series->count; column++) {
        const struct jt_column *there = jt_series_find(known, column->metric, column->device);
        size_t kept = 0;
        for (size_t i = 0; there && i < column->count; i++) {
            size_t place = jt_column_place(there, column->points[i].at);
            if (place == there->count || there->points[place].at != column->points[i].at)
                column->points[kept++] = column->points[i];
        }
        column->count = there ? kept : column->count;
    }
}

struct old_segments {
    struct jt_record *items;
    size_t count;
    bool damaged; /* there is another, which cannot be read */
};

/* Keeps the old segments that come out the same, as they do after mere repeats. */
static void replace(struct jt_segment_changes *changes, int64_t id, struct old_segments *old,
                    const struct jt_buffer *new)
{
    struct jt_record record;
    struct jt_error just_written;
    for (size_t at = 0; at < new->size; at += record.size) {
        jt_record_read(new->data + at, new->size - at, &record, &just_written);
        size_t same = 0;
        while (same < old->count && (old->items[same].size != record.size ||
                                     memcmp(old->items[same].bytes, record.bytes, record.size) != 0))
            same++;
        if (same < old->count) {
            old->items[same].size = 0;
            continue;
        }
        if (old->damaged) /* it has this one's key if its chunks were all sent again */
            jt_segment_changes_drop(changes, id, record.at, (int32_t)record.checksum);
        jt_segment_changes_add(changes, id, &record);
    }
    for (size_t i = 0; i < old->count; i++)
        if (old->items[i].size)
            jt_segment_changes_drop(changes, id, old->items[i].at, (int32_t)old->items[i].checksum);
}

/* *row is the first of its segments in `stored`, and moves past them. One that cannot be read is left as it is. */
static void merge_arrival(struct jt_segment_changes *changes, struct arrival *arrival, const PGresult *stored,
                          int *row)
{
    struct jt_series detailed = { 0 }, downsampled = { 0 };
    struct old_segments old = { 0 };
    for (; *row < PQntuples(stored) && jt_raw_number_at(stored, *row, 1) == arrival->id; ++*row) {
        struct jt_record record;
        struct jt_error shows_when_settling;
        if (jt_record_read(PQgetvalue(stored, *row, 0), (size_t)PQgetlength(stored, *row, 0), &record,
                           &shows_when_settling) < 0)
            old.damaged = true;
        else if (jt_segment_is_downsampled(&record))
            jt_segment_read(&record, &downsampled, &shows_when_settling);
        else if (jt_segment_read(&record, &detailed, &shows_when_settling) == 0)
            *JT_PUSH(old.items, old.count) = record;
    }
    jt_series_sort(&detailed);
    jt_series_sort(&downsampled);
    struct jt_series *all = detailed.count ? &detailed : &arrival->series;
    if (detailed.count)
        add_series(&detailed, &arrival->series);
    leave_out(all, &downsampled);
    struct jt_buffer records = { 0 };
    jt_segment_write(&records, &arrival->subject, all, (struct jt_segment_options){ 0 });
    replace(changes, arrival->id, &old, &records);
    jt_buffer_free(&records);
    jt_series_free(&detailed);
    jt_series_free(&downsampled);
    free(old.items);
}

static void free_gathered(struct gathered *gathered)
{
    for (size_t i = 0; i < gathered->count; i++)
        jt_series_free(&gathered->items[i].series);
    free(gathered->items);
    *gathered = (struct gathered){ 0 };
}

/* Empties gathered. */
static int store_gathered(struct gathered *gathered, struct jt_db *db, struct jt_error *err)
{
    struct jt_buffer ids = { 0 }, starts = { 0 };
    struct jt_segment_changes changes = { 0 };
    char stretch[24];
    snprintf(stretch, sizeof stretch, "%" PRId64, JT_SEGMENT_WINDOW);
    for (size_t i = 0; i < gathered->count; i++) {
        jt_series_sort(&gathered->items[i].series);
        ask_for_stretches(&gathered->items[i], &ids, &starts);
    }
    PGresult *stored = jt_db_binary(db, jt_sql_read_stretches, JT_PARAMS(ids.data, starts.data, stretch), err);
    int row = 0, result = stored ? 0 : -1;
    for (size_t i = 0; stored && i < gathered->count; i++)
        merge_arrival(&changes, &gathered->items[i], stored, &row);
    PQclear(stored);
    jt_buffer_free(&ids);
    jt_buffer_free(&starts);
    free_gathered(gathered);
    return jt_segment_changes_end(&changes, db, result, err);
}

/* What was damaged in the database must neither hold up its partition nor go with it. */
static int set_aside(struct jt_db *db, const void *bytes, size_t size, struct jt_error *err)
{
    struct jt_batch batch = { 0 };
    struct jt_stored stored;
    jt_batch_set_aside(&batch, bytes, size, &(struct jt_channel){ .place = "the table chunk" }, err->text);
    int result = jt_batch_write(&batch, db, &stored, err);
    json_decref(stored.set_aside);
    jt_batch_free(&batch);
    return result;
}

static int gather(struct gathered *gathered, const struct jt_cursor *cursor, int64_t id, struct jt_error *err)
{
    const char *bytes = PQgetvalue(cursor->result, cursor->row, 0);
    size_t size = (size_t)PQgetlength(cursor->result, cursor->row, 0);
    struct jt_record record;
    if (jt_record_read(bytes, size, &record, err) < 0)
        return set_aside(cursor->db, bytes, size, err);
    if (!gathered->count || gathered->items[gathered->count - 1].id != id) {
        gathered->points += gathered->count ? points_in(&gathered->items[gathered->count - 1].series) : 0;
        *JT_PUSH(gathered->items, gathered->count) = (struct arrival){ id, record.subject };
    }
    struct jt_series *series = &gathered->items[gathered->count - 1].series;
    if (jt_chunk_read(&record, series, err) < 0)
        return set_aside(cursor->db, bytes, size, err);
    /* One observation is merged in one transaction, but need not fit in memory. */
    return points_in(series) > POINTS_AT_ONCE ? store_gathered(gathered, cursor->db, err) : 0;
}

int jt_merge_chunks(struct jt_db *db, int64_t part, int64_t after, struct jt_error *err)
{
    char part_text[24], last[24];
    snprintf(part_text, sizeof part_text, "%" PRId64, part);
    snprintf(last, sizeof last, "%" PRId64, after);
    if (jt_db_script(db, "SET LOCAL enable_sort = off", err) < 0 ||
        jt_db_do(db, jt_sql_read_part, JT_PARAMS(part_text, last), err) < 0 ||
        jt_db_script(db, "SET LOCAL enable_sort TO DEFAULT", err) < 0)
        return -1;
    struct jt_cursor cursor = { db, "FETCH 256 FROM part_chunks" };
    struct gathered gathered = { 0 };
    int more;
    for (size_t chunks = 0; (more = jt_cursor_next(&cursor, err)) > 0; chunks++) {
        int64_t id = jt_raw_number_at(cursor.result, cursor.row, 1);
        if (id != after && (gathered.points >= POINTS_AT_ONCE || gathered.count >= OBSERVATIONS_AT_ONCE ||
                            chunks >= CHUNKS_AT_ONCE))
            break;
        after = id;
        if (gather(&gathered, &cursor, id, err) < 0) {
            more = -1;
            break;
        }
    }
    PQclear(cursor.result);
    int result = more < 0 ? -1 : store_gathered(&gathered, db, err);
    free_gathered(&gathered);
    snprintf(last, sizeof last, "%" PRId64, after);
    return result < 0 ? -1 : jt_db_do(db, jt_sql_advance_compaction, JT_PARAMS(more ? last : NULL), err);
}
