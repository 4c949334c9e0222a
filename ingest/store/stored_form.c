#include "ingest/store/stored_form.h"

#include <endian.h>
#include <glib.h>
#include <inttypes.h>
#include <string.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/run/pieces.h"

char *jt_stored_form(const struct jt_sched_record *record)
{
    struct jt_sched_record stored = *record;
    stored.import = JT_UNKNOWN;
    struct jt_buffer said = { 0 };
    jt_fields_add_stored(&said, jt_sched_record_fields, &stored);
    return jt_buffer_take(&said);
}

/* How much of a record's JSON gives its facts. Its reader's version and its steps follow, and a record that comes
 * again with those is still the same record. A quote within a text is escaped, so no text can pass for a key. */
static size_t length_of_facts(const char *said)
{
    const char *rest = strstr(said, ",\"reader_version\":");
    if (!rest)
        rest = strstr(said, ",\"steps");
    return rest ? (size_t)(rest - said) : strlen(said) - strlen("}");
}

bool jt_have_same_facts(const char *said, const char *other)
{
    size_t length = length_of_facts(said);
    return length == length_of_facts(other) && memcmp(said, other, length) == 0;
}

/* It only tells apart the few records of one job id, so 63 bits of MD5 will do. */
static int64_t digest_of(const char *text, size_t length, const char *ending)
{
    uint64_t halves[2];
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_MD5);
    g_checksum_update(sum, (const guchar *)text, (gssize)length);
    g_checksum_update(sum, (const guchar *)ending, -1);
    g_checksum_get_digest(sum, (guint8 *)halves, &(gsize){ sizeof halves });
    return (int64_t)(le64toh(halves[0]) >> 1);
}

int64_t jt_stored_form_digest(const struct jt_sched_record *record, const char *said)
{
    if (!jt_is_open_run(record))
        return digest_of(said, length_of_facts(said), "}");
    g_autofree char *run =
        jt_format("%s %" PRId64 " %" PRId64, record->source, record->started_at, record->submitted_at);
    return digest_of(run, strlen(run), "");
}

int64_t jt_sched_record_digest(const struct jt_sched_record *record)
{
    g_autofree char *said = jt_stored_form(record);
    return jt_stored_form_digest(record, said);
}
