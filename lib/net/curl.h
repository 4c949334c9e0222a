/* curl.h: libcurl, loaded only when it is needed. With the thirty libraries that it brings, it would cost a
 * collector that uses Kafka megabytes. */
#pragma once

#define CURL_DISABLE_TYPECHECK /* its macros would stand in the way of the pointers */
#include <curl/curl.h>

#include "lib/base/error.h"

/* clang-format off */
#define JT_CURL_CALLS(X) \
    X(global_init) X(global_cleanup) X(free) X(slist_append) X(slist_free_all) \
    X(url) X(url_set) X(url_get) X(url_cleanup) \
    X(easy_init) X(easy_setopt) X(easy_perform) X(easy_getinfo) X(easy_strerror) X(easy_cleanup) \
    X(multi_init) X(multi_add_handle) X(multi_remove_handle) X(multi_perform) X(multi_poll) X(multi_info_read) \
    X(multi_cleanup)
/* clang-format on */

struct jt_curl {
#define JT_CURL_MEMBER(name) typeof(curl_##name) *(name);
    JT_CURL_CALLS(JT_CURL_MEMBER)
};

/* Loads and initialises it, for the setting that needs it. End with global_cleanup; the library itself stays. */
int jt_curl_load(struct jt_curl *curl, const char *setting, struct jt_error *err);
/* Checks a setting's URL. secret names what must not be sent in the clear, or is NULL. */
int jt_curl_check_url(const struct jt_curl *curl, const char *setting, const char *text, const char *secret,
                      struct jt_error *err);
/* An easy handle that goes straight to its server. ca_file may be NULL. cause gets the text of each failure. */
CURL *jt_curl_handle(const struct jt_curl *curl, const char *ca_file, char cause[CURL_ERROR_SIZE]);
