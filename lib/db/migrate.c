#include "lib/db/migrate.h"

#include <errno.h>
#include <stdio.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/db/rows.h"

extern const char jt_sql_migration_begin[], jt_sql_roles[], jt_sql_001_initial[], jt_sql_002_allocations[],
    jt_sql_003_measurements[], jt_sql_004_views[], jt_sql_005_access[], jt_sql_006_segments[], jt_sql_007_rollups[],
    jt_sql_008_upkeep[], jt_sql_009_sums[];

static const char *const migrations[] = { jt_sql_001_initial, jt_sql_002_allocations, jt_sql_003_measurements,
                                          jt_sql_004_views,   jt_sql_005_access,      jt_sql_006_segments,
                                          jt_sql_007_rollups, jt_sql_008_upkeep,      jt_sql_009_sums };
#define LATEST ((int)JT_COUNT(migrations))

static int read_version(struct jt_db *db, struct jt_error *err)
{
    json_t *rows = jt_db_rows(db, "SELECT coalesce(max(version), 0) FROM jobtally.migration", JT_NO_PARAMS, err);
    if (!rows)
        return err->errnum == ENOENT ? 0 : -1;
    int version = (int)json_integer_value(json_array_get(rows, 0));
    json_decref(rows);
    if (version <= LATEST)
        return version;
    jt_fail(err, ENOTSUP, "%s has schema version %d, and this jobtally knows only up to %d", jt_db_label(db),
            version, LATEST);
    return jt_hint(err, "Upgrade this program.");
}

/* For the trigger that stops this connection's writes after a later upgrade. */
static int declare_version(struct jt_db *db, struct jt_error *err)
{
    char number[16];
    snprintf(number, sizeof number, "%d", LATEST);
    return jt_db_do(db, "SELECT set_config('jobtally.schema', $1, false)", JT_PARAMS(number), err);
}

int jt_schema_check(struct jt_db *db, struct jt_error *err)
{
    int version = read_version(db, err);
    if (version < 0 || version == LATEST)
        return version < 0 ? -1 : declare_version(db, err);
    jt_fail(err, ESTALE, "%s has %s jobtally schema", jt_db_label(db), version ? "an older" : "no");
    return jt_hint(err, "Run: jobtally init");
}

int jt_schema_check_owner(struct jt_db *db, const char *deed, struct jt_error *err)
{
    int64_t owns =
        jt_db_count(db, "SELECT 1 FROM pg_class WHERE oid = 'ledger'::regclass AND pg_has_role(relowner, 'USAGE')",
                    JT_NO_PARAMS, err);
    return owns > 0 ? 0 : owns < 0 ? -1 : jt_fail(err, EACCES, "only the owner of the schema may %s", deed);
}

static int check_encoding(struct jt_db *db, struct jt_error *err)
{
    json_t *rows = jt_db_rows(db, "SELECT to_json(getdatabaseencoding())", JT_NO_PARAMS, err);
    if (!rows)
        return -1;
    bool utf8 = jt_text_equal(json_string_value(json_array_get(rows, 0)), "UTF8");
    json_decref(rows);
    if (utf8)
        return 0;
    jt_fail(err, EINVAL, "%s is not encoded in UTF-8, so it could not hold every job's name", jt_db_label(db));
    return jt_hint(err, "Create it with: createdb --encoding=UTF8 --template=template0 NAME");
}

static int apply(struct jt_db *db, struct jt_error *err)
{
    if (check_encoding(db, err) < 0 || jt_db_script(db, jt_sql_migration_begin, err) < 0)
        return -1;
    int first = read_version(db, err);
    if (first < 0 || declare_version(db, err) < 0)
        return -1;
    for (int version = first + 1; version <= LATEST; version++) {
        char number[16];
        snprintf(number, sizeof number, "%d", version);
        if (jt_db_script(db, migrations[version - 1], err) < 0 ||
            jt_db_do(db, "INSERT INTO migration (version) VALUES ($1)", JT_PARAMS(number), err) < 0)
            return jt_wrap(err, "migration %d", version);
    }
    return jt_db_script(db, jt_sql_roles, err) < 0 ? -1 : LATEST - first;
}

int jt_schema_migrate(struct jt_db *db, struct jt_error *err)
{
    return jt_db_begin(db, err) < 0 ? -1 : jt_db_end(db, apply(db, err), err);
}
