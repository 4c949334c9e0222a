#include "lib/db/open.h"

#include <errno.h>

#include "lib/db/migrate.h"

struct jt_db *jt_db_reach(const struct jt_settings *settings, enum jt_private_need need, struct jt_error *err)
{
    if (settings->text[JT_SET_DATABASE])
        return jt_db_connect(settings->text[JT_SET_DATABASE], NULL, -1, err);
    const char *home = jt_home(settings, err);
    return home ? jt_private_connect(home, need, err) : NULL;
}

struct jt_db *jt_db_open(const struct jt_settings *settings, enum jt_private_need need, struct jt_error *err)
{
    g_autoptr(jt_db) db = jt_db_reach(settings, need, err);
    if (!db || jt_schema_check(db, err) == 0)
        return g_steal_pointer(&db);
    bool may_upgrade = err->errnum == ESTALE && !settings->text[JT_SET_DATABASE];
    if (!may_upgrade || jt_schema_migrate(db, err) < 0)
        return NULL;
    return g_steal_pointer(&db);
}

int jt_db_check_setting(const struct jt_settings *settings, struct jt_error *err)
{
    const char *uri = settings->text[JT_SET_DATABASE];
    if (!uri && !settings->text[JT_SET_HOME]) {
        jt_fail(err, EINVAL, "database is not set, and there is no home directory for a private one");
        return jt_hint(err, "Put it in /etc/jobtally/jobtally.conf, as in: database = postgresql://db1/jobtally");
    }
    return uri ? jt_db_check_uri(uri, err) : 0;
}

int jt_db_try(const struct jt_settings *settings, struct jt_error *err)
{
    g_autoptr(jt_db) db = jt_db_open(settings, JT_PRIVATE_EXISTING, err);
    return db ? 0 : -1;
}
