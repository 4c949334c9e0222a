#include "collector/process/programs.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/text.h"

enum { LEAST_US = 100000, NAME_BYTES_MAX = 64 };

static char *name_of(int proc, const struct jt_process_stat *stat)
{
    char link[32], path[PATH_MAX], name[NAME_BYTES_MAX + 1];
    snprintf(link, sizeof link, "%d/exe", stat->pid);
    ssize_t length = readlinkat(proc, link, path, sizeof path - 1);
    path[length < 0 ? 0 : length] = '\0';
    if (jt_text_ends_with(path, " (deleted)"))
        *strrchr(path, ' ') = '\0';
    const char *slash = strrchr(path, '/');
    snprintf(name, sizeof name, "%s", slash && slash[1] ? slash + 1 : *stat->name ? stat->name : "?");
    for (char *comma = strchr(name, ','); comma; comma = strchr(comma, ','))
        *comma = '_';
    return jt_text_utf8(name);
}

void jt_programs_credit(struct jt_programs *programs, int proc, const struct jt_process_stat *stat,
                        int64_t *credited_us, struct jt_recorder *recorder)
{
    if (stat->own_cpu_us < LEAST_US || stat->own_cpu_us <= *credited_us)
        return;
    char *name = name_of(proc, stat), **list = &recorder->facts.programs;
    /* Half of the places are kept for programs that matter, so that a build's many tools cannot take them all. */
    if (jt_place_count(*list) < JT_PLACES_MAX / 2 || stat->own_cpu_us > programs->total_us / 100 ||
        jt_place_find(*list, name) != JT_NO_PLACE) {
        int place = jt_place_take(list, name, &recorder->facts_changed);
        programs->cpu_us[place] += stat->own_cpu_us - *credited_us;
        programs->total_us += stat->own_cpu_us - *credited_us;
        *credited_us = stat->own_cpu_us;
        jt_recorder_note(recorder, JT_PROGRAM_CPU, (unsigned)place, programs->cpu_us[place]);
    }
    free(name);
}

void jt_programs_resume(struct jt_programs *programs, const struct jt_series *totals)
{
    programs->total_us = 0;
    for (unsigned place = 0; place < JT_PLACES_MAX; place++) {
        programs->cpu_us[place] = jt_max(programs->cpu_us[place], jt_series_last(totals, JT_PROGRAM_CPU, place));
        programs->total_us += programs->cpu_us[place];
    }
}
