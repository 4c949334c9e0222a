/* archive.h: the records of one raw id, decoded one observation at a time. All of a large job's samples at once
 * would take hundreds of megabytes. Bad records are skipped, as they are for the job's figures. */
#pragma once

#include "common/model/observation.h"

struct jt_archive {
    struct jt_observations outlines; /* settled, with all facts but only the first and last samples */
    struct jt_shelf *shelves;
    size_t shelf_count;
};

/* Borrows the records until it is closed. */
void jt_archive_open(struct jt_archive *archive, const struct jt_buffer *records);
/* One of the outlines with all of its samples. The caller frees the series; the rest is borrowed. */
struct jt_observation jt_archive_load(const struct jt_archive *archive, const struct jt_observation *outline);
void jt_archive_close(struct jt_archive *archive);
