#include "collector/device/slurm_gpus.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/times.h"
#include "lib/base/units.h"
#include "lib/program/slurm_conf.h"

struct node {
    struct jt_gpus *gpus;
    const struct jt_gres_conf *gres;
    int64_t count, now;
};

/* Empty for a MIG instance, and for a card that does not answer. */
static const char *file_at(const struct node *node, int64_t place)
{
    const struct jt_gpu *gpu = jt_gpus_by_index(node->gpus, place, node->now);
    return gpu ? gpu->file : "";
}

static int64_t place_as_listed(const struct node *node, int64_t index, struct jt_error *err)
{
    const struct jt_strings *files = &node->gres->files;
    if (index >= (int64_t)files->count)
        return jt_fail(err, ENOENT, "gres.conf has no File for each GPU that Slurm gives out");
    for (int64_t place = 0; place < node->count; place++)
        if (strcmp(file_at(node, place), files->items[index]) == 0)
            return place;
    return jt_fail(err, ENOENT, "gres.conf names %s, which is not the render node or NVIDIA file of a GPU here",
                   files->items[index]);
}

static bool is_slurms(const struct node *node, int64_t place)
{
    const struct jt_strings *files = &node->gres->files;
    for (size_t i = 0; i < files->count; i++)
        if (strcmp(file_at(node, place), files->items[i]) == 0)
            return true;
    return !files->count;
}

static int64_t index_as_detected(const struct node *node, int64_t place)
{
    int64_t index = 0;
    for (int64_t other = 0; other < node->count; other++) {
        bool earlier = other < place;
        if (node->gres->order == JT_BY_FILE)
            earlier = strverscmp(file_at(node, other), file_at(node, place)) < 0;
        index += earlier && is_slurms(node, other);
    }
    return index;
}

static int64_t place_as_detected(const struct node *node, int64_t index, struct jt_error *err)
{
    int64_t count = 0, found = -1;
    for (int64_t place = 0; place < node->count; place++) {
        if (node->gres->order == JT_BY_FILE && !*file_at(node, place))
            return jt_fail(err, EIO, "Slurm sorts GPUs by their files, and one GPU's is not known");
        if (!is_slurms(node, place))
            continue;
        count++;
        if (index_as_detected(node, place) == index)
            found = place;
    }
    if (found < 0 || count != jt_or(node->gres->count, count))
        return jt_fail(err, EINVAL, "Slurm does not have the same %" PRId64 " GPUs as the driver and gres.conf",
                       count);
    return found;
}

/* The GPU's index in PCI order, or -1. */
static int64_t place_of(const struct node *node, int64_t index, struct jt_error *err)
{
    const struct jt_gres_conf *gres = node->gres;
    if (gres->failed) {
        *err = gres->problem;
        return -1;
    }
    int64_t place =
        gres->order == JT_AS_LISTED ? place_as_listed(node, index, err) : place_as_detected(node, index, err);
    const struct jt_gpu *gpu = place < 0 ? NULL : jt_gpus_by_index(node->gpus, place, node->now);
    if (gpu && gpu->nvidia && !*gpu->file)
        return jt_fail(err, EINVAL, "Slurm named a MIG instance by an index, and not by its UUID");
    /* Slurm then puts its own index into the job's environment, where CUDA and ROCm read it in their order. */
    if (gpu && !gres->constrained && gpu != jt_gpus_by_runtime_index(node->gpus, index, node->now))
        return jt_fail(err, EINVAL, "Slurm and %s number the GPUs differently, and ConstrainDevices is off",
                       gpu->nvidia ? "CUDA" : "ROCm");
    return place;
}

int jt_slurm_gpus_translate(struct jt_gpus *gpus, const char *slurm_conf, struct jt_strings *names, int64_t now,
                            struct jt_error *err)
{
    int64_t indices = 0, highest = JT_UNKNOWN;
    for (size_t i = 0; i < names->count; i++) {
        indices += jt_known(jt_parse_count(names->items[i]));
        highest = jt_max(highest, jt_parse_count(names->items[i]));
    }
    if (!indices)
        return 0;
    struct node node = { gpus, .count = jt_gpus_count_indices(gpus, now), .now = now };
    if (node.count <= 0)
        return 1;
    if (indices == node.count && highest < node.count) /* it has them all, in whatever order */
        return 0;
    node.gres = jt_gpus_gres(gpus, slurm_conf, now);
    if (!node.gres)
        return 1;
    for (size_t i = 0; i < names->count; i++) {
        int64_t index = jt_parse_count(names->items[i]);
        if (!jt_known(index))
            continue;
        int64_t place = place_of(&node, index, err);
        if (place < 0)
            return -1;
        free(names->items[i]);
        names->items[i] = jt_format("%" PRId64, place);
    }
    return 0;
}

static void describe_indices(const struct node *node, struct jt_buffer *text)
{
    const struct jt_gres_conf *gres = node->gres;
    int64_t count = jt_or(gres->count, gres->files.count ? (int64_t)gres->files.count : node->count);
    if (!gres->failed && gres->order == JT_AS_LISTED && !gres->files.count)
        count = 0;
    jt_buffer_printf(text, "Slurm's GPUs: %" PRId64 "\n", count);
    for (int64_t index = 0; index < count && index < node->count; index++) {
        struct jt_error err;
        int64_t place = place_of(node, index, &err);
        const struct jt_gpu *gpu = place < 0 ? NULL : jt_gpus_by_index(node->gpus, place, node->now);
        if (gpu)
            jt_buffer_printf(text, "  index %" PRId64 ": %s %s\n", index, gpu->address, gpu->file);
        else if (place < 0)
            jt_buffer_printf(text, "  index %" PRId64 ": not certain: %s\n", index, err.text);
    }
}

void jt_slurm_gpus_describe(struct jt_gpus *gpus, struct jt_buffer *text)
{
    if (!jt_slurm_conf_path())
        return;
    struct node node = { gpus, .now = jt_monotonic_ms() };
    jt_gpus_join(gpus);
    jt_gpus_are_listed(gpus, node.now);
    jt_gpus_await(gpus);
    node.count = jt_gpus_count_indices(gpus, node.now);
    while (node.count > 0 && !node.gres && jt_monotonic_ms() - node.now < 10 * JT_SECOND) {
        jt_sleep_ms(5);
        node.gres = jt_gpus_gres(gpus, NULL, node.now);
    }
    if (node.gres)
        describe_indices(&node, text);
    else if (node.count > 0)
        jt_buffer_puts(text, "Slurm's GPUs: not known, since its files do not answer\n");
    jt_gpus_leave(gpus);
}
