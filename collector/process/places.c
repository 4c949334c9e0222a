#include "collector/process/places.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"

static const char *next_name(const char *at)
{
    const char *comma = strchr(at, ',');
    return comma ? comma + 1 : NULL;
}

int jt_place_find(const char *list, const char *name)
{
    size_t length = strlen(name);
    int place = 0;
    for (const char *at = list; at; at = next_name(at), place++)
        if (strcspn(at, ",") == length && strncmp(at, name, length) == 0)
            return place;
    return JT_NO_PLACE;
}

int jt_place_count(const char *list)
{
    int count = 0;
    for (const char *at = list; at; at = next_name(at))
        count++;
    return count;
}

int jt_place_take(char **list, const char *name, bool *changed)
{
    int place = jt_place_find(*list, name), count = jt_place_count(*list);
    if (place != JT_NO_PLACE)
        return place;
    if (count >= JT_PLACES_MAX)
        return JT_PLACES_MAX - 1;
    char *longer =
        jt_format("%s%s%s", *list ? *list : "", *list ? "," : "", count == JT_PLACES_MAX - 1 ? JT_OTHERS : name);
    free(*list);
    *list = longer;
    *changed = true;
    return count;
}
