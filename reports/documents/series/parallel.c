#include "reports/documents/series/parallel.h"

#include <glib.h>
#include <stdatomic.h>

enum { THREADS_MAX = 4 }; /* a login node or a server has other work too */

struct pieces {
    size_t count;
    void (*work)(void *context, size_t place);
    void *context;
    atomic_size_t next;
};

static void *take_pieces(void *argument)
{
    struct pieces *pieces = argument;
    for (size_t place; (place = atomic_fetch_add(&pieces->next, 1)) < pieces->count;)
        pieces->work(pieces->context, place);
    return NULL;
}

void jt_in_parallel(size_t count, size_t threads, void (*work)(void *context, size_t place), void *context)
{
    struct pieces pieces = { count, work, context };
    GThread *helpers[THREADS_MAX] = { 0 };
    for (size_t i = 1; i < threads && i < THREADS_MAX && i < g_get_num_processors(); i++)
        helpers[i] = g_thread_try_new("series", take_pieces, &pieces, NULL); /* if not, the others do its share */
    take_pieces(&pieces);
    for (size_t i = 1; i < THREADS_MAX; i++)
        if (helpers[i])
            g_thread_join(helpers[i]);
}
