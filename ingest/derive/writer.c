#include "ingest/derive/writer.h"

#include <errno.h>
#include <stdlib.h>

#include "ingest/derive/ledger.h"
#include "ingest/derive/tables.h"
#include "lib/base/memory.h"
#include "lib/db/site.h"

extern const char jt_sql_delete_rows[];

struct jt_writer {
    struct jt_copy **tables; /* in the order of jt_derived_tables */
    struct jt_copy *ledger;
    GTimeZone *zone;
    struct jt_entries *posted; /* for each old key of the batch */
    size_t posted_count;
    bool overflowed;
};

struct jt_writer *jt_writer_new(void)
{
    struct jt_writer *writer = jt_alloc(1, sizeof *writer);
    writer->tables = jt_alloc(jt_derived_table_count, sizeof(struct jt_copy *));
    return writer;
}

static void forget_posted(struct jt_writer *writer)
{
    for (size_t i = 0; i < writer->posted_count; i++)
        jt_entries_free(&writer->posted[i]);
    g_clear_pointer(&writer->posted, free);
    writer->posted_count = 0;
}

void jt_writer_free(struct jt_writer *writer)
{
    if (!writer)
        return;
    for (size_t i = 0; i < jt_derived_table_count; i++)
        jt_copy_close(writer->tables[i]);
    free(writer->tables);
    jt_copy_close(writer->ledger);
    g_clear_pointer(&writer->zone, g_time_zone_unref);
    forget_posted(writer);
    free(writer);
}

/* Opens what is not open yet, and discards what a failed batch has left. */
static int open_tables(struct jt_writer *writer, struct jt_db *db, struct jt_error *err)
{
    for (size_t i = 0; i < jt_derived_table_count; i++) {
        if (!writer->tables[i])
            writer->tables[i] = jt_copy_open(db, jt_derived_tables[i].name, jt_derived_tables[i].pieces, err);
        if (!writer->tables[i])
            return -1;
        jt_copy_discard(writer->tables[i]);
    }
    if (!writer->ledger)
        writer->ledger = jt_ledger_open(db, err);
    if (!writer->ledger)
        return -1;
    jt_copy_discard(writer->ledger);
    return 0;
}

static int delete_rows(const struct jt_key_params *keys, struct jt_db *db, struct jt_error *err)
{
    for (size_t i = 0; i < jt_derived_table_count; i++) {
        g_autofree char *sql = jt_format("DELETE FROM %s t\n%s", jt_derived_tables[i].name, jt_sql_delete_rows);
        if (jt_db_do(db, sql, JT_PARAMS(JT_KEY_VALUES(*keys)), err) < 0)
            return -1;
    }
    return 0;
}

int jt_writer_begin(struct jt_writer *writer, const struct jt_key_params *old, struct jt_db *db,
                    struct jt_error *err)
{
    forget_posted(writer);
    writer->overflowed = false;
    /* While this is held, GLib need not load the zone again. */
    G_GNUC_UNUSED g_autoptr(GTimeZone) previous = writer->zone;
    writer->zone = jt_site_zone(db, err);
    if (!writer->zone || open_tables(writer, db, err) < 0)
        return -1;
    if (!old->count)
        return 0;
    writer->posted = jt_alloc(old->count, sizeof *writer->posted);
    writer->posted_count = old->count;
    if (jt_entries_read(writer->posted, old, db, err) < 0)
        return -1;
    return delete_rows(old, db, err);
}

void jt_writer_add(struct jt_writer *writer, const struct jt_runs *runs)
{
    const struct jt_derived key = { runs, writer->zone };
    for (size_t i = 0; i < jt_derived_table_count; i++)
        jt_derived_tables[i].add_rows(writer->tables[i], &key);
}

void jt_writer_post(struct jt_writer *writer, const struct jt_runs *runs, ssize_t place)
{
    const struct jt_entries none = { 0 };
    const struct jt_derived key = { runs, writer->zone };
    if (!jt_ledger_post(writer->ledger, &key, place < 0 ? &none : &writer->posted[place]))
        writer->overflowed = true;
}

int jt_writer_send(struct jt_writer *writer, struct jt_db *db, struct jt_error *err)
{
    forget_posted(writer);
    if (writer->overflowed)
        return jt_fail(err, ERANGE, "a day's charge is out of range for the ledger");
    for (size_t i = 0; i < jt_derived_table_count; i++)
        if (jt_copy_send(writer->tables[i], db, err) < 0)
            return -1;
    return jt_copy_send(writer->ledger, db, err);
}
