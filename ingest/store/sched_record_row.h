/* sched_record_row.h: a statement as the table of that name holds it. */
#pragma once

#include "model/run/sched_record.h"

struct jt_sched_record_row {
    char *cluster, *raw_id; /* borrowed */
    /* Statements of one digest take each other's place. It covers all of an event or a finished run, and of an open
     * one only the source and the run. */
    int64_t digest;
    char *said; /* JSON; the caller frees it */
};
extern const struct jt_piece jt_sched_record_row_pieces[];

struct jt_sched_record_row jt_sched_record_row_of(const struct jt_sched_record *statement);
