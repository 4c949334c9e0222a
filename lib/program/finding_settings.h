/* finding_settings.h: the findings' ids and thresholds, and what a site's [finding ID] sections say of them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/error.h"

enum jt_finding {
    JT_FINDING_IDLE_GPU,
    JT_FINDING_LOW_GPU,
    JT_FINDING_GPU_IDLE_TAIL,
    JT_FINDING_CPU_JOB_ON_APU,
    JT_FINDING_IDLE_NODE,
    JT_FINDING_IMBALANCE,
    JT_FINDING_SERIAL_JOB,
    JT_FINDING_LOW_CPU,
    JT_FINDING_OVERSUBSCRIBED,
    JT_FINDING_MEMORY_OVERREQUEST,
    JT_FINDING_MEMORY_NEAR_LIMIT,
    JT_FINDING_MEMORY_GROWTH,
    JT_FINDING_OUT_OF_MEMORY,
    JT_FINDING_TIMEOUT,
    JT_FINDING_TIME_OVERREQUEST,
    JT_FINDING_IO_BOUND,
    JT_FINDING_METADATA_HEAVY,
    JT_FINDING_STALLED,
    JT_FINDING_THROTTLED,
    JT_FINDING_COUNT
};
extern const char *const jt_finding_ids[JT_FINDING_COUNT];
/* JT_FINDING_COUNT, with err set, if there is none of that id. */
enum jt_finding jt_finding_by_id(const char *id, struct jt_error *err);

enum jt_threshold {
    JT_IDLE_GPU_BELOW,
    JT_IDLE_GPU_FOR,
    JT_LOW_GPU_BELOW,
    JT_LOW_GPU_CRITICAL,
    JT_GPU_IDLE_TAIL_ABOVE,
    JT_IDLE_NODE_BELOW,
    JT_IMBALANCE_BELOW,
    JT_SERIAL_JOB_CORES,
    JT_LOW_CPU_BELOW,
    JT_LOW_CPU_CRITICAL,
    JT_OVERSUBSCRIBED_ABOVE,
    JT_MEMORY_OVERREQUEST_BELOW,
    JT_MEMORY_OVERREQUEST_SPARE,
    JT_MEMORY_NEAR_LIMIT_ABOVE,
    JT_MEMORY_GROWTH_ABOVE,
    JT_TIME_OVERREQUEST_BELOW,
    JT_TIME_OVERREQUEST_SPARE,
    JT_IO_BOUND_ABOVE,
    JT_METADATA_HEAVY_ABOVE,
    JT_STALLED_FOR,
    JT_STALLED_ABOVE,
    JT_THROTTLED_ABOVE,
    JT_THRESHOLD_COUNT
};

/* Starts as { 0 }, which means the defaults. */
struct jt_finding_settings {
    bool off[JT_FINDING_COUNT];
    char *link[JT_FINDING_COUNT];
    bool changed[JT_THRESHOLD_COUNT];
    int64_t value[JT_THRESHOLD_COUNT];
};

/* Takes one line of the section [finding ID]. */
int jt_finding_settings_set(struct jt_finding_settings *settings, enum jt_finding finding, const char *key,
                            const char *value, struct jt_error *err);
/* A ratio or a plain number, milliseconds or bytes. */
double jt_threshold(const struct jt_finding_settings *settings, enum jt_threshold threshold);
/* Continues a CRC-32 with what differs from the defaults. If nothing does, it returns crc. */
uint32_t jt_finding_settings_digest(const struct jt_finding_settings *settings, uint32_t crc);
void jt_finding_settings_free(struct jt_finding_settings *settings);
