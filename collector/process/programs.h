/* programs.h: a job's CPU time by program, and the comma lists of an event, `programs` and `steps`, in which a
 * series' device number is a place. */
#pragma once

#include "record/recorder.h"

enum { JT_PLACES_MAX = 64, JT_NO_PLACE = -1 };

/* Finds the name, or adds it and sets *changed. Names that come too late share the last place, "(others)". */
int jt_place_take(char **list, const char *name, bool *changed);

struct jt_programs;

struct jt_programs *jt_programs_new(struct jt_recorder *recorder); /* borrows the recorder */
void jt_programs_free(struct jt_programs *programs);
/* Adds CPU time to a program, and notes the program's total once it has used enough to be listed. */
void jt_programs_credit(struct jt_programs *programs, const char *name, int64_t cpu_us);
/* Lists as "(unnamed)" the part of the job's CPU time that no program has, such as that of short processes. */
void jt_programs_credit_rest(struct jt_programs *programs, int64_t whole_us, bool is_last);
/* Forgets the time so far, for a container that is older than its run. */
void jt_programs_reset(struct jt_programs *programs);
/* Takes in an earlier collector's totals. Call it after the first reading of the processes, which overlaps them. */
void jt_programs_resume(struct jt_programs *programs, const struct jt_series *totals);
