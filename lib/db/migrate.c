#include "lib/db/migrate.h"

#include <errno.h>
#include <glib.h>

#include "lib/db/connection.h"

extern const char jt_sql_migration_begin[], jt_sql_roles[];

/* The schema's files, in the order in which they are applied. */
/* clang-format off */
#define FACT_FILES(X) \
    X(1_site) \
    X(2_facts) \
    X(3_samples) \
    X(4_accounting) \
    X(5_tokens)
#define UPGRADE_FILES(X) \
    X(011_ledger)
#define DERIVED_FILES(X) \
    X(runs) \
    X(accounts) \
    X(access) \
    X(days) \
    X(jobs) \
    X(rollups) \
    X(findings) \
    X(balances) \
    X(views)
#define DECLARE(name) extern const char jt_sql_##name[];
#define SCRIPT(name) jt_sql_##name,
FACT_FILES(DECLARE) UPGRADE_FILES(DECLARE) DERIVED_FILES(DECLARE)
static const char *const new_schema[] = { FACT_FILES(SCRIPT) DERIVED_FILES(SCRIPT) };
/* clang-format on */

enum { BASELINE = 9, LATEST = 11 };

/* Returns 0 if there is no schema, and fails for a version that this release can neither use nor upgrade. */
static int read_version(struct jt_db *db, struct jt_error *err)
{
    int version =
        (int)jt_db_number(db, "SELECT coalesce(max(version), 0) FROM jobtally.migration", JT_NO_PARAMS, err);
    if (version < 0)
        return err->errnum == ENOENT ? 0 : -1;
    if (version > LATEST) {
        jt_fail(err, ENOTSUP, "%s has schema version %d, and this jobtally knows only up to %d", jt_db_label(db),
                version, LATEST);
        return jt_hint(err, "Upgrade this program.");
    }
    if (version > 0 && version < BASELINE) {
        jt_fail(err, ENOTSUP, "%s has schema version %d, which was never released; upgrades start from version %d",
                jt_db_label(db), version, BASELINE);
        return jt_hint(err, "Export it with the jobtally that made it, and import that into a new database.");
    }
    return version;
}

/* The trigger refuse_older_program reads this, to stop the connection's writes after a later upgrade. */
int jt_schema_declare(struct jt_db *db, struct jt_error *err)
{
    return jt_db_do(db, "SELECT set_config('jobtally.schema', $1, false)", JT_PARAMS(JT_NUMBER_PARAM(LATEST)), err);
}

int jt_schema_check(struct jt_db *db, struct jt_error *err)
{
    int version = read_version(db, err);
    if (version < 0)
        return -1;
    if (version == LATEST)
        return jt_schema_declare(db, err);
    jt_fail(err, ESTALE, "%s has %s jobtally schema", jt_db_label(db), version ? "an older" : "no");
    return jt_hint(err, "Run: jobtally init");
}

int jt_schema_check_owner(struct jt_db *db, const char *action, struct jt_error *err)
{
    const char *sql =
        "SELECT count(*) FROM pg_class WHERE oid = 'ledger'::regclass AND pg_has_role(relowner, 'USAGE')";
    int64_t owns = jt_db_number(db, sql, JT_NO_PARAMS, err);
    if (owns < 0)
        return -1;
    if (!owns)
        return jt_fail(err, EACCES, "only the owner of the schema may %s", action);
    return 0;
}

static int check_encoding(struct jt_db *db, struct jt_error *err)
{
    int64_t is_utf8 = jt_db_number(db, "SELECT count(*) WHERE getdatabaseencoding() = 'UTF8'", JT_NO_PARAMS, err);
    if (is_utf8 < 0)
        return -1;
    if (is_utf8)
        return 0;
    jt_fail(err, EINVAL, "%s is not encoded in UTF-8, so it could not hold every job's name", jt_db_label(db));
    return jt_hint(err, "Create it with: createdb --encoding=UTF8 --template=template0 NAME");
}

/* Runs the scripts that make a version, and records it. */
static int apply_version(struct jt_db *db, int version, const char *const scripts[], size_t count,
                         struct jt_error *err)
{
    for (size_t i = 0; i < count; i++)
        if (jt_db_script(db, scripts[i], err) < 0)
            return jt_wrap(err, "migration %d", version);
    return jt_db_do(db, "INSERT INTO migration (version) VALUES ($1)", JT_PARAMS(JT_NUMBER_PARAM(version)), err);
}

static int upgrade(struct jt_db *db, struct jt_error *err)
{
    if (check_encoding(db, err) < 0 || jt_db_lock(db, JT_LOCK_SCHEMA, true, err) < 0)
        return -1;
    if (jt_db_script(db, jt_sql_migration_begin, err) < 0)
        return -1;
    int found = read_version(db, err);
    if (found < 0 || jt_schema_declare(db, err) < 0)
        return -1;
    if (found == 0 && apply_version(db, LATEST, new_schema, G_N_ELEMENTS(new_schema), err) < 0)
        return -1;
    if (jt_db_script(db, jt_sql_roles, err) < 0)
        return -1;
    return found < LATEST;
}

int jt_schema_migrate(struct jt_db *db, struct jt_error *err)
{
    return jt_db_begin(db, err) < 0 ? -1 : jt_db_end(db, upgrade(db, err), err);
}
