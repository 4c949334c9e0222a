#include "collector/process/tree_programs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"

enum { KNOWN_MAX = 512, LISTED_MAX = 32, LEAST_US = 10000 };

void jt_tree_programs_add(struct jt_tree_programs *programs, const char *name, int64_t cpu_us)
{
    if (cpu_us <= 0 || !*name)
        return;
    size_t i = 0;
    while (i < programs->count && strcmp(programs->items[i].name, name) != 0)
        i++;
    if (i == KNOWN_MAX)
        return;
    if (i == programs->count)
        snprintf(JT_PUSH(programs->items, programs->count)->name, JT_COMMAND_NAME_SIZE, "%s", name);
    programs->items[i].cpu_us += cpu_us;
    programs->cpu_us += cpu_us;
}

static void add_to_list(const char *name, struct jt_recorder *recorder)
{
    char *text = jt_text_utf8(name), *before = recorder->facts.programs;
    for (char *comma = text; (comma = strchr(comma, ','));)
        *comma = '_';
    recorder->facts.programs = before ? jt_format("%s,%s", before, text) : jt_strdup(text);
    recorder->facts_changed = true;
    free(before);
    free(text);
}

void jt_tree_programs_note(struct jt_tree_programs *programs, struct jt_recorder *recorder)
{
    for (size_t i = 0; i < programs->count; i++) {
        struct jt_tree_program *program = &programs->items[i];
        if (!program->place && programs->listed < LISTED_MAX && program->cpu_us >= LEAST_US &&
            program->cpu_us * 100 >= programs->cpu_us) {
            program->place = ++programs->listed;
            add_to_list(program->name, recorder);
        }
        if (program->place)
            jt_recorder_note(recorder, JT_PROGRAM_CPU, program->place - 1, program->cpu_us);
    }
}
