#include "ingest/compact/downsampling.h"

#include <string.h>

#include "ingest/compact/segment_changes.h"
#include "lib/base/cleanup.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/segment/downsample.h"

extern const char jt_sql_read_host_segments[], jt_sql_postpone_downsampling[], jt_sql_find_detailed[];

enum { STEP_CELLS = 1 << 21, HOST_ROWS = 4096, HOST_BYTES = 8 << 20 };

/* Segments of one job on one host, in the order of read_host_segments.sql. */
struct stored {
    struct stored_segment {
        struct jt_sample_row row; /* owns its bytes */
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

static int add_stored(struct stored *stored, const struct jt_sample_row *row, struct jt_error *err)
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
static int downsample_window(struct jt_segment_changes *c, const struct stored_segment *items, size_t count,
                             const struct jt_column *cuts, struct jt_error *err)
{
    jt_auto(jt_series) series = { 0 };
    jt_auto(jt_series) detailed = { 0 };
    for (const struct stored_segment *item = items; item < items + count; item++) {
        struct jt_series *into = jt_segment_is_downsampled(&item->record) ? &series : &detailed;
        if (jt_segment_read(&item->record, into, err) < 0)
            return -1;
        jt_segment_changes_drop(c, item->row.observation_id, item->row.at, (int32_t)item->row.checksum);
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
        jt_segment_changes_drop(c, items->row.observation_id, record.at, (int32_t)record.checksum);
        jt_segment_changes_add(c, items->row.observation_id, &record);
    }
    return 0;
}

static bool share_a_window(const struct jt_sample_row *a, const struct jt_sample_row *b)
{
    return a->observation_id == b->observation_id && jt_window_of(a->at) == jt_window_of(b->at);
}

/* Adds what it decodes to *cells. Fails only if a segment cannot be read. */
static int downsample_rows(struct jt_segment_changes *c, struct jt_result *rows, const json_t *starts,
                           size_t *cells, struct jt_error *err)
{
    jt_auto(stored) stored = { 0 };
    struct jt_sample_row row;
    for (size_t bytes = 0; bytes < HOST_BYTES && jt_result_next(rows, jt_plain_row, &row); bytes += row.record.size)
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
    jt_auto(jt_segment_changes) c = { .added = jt_copy_open(db, "segment", jt_downsampled_row, err) };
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
        return jt_segment_changes_apply(&c, db, err);
    jt_log("job %s on %s, host %s stays in full detail: %s", raw_id, cluster, host, damage.text);
    return jt_db_do(db, jt_sql_postpone_downsampling, JT_PARAMS(cluster, raw_id, owner, host), err);
}

int jt_downsample_segments(struct jt_db *db, int64_t after_ms, struct jt_error *err)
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
