#include "collector/process/programs.h"

#include <string.h>

#include "lib/base/memory.h"

enum { UNLISTED_MAX = 512, LEAST_US = 10000, LEAST_MINOR_US = 100000 };

struct jt_programs {
    struct jt_recorder *recorder;
    int64_t total_us, cpu_us[JT_PLACES_MAX];
    struct unlisted_program {
        char *name;
        int64_t cpu_us;
    } * unlisted;
    size_t unlisted_count;
};

/* Returns the name's place, or JT_NO_PLACE with the length of the list in *count. list may be NULL. */
static int find_place(const char *list, const char *name, int *count)
{
    size_t length = strlen(name);
    for (*count = 0; list; ++*count) {
        const char *end = strchrnul(list, ',');
        if (end == list + length && strncmp(list, name, length) == 0)
            return *count;
        list = *end ? end + 1 : NULL;
    }
    return JT_NO_PLACE;
}

int jt_place_take(char **list, const char *name, bool *changed)
{
    int count;
    int place = find_place(*list, name, &count);
    if (place != JT_NO_PLACE)
        return place;
    if (count >= JT_PLACES_MAX)
        return JT_PLACES_MAX - 1;
    if (count == JT_PLACES_MAX - 1)
        name = "(others)";
    jt_autofree char *before = *list;
    *list = before ? jt_format("%s,%s", before, name) : jt_strdup(name);
    *changed = true;
    return count;
}

struct jt_programs *jt_programs_new(struct jt_recorder *recorder)
{
    struct jt_programs *programs = jt_alloc(1, sizeof *programs);
    programs->recorder = recorder;
    return programs;
}

void jt_programs_reset(struct jt_programs *programs)
{
    for (size_t i = 0; i < programs->unlisted_count; i++)
        free(programs->unlisted[i].name);
    free(programs->unlisted);
    *programs = (struct jt_programs){ .recorder = programs->recorder };
}

void jt_programs_free(struct jt_programs *programs)
{
    jt_programs_reset(programs);
    free(programs);
}

/* Adds to the time that is held back for a name. Returns all of it once the name deserves a place, and else 0. */
static int64_t hold_back(struct jt_programs *programs, const char *name, int64_t cpu_us, int places_taken)
{
    size_t i = 0;
    while (i < programs->unlisted_count && strcmp(programs->unlisted[i].name, name) != 0)
        i++;
    if (i == programs->unlisted_count && i < UNLISTED_MAX)
        JT_PUSH(programs->unlisted, programs->unlisted_count)->name = jt_strdup(name);
    bool remembered = i < programs->unlisted_count;
    if (remembered)
        cpu_us += programs->unlisted[i].cpu_us;
    /* Half of the places are kept for major programs, so that a build's many tools cannot take them all. */
    bool major = cpu_us >= LEAST_US && cpu_us * 100 >= programs->total_us;
    bool listed = major || (cpu_us >= LEAST_MINOR_US && places_taken < JT_PLACES_MAX / 2);
    if (remembered)
        programs->unlisted[i].cpu_us = listed ? 0 : cpu_us;
    return listed ? cpu_us : 0;
}

static void add_to_list(struct jt_programs *programs, const char *name, int64_t cpu_us)
{
    struct jt_recorder *recorder = programs->recorder;
    int place = jt_place_take(&recorder->facts.programs, name, &recorder->facts_changed);
    programs->cpu_us[place] += cpu_us;
    jt_recorder_note(recorder, JT_PROGRAM_CPU, (unsigned)place, programs->cpu_us[place]);
}

void jt_programs_credit(struct jt_programs *programs, const char *name, int64_t cpu_us)
{
    struct jt_recorder *recorder = programs->recorder;
    jt_autofree char *text = jt_text_utf8(name);
    for (char *comma = strchr(text, ','); comma; comma = strchr(comma, ','))
        *comma = '_';
    programs->total_us += cpu_us;
    int places_taken;
    if (find_place(recorder->facts.programs, text, &places_taken) == JT_NO_PLACE)
        cpu_us = hold_back(programs, text, cpu_us, places_taken);
    if (cpu_us)
        add_to_list(programs, text, cpu_us);
}

void jt_programs_credit_rest(struct jt_programs *programs, int64_t whole_us, bool is_last)
{
    int64_t listed_us = 0;
    for (unsigned place = 0; place < JT_PLACES_MAX; place++)
        listed_us += programs->cpu_us[place];
    /* Until the end, what is held back may yet be listed under its name. */
    int64_t rest_us = whole_us - (is_last ? listed_us : programs->total_us);
    if (rest_us < LEAST_US)
        return;
    programs->total_us += rest_us;
    add_to_list(programs, "(unnamed)", rest_us);
}

void jt_programs_resume(struct jt_programs *programs, const struct jt_series *totals)
{
    programs->total_us = 0;
    for (unsigned place = 0; place < JT_PLACES_MAX; place++) {
        programs->cpu_us[place] = jt_max(programs->cpu_us[place], jt_series_last(totals, JT_PROGRAM_CPU, place));
        programs->total_us += programs->cpu_us[place];
    }
}
