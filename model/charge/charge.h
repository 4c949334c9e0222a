/* charge.h: what a run costs. Amounts are whole millionths of a core-second, rounded once per part. */
#pragma once

#include "model/charge/rates.h"
#include "model/run/sched_record.h"

#define JT_US_PER_HOUR 3.6e9

/* The run's nodes of one class. */
#define JT_PART_FIELDS(FIELD) \
    FIELD(class_name, TEXT) \
    FIELD(basis, TEXT) \
    FIELD(nodes, COUNT) \
    FIELD(weight_ppm, COUNT) \
    FIELD(gpu_weight_ppm, COUNT) \
    FIELD(threads_per_core, COUNT) /* unknown if the class does not set it; then it counts as 1 */ \
    FIELD(cpus_ppm, COUNT) \
    FIELD(cores_ppm, COUNT) \
    FIELD(gpus_ppm, COUNT)         /* those that gpu_weight applies to */ \
    FIELD(gres, TEXT)              /* for jt_part_gres */ \
    FIELD(billed_cores_ppm, COUNT) /* differs from cores_ppm on the dominant and node bases */ \
    FIELD(core_us, COUNT) \
    FIELD(charged_us, COUNT) \
    FIELD(waived, FLAG)       /* the run's state is one of the class's free_states */ \
    FIELD(walltime_ms, COUNT) /* known if the class charges by it, and not by the run's elapsed time */
struct jt_part {
    JT_PART_FIELDS(JT_MEMBER)
};
extern const struct jt_field jt_part_fields[];

/* GPUs of a type that has its own weight, shares of a GPU, or another resource. */
struct jt_priced_gres {
    char name[JT_NAME_MAX + 1];
    int64_t count_ppm;
    int64_t weight_ppm; /* unknown if the class gives it no price */
};
/* Reads the next of a part's, from *at on, which starts as its `gres`. Returns false after the last. */
bool jt_part_gres(const char **at, struct jt_priced_gres *gres);

struct jt_charge {
    int64_t rate_version;
    int64_t core_us, charged_us; /* unknown if the run's CPU count is */
    struct jt_part *parts;
    size_t part_count;
};

/* The class of the rates that one of a run's nodes falls in. host is "" if the run's hosts are not known. */
const struct jt_class *jt_classify(const struct jt_rates *rates, const struct jt_sched_record *run,
                                   const char *host);
/* hosts are the run's, and may be none. If part_of_host is not NULL, it receives each host's part number. */
void jt_charge_work_out(struct jt_charge *charge, const struct jt_sched_record *run, const struct jt_strings *hosts,
                        const struct jt_rates *rates, size_t *part_of_host);
void jt_charge_free(struct jt_charge *charge);
