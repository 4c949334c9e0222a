/* site.h: the site's stored rates and time zone. */
#pragma once

#include <glib.h>

#include "lib/db/connection.h"
#include "model/charge/rates.h"

/* Adds to an initialised book the versions that it lacks. */
int jt_site_read_rates(struct jt_db *db, struct jt_rate_book *book, struct jt_error *err);
/* The caller ends it with g_time_zone_unref. NULL on failure. */
GTimeZone *jt_site_zone(struct jt_db *db, struct jt_error *err);
