#include "ingest/store/withheld.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"

char *jt_withheld_note(const void *bytes, size_t size, const char *place)
{
    char *hash = g_compute_checksum_for_data(G_CHECKSUM_SHA256, bytes, size);
    char *note = jt_format(JT_WITHHELD "%s %s", hash, place);
    g_free(hash);
    return note;
}

void jt_withhold(struct jt_batch *batch, const void *bytes, size_t size, const char *place, const char *reason)
{
    char *note = jt_withheld_note(bytes, size, place);
    jt_batch_set_aside(batch, note, strlen(note), &(struct jt_channel){ .place = place }, reason);
    free(note);
}
