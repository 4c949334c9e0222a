/* qstat_mend.h: makes qstat's JSON valid. Older versions write whatever looks like a number bare, such as 005 or
 * .5, and escape text wrongly. They write one member to a line, so each line can be mended by itself. */
#pragma once

#include "ingest/readers/reader.h"

/* Starts as { 0 }. */
struct jt_qstat_mender {
    bool in_environment;
    size_t indent; /* of the line that opened it */
};

/* The line has its newline, and keeps it. A job's environment, which is never used, is left out. */
void jt_qstat_mend_line(struct jt_qstat_mender *mender, struct jt_buffer *line);
