#include "ingest/compact/merge.h"

#include <string.h>

#include "ingest/compact/segment_changes.h"
#include "ingest/store/batch.h"
#include "lib/base/cleanup.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "record/chunk.h"

extern const char jt_sql_read_windows[], jt_sql_drop_chunks[], jt_sql_advance_compaction[], jt_sql_read_part[];

/* Work is counted in cells: values, and gaps between them. */
enum { NEW_CELLS = 1 << 19, NEW_BYTES = 4 << 20, NEW_OBSERVATIONS = 1024, NEW_COLUMNS = 4096 };
enum { OLD_CELLS = 1 << 22, OLD_CELLS_EACH = 1 << 20, OLD_BYTES = 8 << 20 };
enum { CELLS_PER_CHUNK = 64, CELLS_PER_SEGMENT = 256 }; /* at least, since a row costs something too */
enum { GAPS_PER_CELL = 16 };

struct gathered {
    struct arrival {
        int64_t id;
        struct jt_subject subject;
        struct jt_series series;
        int64_t samples, cells;
        int64_t last_at, last_checksum; /* of its last chunk so far */
    } * items;
    size_t count;
    int64_t cells;
    size_t merged; /* how many of the items are in segments */
};

static void gathered_free(struct gathered *g)
{
    for (size_t i = 0; i < g->count; i++)
        jt_series_free(&g->items[i].series);
    free(g->items);
}

/* Removes the points at times that `known` has. That may leave a column empty. */
static void leave_out(struct jt_series *series, const struct jt_series *known)
{
    for (struct jt_column *column = series->columns; column < series->columns + series->count; column++) {
        const struct jt_column *there = jt_series_find(known, column->metric, column->device);
        if (!there)
            continue;
        size_t kept = 0;
        for (size_t i = 0; i < column->count; i++)
            if (!jt_column_has(there, column->points[i].at))
                column->points[kept++] = column->points[i];
        column->count = kept;
    }
}

/* An observation's stored segments, in the windows for which it has new samples. */
struct old_segments {
    struct jt_series detailed, downsampled;
    struct jt_record *items; /* those in full detail, with copies of their bytes */
    size_t count;
    bool incomplete; /* there is another, which is left as it is */
};

static void old_segments_free(struct old_segments *old)
{
    for (size_t i = 0; i < old->count; i++)
        free((void *)old->items[i].bytes);
    free(old->items);
    jt_series_free(&old->detailed);
    jt_series_free(&old->downsampled);
}

/* Returns its cells. A segment that cannot be read is reported when its job is derived. */
static int64_t add_old_segment(struct old_segments *old, struct jt_bytes bytes)
{
    struct jt_record record;
    struct jt_error ignored;
    jt_auto(jt_segment) segment = { 0 };
    if (jt_record_read(bytes.data, bytes.size, &record, &ignored) < 0 ||
        jt_segment_open(&segment, &record, &ignored) < 0) {
        old->incomplete = true;
        return CELLS_PER_SEGMENT;
    }
    if (segment.downsampled) {
        jt_segment_read(&record, &old->downsampled, &ignored);
    } else if (jt_segment_read(&record, &old->detailed, &ignored) == 0) {
        record.bytes = memcpy(jt_resize(NULL, record.size), record.bytes, record.size);
        *JT_PUSH(old->items, old->count) = record;
    }
    /* A column costs more than its cells, since it must be put in its place among the others. */
    return jt_max((int64_t)((segment.times.count + 64) * segment.column_count), CELLS_PER_SEGMENT);
}

/* Replaces old segments with new ones. Those that come out the same, as after repeated chunks, are left alone. */
static void replace(struct jt_segment_changes *c, int64_t id, struct old_segments *old, const struct jt_buffer *new)
{
    struct jt_record record;
    struct jt_error impossible;
    for (size_t at = 0; at < new->size; at += record.size) {
        jt_record_read(new->data + at, new->size - at, &record, &impossible);
        size_t same = 0;
        while (same < old->count && (old->items[same].size != record.size ||
                                     memcmp(old->items[same].bytes, record.bytes, record.size) != 0))
            same++;
        if (same < old->count) {
            old->items[same].size = 0;
            continue;
        }
        if (old->incomplete) /* a segment that was left has this one's key if its chunks were all sent again */
            jt_segment_changes_drop(c, id, record.at, (int32_t)record.checksum);
        jt_segment_changes_add(c, id, &record);
    }
    for (size_t i = 0; i < old->count; i++)
        if (old->items[i].size)
            jt_segment_changes_drop(c, id, old->items[i].at, (int32_t)old->items[i].checksum);
}

static void merge_arrival(struct jt_segment_changes *c, struct arrival *arrival, struct old_segments *old)
{
    struct jt_series *all = &arrival->series;
    jt_series_sort(&old->detailed);
    jt_series_sort(&old->downsampled);
    for (const struct jt_column *more = old->detailed.columns; more < old->detailed.columns + old->detailed.count;
         more++)
        jt_column_add(jt_series_column(all, more->metric, more->device), more, false);
    leave_out(all, &old->downsampled);
    jt_auto(jt_buffer) records = { 0 };
    jt_segment_write(&records, &arrival->subject, all, (struct jt_segment_options){ 0 });
    replace(c, arrival->id, old, &records);
    jt_series_free(all);
}

static struct jt_result *read_old_segments(struct gathered *g, struct jt_db *db)
{
    jt_auto(jt_buffer) ids = { 0 };
    jt_auto(jt_buffer) windows = { 0 };
    for (struct arrival *arrival = g->items; arrival < g->items + g->count; arrival++) {
        jt_series_sort(&arrival->series);
        for (int64_t at = jt_next_window(&arrival->series, 0); jt_known(at);
             at = jt_next_window(&arrival->series, at + JT_SEGMENT_WINDOW)) {
            jt_array_add(&ids, arrival->id);
            jt_array_add(&windows, at);
        }
    }
    return jt_db_cursor(
        db, jt_sql_read_windows,
        JT_PARAMS(ids.data, windows.data, JT_NUMBER_PARAM(JT_SEGMENT_WINDOW), JT_NUMBER_PARAM(OLD_BYTES)));
}

/* Merges arrivals until their old segments are too many, but at least one. If that one alone has too many, its new
 * samples get segments of their own beside them. */
static int store_gathered(struct gathered *g, struct jt_db *db, struct jt_error *err)
{
    jt_auto(jt_segment_changes) c = { .added = jt_copy_open(db, "segment", jt_plain_row, err) };
    if (!c.added)
        return -1;
    g_autoptr(jt_result) stored = read_old_segments(g, db);
    struct jt_sample_row row;
    int64_t cells = 0;
    bool more = jt_result_next(stored, jt_plain_row, &row);
    bool full = false;
    while (g->merged < g->count && !full) {
        struct arrival *arrival = &g->items[g->merged];
        jt_auto(old_segments) old = { 0 };
        int64_t most = jt_min(cells + OLD_CELLS_EACH, OLD_CELLS);
        while (more && row.observation_id == arrival->id && row.record.data && cells < most) {
            cells += add_old_segment(&old, row.record);
            more = jt_result_next(stored, jt_plain_row, &row);
        }
        full = more && row.observation_id == arrival->id;
        if (full && g->merged)
            break;
        if (full) {
            old_segments_free(&old);
            old = (struct old_segments){ .incomplete = true };
        }
        merge_arrival(&c, arrival, &old);
        g->merged++;
    }
    if (jt_result_end(stored, err) < 0)
        return -1;
    return jt_segment_changes_apply(&c, db, err);
}

/* A chunk that was damaged in the database must neither block its partition nor be dropped with it. */
static int set_aside(struct jt_db *db, const void *bytes, size_t size, struct jt_error *err)
{
    jt_auto(jt_batch) batch = { 0 };
    jt_batch_set_aside(&batch, bytes, size, &(struct jt_channel){ .place = "the table chunk" }, err->text);
    return jt_batch_write(&batch, db, err);
}

static int gather(struct gathered *g, struct jt_db *db, const struct jt_sample_row *row, struct jt_error *err)
{
    if (!g->count || g->items[g->count - 1].id != row->observation_id)
        *JT_PUSH(g->items, g->count) = (struct arrival){ row->observation_id };
    struct arrival *arrival = &g->items[g->count - 1];
    arrival->last_at = row->at;
    arrival->last_checksum = row->checksum;
    struct jt_record record;
    struct jt_chunk_extent extent = { .last_at = row->at };
    int result = jt_record_read(row->record.data, row->record.size, &record, err);
    if (result == 0 && !arrival->series.count)
        arrival->subject = record.subject;
    if (result == 0)
        result = jt_chunk_read_extent(&record, &arrival->series, &extent, err);
    int64_t more_windows = jt_min(jt_max(extent.last_at - row->at, 0) / JT_SEGMENT_WINDOW, extent.samples);
    int64_t cells = jt_max(extent.values, CELLS_PER_CHUNK) + more_windows * CELLS_PER_SEGMENT;
    /* Gaps also lie between chunks with different columns. They cost less than values do. */
    arrival->samples += extent.samples;
    cells = jt_max(cells, arrival->samples * (int64_t)arrival->series.count / GAPS_PER_CELL - arrival->cells);
    arrival->cells += cells;
    g->cells += cells;
    return result < 0 ? set_aside(db, row->record.data, row->record.size, err) : 0;
}

/* A step ends between observations if it can. */
static bool has_room_for(const struct gathered *g, const struct jt_sample_row *row)
{
    if (!g->count)
        return true;
    if (!row->record.data)
        return false;
    const struct arrival *last = &g->items[g->count - 1];
    if (row->observation_id == last->id)
        return last->cells < NEW_CELLS && last->series.count <= NEW_COLUMNS;
    return g->cells < NEW_CELLS && g->count < NEW_OBSERVATIONS;
}

/* Notes how far a step got. `next` is the observation of the first chunk that was not gathered, if there is one. */
static int advance(const struct gathered *g, int64_t part, int64_t merged_to, int64_t next, struct jt_db *db,
                   struct jt_error *err)
{
    for (const struct arrival *arrival = g->items; arrival < g->items + g->merged; arrival++) {
        /* The position counts whole observations, so the merged chunks of one that goes on must be removed. */
        if (arrival->id != next)
            merged_to = arrival->id;
        else if (jt_db_do(db, jt_sql_drop_chunks,
                          JT_PARAMS(JT_NUMBER_PARAM(part), JT_NUMBER_PARAM(next), JT_NUMBER_PARAM(arrival->last_at),
                                    JT_NUMBER_PARAM(arrival->last_checksum)),
                          err) < 0)
            return -1;
    }
    bool done = !jt_known(next) && g->merged == g->count;
    return jt_db_do(db, jt_sql_advance_compaction, JT_PARAMS(done ? NULL : JT_NUMBER_PARAM(merged_to)), err);
}

int jt_merge_chunks(struct jt_db *db, int64_t part, int64_t merged_to, struct jt_error *err)
{
    if (jt_db_script(db, "SET LOCAL enable_sort = off", err) < 0)
        return -1;
    g_autoptr(jt_result) chunks =
        jt_db_cursor(db, jt_sql_read_part,
                     JT_PARAMS(JT_NUMBER_PARAM(part), JT_NUMBER_PARAM(merged_to), JT_NUMBER_PARAM(NEW_BYTES)));
    if (jt_db_script(db, "SET LOCAL enable_sort TO DEFAULT", err) < 0) {
        jt_result_end(chunks, err); /* if the query has failed, that is the cause to report */
        return -1;
    }
    jt_auto(gathered) g = { 0 };
    struct jt_sample_row row;
    int64_t next = JT_UNKNOWN;
    while (!jt_known(next) && jt_result_next(chunks, jt_plain_row, &row)) {
        if (!has_room_for(&g, &row))
            next = row.observation_id;
        else if (gather(&g, db, &row, err) < 0)
            return -1;
    }
    if (jt_result_end(chunks, err) < 0 || store_gathered(&g, db, err) < 0)
        return -1;
    return advance(&g, part, merged_to, next, db, err);
}
