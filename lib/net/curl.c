#include "lib/net/curl.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "lib/net/secret.h"

enum { CONNECT_SECONDS = 15 };

int jt_curl_load(struct jt_curl *curl, const char *setting, struct jt_error *err)
{
    void *library = dlopen("libcurl.so.4", RTLD_LAZY | RTLD_LOCAL);
    bool found = library != NULL;
#define FIND(name) \
    curl->name = found ? (typeof(curl->name))dlsym(library, "curl_" #name) : NULL; \
    found = curl->name != NULL;
    JT_CURL_CALLS(FIND)
    if (!found) {
        jt_fail(err, ENOENT, "%s needs libcurl: %s", setting, dlerror());
        return jt_hint(err, "Install libcurl 7.66 or later (on Debian, libcurl4).");
    }
    return curl->global_init(CURL_GLOBAL_DEFAULT) ? jt_fail(err, EIO, "cannot start libcurl") : 0;
}

/* Messages leave the setting's value out, since a wrong one may hold a password. */
int jt_curl_check_url(const struct jt_curl *curl, const char *setting, const char *text, const char *secret,
                      struct jt_error *err)
{
    CURLU *url = curl->url();
    char *scheme = NULL, *host = NULL;
    int result = 0;
    if (strpbrk(text, "@?#") || curl->url_set(url, CURLUPART_URL, text, 0) ||
        curl->url_get(url, CURLUPART_SCHEME, &scheme, 0) || curl->url_get(url, CURLUPART_HOST, &host, 0) ||
        (strcmp(scheme, "https") != 0 && strcmp(scheme, "http") != 0)) {
        jt_fail(err, EINVAL, "%s is not of the form https://HOST:PORT", setting);
        result = jt_hint(err, "A path may follow, but no user, password or query.");
    } else if (secret && strcmp(scheme, "http") == 0 && !jt_is_loopback(host)) {
        jt_fail(err, EINVAL, "%s would send %s to %s in the clear", setting, secret, host);
        result = jt_hint(err, "Use https://. Only loopback may be reached with http://.");
    }
    curl->free(scheme);
    curl->free(host);
    curl->url_cleanup(url);
    return result;
}

CURL *jt_curl_handle(const struct jt_curl *curl, const char *ca_file, char cause[CURL_ERROR_SIZE])
{
    CURL *easy = curl->easy_init();
    /* A proxy from the environment would see the key, even on loopback. */
    curl->easy_setopt(easy, CURLOPT_PROXY, "");
    curl->easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl->easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl->easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl->easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl->easy_setopt(easy, CURLOPT_ERRORBUFFER, cause);
    if (ca_file) {
        curl->easy_setopt(easy, CURLOPT_CAINFO, ca_file);
        curl->easy_setopt(easy, CURLOPT_CAPATH, NULL); /* trust only ca_file */
    }
    return easy;
}
