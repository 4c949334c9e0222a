#include "ingest/compact/compact.h"

#include <errno.h>
#include <string.h>

#include "ingest/store/batch.h"
#include "lib/base/cleanup.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/signals.h"
#include "lib/base/units.h"
#include "lib/db/copy.h"
#include "model/segment/downsample.h"
#include "model/segment/segment.h"
#include "record/chunk.h"

extern const char jt_sql_compaction_state[], jt_sql_advance_compaction[], jt_sql_read_part[], jt_sql_read_windows[],
    jt_sql_drop_chunks[], jt_sql_drop_segments[], jt_sql_find_detailed[], jt_sql_read_host_segments[],
    jt_sql_postpone_downsampling[];

#define LOOK_EVERY (10 * JT_SECOND)
#define LONGEST_WAIT (10 * JT_SECOND) /* of jt_compact_all, for a transaction that still uses a partition */
/* A partition of this size is closed early. A command leaves less behind, as it may not run again soon. */
#define SERVICE_PART_MAX (2 * JT_GIB)
#define COMMAND_PART_MAX (16 * JT_MIB)

/* A row of the table chunk or segment. */
struct row {
    int64_t observation_id, at, last_at, checksum, detailed_since;
    struct jt_bytes record;
    bool due;
};
#define FIELD(member, kind) JT_FIELD(row, member, kind)
static const struct jt_field row_fields[] = {
    FIELD(observation_id, COUNT),
    FIELD(at, TIME),
    FIELD(last_at, TIME),
    FIELD(checksum, COUNT),
    FIELD(record, BYTES),
    FIELD(due, FLAG),
    { 0 },
};
/* The column's default is the present time. A downsampled segment sets it to NULL. */
static const struct jt_field null_detailed_since[] = { FIELD(detailed_since, TIME), { 0 } };
static const struct jt_piece plain_row[] = { { row_fields }, { 0 } };
static const struct jt_piece downsampled_row[] = { { row_fields }, { null_detailed_since }, { 0 } };

/* Changes to the table segment. */
struct changes {
    struct jt_buffer dropped; /* the parameter of drop_segments.sql */
    struct jt_copy *added;
};

static void changes_free(struct changes *c)
{
    jt_buffer_free(&c->dropped);
    jt_copy_close(c->added);
}

static void drop_segment(struct changes *c, int64_t observation, int64_t at, int32_t checksum)
{
    jt_array_add(&c->dropped, observation);
    jt_array_add(&c->dropped, at);
    jt_array_add(&c->dropped, checksum);
}

static void add_segment(struct changes *c, int64_t observation, const struct jt_record *record)
{
    jt_auto(jt_segment) segment = { 0 };
    struct jt_error impossible; /* the record was just written */
    jt_segment_open(&segment, record, &impossible);
    struct jt_bytes bytes = { record->bytes, record->size };
    struct row row = { observation, record->at, segment.last_at, (int32_t)record->checksum, JT_UNKNOWN, bytes };
    jt_copy_add(c->added, &row);
}

static int apply_changes(struct changes *c, struct jt_db *db, struct jt_error *err)
{
    if (c->dropped.size && jt_db_do(db, jt_sql_drop_segments, JT_PARAMS(c->dropped.data), err) < 0)
        return -1;
    return jt_copy_send(c->added, db, err);
}

/* Merging. A step is bounded whatever a job has sent. Within the bounds on what is stored, the segments depend only
 * on the samples, not on when or how often they came. */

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
static void replace(struct changes *c, int64_t id, struct old_segments *old, const struct jt_buffer *new)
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
            drop_segment(c, id, record.at, (int32_t)record.checksum);
        add_segment(c, id, &record);
    }
    for (size_t i = 0; i < old->count; i++)
        if (old->items[i].size)
            drop_segment(c, id, old->items[i].at, (int32_t)old->items[i].checksum);
}

static void merge_arrival(struct changes *c, struct arrival *arrival, struct old_segments *old)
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
    jt_auto(changes) c = { .added = jt_copy_open(db, "segment", plain_row, err) };
    if (!c.added)
        return -1;
    g_autoptr(jt_result) stored = read_old_segments(g, db);
    struct row row;
    int64_t cells = 0;
    bool more = jt_result_next(stored, plain_row, &row);
    bool full = false;
    while (g->merged < g->count && !full) {
        struct arrival *arrival = &g->items[g->merged];
        jt_auto(old_segments) old = { 0 };
        int64_t most = jt_min(cells + OLD_CELLS_EACH, OLD_CELLS);
        while (more && row.observation_id == arrival->id && row.record.data && cells < most) {
            cells += add_old_segment(&old, row.record);
            more = jt_result_next(stored, plain_row, &row);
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
    return apply_changes(&c, db, err);
}

/* A chunk that was damaged in the database must neither block its partition nor be dropped with it. */
static int set_aside(struct jt_db *db, const void *bytes, size_t size, struct jt_error *err)
{
    jt_auto(jt_batch) batch = { 0 };
    jt_batch_set_aside(&batch, bytes, size, &(struct jt_channel){ .place = "the table chunk" }, err->text);
    return jt_batch_write(&batch, db, err);
}

static int gather(struct gathered *g, struct jt_db *db, const struct row *row, struct jt_error *err)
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
static bool has_room_for(const struct gathered *g, const struct row *row)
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

/* Merges some chunks of a closed partition, starting after the observation merged_to. */
static int merge_chunks(struct jt_db *db, int64_t part, int64_t merged_to, struct jt_error *err)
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
    struct row row;
    int64_t next = JT_UNKNOWN;
    while (!jt_known(next) && jt_result_next(chunks, plain_row, &row)) {
        if (!has_room_for(&g, &row))
            next = row.observation_id;
        else if (gather(&g, db, &row, err) < 0)
            return -1;
    }
    if (jt_result_end(chunks, err) < 0 || store_gathered(&g, db, err) < 0)
        return -1;
    return advance(&g, part, merged_to, next, db, err);
}

/* Downsampling. A step is bounded whatever a job has stored, and leaves the rest to the next. */

enum { STEP_CELLS = 1 << 21, HOST_ROWS = 4096, HOST_BYTES = 8 << 20 };

/* Segments of one job on one host, in the order of read_host_segments.sql. */
struct stored {
    struct stored_segment {
        struct row row; /* owns its bytes */
        struct jt_record record;
        size_t cells;
    } * items;
    size_t count;
    /* In its one column, the times at which a total may be cut: where a run starts, or one rank's counter ends and
     * another's takes over. */
    struct jt_series cuts;
};

static void stored_free(struct stored *stored)
{
    for (size_t i = 0; i < stored->count; i++)
        free((void *)stored->items[i].row.record.data);
    free(stored->items);
    jt_series_free(&stored->cuts);
}

static int add_stored(struct stored *stored, const struct row *row, struct jt_error *err)
{
    struct stored_segment *item = JT_PUSH(stored->items, stored->count);
    item->row = *row;
    item->row.record.data = memcpy(jt_resize(NULL, row->record.size), row->record.data, row->record.size);
    jt_auto(jt_segment) segment = { 0 };
    if (jt_record_read(item->row.record.data, row->record.size, &item->record, err) < 0 ||
        jt_segment_open(&segment, &item->record, err) < 0)
        return -1;
    item->cells = segment.times.count * segment.column_count;
    for (size_t c = 0; c < segment.column_count; c++)
        jt_series_add(&stored->cuts, 0, 0, segment.columns[c].last_at, 0);
    return 0;
}

/* Replaces segments of one observation and window. Where two have a value for an instant, one that is already
 * downsampled counts, as it does for readers. */
static int downsample_window(struct changes *c, const struct stored_segment *items, size_t count,
                             const struct jt_column *cuts, struct jt_error *err)
{
    jt_auto(jt_series) series = { 0 };
    jt_auto(jt_series) detailed = { 0 };
    for (const struct stored_segment *item = items; item < items + count; item++) {
        struct jt_series *into = jt_segment_is_downsampled(&item->record) ? &series : &detailed;
        if (jt_segment_read(&item->record, into, err) < 0)
            return -1;
        drop_segment(c, item->row.observation_id, item->row.at, (int32_t)item->row.checksum);
    }
    jt_series_sort(&series);
    jt_series_sort(&detailed);
    for (const struct jt_column *more = detailed.columns; more < detailed.columns + detailed.count; more++)
        jt_column_add(jt_series_column(&series, more->metric, more->device), more, true);
    jt_auto(jt_series) kept = { 0 };
    jt_auto(jt_buffer) records = { 0 };
    jt_downsample(&kept, &series, cuts);
    jt_segment_write(&records, &items->record.subject, &series, (struct jt_segment_options){ .kept = &kept });
    struct jt_record record;
    for (size_t at = 0; at < records.size; at += record.size) {
        if (jt_record_read(records.data + at, records.size - at, &record, err) < 0)
            return -1;
        /* The same segment may be among those that this step had no room for. */
        drop_segment(c, items->row.observation_id, record.at, (int32_t)record.checksum);
        add_segment(c, items->row.observation_id, &record);
    }
    return 0;
}

static bool share_a_window(const struct row *a, const struct row *b)
{
    return a->observation_id == b->observation_id && jt_window_of(a->at) == jt_window_of(b->at);
}

/* Adds what it decodes to *cells. Fails only if a segment cannot be read. */
static int downsample_rows(struct changes *c, struct jt_result *rows, const json_t *starts, size_t *cells,
                           struct jt_error *err)
{
    jt_auto(stored) stored = { 0 };
    struct row row;
    for (size_t bytes = 0; bytes < HOST_BYTES && jt_result_next(rows, plain_row, &row); bytes += row.record.size)
        if (add_stored(&stored, &row, err) < 0)
            return -1;
    for (size_t i = 0; i < json_array_size(starts); i++)
        jt_series_add(&stored.cuts, 0, 0, jt_value_time(json_array_get(starts, i)), 0);
    jt_series_sort(&stored.cuts);
    size_t end = 0;
    while (end < stored.count && *cells < STEP_CELLS) {
        const struct stored_segment *first = &stored.items[end];
        size_t count = 0;
        size_t size = 0;
        while (end + count < stored.count && size < STEP_CELLS && share_a_window(&first->row, &first[count].row))
            size += first[count++].cells;
        end += count;
        if (!first->row.due)
            continue;
        *cells += size;
        if (downsample_window(c, first, count, stored.cuts.columns, err) < 0)
            return -1;
    }
    return 0;
}

/* place is a row of find_detailed.sql. */
static int downsample_host(struct jt_db *db, const json_t *place, int64_t after_ms, size_t *cells,
                           struct jt_error *err)
{
    const char *cluster = jt_row_text(place, "cluster");
    const char *raw_id = jt_row_text(place, "raw_id");
    const char *owner = jt_row_text(place, "owner");
    const char *host = jt_row_text(place, "host");
    jt_auto(changes) c = { .added = jt_copy_open(db, "segment", downsampled_row, err) };
    if (!c.added)
        return -1;
    g_autoptr(jt_result) rows =
        jt_db_cursor(db, jt_sql_read_host_segments,
                     JT_PARAMS(cluster, raw_id, owner, host, JT_NUMBER_PARAM(after_ms),
                               JT_NUMBER_PARAM(JT_SEGMENT_WINDOW), JT_NUMBER_PARAM(HOST_ROWS)));
    struct jt_error damage;
    bool readable = downsample_rows(&c, rows, json_object_get(place, "starts"), cells, &damage) == 0;
    if (jt_result_end(rows, err) < 0)
        return -1;
    if (readable)
        return apply_changes(&c, db, err);
    jt_log("job %s on %s, host %s stays in full detail: %s", raw_id, cluster, host, damage.text);
    return jt_db_do(db, jt_sql_postpone_downsampling, JT_PARAMS(cluster, raw_id, owner, host), err);
}

/* Downsamples some segments that have been in full detail for that long. */
static int downsample_segments(struct jt_db *db, int64_t after_ms, struct jt_error *err)
{
    json_auto_t *places = jt_db_rows(db, jt_sql_find_detailed, JT_PARAMS(JT_NUMBER_PARAM(after_ms)), err);
    if (!places)
        return -1;
    size_t cells = 0;
    for (size_t i = 0; i < json_array_size(places) && cells < STEP_CELLS; i++)
        if (downsample_host(db, json_array_get(places, i), after_ms, &cells, err) < 0)
            return -1;
    return 0;
}

/* Choosing and taking steps. */

struct options {
    int64_t part_age, part_size; /* the open partition is closed when it reaches either */
    int64_t full_detail;         /* segments older than this are downsampled */
    int64_t last_part;           /* later partitions are not closed */
    bool waits;                  /* for another process's step */
};

enum outcome { FAILED = -1, IDLE, BLOCKED, WORKED };

static struct options options_of(const struct jt_settings *settings, int64_t part_size)
{
    return (struct options){ settings->number[JT_SET_COMPACT_INTERVAL], part_size,
                             settings->number[JT_SET_FULL_DETAIL], INT64_MAX };
}

static bool is_due(const json_t *state, const char *what)
{
    return json_is_true(json_object_get(state, what));
}

/* For a query that gives 1 if it is done, and 0 if it cannot be done now. */
static enum outcome attempt(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err)
{
    int64_t done = jt_db_number(db, sql, params, err);
    if (done < 0)
        return FAILED;
    return done ? WORKED : BLOCKED;
}

/* Does the first thing that is due and not blocked. */
static enum outcome do_first(struct jt_db *db, const struct options *options, struct jt_error *err)
{
    json_auto_t *rows =
        jt_db_rows(db, jt_sql_compaction_state,
                   JT_PARAMS(JT_NUMBER_PARAM(options->part_age), JT_NUMBER_PARAM(options->part_size),
                             JT_NUMBER_PARAM(options->full_detail)),
                   err);
    const json_t *state = json_array_get(rows, 0);
    if (rows && !state)
        jt_fail(err, EIO, "the table jobtally.compaction has lost its row");
    if (!state)
        return FAILED;
    if (is_due(state, "merge")) {
        int result = merge_chunks(db, jt_row_number(state, "merged_part"), jt_row_number(state, "merged_to"), err);
        return result < 0 ? FAILED : WORKED;
    }
    int64_t open_part = jt_row_number(state, "open_part");
    enum outcome outcome = IDLE;
    if (is_due(state, "drop"))
        outcome = attempt(db, "SELECT drop_merged_parts()::integer", JT_NO_PARAMS, err);
    if (outcome != FAILED && outcome != WORKED && is_due(state, "close") && open_part <= options->last_part)
        outcome = attempt(db, "SELECT close_part($1)::integer", JT_PARAMS(JT_NUMBER_PARAM(open_part)), err);
    if (outcome != FAILED && outcome != WORKED && is_due(state, "downsample"))
        outcome = downsample_segments(db, options->full_detail, err) < 0 ? FAILED : WORKED;
    return outcome;
}

static enum outcome step(struct jt_db *db, const struct options *options, struct jt_error *err)
{
    int held = jt_db_begin(db, err) < 0 ? -1 : jt_db_lock(db, JT_LOCK_COMPACTION, options->waits, err);
    enum outcome outcome = held < 0 ? FAILED : BLOCKED;
    if (held > 0)
        outcome = do_first(db, options, err);
    if (jt_db_end(db, outcome, err) >= 0)
        return outcome;
    jt_wrap(err, "cannot compact samples");
    return FAILED;
}

bool jt_compact_step(struct jt_compactor *compactor, struct jt_db *db, const struct jt_settings *settings)
{
    if (jt_monotonic_ms() < compactor->next_at)
        return false;
    struct jt_error err;
    struct options options = options_of(settings, SERVICE_PART_MAX);
    enum outcome outcome = step(db, &options, &err);
    if (outcome == FAILED)
        jt_complain(&compactor->trouble, &err);
    else
        jt_complaint_over(&compactor->trouble, "samples are compacted again");
    if (outcome != WORKED)
        compactor->next_at = jt_monotonic_ms() + jt_min(LOOK_EVERY, options.part_age);
    return outcome == WORKED;
}

/* A command closes no partition that is opened later, so that it ends however fast chunks come. */
#define OPEN_PART "SELECT open_part FROM compaction"

void jt_compact_due(struct jt_db *db, const struct jt_settings *settings)
{
    struct jt_error err;
    struct options options = options_of(settings, COMMAND_PART_MAX);
    options.last_part = jt_db_number(db, OPEN_PART, JT_NO_PARAMS, &err);
    enum outcome outcome = options.last_part < 0 ? FAILED : WORKED;
    while (outcome == WORKED)
        outcome = step(db, &options, &err);
    if (outcome == FAILED)
        jt_log_error(&err);
}

int jt_compact_all(struct jt_db *db, const struct jt_settings *settings, int stop_fd, struct jt_error *err)
{
    struct options options = options_of(settings, 0);
    options.waits = true;
    options.last_part = jt_db_number(db, OPEN_PART, JT_NO_PARAMS, err);
    enum outcome outcome = options.last_part < 0 ? FAILED : WORKED;
    int64_t worked_at = 0;
    while (outcome == WORKED || (outcome == BLOCKED && jt_monotonic_ms() - worked_at < LONGEST_WAIT)) {
        if (outcome == WORKED)
            worked_at = jt_monotonic_ms();
        if (jt_readable_within(stop_fd, outcome == BLOCKED ? 250 : 0))
            return jt_fail(err, EINTR, "stopped before the end; run it again to go on");
        outcome = step(db, &options, err);
    }
    if (outcome != BLOCKED)
        return outcome == FAILED ? -1 : 0;
    jt_fail(err, EBUSY, "a long transaction, such as a dump, an export or an import, still uses the chunks");
    return jt_hint(err, "Nothing is lost. Run this again when it has ended, or leave the rest to the service.");
}
