/* conflicts.h: records that cannot both be charged, because they are one run that the merge would count
 * twice, or because they contradict each other. */
#pragma once

#include "model/run/sched_record.h"

enum jt_conflict {
    JT_NO_CONFLICT,
    JT_CONTRADICTS,   /* one source gives one run another payer or size */
    JT_OTHER_CLUSTER, /* it is the same run under another cluster's name, and perhaps in another zone too */
    JT_OTHER_ZONE,    /* it is the same run, with all times shifted as by a time zone */
    JT_OVERLAPS,      /* one job would run twice at once */
};

struct jt_candidate {
    const struct jt_sched_record *record;
    bool stored; /* it stands, whatever the others say */
    /* The judgement: */
    enum jt_conflict conflict;
    const struct jt_sched_record *other; /* the record that stands in its way */
};

/* The candidates are of one job id, on any cluster. Each that is not stored is judged against those that are, and
 * the earlier ones that were accepted. Only a finished run stands in another's way, so an open one
 * never holds back a charge. */
void jt_candidates_judge(struct jt_candidate *candidates, size_t count);
/* Why the candidate was refused. The caller frees the text. */
char *jt_conflict_reason(const struct jt_candidate *candidate);

/* Whether a record with the raw id takes the place of one that has only an id such as 123_4. */
bool jt_supersedes(const struct jt_sched_record *record, const struct jt_sched_record *other);
/* Appends the JT_CHANGE_RAW_ID by which it does. */
void jt_add_raw_id_change(struct jt_sched_records *list, const struct jt_sched_record *record);
