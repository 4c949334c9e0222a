#include "collector/device/source.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"

struct jt_part *jt_source_part(struct jt_source *source, const char *name)
{
    struct jt_part *part = NULL;
    for (size_t i = 0; i < source->count && !part; i++)
        if (strcmp(source->parts[i].name, name) == 0)
            part = &source->parts[i];
    if (!part) {
        part = JT_PUSH(source->parts, source->count);
        *part = (struct jt_part){ .name = jt_strdup(name), .file = jt_kept_file(NULL) };
    }
    part->seen = true;
    return part;
}

struct jt_part *jt_source_file(struct jt_source *source, char *owned_path)
{
    struct jt_part *part = jt_source_part(source, owned_path);
    free(part->file.path);
    part->file.path = owned_path;
    return part;
}

void jt_source_sweep(struct jt_source *source)
{
    size_t kept = 0;
    for (size_t i = 0; i < source->count; i++) {
        struct jt_part part = source->parts[i];
        if (part.seen) {
            part.seen = false;
            source->parts[kept++] = part;
        } else {
            free(part.name);
            jt_kept_file_free(&part.file);
        }
    }
    source->count = kept;
}

int jt_source_read_numbers(struct jt_source *source, int64_t now, struct jt_error *err)
{
    int result = -1;
    for (size_t i = 0; i < source->count; i++) {
        struct jt_part *part = &source->parts[i];
        const struct jt_part_rule *rule = &part->rule;
        int64_t raw = jt_kept_file_number(&part->file);
        if (jt_known(raw))
            result = 0;
        else
            jt_error_set_errno(err, "cannot read %s", part->name);
        if (raw == UINT32_MAX && !rule->range)
            continue; /* a 32-bit counter that sticks at its top says nothing, rather than "no traffic" */
        int64_t step = jt_counter_step(part->counters, raw, rule->range, rule->most_per_second / rule->unit, now);
        jt_meter_add(&source->meters[rule->meter], jt_scale(step, rule->unit, 1));
    }
    return result;
}

void jt_source_count(struct jt_source *source, struct jt_part *part, const int64_t *totals, int64_t now)
{
    for (int i = 0; i < JT_SOURCE_METERS; i++) {
        int64_t most = i == JT_OPERATIONS ? JT_MOST_OPERATIONS : JT_MOST_BYTES;
        jt_meter_add(&source->meters[i], jt_counter_step(&part->counters[i], totals[i], 0, most, now));
    }
}
