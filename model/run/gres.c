#include "model/run/gres.h"

#include <glib.h>
#include <inttypes.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"

/* A list that is longer has its further resources counted under one name. */
enum { NAMES_MAX = 64 };

void jt_gres_list_free(struct jt_gres_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].name);
    free(list->items);
    *list = (struct jt_gres_list){ 0 };
}

bool jt_gres_is_gpu_memory(const char *name)
{
    return strcasestr(name, "vram") || (strcasestr(name, "gpu") && strcasestr(name, "mem"));
}

/* Sites name their own resources. No run holds a million devices, so such a count is one of bytes. */
static bool is_no_device(const char *name, int64_t count)
{
    static const char *const words[] = {
        "tmp", "scratch",   "disk",    "ssd",      "nvme",       "jobfs",
        "mem", "bandwidth", "gpuutil", "mpiprocs", "ompthreads", "network",
    };
    if (jt_gres_is_gpu_memory(name))
        return false;
    for (size_t i = 0; i < JT_COUNT(words); i++)
        if (strcasestr(name, words[i]))
            return true;
    return count >= JT_MIB;
}

static enum jt_gres_kind kind_of(const char *name)
{
    if (jt_text_after(name, "gpu:"))
        return JT_GRES_GPU_TYPE;
    return jt_text_equal(name, "shard") || jt_text_equal(name, "mps") ? JT_GRES_GPU_SHARE : JT_GRES_UNKNOWN;
}

void jt_gres_add(struct jt_gres_list *list, const char *name, int64_t count)
{
    enum jt_gres_kind kind = kind_of(name);
    if (count <= 0 || (kind == JT_GRES_UNKNOWN && is_no_device(name, count)))
        return;
    if (kind == JT_GRES_GPU_TYPE)
        name += strlen("gpu:");
    if (!*name || strpbrk(name, ",= ") || list->count >= NAMES_MAX)
        name = "other";
    for (struct jt_gres *item = list->items; item < list->items + list->count; item++)
        if (item->kind == kind && jt_text_equal(item->name, name)) {
            item->count = jt_add(item->count, count);
            return;
        }
    *JT_PUSH(list->items, list->count) = (struct jt_gres){ jt_strdup(name), kind, count };
}

static int by_kind_and_name(const void *left, const void *right)
{
    const struct jt_gres *a = left, *b = right;
    return a->kind != b->kind ? jt_compare(a->kind, b->kind) : strcmp(a->name, b->name);
}

/* Beside a GPU or a share of one, its memory is no further device. The list must be sorted. */
static void drop_gpu_memory(struct jt_gres_list *list, int64_t gpus)
{
    if (gpus <= 0 && (!list->count || list->items[0].kind == JT_GRES_UNKNOWN))
        return;
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].kind == JT_GRES_UNKNOWN && jt_gres_is_gpu_memory(list->items[i].name))
            free(list->items[i].name);
        else
            list->items[kept++] = list->items[i];
    list->count = kept;
}

void jt_gres_store(struct jt_sched_record *record, struct jt_gres_list *list, int64_t gpus)
{
    JT_SORT(list->items, list->count, by_kind_and_name);
    drop_gpu_memory(list, gpus);
    int64_t typed = 0;
    size_t types = 0;
    for (; types < list->count && list->items[types].kind == JT_GRES_GPU_TYPE; types++)
        typed = jt_add(typed, list->items[types].count);
    record->gpus = jt_or(gpus, typed);
    if (!record->gpus && types < list->count)
        record->gpus = JT_UNKNOWN;
    bool implied = types == 1 && typed == record->gpus;
    struct jt_buffer text = { 0 };
    for (size_t i = implied ? types : 0; i < list->count; i++)
        jt_buffer_printf(&text, "%s%s%s=%" PRId64, text.size ? "," : "", i < types ? "gpu:" : "",
                         list->items[i].name, list->items[i].count);
    free(record->gres);
    record->gres = text.data;
}

struct jt_gres_list jt_gres_of(const struct jt_sched_record *record)
{
    struct jt_gres_list list = { 0 };
    jt_auto(jt_strings) entries = { 0 };
    jt_strings_split(&entries, record->gres, ",");
    bool typed = false;
    for (size_t i = 0; i < entries.count; i++) {
        char *count = entries.items[i];
        const char *name = strsep(&count, "=");
        typed |= kind_of(name) == JT_GRES_GPU_TYPE;
        jt_gres_add(&list, name, count ? jt_parse_count(count) : 0);
    }
    if (!typed && record->gpus > 0 && record->gpu_types && !strchr(record->gpu_types, ',')) {
        g_autofree char *name = g_strconcat("gpu:", record->gpu_types, NULL);
        jt_gres_add(&list, name, record->gpus);
    }
    return list;
}

bool jt_holds_gpus(const struct jt_sched_record *record)
{
    return record->gpus > 0 || (record->gres && !jt_text_after(record->gres, "gpu:"));
}
