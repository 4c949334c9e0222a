/* pseudonyms.h: recognises a departed user's name, of which only a hash is stored, and puts the pseudonym in its
 * place. jt_batch_write is the gate at which facts are renamed on their way in. Facts that were stored earlier are
 * renamed by the same functions, so that a repeated fact is still a repeat. */
#pragma once

#include "lib/db/connection.h"
#include "model/run/sched_record.h"
#include "record/record.h"

struct jt_pseudonyms;

/* Call this within a transaction, during which nobody can add a pseudonym. The result is valid until this thread's
 * next call. NULL on failure. */
const struct jt_pseudonyms *jt_pseudonyms_read(struct jt_db *db, struct jt_error *err);
/* Whether a fact of that time can be a departed user's. Live facts never are, and need no closer look. */
bool jt_pseudonyms_reach(const struct jt_pseudonyms *all, int64_t at);
/* The pseudonym of the user who had that name, uid or pseudonym at that time; or NULL. */
const char *jt_pseudonym_of(const struct jt_pseudonyms *all, const char *user, int64_t at);

/* These return 1 if they changed the fact, 0 if it is about no departed user, and -1 on failure. */

/* Adds a copy of the record to the list, renamed or not. */
int jt_rename_sched_record(const struct jt_pseudonyms *all, const struct jt_sched_record *record,
                           struct jt_sched_records *list, struct jt_error *err);
/* Appends the event to out only if it changed. owner is "" unless the event is of a self run. */
int jt_rename_event(const struct jt_pseudonyms *all, const struct jt_record *record, const char *owner,
                    struct jt_buffer *out, struct jt_error *err);
/* row is { place, owner, reason, content in base64 }. Content that has the name is withheld. */
bool jt_rename_set_aside(const struct jt_pseudonyms *all, json_t *row);
/* Replaces every departed user's name that is a whole word. The caller frees the result. */
char *jt_rename_words(const struct jt_pseudonyms *all, const char *text);
