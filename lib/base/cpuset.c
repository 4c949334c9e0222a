#include "lib/base/cpuset.h"

#include <ctype.h>
#include <sched.h>
#include <stdlib.h>

#include "lib/base/buffer.h"

#define WORD_BITS (8 * sizeof(unsigned long))

bool jt_cpuset_add_list(struct jt_cpuset *set, const char *list)
{
    for (char *end;; list = end + 1) {
        if (!isdigit((unsigned char)*list))
            return false;
        unsigned long first = strtoul(list, &end, 10);
        unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
        if (first > last || last >= JT_CPUS_MAX)
            return false;
        while (first <= last) {
            bool whole_word = first % WORD_BITS == 0 && last - first >= WORD_BITS - 1;
            set->words[first / WORD_BITS] |= whole_word ? ~0UL : 1UL << first % WORD_BITS;
            first += whole_word ? WORD_BITS : 1;
        }
        if (*end != ',')
            return !*end || *end == '\n';
    }
}

bool jt_cpuset_has(const struct jt_cpuset *set, unsigned cpu)
{
    return cpu < JT_CPUS_MAX && (set->words[cpu / WORD_BITS] >> cpu % WORD_BITS & 1);
}

int64_t jt_cpuset_count(const struct jt_cpuset *set)
{
    return CPU_COUNT_S(sizeof set->words, (const cpu_set_t *)set->words);
}

char *jt_cpuset_format(const struct jt_cpuset *set)
{
    struct jt_buffer out = { 0 };
    for (unsigned cpu = 0; cpu < JT_CPUS_MAX; cpu++) {
        if (!jt_cpuset_has(set, cpu))
            continue;
        unsigned first = cpu;
        while (jt_cpuset_has(set, cpu + 1))
            cpu++;
        jt_buffer_printf(&out, "%s%u", out.size ? "," : "", first);
        if (cpu > first)
            jt_buffer_printf(&out, "-%u", cpu);
    }
    return jt_buffer_take(&out);
}
