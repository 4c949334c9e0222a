#include "ingest/store/sched_record_row.h"

#include <endian.h>
#include <glib.h>
#include <inttypes.h>

#include "lib/base/number.h"

static const struct jt_field fields[] = {
    JT_FIELD(jt_sched_record_row, cluster, TEXT),
    JT_FIELD(jt_sched_record_row, raw_id, TEXT),
    JT_FIELD(jt_sched_record_row, digest, COUNT),
    JT_FIELD(jt_sched_record_row, said, TEXT),
    { 0 },
};
const struct jt_piece jt_sched_record_row_pieces[] = { { fields, 0 }, { 0 } };

/* It only tells apart the few statements about one job id, so a short and quick one will do. */
static int64_t digest_of(const struct jt_buffer *text)
{
    uint64_t halves[2];
    GChecksum *sum = g_checksum_new(G_CHECKSUM_MD5);
    g_checksum_update(sum, (const guchar *)text->data, (gssize)text->size);
    g_checksum_get_digest(sum, (guint8 *)halves, &(gsize){ sizeof halves });
    g_checksum_free(sum);
    return (int64_t)(le64toh(halves[0]) >> 1);
}

struct jt_sched_record_row jt_sched_record_row_of(const struct jt_sched_record *statement)
{
    struct jt_buffer said = { 0 }, run = { 0 };
    json_auto_t *json = jt_fields_to_stored_json(jt_sched_record_fields, statement, json_object());
    said.data = json_dumps(json, JSON_COMPACT);
    said.size = strlen(said.data);
    bool whole = jt_known(statement->ended_at) || statement->event;
    if (!whole)
        jt_buffer_printf(&run, "%s %" PRId64 " %" PRId64, statement->source, statement->started_at,
                         statement->submitted_at);
    int64_t digest = digest_of(whole ? &said : &run);
    jt_buffer_free(&run);
    return (struct jt_sched_record_row){ statement->cluster, statement->raw_id, digest, said.data };
}
