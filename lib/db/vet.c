#include "lib/db/vet.h"

#include <errno.h>

#include "lib/db/open.h"

int jt_db_vet_name(const struct jt_settings *settings, struct jt_error *err)
{
    const char *uri = settings->text[JT_SET_DATABASE];
    if (!uri && !settings->text[JT_SET_HOME]) {
        jt_fail(err, EINVAL, "database is not set, and there is no home directory for a private one");
        return jt_hint(err, "Put it in /etc/jobtally/jobtally.conf, as in: database = postgresql://db1/jobtally");
    }
    return uri ? jt_db_check_uri(uri, err) : 0;
}

int jt_db_vet(const struct jt_settings *settings, struct jt_error *err)
{
    struct jt_db *db = jt_db_open(settings, JT_PRIVATE_EXISTING, err);
    int result = db ? 0 : -1;
    jt_db_close(db);
    return result;
}
