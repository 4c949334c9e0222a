/* completions.h: messages of Slurm's jobcomp/kafka on their way into the database. */
#pragma once

#include "ingest/store/batch.h"

/* Starts as { 0 }. */
struct jt_completions {
    struct jt_buffer lines;
};

/* A message may hold a job's script, so of a bad one only the place and a hash are set aside, in `refused`. */
void jt_completions_add(struct jt_completions *completions, const char *message, size_t size, const char *place,
                        struct jt_batch *refused);
bool jt_completions_are_full(const struct jt_completions *completions);
/* Returns how many it set aside. On failure they are kept for another try. cluster may be NULL. */
int jt_completions_store(struct jt_completions *completions, const char *topic, const char *cluster,
                         struct jt_db *db, struct jt_error *err);
void jt_completions_free(struct jt_completions *completions);
