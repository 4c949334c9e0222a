#include "ingest/store/pseudonyms.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/times.h"
#include "lib/db/rows.h"

extern const char jt_sql_read_pseudonyms[], jt_sql_find_pseudonym_of_job[];

enum { LENGTH_MAX = 256, UID_WITHIN = 7 };

struct jt_pseudonyms {
    struct jt_db *db;
    json_t *answer;             /* holds the texts */
    struct jt_pseudonym *items; /* the earliest first */
    size_t count;
    GHashTable *by_hash; /* to the earliest */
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

/* Every batch needs them, and they seldom change. */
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
        struct jt_pseudonym *item = &all->items[i];
        *item = (struct jt_pseudonym){ jt_row_text(row, "pseudonym"), jt_row_text(row, "hash"),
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
    json_t *rows =
        jt_db_rows(db, jt_sql_read_pseudonyms, JT_PARAMS(all ? jt_row_text(all->answer, "mark") : NULL), err);
    if (!rows)
        return NULL;
    if (!all || json_array_size(rows))
        g_private_replace(&last_read, all = from_answer(json_array_get(rows, 0)));
    json_decref(rows);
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

static const struct jt_pseudonym *earliest_of(const struct jt_pseudonyms *all, const char *text, size_t length,
                                              bool lower)
{
    if (length > LENGTH_MAX || !all->has_length[length])
        return NULL;
    char *hash = hash_of(text, length, lower);
    const struct jt_pseudonym *found = g_hash_table_lookup(all->by_hash, hash);
    g_free(hash);
    return found;
}

const struct jt_pseudonym *jt_pseudonym_of(const struct jt_pseudonyms *all, const char *user, int64_t at)
{
    if (!user || !jt_pseudonyms_reach(all, at))
        return NULL;
    const struct jt_pseudonym *first = earliest_of(all, user, strlen(user), false);
    for (const struct jt_pseudonym *item = first; item && item < all->items + all->count; item++)
        if (at < item->until && strcmp(item->hash, first->hash) == 0)
            return g_hash_table_lookup(all->by_name, item->name);
    return g_hash_table_lookup(all->by_name, user);
}

int jt_pseudonym_of_job(const struct jt_pseudonyms *all, const char *cluster, const char *raw_id, int64_t at,
                        const struct jt_pseudonym **found, struct jt_error *err)
{
    json_t *rows =
        jt_db_rows(all->db, jt_sql_find_pseudonym_of_job, JT_PARAMS(cluster, raw_id, jt_time_format(at).text), err);
    *found = jt_pseudonym_of(all, json_string_value(json_array_get(rows, 0)), at);
    json_decref(rows);
    return rows ? 0 : -1;
}

static bool starts_with_name(const struct jt_pseudonym *user, const char *text, bool lower)
{
    char *hash = hash_of(text, user->length, lower);
    bool same = strcmp(hash, user->hash) == 0;
    g_free(hash);
    return same;
}

static char *take_if_changed(struct jt_buffer *changed, const char *text)
{
    if (changed->size && strcmp(changed->data, text) != 0)
        return jt_buffer_take(changed);
    jt_buffer_free(changed);
    return NULL;
}

char *jt_pseudonym_put_in(const struct jt_pseudonym *user, const char *text)
{
    struct jt_buffer changed = { 0 };
    for (size_t at = 0, size = text ? strlen(text) : 0, taken; at < size; at += taken ? taken : 1) {
        taken = 0;
        if (jt_text_after(text + at, user->name)) /* which may itself hold a very short name */
            taken = strlen(user->name);
        else if (user->length <= size - at &&
                 (starts_with_name(user, text + at, false) || starts_with_name(user, text + at, true)))
            taken = user->length;
        jt_buffer_add(&changed, taken ? user->name : text + at, taken ? strlen(user->name) : 1);
    }
    return take_if_changed(&changed, text);
}

static bool follows_uid(const char *bytes, size_t at)
{
    for (size_t back = 4; back <= UID_WITHIN && back <= at; back++)
        if (g_ascii_strncasecmp(bytes + at - back, "uid", 3) == 0)
            return true;
    return false;
}

/* The longest name that starts there, with no letter or digit on either side. */
static const struct jt_pseudonym *word_at(const struct jt_pseudonyms *all, const char *bytes, size_t size,
                                          size_t at)
{
    const struct jt_pseudonym *longest = NULL;
    if (at && g_ascii_isalnum(bytes[at - 1]))
        return NULL;
    for (size_t end = at + 1; end <= size && end - at <= LENGTH_MAX && (guchar)bytes[end - 1] > ' '; end++) {
        if (!all->has_length[end - at] || (end < size && g_ascii_isalnum(bytes[end])) ||
            !g_utf8_validate(bytes + at, (gssize)(end - at), NULL))
            continue;
        const struct jt_pseudonym *found = earliest_of(all, bytes + at, end - at, false);
        if (!found)
            found = earliest_of(all, bytes + at, end - at, true);
        if (found && (!found->is_uid || follows_uid(bytes, at)))
            longest = found;
    }
    return longest;
}

char *jt_pseudonyms_put_in(const struct jt_pseudonyms *all, const char *text)
{
    struct jt_buffer changed = { 0 };
    for (size_t at = 0, size = text ? strlen(text) : 0; at < size;) {
        const struct jt_pseudonym *user = word_at(all, text, size, at);
        jt_buffer_add(&changed, user ? user->name : text + at, user ? strlen(user->name) : 1);
        at += user ? user->length : 1;
    }
    return take_if_changed(&changed, text);
}

bool jt_pseudonyms_named_in(const struct jt_pseudonyms *all, const char *bytes, size_t size)
{
    for (size_t at = 0; at < size; at++)
        if (word_at(all, bytes, size, at))
            return true;
    return false;
}
