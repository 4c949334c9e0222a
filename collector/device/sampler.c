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
