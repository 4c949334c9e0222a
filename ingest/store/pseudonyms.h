/* pseudonyms.h: knowing a departed user's name, of which only a hash is left, when it comes again. */
#pragma once

#include "lib/db/connection.h"

struct jt_pseudonyms;
struct jt_pseudonym {
    const char *name; /* the pseudonym itself */
    const char *hash;
    size_t length;
    bool is_uid;
    int64_t until;
};

/* Within a transaction, during which no pseudonym is given. They hold until this thread's next call. NULL on
 * failure. */
const struct jt_pseudonyms *jt_pseudonyms_read(struct jt_db *db, struct jt_error *err);
/* Whether anything of that moment can be a departed user's. Whatever is live is not, and needs no closer look. */
bool jt_pseudonyms_reach(const struct jt_pseudonyms *all, int64_t at);

/* Of the user who had that name, uid or pseudonym at that moment; NULL if there is none. Accepts a NULL user. */
const struct jt_pseudonym *jt_pseudonym_of(const struct jt_pseudonyms *all, const char *user, int64_t at);
/* The same for a scheduler's job, by its stored run. */
int jt_pseudonym_of_job(const struct jt_pseudonyms *all, const char *cluster, const char *raw_id, int64_t at,
                        const struct jt_pseudonym **found, struct jt_error *err);

/* These find a name as it is, or with capitals where it has none. They return the new text, which the caller frees,
 * or NULL if the name is not in it. The first takes it from within words too, so it is only for the user's own. */
char *jt_pseudonym_put_in(const struct jt_pseudonym *user, const char *text);
char *jt_pseudonyms_put_in(const struct jt_pseudonyms *all, const char *text);
/* Whether the bytes have a name as a word, or its number after "uid". */
bool jt_pseudonyms_named_in(const struct jt_pseudonyms *all, const char *bytes, size_t size);
