#include "model/charge/charge.h"

#include <fnmatch.h>
#include <glib.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "model/run/gres.h"

#define FIELD(member, kind) JT_FIELD(jt_part, member, kind),
const struct jt_field jt_part_fields[] = { JT_PART_FIELDS(FIELD){ 0 } };

static bool matches(const struct jt_strings *patterns, const char *text)
{
    for (size_t i = 0; text && i < patterns->count; i++)
        if (fnmatch(patterns->items[i], text, FNM_CASEFOLD | FNM_NOESCAPE) == 0)
            return true;
    return false;
}

static bool matches_any(const struct jt_strings *patterns, const char *list)
{
    jt_auto(jt_strings) items = { 0 };
    bool found = false;
    jt_strings_split(&items, patterns->count ? list : NULL, ",");
    for (size_t i = 0; i < items.count; i++)
        found |= matches(patterns, items.items[i]);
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
            g_autofree char *feature = g_strndup(*at, length);
            term = strchr(feature, '*') || !matches(patterns, feature);
            *at += length;
        } else if ((first == '(' || first == '[') && depth < DEPTH_MAX) {
            ++*at;
            term = can_do_without(patterns, at, depth + 1);
            term |= **at == '*';
        } else {
            ++*at;
            if (depth && (first == ')' || first == ']'))
                break;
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

/* An exact count of cores or GPUs: a node's even share need not be whole. */
struct fraction {
    __int128 top, bottom;
};

/* count * factor * weight_ppm / per, rounded; unknown if that does not fit. */
static int64_t times(struct fraction count, int64_t factor, int64_t weight_ppm, int64_t per)
{
    __int128 top, bottom = count.bottom * per;
    if (__builtin_mul_overflow(count.top, (__int128)factor * weight_ppm, &top) || top / bottom >= INT64_MAX)
        return JT_UNKNOWN;
    return (int64_t)(top / bottom) + (top % bottom * 2 >= bottom);
}

static int64_t millionths(struct fraction count)
{
    return times(count, 1, JT_MILLION, 1);
}

static int64_t weighted_us(struct fraction count, int64_t elapsed_ms, int64_t weight_ppm)
{
    return times(count, elapsed_ms, weight_ppm, JT_SECOND);
}

static struct fraction larger(struct fraction a, struct fraction b)
{
    return millionths(b) > millionths(a) ? b : a;
}

/* `share` is the part's nodes over the run's. */
static struct fraction billed_cores(const struct jt_class *class, const struct jt_sched_record *run,
                                    struct fraction share, struct fraction cores, struct fraction gpus)
{
    if (class->basis == JT_BASIS_CORES)
        return cores;
    __int128 all_cores = share.top * class->node_cores;
    if (class->basis == JT_BASIS_NODE)
        return (struct fraction){ all_cores, 1 };
    if (run->gpus > 0 && class->node_gpus > 0)
        cores = larger(cores, (struct fraction){ gpus.top * class->node_cores, gpus.bottom * class->node_gpus });
    if (run->memory_bytes > 0 && class->node_memory_bytes > 0)
        cores = larger(cores, (struct fraction){ all_cores * (run->memory_bytes / JT_MIB),
                                                 share.bottom * (class->node_memory_bytes / JT_MIB) });
    return cores;
}

static bool has_gpus(const struct jt_class *class)
{
    return class->node_gpus > 0 || jt_class_prices_gpus(class);
}

/* Prices what has a weight of its own, and takes it off *gpus. `share` is the part's share of the run's devices. */
static int64_t price_gres(struct jt_part *part, const struct jt_class *class, const struct jt_sched_record *run,
                          struct fraction share, int64_t *gpus)
{
    if (!run->gres && !class->gpu_weight_count)
        return 0;
    jt_auto(jt_gres_list) held = jt_gres_of(run);
    struct jt_buffer text = { 0 };
    int64_t charged_us = 0;
    for (const struct jt_gres *gres = held.items; gres < held.items + held.count && share.top; gres++) {
        int64_t weight_ppm = jt_class_gpu_weight(class, gres->name), count = gres->count;
        if (gres->kind == JT_GRES_GPU_TYPE) {
            count = jt_known(weight_ppm) ? MIN(count, *gpus) : 0; /* an admin may have corrected the total */
            *gpus -= count;
        }
        if (!count)
            continue;
        struct fraction amount = { count * share.top, share.bottom };
        int64_t cost_us = weighted_us(amount, jt_or(part->walltime_ms, run->elapsed_ms), jt_or(weight_ppm, 0));
        charged_us = jt_known(charged_us) && jt_known(cost_us) ? jt_add(charged_us, cost_us) : JT_UNKNOWN;
        jt_buffer_printf(&text, "%.*s %" PRId64 " %" PRId64 " ", JT_NAME_MAX, gres->name, millionths(amount),
                         jt_or(weight_ppm, -1));
    }
    part->gres = text.data;
    return charged_us;
}

bool jt_part_gres(const char **at, struct jt_priced_gres *gres)
{
    const char *space = *at ? strchr(*at, ' ') : NULL;
    if (!space)
        return false;
    char *end;
    g_strlcpy(gres->name, *at, MIN((size_t)(space - *at) + 1, sizeof gres->name));
    gres->count_ppm = g_ascii_strtoll(space, &end, 10);
    gres->weight_ppm = g_ascii_strtoll(end, &end, 10);
    if (gres->weight_ppm < 0)
        gres->weight_ppm = JT_UNKNOWN;
    *at = *end == ' ' ? end + 1 : NULL;
    return true;
}

/* gpu_nodes is how many of the run's nodes are known to have GPUs. If there are any, its GPUs are on those. */
static void price(struct jt_part *part, const struct jt_class *class, const struct jt_sched_record *run,
                  int64_t nodes, int64_t all_nodes, int64_t gpu_nodes)
{
    jt_fields_init(jt_part_fields, part);
    part->class_name = jt_strdup(class->name);
    part->basis = jt_strdup(jt_basis_names[class->basis]);
    part->nodes = nodes;
    part->weight_ppm = class->weight_ppm;
    part->gpu_weight_ppm = class->gpu_weight_ppm;
    part->threads_per_core = class->threads_per_core;
    part->waived = run->state && jt_strings_find(&class->free_states, run->state);
    if (!jt_known(run->cpus))
        return;
    part->walltime_ms = class->by_walltime ? run->walltime_ms : JT_UNKNOWN;
    int64_t elapsed_ms = jt_or(part->walltime_ms, run->elapsed_ms);
    struct fraction cpus = { (__int128)run->cpus * nodes, all_nodes };
    struct fraction devices = { !gpu_nodes || has_gpus(class) ? nodes : 0, gpu_nodes ? gpu_nodes : all_nodes };
    int64_t plain_count = jt_or(run->gpus, 0);
    struct fraction gpus = { plain_count * devices.top, devices.bottom };
    int64_t for_gres = price_gres(part, class, run, devices, &plain_count);
    struct fraction plain_gpus = { plain_count * devices.top, devices.bottom };
    struct fraction cores = { cpus.top, cpus.bottom * jt_or(class->threads_per_core, 1) };
    struct fraction billed = billed_cores(class, run, (struct fraction){ nodes, all_nodes }, cores, gpus);
    part->cpus_ppm = millionths(cpus);
    part->gpus_ppm = millionths(plain_gpus);
    part->cores_ppm = millionths(cores);
    part->billed_cores_ppm = millionths(billed);
    part->core_us = weighted_us(cores, elapsed_ms, JT_MILLION);
    int64_t for_cores = weighted_us(billed, elapsed_ms, class->weight_ppm);
    int64_t for_gpus = weighted_us(plain_gpus, elapsed_ms, class->gpu_weight_ppm);
    if (jt_known(for_cores) && jt_known(for_gpus) && jt_known(for_gres))
        part->charged_us = part->waived ? 0 : jt_add(jt_add(for_cores, for_gpus), for_gres);
}

void jt_charge_work_out(struct jt_charge *charge, const struct jt_sched_record *run, const struct jt_strings *hosts,
                        const struct jt_rates *rates, size_t *part_of_host)
{
    struct group {
        const struct jt_class *class;
        int64_t nodes;
    };
    g_autofree struct group *groups = jt_alloc(rates->count, sizeof *groups);
    size_t count = 0;
    int64_t all_nodes = hosts->count ? (int64_t)hosts->count : jt_max(run->nodes, 1);
    if (!hosts->count)
        groups[count++] = (struct group){ jt_classify(rates, run, ""), all_nodes };
    for (size_t h = 0; h < hosts->count; h++) {
        const struct jt_class *class = jt_classify(rates, run, hosts->items[h]);
        size_t g = 0;
        while (g < count && groups[g].class != class)
            g++;
        if (g == count)
            count++;
        groups[g] = (struct group){ class, groups[g].nodes + 1 };
        if (part_of_host)
            part_of_host[h] = g;
    }
    *charge = (struct jt_charge){ .rate_version = rates->version };
    bool known = true;
    int64_t gpu_nodes = 0;
    for (size_t g = 0; g < count; g++)
        gpu_nodes += has_gpus(groups[g].class) ? groups[g].nodes : 0;
    for (size_t g = 0; g < count; g++) {
        struct jt_part *part = JT_PUSH(charge->parts, charge->part_count);
        price(part, groups[g].class, run, groups[g].nodes, all_nodes, gpu_nodes);
        known &= jt_known(part->core_us) && jt_known(part->charged_us);
        charge->core_us = known ? jt_add(charge->core_us, part->core_us) : JT_UNKNOWN;
        charge->charged_us = known ? jt_add(charge->charged_us, part->charged_us) : JT_UNKNOWN;
    }
}

void jt_charge_free(struct jt_charge *charge)
{
    for (size_t i = 0; i < charge->part_count; i++)
        jt_fields_free(jt_part_fields, &charge->parts[i]);
    free(charge->parts);
    *charge = (struct jt_charge){ 0 };
}
