/* shelves.h: observations whose samples stay packed until a column is asked for, so that a job of any size is
 * worked out or drawn in little memory, and a column that nobody wants costs nothing.
 *
 *     struct jt_shelves *shelves = jt_shelves_new();
 *     jt_shelves_add(shelves, &observations, rows of read_records.sql ...);
 *     jt_observations_settle(&observations);
 *     ... jt_match, jt_series_find, the walks ...
 *     jt_shelves_check(shelves, err);
 *     jt_observations_free(&observations);
 *     jt_shelves_free(shelves);
 *
 * A column's points hold until a column of another observation is looked up. Where a downsampled segment and
 * something else have a value for the same instant, the segment's counts, so that repeats change nothing. */
#pragma once

#include "common/model/observation.h"

struct jt_shelves;

struct jt_shelves *jt_shelves_new(void);
void jt_shelves_free(struct jt_shelves *shelves); /* accepts NULL */
/* Lets up to 64 MB of chunks stay unpacked, for a reader who waits. */
void jt_shelves_hurry(struct jt_shelves *shelves);

/* As jt_observations_add_all, but takes segments too, and copies what it keeps. The list must get all of its
 * samples this way, before any is looked up. */
int jt_shelves_add(struct jt_shelves *shelves, struct jt_observations *list, const void *bytes, size_t size,
                   struct jt_error *err);
/* From now on points hold until jt_series_unload, and threads may use different observations at the same time. */
void jt_shelves_share(struct jt_shelves *shelves);
/* Fails if a column that was looked up could not be decoded. What was worked out from it is then wrong. */
int jt_shelves_check(const struct jt_shelves *shelves, struct jt_error *err);
