#include "reports/questions/job_source.h"

#include <string.h>

#include "lib/base/number.h"

const struct jt_field jt_job_place_fields[] = {
    JT_FIELD(jt_job_place, sort_key, COUNT),
    JT_FIELD(jt_job_place, listed_at, TIME),
    JT_FIELD(jt_job_place, raw_id, TEXT),
    JT_FIELD(jt_job_place, cluster, TEXT),
    JT_FIELD(jt_job_place, owner, TEXT),
    JT_FIELD(jt_job_place, job_since, TIME),
    { 0 },
};

static void free_place(void *place)
{
    jt_fields_free(jt_job_place_fields, place);
}

GArray *jt_job_places_new(void)
{
    GArray *places = g_array_new(false, false, sizeof(struct jt_job_place));
    g_array_set_clear_func(places, free_place);
    return places;
}

int jt_job_places_compare(const void *left, const void *right, void *search)
{
    const struct jt_job_place *a = left, *b = right;
    if (jt_known(a->sort_key) != jt_known(b->sort_key))
        return jt_known(a->sort_key) ? -1 : 1;
    int order = jt_compare(a->sort_key, b->sort_key);
    if (!order)
        order = jt_compare(a->listed_at, b->listed_at);
    if (!order)
        order = jt_compare((int64_t)strlen(a->raw_id), (int64_t)strlen(b->raw_id)); /* so that 9 is before 10 */
    if (!order)
        order = jt_fields_compare(jt_job_place_fields, a, b);
    return ((const struct jt_job_search *)search)->ascending ? order : -order;
}

void jt_job_places_keep_first(GArray *places, const struct jt_job_search *search)
{
    g_array_sort_with_data(places, jt_job_places_compare, (void *)search);
    const struct jt_job_place *items = (const void *)places->data;
    for (guint i = places->len; i > 1; i--)
        if (jt_job_places_compare(&items[i - 2], &items[i - 1], (void *)search) == 0)
            g_array_remove_index(places, i - 1);
    g_array_set_size(places, MIN(places->len, search->limit));
}
