#include "collector/device/sampler.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"

struct jt_device_channel *jt_sampler_channel(struct jt_sampler *sampler, const char *name)
{
    struct jt_device_channel *channel = NULL;
    for (size_t i = 0; i < sampler->count && !channel; i++)
        if (strcmp(sampler->channels[i].name, name) == 0)
            channel = &sampler->channels[i];
    if (!channel) {
        channel = JT_PUSH(sampler->channels, sampler->count);
        *channel = (struct jt_device_channel){ .name = jt_strdup(name), .file = jt_kept_file(NULL) };
    }
    channel->seen = true;
    return channel;
}

struct jt_device_channel *jt_sampler_file(struct jt_sampler *sampler, char *owned_path)
{
    struct jt_device_channel *channel = jt_sampler_channel(sampler, owned_path);
    free(channel->file.path);
    channel->file.path = owned_path;
    return channel;
}

void jt_sampler_sweep(struct jt_sampler *sampler)
{
    size_t kept = 0;
    for (size_t i = 0; i < sampler->count; i++) {
        struct jt_device_channel channel = sampler->channels[i];
        if (channel.seen) {
            channel.seen = false;
            sampler->channels[kept++] = channel;
        } else {
            free(channel.name);
            jt_kept_file_free(&channel.file);
        }
    }
    sampler->count = kept;
}

int jt_sampler_read_numbers(struct jt_sampler *sampler, int64_t now, struct jt_error *err)
{
    int result = -1;
    for (size_t i = 0; i < sampler->count; i++) {
        struct jt_device_channel *channel = &sampler->channels[i];
        const struct jt_device_channel_rule *rule = &channel->rule;
        int64_t raw = jt_kept_file_number(&channel->file);
        if (jt_known(raw))
            result = 0;
        else
            jt_error_set_errno(err, "cannot read %s", channel->name);
        if (raw == UINT32_MAX && !rule->range)
            continue; /* a 32-bit counter that sticks at its top says nothing, rather than "no traffic" */
        int64_t step =
            jt_counter_step(channel->counters, raw, rule->range, rule->most_per_second / rule->unit, now);
        jt_meter_add(&sampler->meters[rule->meter], jt_scale(step, rule->unit, 1));
    }
    return result;
}

void jt_sampler_count(struct jt_sampler *sampler, struct jt_device_channel *channel, const int64_t *totals,
                      int64_t now)
{
    for (int i = 0; i < JT_SAMPLER_METERS; i++) {
        int64_t most = i == JT_OPERATIONS ? JT_MOST_OPERATIONS : JT_MOST_BYTES;
        jt_meter_add(&sampler->meters[i], jt_counter_step(&channel->counters[i], totals[i], 0, most, now));
    }
}
