/* vet.h: whether the settings name a database that can be used. */
#pragma once

#include "lib/program/settings.h"

/* Judges the text alone, and connects to nothing. */
int jt_db_vet_name(const struct jt_settings *settings, struct jt_error *err);
/* Connects, checks the schema, and leaves. */
int jt_db_vet(const struct jt_settings *settings, struct jt_error *err);
