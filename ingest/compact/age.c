/* From segments in full detail to downsampled ones. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "ingest/compact/parts.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/db/raw.h"
#include "lib/db/rows.h"
#include "model/segment/downsample.h"
#include "model/segment/sample_cache.h"
#include "model/segment/segment.h"

extern const char jt_sql_find_detailed[], jt_sql_read_host_segments[], jt_sql_postpone_downsampling[];

enum { RECORD, OBSERVATION, DUE, AT, CHECKSUM }; /* the columns of read_host_segments.sql */

/* The rows of one observation. */
struct rows {
    const PGresult *result;
    int first, end;
};

static bool is_due(struct rows rows, int64_t at)
{
    for (int row = rows.first; row < rows.end; row++)
        if (jt_raw_number_at(rows.result, row, DUE) &&
            jt_window_of(jt_raw_time_at(rows.result, row, AT)) == jt_window_of(at))
            return true;
    return false;
}

/* Knots are chosen on all of the rows, but only stretches with a segment that is due are replaced. */
static void replace_due(struct jt_segment_changes *changes, struct rows rows,
                        const struct jt_observation *observation, const struct jt_moments *moments)
{
    const struct jt_series *series = &observation->series;
    int64_t id = jt_raw_number_at(rows.result, rows.first, OBSERVATION);
    bool any = false;
    for (int row = rows.first; row < rows.end; row++)
        if (is_due(rows, jt_raw_time_at(rows.result, row, AT))) {
            jt_segment_changes_drop(changes, id, jt_raw_time_at(rows.result, row, AT),
                                    (int32_t)jt_raw_number_at(rows.result, row, CHECKSUM));
            any = true;
        }
    if (!any)
        return;
    for (size_t c = 0; c < series->count; c++)
        jt_series_find(series, series->columns[c].metric, series->columns[c].device);
    struct jt_series knots = { 0 };
    struct jt_buffer records = { 0 };
    struct jt_record record;
    struct jt_error just_written;
    jt_downsample(&knots, series, moments);
    jt_segment_write(&records, &observation->subject, series, (struct jt_segment_options){ .kept = &knots });
    for (size_t at = 0; at < records.size; at += record.size)
        if (jt_record_read(records.data + at, records.size - at, &record, &just_written) == 0 &&
            is_due(rows, record.at))
            jt_segment_changes_add(changes, id, &record);
    jt_buffer_free(&records);
    jt_series_free(&knots);
}

/* Fails only if a segment cannot be read. */
static int work_out_changes(struct jt_segment_changes *changes, const PGresult *stored, const json_t *starts,
                            struct jt_error *err)
{
    struct jt_sample_cache *cache = jt_sample_cache_new();
    struct jt_observations list = { 0 }; /* in the order of the rows, since it is never settled */
    struct jt_moments moments = { 0 };
    int result = 0;
    for (int row = 0; result == 0 && row < PQntuples(stored); row++)
        result = jt_sample_cache_add(cache, &list, PQgetvalue(stored, row, RECORD),
                                     (size_t)PQgetlength(stored, row, RECORD), err);
    for (size_t i = 0; i < json_array_size(starts); i++)
        jt_moments_add_start(&moments, jt_value_time(json_array_get(starts, i)));
    for (size_t i = 0; result == 0 && i < list.count; i++)
        jt_moments_add_series(&moments, &list.items[i].series);
    struct rows rows = { stored };
    for (size_t i = 0; result == 0 && i < list.count; i++, rows.first = rows.end) {
        while (rows.end < PQntuples(stored) &&
               jt_raw_number_at(stored, rows.end, OBSERVATION) == jt_raw_number_at(stored, rows.first, OBSERVATION))
            rows.end++;
        replace_due(changes, rows, &list.items[i], &moments);
    }
    if (result == 0)
        result = jt_sample_cache_check(cache, err);
    jt_moments_free(&moments);
    jt_observations_free(&list);
    jt_sample_cache_free(cache);
    return result;
}

/* place is a row of find_detailed.sql. */
static int downsample_host(struct jt_db *db, const json_t *place, const char *after, struct jt_error *err)
{
    const char *cluster = jt_row_text(place, "cluster"), *raw_id = jt_row_text(place, "raw_id");
    const char *owner = jt_row_text(place, "owner"), *host = jt_row_text(place, "host");
    PGresult *stored =
        jt_db_binary(db, jt_sql_read_host_segments, JT_PARAMS(cluster, raw_id, owner, host, after), err);
    if (!stored)
        return -1;
    struct jt_segment_changes changes = { 0 };
    int readable = work_out_changes(&changes, stored, json_object_get(place, "starts"), err);
    PQclear(stored);
    int result = jt_segment_changes_end(&changes, db, readable, err);
    if (readable == 0)
        return result;
    jt_log("job %s on %s, host %s stays in full detail: %s", raw_id, cluster, host, err->text);
    return jt_db_do(db, jt_sql_postpone_downsampling, JT_PARAMS(cluster, raw_id, owner, host), err);
}

int jt_downsample_segments(struct jt_db *db, int64_t after_ms, struct jt_error *err)
{
    char after[24];
    snprintf(after, sizeof after, "%" PRId64, after_ms);
    json_t *places = jt_db_rows(db, jt_sql_find_detailed, JT_PARAMS(after), err);
    int result = places ? 0 : -1;
    for (size_t i = 0; result == 0 && i < json_array_size(places); i++)
        result = downsample_host(db, json_array_get(places, i), after, err);
    json_decref(places);
    return result;
}
