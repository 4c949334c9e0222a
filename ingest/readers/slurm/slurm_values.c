#include "ingest/readers/slurm/slurm_values.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

char *jt_slurm_state(const char *text)
{
    char *state = jt_format("%.*s", (int)strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"), text);
    for (char *c = state; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    if (*state)
        return state;
    free(state);
    return NULL;
}

void jt_slurm_exit(struct jt_sched_record *s, const char *text)
{
    struct jt_strings parts = { 0 };
    jt_strings_split(&parts, text, ":");
    if (parts.count == 2 && jt_known(s->ended_at)) {
        s->exit_code = jt_parse_count(parts.items[0]);
        s->exit_signal = jt_parse_count(parts.items[1]) > 0 ? jt_parse_count(parts.items[1]) : JT_UNKNOWN;
    }
    jt_strings_free(&parts);
}

/* Entries for a type of GPU repeat the total, so they count only where there is none. */
int jt_slurm_tres(struct jt_sched_record *s, const char *text, struct jt_error *err)
{
    struct jt_strings entries = { 0 }, types = { 0 };
    int64_t typed = 0;
    int result = 0;
    jt_strings_split(&entries, text, ",");
    for (size_t i = 0; result == 0 && i < entries.count; i++) {
        const char *entry = entries.items[i], *value, *type = jt_text_after(entry, "gres/gpu:");
        int64_t number = 0;
        if ((value = jt_text_after(entry, "mem="))) {
            number = s->memory_bytes = jt_parse_size(value, JT_MIB);
        } else if ((value = jt_text_after(entry, "cpu="))) {
            s->cpus = jt_or(s->cpus, number = jt_parse_count(value));
        } else if ((value = jt_text_after(entry, "node="))) {
            s->nodes = jt_or(s->nodes, number = jt_parse_count(value));
        } else if ((value = jt_text_after(entry, "gres/gpu="))) {
            number = s->gpus = jt_parse_count(value);
        } else if (type && (value = strchr(type, '='))) {
            typed = jt_add(typed, number = jt_parse_count(value + 1));
            if (number > 0)
                jt_strings_push(&types, jt_format("%.*s", (int)(value - type), type));
        }
        if (!jt_known(number))
            result = jt_fail(err, EINVAL, "AllocTRES has \"%.60s\", whose amount cannot be read", entry);
    }
    if (entries.count)
        s->gpus = jt_or(s->gpus, typed);
    char *joined = jt_strings_join(&types, ",");
    s->gpu_types = *joined ? jt_text_utf8(joined) : NULL;
    free(joined);
    jt_strings_free(&types);
    jt_strings_free(&entries);
    return result;
}

void jt_slurm_job_id(struct jt_sched_record *s, const char *text)
{
    size_t parent_length = strcspn(text, "_+");
    s->job_id = *text ? jt_text_utf8(text) : NULL;
    s->parent_id = text[parent_length] ? jt_format("%.*s", (int)parent_length, text) : NULL;
}
