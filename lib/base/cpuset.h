/* cpuset.h: sets of hardware threads, in the kernel's list form "0-3,8". */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define JT_CPUS_MAX 8192

/* Starts as { 0 }. Laid out like the mask of sched_getaffinity. */
struct jt_cpuset {
    unsigned long words[JT_CPUS_MAX / (8 * sizeof(unsigned long))];
};

bool jt_cpuset_add_list(struct jt_cpuset *set, const char *list); /* false if list is malformed or empty */
bool jt_cpuset_has(const struct jt_cpuset *set, unsigned cpu);
int64_t jt_cpuset_count(const struct jt_cpuset *set);
char *jt_cpuset_format(const struct jt_cpuset *set); /* the caller frees it */
