#include "collector/device/gres_conf.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "collector/device/meter.h"
#include "lib/base/hostlist.h"
#include "lib/base/memory.h"
#include "lib/base/times.h"
#include "lib/base/units.h"
#include "lib/program/slurm_conf.h"

#define KEPT_FOR (5 * JT_MINUTE)
#define ANSWER_WAIT 100 /* ms */

/* The GPUs that gres.conf gives the node. */
struct listed {
    struct jt_strings types, files; /* a file becomes NULL when it is taken */
    const char *detection;
};

static void listed_free(struct listed *listed)
{
    jt_strings_free(&listed->types);
    jt_strings_free(&listed->files);
}

bool jt_is_gpu_file(const char *path)
{
    const char *number = jt_text_after(path, "/dev/nvidia");
    return jt_text_after(path, "/dev/dri/renderD") || (number && jt_known(jt_parse_count(number)));
}

/* As the driver calls it, since gres.conf may name a link, as in /dev/dri/by-path, or a copy in another directory.
 */
static char *usual_name(const char *file)
{
    jt_autofree char *real = realpath(file, NULL);
    const char *name = basename(real ? real : file);
    jt_autofree char *usual = jt_format("/dev/%s%s", jt_text_after(name, "nvidia") ? "" : "dri/", name);
    return jt_strdup(jt_is_gpu_file(usual) ? usual : file);
}

static bool has_node(const char *list, const char *node)
{
    jt_auto(jt_strings) nodes = { 0 };
    struct jt_error ignored;
    return jt_hostlist_expand(list, &nodes, &ignored) == 0 && jt_strings_find(&nodes, node);
}

/* The node's Gres= in slurm.conf, or NULL. */
static const char *gres_of_node(const struct jt_slurm_conf *conf, const char *node)
{
    const char *by_default = NULL;
    for (size_t i = 0; i < conf->line_count; i++) {
        const struct jt_slurm_conf line = jt_slurm_conf_line(conf, i);
        const char *nodes = jt_slurm_conf_value(&line, "NodeName"), *own = jt_slurm_conf_value(&line, "Gres");
        const char *gres = own ? own : by_default;
        if (!nodes || !gres)
            continue;
        if (strcasecmp(nodes, "DEFAULT") == 0)
            by_default = gres;
        else if (has_node(nodes, node))
            return gres;
    }
    return NULL;
}

/* Each of File's is a GPU, whereas MultipleFiles are those of one. */
static int add_line(struct listed *listed, const struct jt_slurm_conf *line, struct jt_error *err)
{
    const char *name = jt_slurm_conf_value(line, "Name"), *type = jt_slurm_conf_value(line, "Type");
    const char *of_one = jt_slurm_conf_value(line, "MultipleFiles");
    const char *list = of_one ? of_one : jt_slurm_conf_value(line, "File");
    jt_auto(jt_strings) files = { 0 };
    if (!list)
        list = jt_slurm_conf_value(line, "Files");
    if (!name || strcasecmp(name, "gpu") != 0 || !list)
        return 0;
    if (jt_hostlist_expand_in_order(list, &files, err) < 0)
        return jt_wrap(err, "cannot read %s in gres.conf", list);
    for (size_t i = 0; i < files.count; i++) {
        jt_autofree char *file = usual_name(files.items[i]);
        if (of_one && !jt_is_gpu_file(file) && i + 1 < files.count)
            continue;
        jt_strings_push(&listed->types, jt_strdup(type ? type : ""));
        jt_strings_push(&listed->files, jt_strdup(file));
        if (of_one)
            break;
    }
    return 0;
}

/* Slurm takes the lines for all nodes before those that name this one, whose AutoDetect wins. */
static int list_gpus(struct listed *listed, const struct jt_slurm_conf *conf, const char *node,
                     struct jt_error *err)
{
    for (int named = 0; named <= 1; named++)
        for (size_t i = 0; i < conf->line_count; i++) {
            const struct jt_slurm_conf line = jt_slurm_conf_line(conf, i);
            const char *nodes = jt_slurm_conf_value(&line, "NodeName");
            const char *detection = jt_slurm_conf_value(&line, "AutoDetect");
            if (named ? !nodes || !has_node(nodes, node) : nodes != NULL)
                continue;
            if (detection && (named || strcasecmp(line.pairs.items[0], "AutoDetect") == 0))
                listed->detection = detection;
            if (add_line(listed, &line, err) < 0)
                return -1;
        }
    return 0;
}

static void take_files(struct jt_gres_conf *gres, struct listed *listed, const char *type, int64_t most)
{
    for (size_t i = 0; i < listed->files.count && most > 0; i++) {
        if (!listed->files.items[i] || (type && strcasecmp(type, listed->types.items[i]) != 0))
            continue;
        jt_strings_push(&gres->files, listed->files.items[i]);
        listed->files.items[i] = NULL;
        most--;
    }
}

/* Slurm goes through items such as gpu:a100:2, and takes for each the first GPUs of that type in gres.conf. */
static void take_item(struct jt_gres_conf *gres, struct listed *listed, const char *item)
{
    jt_auto(jt_strings) words = { 0 };
    const char *type = NULL;
    int64_t count = 1;
    jt_strings_split(&words, item, ":");
    if (!words.count || strcasecmp(words.items[0], "gpu") != 0)
        return;
    for (size_t i = 1; i < words.count; i++) {
        if (strcasecmp(words.items[i], "no_consume") == 0)
            gres->no_consume = true;
        else if (i + 1 == words.count && jt_known(jt_parse_count(words.items[i])))
            count = jt_parse_count(words.items[i]);
        else
            type = words.items[i];
    }
    gres->count = jt_add(gres->count, count);
    take_files(gres, listed, type, count);
}

static enum jt_gres_order order_of(const char *detection)
{
    if (!detection || strcasecmp(detection, "off") == 0)
        return JT_AS_LISTED;
    return strcasecmp(detection, "nvidia") == 0 ? JT_BY_FILE : JT_BY_ADDRESS;
}

static int read_gres(struct jt_gres_conf *gres, const char *path, const char *node, struct jt_error *err)
{
    if (!path)
        return jt_fail(err, ENOENT, "there is no slurm.conf, to tell which GPU an index of Slurm's means");
    jt_auto(jt_slurm_conf) slurm = { 0 }, of_gres = { 0 }, cgroup = { 0 };
    jt_autofree char *gres_path = jt_slurm_conf_beside(path, "gres.conf");
    jt_autofree char *cgroup_path = jt_slurm_conf_beside(path, "cgroup.conf");
    jt_auto(listed) listed = { 0 };
    if (jt_slurm_conf_read(&of_gres, gres_path, err) < 0 || jt_slurm_conf_read(&slurm, path, err) < 0 ||
        list_gpus(&listed, &of_gres, node, err) < 0)
        return -1;
    struct jt_error optional;
    jt_slurm_conf_read(&cgroup, cgroup_path, &optional);
    gres->constrained = jt_slurm_conf_is_on(&cgroup, "ConstrainDevices") &&
                        jt_slurm_conf_lists(&slurm, "TaskPlugin", "task/cgroup");
    gres->order = order_of(listed.detection);

    jt_auto(jt_strings) items = { 0 };
    jt_strings_split(&items, gres_of_node(&slurm, node), ",");
    for (size_t i = 0; i < items.count; i++)
        take_item(gres, &listed, items.items[i]);
    if (!jt_known(gres->count)) /* a dynamic node */
        take_files(gres, &listed, NULL, INT64_MAX);
    if (gres->order != JT_AS_LISTED && (int64_t)gres->files.count < gres->count)
        jt_strings_free(&gres->files);
    return 0;
}

struct gres_reading {
    char *slurm_conf, *node;
    int64_t at;
    struct jt_gres_conf gres;
    atomic_bool left; /* by the thread or the cache; the second to leave frees it */
};

static void leave(struct gres_reading *reading)
{
    if (!reading || !atomic_exchange(&reading->left, true))
        return;
    jt_strings_free(&reading->gres.files);
    free(reading->slurm_conf);
    free(reading->node);
    free(reading);
}

static void fill(struct gres_reading *reading)
{
    const char *path = reading->slurm_conf ? reading->slurm_conf : jt_slurm_conf_path();
    reading->gres.failed = read_gres(&reading->gres, path, reading->node, &reading->gres.problem) < 0;
}

static void *work(void *reading)
{
    fill(reading);
    leave(reading);
    return NULL;
}

static void start(struct jt_gres_cache *cache, const char *slurm_conf, const char *node, int64_t now)
{
    struct gres_reading *reading = jt_alloc(1, sizeof *reading);
    *reading = (struct gres_reading){ jt_strdup(slurm_conf), jt_strdup(node), now, .gres.count = JT_UNKNOWN };
    cache->running = reading;
    if (jt_thread_start(work, reading) != 0) {
        fill(reading);
        reading->left = true;
    }
    for (int64_t limit = jt_monotonic_ms() + ANSWER_WAIT;
         !atomic_load(&reading->left) && jt_monotonic_ms() < limit;)
        jt_sleep_ms(1);
}

const struct jt_gres_conf *jt_gres_conf_get(struct jt_gres_cache *cache, const char *slurm_conf, const char *node,
                                            int64_t now)
{
    bool fresh =
        cache->last && jt_text_equal(cache->last->slurm_conf, slurm_conf) && now - cache->last->at < KEPT_FOR;
    if (!fresh && !cache->running)
        start(cache, slurm_conf, node, now);
    if (cache->running && atomic_load(&cache->running->left)) {
        leave(cache->last);
        cache->last = cache->running;
        cache->running = NULL;
    }
    return cache->last && jt_text_equal(cache->last->slurm_conf, slurm_conf) ? &cache->last->gres : NULL;
}

void jt_gres_cache_free(struct jt_gres_cache *cache)
{
    leave(cache->running);
    leave(cache->last);
}
