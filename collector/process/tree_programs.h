/* tree_programs.h: CPU time by the name of the program that used it. */
#pragma once

#include "record/recorder.h"

enum { JT_COMMAND_NAME_SIZE = 16 }; /* as the kernel keeps it */

/* Starts as { 0 }; free its items. */
struct jt_tree_programs {
    struct jt_tree_program {
        char name[JT_COMMAND_NAME_SIZE];
        int64_t cpu_us;
        unsigned place; /* in the event's list, from 1; or 0 */
    } * items;
    size_t count;
    unsigned listed;
    int64_t cpu_us;
};

void jt_tree_programs_add(struct jt_tree_programs *programs, const char *name, int64_t cpu_us);
/* Notes those that have had a hundredth of the time. */
void jt_tree_programs_note(struct jt_tree_programs *programs, struct jt_recorder *recorder);
