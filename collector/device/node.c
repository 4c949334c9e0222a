#include "collector/device/node.h"

#include <stdlib.h>
#include <string.h>

#include "collector/device/mmpmon.h"
#include "lib/base/times.h"

#define SEARCH_AGAIN (5 * JT_MINUTE) /* for mounts and ports that come later */
#define ANSWER_WAIT 500              /* ms */

static const struct jt_source_kind *const kinds[JT_SOURCES] = { &jt_gpfs,       &jt_lustre,   &jt_nfs,
                                                                &jt_infiniband, &jt_ethernet, &jt_rapl };

void jt_node_init(struct jt_node *node, const struct jt_settings *settings)
{
    for (int i = 0; i < JT_SOURCES; i++)
        node->sources[i] = (struct jt_source){
            .kind = kinds[i], .settings = settings, .file = jt_kept_file(NULL), .read_at = JT_UNKNOWN
        };
}

void jt_node_free(struct jt_node *node)
{
    for (struct jt_source *source = node->sources; source < node->sources + JT_SOURCES; source++) {
        while (source->count)
            jt_source_sweep(source);
        free(source->parts);
        jt_kept_file_free(&source->file);
        jt_mmpmon_free(source->pending);
    }
}

void jt_node_describe(const struct jt_settings *settings, struct jt_buffer *text)
{
    struct jt_node node;
    jt_node_init(&node, settings);
    for (struct jt_source *source = node.sources; source < node.sources + JT_SOURCES; source++) {
        struct jt_error err;
        int result = source->kind->find(source, &err);
        while (result >= 0 && (result = source->kind->read(source, jt_monotonic_ms(), &err)) > 0)
            jt_sleep_ms(10);
        if (result < 0)
            jt_buffer_printf(text, "%s: not measured: %s\n", source->kind->name, err.text);
        else
            jt_buffer_printf(text, "%s: %s\n", source->kind->name, source->kind->measures);
    }
    jt_node_free(&node);
}

static void read_source(struct jt_source *source, int64_t now)
{
    struct jt_error err;
    bool answer = source->pending;
    int result = source->kind->read(source, now, &err);
    if (result >= 0 && !answer)
        source->read_at = now;
    if (result < 0) {
        jt_retry_later(&source->retry, now);
        source->search_at = 0;
        jt_error_prefix(&err, "%s is not measured", source->kind->name);
        jt_complain(&source->complaint, &err);
    } else if (!result) {
        source->retry = (struct jt_retry){ 0 };
        source->complaint = (struct jt_complaint){ 0 };
    }
}

static bool is_older(const struct jt_source *source, int64_t now, int64_t age)
{
    return !jt_known(source->read_at) || now - source->read_at >= age;
}

void jt_node_read(struct jt_node *node, int64_t now, int64_t age)
{
    for (struct jt_source *source = node->sources; source < node->sources + JT_SOURCES; source++) {
        struct jt_error ignored;
        if (source->pending && now >= source->retry.at)
            read_source(source, now);
        if (source->pending || now < source->retry.at || !is_older(source, now, age))
            continue;
        if (now >= source->search_at) {
            source->present = source->kind->find(source, &ignored) == 0;
            source->search_at = now + SEARCH_AGAIN;
        }
        if (source->present)
            read_source(source, now);
    }
}

int64_t jt_node_poll(struct jt_node *node, int64_t now)
{
    int64_t next = JT_UNKNOWN;
    for (struct jt_source *source = node->sources; source < node->sources + JT_SOURCES; source++) {
        bool wraps = source->present && source->longest_gap && jt_known(source->read_at);
        if (now >= source->retry.at && (source->pending || (wraps && is_older(source, now, source->longest_gap))))
            read_source(source, now);
        if (source->pending)
            next = jt_min(next, jt_max(now + ANSWER_WAIT, source->retry.at));
        if (wraps)
            next = jt_min(next, jt_max(source->read_at + source->longest_gap, source->retry.at));
    }
    return next;
}

void jt_node_rest(struct jt_node *node)
{
    for (struct jt_source *source = node->sources; source < node->sources + JT_SOURCES; source++) {
        for (size_t i = 0; i < source->count; i++)
            memset(source->parts[i].counters, 0, sizeof source->parts[i].counters);
        source->read_at = JT_UNKNOWN;
        /* Its answer would be too old to start the next job from. One that is stuck is kept, to bar others. */
        if (source->pending && (!source->retry.pause || jt_mmpmon_has_ended(source->pending))) {
            jt_mmpmon_free(source->pending);
            source->pending = NULL;
        }
    }
}

/* In the metric's unit. Rounding the total, not each step, loses nothing over time. */
static struct jt_meter meter_of(const struct jt_source *source, int which)
{
    const struct jt_meter *meter = &source->meters[which];
    return (struct jt_meter){ meter->total / source->kind->per_unit, meter->readings };
}

void jt_node_share_begin(struct jt_node_share *share, const struct jt_node *node, const struct jt_series *earlier)
{
    for (int s = 0; s < JT_SOURCES; s++)
        for (int m = 0; m < JT_SOURCE_METERS; m++) {
            struct jt_meter meter = meter_of(&node->sources[s], m);
            share->columns[s][m] = jt_share_begin(&meter, earlier, kinds[s]->metrics[m], kinds[s]->device);
        }
}

void jt_node_share_note(struct jt_node_share *share, const struct jt_node *node, struct jt_recorder *recorder)
{
    for (int s = 0; s < JT_SOURCES; s++)
        for (int m = 0; m < JT_SOURCE_METERS; m++) {
            struct jt_meter meter = meter_of(&node->sources[s], m);
            struct jt_share *column = &share->columns[s][m];
            jt_share_note(column, jt_meter_take(&meter, &column->seen), recorder, kinds[s]->metrics[m],
                          kinds[s]->device);
        }
}
