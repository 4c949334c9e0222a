#include "lib/program/passwords.h"

#include <string.h>

#include "lib/base/text.h"

/* As in "password=", "sslpassword = " and "oauth_client_secret=", with a value after it. */
static bool sets_keyword(const char *setting, const char *ending)
{
    bool is_uri = strstr(setting, "://");
    for (const char *at = strstr(setting, ending); at; at = strstr(at + 1, ending)) {
        const char *rest = at + strlen(ending);
        const char *value = jt_text_after(rest + strspn(rest, " \t"), "=");
        value = value ? value + strspn(value, " \t") : "";
        if (*value && !(is_uri && *value == '&') && !jt_text_after(value, "''"))
            return true;
    }
    return false;
}

/* As in postgresql://USER:PASSWORD@HOST. Like libpq, it takes no @ after a slash for the end of that part. */
static bool has_password_after_user(const char *setting)
{
    const char *scheme_end = strstr(setting, "://");
    const char *user = scheme_end ? scheme_end + strlen("://") : "";
    size_t length = strcspn(user, "@/");
    return user[length] == '@' && strcspn(user, ":") + 1 < length;
}

bool jt_database_has_password(const char *setting)
{
    return has_password_after_user(setting) || sets_keyword(setting, "password") || sets_keyword(setting, "secret");
}

bool jt_kafka_is_secret(const char *key)
{
    /* The last is for sasl.oauthbearer.config and sasl.jaas.config. */
    static const char *const endings[] = { "password", "passphrase", "secret", "key.pem", ".config", NULL };
    for (const char *const *ending = endings; *ending; ending++)
        if (jt_text_ends_with(key, *ending))
            return true;
    return false;
}
