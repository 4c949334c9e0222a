#include "reports/documents/job_choice.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "model/run/infer.h"
#include "reports/documents/job_document.h"

/* An array's tasks share a submit time, unless the first run of one that was requeued is not known. */
#define FAMILY_SPAN (30 * JT_DAY)

int jt_job_id_parse(const char *typed, struct jt_job_id *id, struct jt_error *err)
{
    const char *raw = jt_text_after(typed, "raw:");
    *id = (struct jt_job_id){ raw ? raw : typed, raw != NULL };
    if (jt_text_is_name(id->text))
        return 0;
    jt_fail(err, EINVAL, "\"%.60s\" is not a job id", typed);
    return jt_hint(err, "Ids look like 123, 123_4, 123+1, 123[4].server or raw:123.");
}

static bool is_member(const struct jt_run *run, const struct jt_job_id *id)
{
    const char *parent = run->record.parent_id, *rest = parent && !id->raw ? jt_text_after(id->text, parent) : NULL;
    return rest && (!*rest || (*rest == '.' && jt_text_ends_with(parent, "[]"))); /* PBS: 123[].server */
}

static bool belongs(const struct jt_run *run, const struct jt_run *anchor, const struct jt_job_id *id)
{
    if (jt_text_equal(run->record.raw_id, anchor->record.raw_id))
        return run->job_since == anchor->job_since;
    /* Until the scheduler has spoken, the task that has the array's own id looks like a plain job. */
    bool family = is_member(anchor, id) || jt_text_equal(anchor->record.source, JT_SOURCE_COLLECTOR);
    return family && is_member(run, id) && jt_text_equal(run->record.user, anchor->record.user) &&
           llabs(run->job_since - anchor->job_since) <= FAMILY_SPAN;
}

/* On a scheduler's cluster, a user's own run cannot stand in the way of the scheduler's job of that id. */
static bool is_hidden(const struct jt_runs *runs, const struct jt_run *run)
{
    for (size_t i = 0; *run->owner && i < runs->count; i++)
        if (!*runs->items[i].owner && jt_text_equal(runs->items[i].record.cluster, run->record.cluster))
            return true;
    return false;
}

static int check_unambiguous(const struct jt_run *a, const struct jt_run *b, const struct jt_job_id *id,
                             struct jt_error *err)
{
    if (!jt_text_equal(a->record.cluster, b->record.cluster)) {
        jt_fail(err, EINVAL, "there is a job %s on %s and one on %s", id->text, a->record.cluster,
                b->record.cluster);
        return jt_hint(err, "Say which cluster, as in --cluster %s.", b->record.cluster);
    }
    if (!jt_text_equal(a->owner, b->owner)) {
        jt_fail(err, EINVAL, "several users have a job %s on %s", id->text, a->record.cluster);
        return jt_hint(err, "Say whose, as in --user %s.", b->owner);
    }
    return 0;
}

json_t *jt_job_choose(const struct jt_runs *runs, const struct jt_job_id *id, int64_t at, struct jt_error *err)
{
    const struct jt_run **chosen = jt_alloc(runs->count, sizeof(const struct jt_run *)), *anchor = NULL;
    size_t candidates = 0, count = 0;
    int clash = 0;
    for (size_t i = 0; !clash && i < runs->count; i++) {
        const struct jt_run *run = &runs->items[i];
        if (is_hidden(runs, run))
            continue;
        chosen[candidates++] = run;
        clash = check_unambiguous(chosen[0], run, id, err);
        if (!jt_known(at) || run->record.started_at <= at)
            anchor = run;
    }
    if (!clash && !anchor) {
        jt_fail(err, ENOENT, "there is no job %s%s", id->text, candidates ? " that had started by then" : "");
        jt_hint(err, "A job shows up within a minute of its start. List the known ones with: jobtally jobs");
    }
    for (size_t i = 0; !clash && anchor && i < candidates; i++)
        if (belongs(chosen[i], anchor, id))
            chosen[count++] = chosen[i];
    json_t *document = count ? jt_job_document(chosen, count, true) : NULL;
    free(chosen);
    return document;
}
