/* renaming.h: one fact as it is stored if it is about a departed user. What was stored before the pseudonym and
 * what comes after it take the same way, so that a repeat is still a repeat. Each returns whether it changed
 * anything. */
#pragma once

#include "ingest/store/pseudonyms.h"
#include "model/run/sched_record.h"
#include "record/record.h"

int jt_rename_sched_record(const struct jt_pseudonyms *all, struct jt_sched_record *statement,
                           struct jt_error *err);
/* owner is "" unless it is of a self run. Adds the changed record to out. */
int jt_rename_event(const struct jt_pseudonyms *all, const struct jt_record *record, const char *owner,
                    struct jt_buffer *out, struct jt_error *err);
/* row is { place, owner, reason, content in base64 }. Content that has the name cannot be mended, and is withheld.
 */
bool jt_rename_set_aside(const struct jt_pseudonyms *all, json_t *row);
