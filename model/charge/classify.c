#include "model/charge/classify.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/memory.h"

static bool matches(const struct jt_strings *patterns, const char *text)
{
    for (size_t i = 0; text && i < patterns->count; i++)
        if (fnmatch(patterns->items[i], text, FNM_CASEFOLD | FNM_NOESCAPE) == 0)
            return true;
    return false;
}

static bool matches_any(const struct jt_strings *patterns, const char *list)
{
    struct jt_strings items = { 0 };
    bool found = false;
    jt_strings_split(&items, patterns->count ? list : NULL, ",");
    for (size_t i = 0; i < items.count; i++)
        found |= matches(patterns, items.items[i]);
    jt_strings_free(&items);
    return found;
}

/* Whether a node that lacks the patterns' features, and has every other, could meet a Slurm constraint.
 * Operators apply from left to right, as in Slurm. "apu*2" asks it of two nodes only, so others may lack it. */
static bool can_do_without(const struct jt_strings *patterns, const char **at, int depth)
{
    enum { DEPTH_MAX = 16 };
    bool possible = true, either = false;
    while (**at) {
        size_t length = strcspn(*at, "&,|()[] ");
        char first = **at;
        bool term;
        if (length) {
            char *feature = jt_format("%.*s", (int)length, *at);
            term = strchr(feature, '*') || !matches(patterns, feature);
            free(feature);
            *at += length;
        } else if (++*at, (first == '(' || first == '[') && depth < DEPTH_MAX) {
            term = can_do_without(patterns, at, depth + 1);
            term |= **at == '*';
        } else if (depth && (first == ')' || first == ']')) {
            break;
        } else {
            either = first == '|' || (either && first == ' ');
            continue;
        }
        possible = either ? possible || term : possible && term;
    }
    return possible;
}

static bool applies(const struct jt_class *class, const struct jt_sched_record *run, const char *host)
{
    const struct jt_strings *match = class->match;
    const char *constraints = run->constraints ? run->constraints : "";
    if (class->cluster && strcasecmp(class->cluster, run->cluster) != 0)
        return false;
    return jt_strings_find(&class->hosts, host) || matches(&match[JT_MATCH_HOSTS], host) ||
           matches(&match[JT_MATCH_PARTITIONS], run->partition) || matches(&match[JT_MATCH_QOS], run->qos) ||
           matches(&match[JT_MATCH_ACCOUNTS], run->account) ||
           matches(&match[JT_MATCH_RESERVATIONS], run->reservation) ||
           matches_any(&match[JT_MATCH_GPU_TYPES], run->gpu_types) ||
           (match[JT_MATCH_CONSTRAINTS].count && !can_do_without(&match[JT_MATCH_CONSTRAINTS], &constraints, 0));
}

const struct jt_class *jt_classify(const struct jt_rates *rates, const struct jt_sched_record *run,
                                   const char *host)
{
    size_t i = 0;
    while (i + 1 < rates->count && !applies(&rates->classes[i], run, host))
        i++;
    return &rates->classes[i];
}
