#include "ingest/store/renaming.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ingest/store/withheld.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/rows.h"
#include "model/export/dump.h"

/* Takes over `with`, which is NULL for no change. */
static bool replace(char **text, char *with)
{
    bool changes = with && !jt_text_equal(*text, with);
    free(changes ? *text : with);
    if (changes)
        *text = with;
    return changes;
}

static bool replace_member(json_t *object, const char *key, char *with)
{
    bool changes = with && !jt_text_equal(jt_row_text(object, key), with);
    if (changes)
        json_object_set_new(object, key, json_string_nocheck(with));
    free(with);
    return changes;
}

static char *name_of(const struct jt_pseudonym *user)
{
    return user ? jt_strdup(user->name) : NULL;
}

/* A scheduler gives the number of a user whom it no longer knows. */
static bool is_nameless(const char *user)
{
    return !user || !user[strspn(user, "0123456789")];
}

int jt_rename_sched_record(const struct jt_pseudonyms *all, struct jt_sched_record *s, struct jt_error *err)
{
    if (!jt_pseudonyms_reach(all, s->started_at))
        return 0;
    const struct jt_pseudonym *user = jt_pseudonym_of(all, s->user, s->started_at);
    if (!user && (s->user || s->name) && is_nameless(s->user) &&
        jt_pseudonym_of_job(all, s->cluster, s->raw_id, s->started_at, &user, err) < 0)
        return -1;
    bool changed = replace(&s->author, name_of(jt_pseudonym_of(all, s->author, s->started_at)));
    changed |= replace(&s->reason, jt_pseudonyms_put_in(all, s->reason));
    changed |= user && s->user && replace(&s->user, name_of(user));
    changed |= user && replace(&s->name, jt_pseudonym_put_in(user, s->name));
    return changed;
}

static int user_of_event(const struct jt_pseudonyms *all, const struct jt_record *record, const char *owner,
                         const json_t *facts, const struct jt_pseudonym **user, struct jt_error *err)
{
    const char *named = *owner ? owner : jt_row_text(facts, "user");
    char uid[24];
    snprintf(uid, sizeof uid, "%" PRId64, jt_row_number(facts, "uid"));
    *user = jt_pseudonym_of(all, named ? named : uid, record->at);
    if (*user || *owner || !is_nameless(named))
        return 0;
    return jt_pseudonym_of_job(all, record->subject.cluster, record->subject.raw_id, record->at, user, err);
}

/* Any other text may be the user's own, in a key of a later release too. */
static bool is_the_sites(const char *key)
{
    static const char *const keys[] = { "user",          "account",  "partition", "cpuset", "steps",
                                        "gpu_addresses", "gpu_type", "scheduler", NULL };
    return g_strv_contains(keys, key);
}

/* A pseudonym can be longer than the name. What then has no room in a record is left out. */
static void write_event(const struct jt_record *record, json_t *facts, struct jt_buffer *out)
{
    char *text = json_dumps(facts, JSON_COMPACT);
    struct jt_buffer body = { .data = text, .size = text ? strlen(text) : 0 };
    if (record->size - record->body_size + body.size > JT_RECORD_MAX) {
        const char *key;
        json_t *value;
        void *next;
        json_object_foreach_safe(facts, next, key, value) if (!json_is_integer(value) && !json_is_boolean(value) &&
                                                              !is_the_sites(key)) json_object_del(facts, key);
        free(text);
        text = json_dumps(facts, JSON_COMPACT);
        body = (struct jt_buffer){ .data = text, .size = text ? strlen(text) : 0 };
    }
    jt_record_write(out, JT_RECORD_EVENT, &record->subject, record->at, &body);
    free(text);
}

int jt_rename_event(const struct jt_pseudonyms *all, const struct jt_record *record, const char *owner,
                    struct jt_buffer *out, struct jt_error *err)
{
    if (record->type != JT_RECORD_EVENT || !jt_pseudonyms_reach(all, record->at))
        return 0;
    json_t *facts = json_loadb((const char *)record->body, record->body_size, 0, NULL), *value;
    const struct jt_pseudonym *user;
    const char *key;
    int changed = user_of_event(all, record, owner, facts, &user, err);
    if (changed == 0 && user) {
        changed = json_object_del(facts, "uid") == 0;
        changed |= jt_row_text(facts, "user") && replace_member(facts, "user", name_of(user));
        json_object_foreach (facts, key, value)
            if (!is_the_sites(key))
                changed |= replace_member(facts, key, jt_pseudonym_put_in(user, json_string_value(value)));
    }
    if (changed > 0)
        write_event(record, facts, out);
    json_decref(facts);
    return changed;
}

bool jt_rename_set_aside(const struct jt_pseudonyms *all, json_t *row)
{
    if (!jt_pseudonyms_reach(all, 0))
        return false;
    const struct jt_pseudonym *owner = jt_pseudonym_of(all, jt_row_text(row, "owner"), 0);
    bool changed = replace_member(row, "owner", name_of(owner));
    struct jt_buffer content = { 0 };
    jt_base64_decode(jt_row_text(row, "content"), &content);
    bool withheld = changed || jt_pseudonyms_named_in(all, content.data, content.size);
    changed |= replace_member(row, "place", jt_pseudonyms_put_in(all, jt_row_text(row, "place")));
    changed |= replace_member(row, "reason", jt_pseudonyms_put_in(all, jt_row_text(row, "reason")));
    if (withheld) {
        char *note = jt_withheld_note(content.data, content.size, "(it named a departed user)");
        json_object_set_new(row, "content", jt_base64_json(note, strlen(note)));
        replace_member(row, "place", jt_format("%s, withheld", jt_row_text(row, "place")));
        free(note);
    }
    jt_buffer_free(&content);
    return changed || withheld;
}
