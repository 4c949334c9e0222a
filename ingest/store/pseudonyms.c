#include "ingest/store/pseudonyms.h"

#include <stdlib.h>
#include <string.h>

#include "ingest/store/set_aside.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "model/export/dump.h"
#include "model/run/sched_steps.h"

extern const char jt_sql_read_pseudonyms[], jt_sql_find_pseudonym_of_job[];

enum { LENGTH_MAX = 256, UID_WITHIN = 7 };

/* A row of the table pseudonym. The hash and length are those of the user's name or uid. */
struct pseudonym {
    const char *name;
    const char *hash;
    size_t length;
    bool is_uid;
    int64_t until;
};

struct jt_pseudonyms {
    struct jt_db *db;
    json_t *answer;          /* holds the texts */
    struct pseudonym *items; /* the earliest first */
    size_t count;
    GHashTable *by_hash; /* to the earliest row with that hash */
    GHashTable *by_name; /* to the row of the user's name, not that of the uid */
    bool has_length[LENGTH_MAX + 1];
};

static void free_all(void *pseudonyms)
{
    struct jt_pseudonyms *all = pseudonyms;
    g_hash_table_destroy(all->by_hash);
    g_hash_table_destroy(all->by_name);
    free(all->items);
    json_decref(all->answer);
    free(all);
}

/* Each thread caches them, because every batch needs them and they seldom change. */
static GPrivate last_read = G_PRIVATE_INIT(free_all);

static struct jt_pseudonyms *from_answer(json_t *answer)
{
    const json_t *rows = json_object_get(answer, "rows");
    struct jt_pseudonyms *all = jt_alloc(1, sizeof *all);
    *all = (struct jt_pseudonyms){ .answer = json_incref(answer),
                                   .items = jt_alloc(json_array_size(rows), sizeof *all->items),
                                   .count = json_array_size(rows),
                                   .by_hash = g_hash_table_new(g_str_hash, g_str_equal),
                                   .by_name = g_hash_table_new(g_str_hash, g_str_equal) };
    for (size_t i = all->count; i-- > 0;) {
        const json_t *row = json_array_get(rows, i);
        struct pseudonym *item = &all->items[i];
        *item = (struct pseudonym){ jt_row_text(row, "pseudonym"), jt_row_text(row, "hash"),
                                    (size_t)jt_row_number(row, "length"),
                                    json_is_true(json_object_get(row, "is_uid")), jt_row_time(row, "until") };
        all->has_length[item->length] = true;
        g_hash_table_insert(all->by_hash, (char *)item->hash, item);
        if (!item->is_uid)
            g_hash_table_insert(all->by_name, (char *)item->name, item);
    }
    return all;
}

const struct jt_pseudonyms *jt_pseudonyms_read(struct jt_db *db, struct jt_error *err)
{
    struct jt_pseudonyms *all = g_private_get(&last_read);
    const char *version = all ? jt_row_text(all->answer, "version") : NULL;
    json_auto_t *answer = jt_db_row(db, jt_sql_read_pseudonyms, JT_PARAMS(version), err);
    if (!answer)
        return NULL;
    if (!all || !json_is_null(answer)) {
        all = from_answer(answer);
        g_private_replace(&last_read, all);
    }
    all->db = db;
    return all;
}

bool jt_pseudonyms_reach(const struct jt_pseudonyms *all, int64_t at)
{
    return all->count && at < all->items[all->count - 1].until;
}

static char *hash_of(const char *text, size_t length, bool lower)
{
    guchar copy[LENGTH_MAX];
    for (size_t i = 0; i < length; i++)
        copy[i] = (guchar)(lower ? g_ascii_tolower(text[i]) : text[i]);
    return g_compute_checksum_for_data(G_CHECKSUM_SHA256, copy, length);
}

static const struct pseudonym *earliest_of(const struct jt_pseudonyms *all, const char *text, size_t length,
                                           bool lower)
{
    if (length > LENGTH_MAX || !all->has_length[length])
        return NULL;
    g_autofree char *hash = hash_of(text, length, lower);
    return g_hash_table_lookup(all->by_hash, hash);
}

static const struct pseudonym *find_user(const struct jt_pseudonyms *all, const char *user, int64_t at)
{
    if (!user || !jt_pseudonyms_reach(all, at))
        return NULL;
    const struct pseudonym *first = earliest_of(all, user, strlen(user), false);
    for (const struct pseudonym *item = first; item && item < all->items + all->count; item++)
        if (at < item->until && strcmp(item->hash, first->hash) == 0)
            return g_hash_table_lookup(all->by_name, item->name);
    return g_hash_table_lookup(all->by_name, user);
}

const char *jt_pseudonym_of(const struct jt_pseudonyms *all, const char *user, int64_t at)
{
    const struct pseudonym *found = find_user(all, user, at);
    return found ? found->name : NULL;
}

/* Finds the user of a scheduler's job through its stored run. */
static int find_user_of_job(const struct jt_pseudonyms *all, const char *cluster, const char *raw_id, int64_t at,
                            const struct pseudonym **found, struct jt_error *err)
{
    json_auto_t *user =
        jt_db_row(all->db, jt_sql_find_pseudonym_of_job, JT_PARAMS(cluster, raw_id, jt_time_format(at).text), err);
    *found = find_user(all, json_string_value(user), at);
    return user ? 0 : -1;
}

/* The length of the user's name, in any case, or of the pseudonym if text starts with one; or else 0. */
static size_t name_at(const struct pseudonym *user, const char *text, size_t size)
{
    if (jt_text_after(text, user->name)) /* the pseudonym may itself contain a very short name */
        return strlen(user->name);
    if (user->length > size)
        return 0;
    g_autofree char *exact = hash_of(text, user->length, false);
    g_autofree char *lower = hash_of(text, user->length, true);
    return strcmp(exact, user->hash) == 0 || strcmp(lower, user->hash) == 0 ? user->length : 0;
}

static bool follows_uid(const char *bytes, size_t at)
{
    for (size_t back = 4; back <= UID_WITHIN && back <= at; back++)
        if (g_ascii_strncasecmp(bytes + at - back, "uid", 3) == 0)
            return true;
    return false;
}

/* The longest name that starts there and has no letter or digit on either side. A number must follow "uid". */
static const struct pseudonym *word_at(const struct jt_pseudonyms *all, const char *bytes, size_t size, size_t at)
{
    const struct pseudonym *longest = NULL;
    if (at && g_ascii_isalnum(bytes[at - 1]))
        return NULL;
    for (size_t end = at + 1; end <= size && end - at <= LENGTH_MAX && (guchar)bytes[end - 1] > ' '; end++) {
        if (!all->has_length[end - at] || (end < size && g_ascii_isalnum(bytes[end])) ||
            !g_utf8_validate(bytes + at, (gssize)(end - at), NULL))
            continue;
        const struct pseudonym *found = earliest_of(all, bytes + at, end - at, false);
        if (!found)
            found = earliest_of(all, bytes + at, end - at, true);
        if (found && (!found->is_uid || follows_uid(bytes, at)))
            longest = found;
    }
    return longest;
}

/* Replaces every departed user's name that is a whole word. In text that has an author, it replaces only the
 * author's name, but within words too. The caller frees the result. */
static char *rename_text(const struct jt_pseudonyms *all, const struct pseudonym *author, const char *text)
{
    if (!text)
        return NULL;
    struct jt_buffer renamed = { 0 };
    for (size_t at = 0, size = strlen(text); at < size;) {
        const struct pseudonym *user = author ? author : word_at(all, text, size, at);
        size_t length = user ? user->length : 0;
        if (author)
            length = name_at(author, text + at, size - at);
        if (length)
            jt_buffer_puts(&renamed, user->name);
        else
            jt_buffer_add(&renamed, text + at, 1);
        at += MAX(length, 1);
    }
    return jt_buffer_take(&renamed);
}

char *jt_rename_words(const struct jt_pseudonyms *all, const char *text)
{
    return rename_text(all, NULL, text);
}

static bool has_any_name(const struct jt_pseudonyms *all, const char *bytes, size_t size)
{
    for (size_t at = 0; at < size; at++)
        if (word_at(all, bytes, size, at))
            return true;
    return false;
}

/* These two return whether the text changed. `with` is NULL for no change. */
static bool replace(char **text, const char *with)
{
    if (!with || jt_text_equal(*text, with))
        return false;
    free(*text);
    *text = jt_strdup(with);
    return true;
}

static bool replace_member(json_t *object, const char *key, const char *with)
{
    if (!with || jt_text_equal(jt_row_text(object, key), with))
        return false;
    json_object_set_new(object, key, json_string_nocheck(with));
    return true;
}

/* Of a step's texts, a user chooses only the name. Returns whether any changed. */
static bool rename_steps(const struct jt_pseudonyms *all, const struct pseudonym *user,
                         struct jt_sched_record *record)
{
    jt_auto(jt_sched_steps) renamed = { 0 };
    struct jt_sched_step step;
    jt_fields_init(jt_sched_step_fields, &step);
    bool changed = false;
    for (const char *cursor = record->steps; jt_sched_steps_next(&cursor, &step);) {
        g_autofree char *name = rename_text(all, user, step.name);
        changed |= replace(&step.name, name);
        jt_sched_steps_add(&renamed, &step);
    }
    if (!changed)
        return false;
    renamed.omitted += jt_or(record->steps_omitted, 0);
    g_clear_pointer(&record->steps, free);
    jt_sched_steps_move(&renamed, record);
    return true;
}

/* A scheduler gives the number of a user whom it no longer knows. */
static bool is_nameless(const char *user)
{
    return !user || !user[strspn(user, "0123456789")];
}

int jt_rename_sched_record(const struct jt_pseudonyms *all, const struct jt_sched_record *record,
                           struct jt_sched_records *list, struct jt_error *err)
{
    struct jt_sched_record *copy = jt_sched_records_push(list);
    jt_fields_fill(jt_sched_record_fields, copy, record);
    int64_t at = jt_sched_record_time(record);
    if (!jt_pseudonyms_reach(all, at))
        return 0;
    const struct pseudonym *user = find_user(all, record->user, at);
    bool needs_run = !user && (record->user || record->name || record->steps) && is_nameless(record->user);
    if (needs_run && find_user_of_job(all, record->cluster, record->raw_id, at, &user, err) < 0)
        return -1;
    g_autofree char *reason = rename_text(all, NULL, record->reason);
    bool changed = replace(&copy->reason, reason);
    changed |= replace(&copy->author, jt_pseudonym_of(all, record->author, at));
    if (!user)
        return changed;
    g_autofree char *name = rename_text(all, user, record->name);
    changed |= replace(&copy->name, name);
    changed |= rename_steps(all, user, copy);
    if (record->user)
        changed |= replace(&copy->user, user->name);
    return changed;
}

static int find_user_of_event(const struct jt_pseudonyms *all, const struct jt_record *record, const char *owner,
                              const json_t *facts, const struct pseudonym **user, struct jt_error *err)
{
    const char *named = *owner ? owner : jt_row_text(facts, "user");
    const char *uid = JT_NUMBER_PARAM(jt_row_number(facts, "uid"));
    *user = find_user(all, named ? named : uid, record->at);
    if (*user || *owner || !is_nameless(named))
        return 0;
    return find_user_of_job(all, record->subject.cluster, record->subject.raw_id, record->at, user, err);
}

/* The site decides these values. Any other text may be the user's own, also under a key of a later release. */
static bool is_the_sites(const char *key)
{
    static const char *const keys[] = { "user",          "account",   "partition", "cpuset",    "steps",
                                        "gpu_addresses", "gpu_doubt", "gpu_type",  "scheduler", NULL };
    return g_strv_contains(keys, key);
}

static void drop_own_text(json_t *facts)
{
    json_auto_t *original = json_copy(facts);
    const char *key;
    json_t *value;
    json_object_foreach (original, key, value)
        if (!json_is_integer(value) && !json_is_boolean(value) && !is_the_sites(key))
            json_object_del(facts, key);
}

/* If a pseudonym that is longer than the name makes the event too large, the user's own text is left out. */
static void write_event(const struct jt_record *record, json_t *facts, struct jt_buffer *out)
{
    if (record->size - record->body_size + json_dumpb(facts, NULL, 0, JSON_COMPACT) > JT_RECORD_MAX)
        drop_own_text(facts);
    g_autofree char *text = json_dumps(facts, JSON_COMPACT);
    struct jt_buffer body = { .data = text, .size = text ? strlen(text) : 0 };
    jt_record_write(out, JT_RECORD_EVENT, &record->subject, record->at, &body);
}

int jt_rename_event(const struct jt_pseudonyms *all, const struct jt_record *record, const char *owner,
                    struct jt_buffer *out, struct jt_error *err)
{
    if (record->type != JT_RECORD_EVENT || !jt_pseudonyms_reach(all, record->at))
        return 0;
    json_auto_t *facts = json_loadb((const char *)record->body, record->body_size, 0, NULL);
    const struct pseudonym *user;
    if (find_user_of_event(all, record, owner, facts, &user, err) < 0)
        return -1;
    if (!user)
        return 0;
    bool changed = json_object_del(facts, "uid") == 0;
    if (jt_row_text(facts, "user"))
        changed |= replace_member(facts, "user", user->name);
    const char *key;
    json_t *value;
    json_object_foreach (facts, key, value) {
        g_autofree char *text = is_the_sites(key) ? NULL : rename_text(all, user, json_string_value(value));
        changed |= replace_member(facts, key, text);
    }
    if (changed)
        write_event(record, facts, out);
    return changed;
}

bool jt_rename_set_aside(const struct jt_pseudonyms *all, json_t *row)
{
    if (!jt_pseudonyms_reach(all, 0))
        return false;
    g_autofree char *place = rename_text(all, NULL, jt_row_text(row, "place"));
    g_autofree char *reason = rename_text(all, NULL, jt_row_text(row, "reason"));
    bool changed = replace_member(row, "place", place);
    changed |= replace_member(row, "reason", reason);

    jt_auto(jt_buffer) content = { 0 };
    jt_base64_decode(jt_row_text(row, "content"), &content);
    bool was_the_users = replace_member(row, "owner", jt_pseudonym_of(all, jt_row_text(row, "owner"), 0));
    if (!was_the_users && !has_any_name(all, content.data, content.size))
        return changed;
    g_autofree char *note = jt_withheld_note(content.data, content.size, "(it named a departed user)");
    g_autofree char *new_place = jt_format("%s, withheld", place);
    json_object_set_new(row, "content", jt_base64_json(note, strlen(note)));
    replace_member(row, "place", new_place);
    return true;
}
