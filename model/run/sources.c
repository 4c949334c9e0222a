#include "model/run/sources.h"

#include "lib/base/text.h"

#define ROW(name, scheduler) { name, scheduler },
static const struct {
    const char *name, *scheduler;
} sources[] = { JT_RECORD_SOURCES(ROW){ NULL, NULL } };

int jt_source_rank(const char *source)
{
    int rank = 0;
    while (sources[rank].name && !jt_text_equal(source, sources[rank].name))
        rank++;
    return rank;
}

const char *jt_source_scheduler(const char *source)
{
    return sources[jt_source_rank(source)].scheduler;
}
