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
    struct jt_db *db = jt_db_reach(settings, need, err);
    if (!db || jt_schema_check(db, err) == 0)
        return db;
    if (err->errnum == ESTALE && !settings->text[JT_SET_DATABASE] && jt_schema_migrate(db, err) >= 0)
        return db;
    jt_db_close(db);
    return NULL;
}
