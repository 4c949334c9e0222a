/* places.h: the comma lists of an event, `steps` and `programs`, in which a series' device number is a place. */
#pragma once

#include <stdbool.h>

enum { JT_PLACES_MAX = 64, JT_NO_PLACE = -1 };
#define JT_OTHERS "(others)" /* the last place, which all the names that came too late share */

int jt_place_find(const char *list, const char *name); /* list may be NULL */
int jt_place_count(const char *list);
/* Finds the name, or adds it and sets *changed. */
int jt_place_take(char **list, const char *name, bool *changed);
