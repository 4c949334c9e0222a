#include "ingest/readers/pbs/pbs_values.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"

int64_t jt_pbs_duration(const char *text)
{
    char copy[40], *rest = copy;
    if (!text || g_strlcpy(copy, text, sizeof copy) >= sizeof copy)
        return JT_UNKNOWN;
    int64_t seconds = 0;
    for (int parts = 1; rest; parts++) {
        int64_t part = jt_parse_count(strsep(&rest, ":"));
        if (parts > 3 || !jt_known(part) || part > JT_TIME_MAX)
            return JT_UNKNOWN;
        seconds = seconds * 60 + part;
    }
    return jt_scale(seconds, JT_SECOND, 1);
}

int64_t jt_pbs_size(const char *text)
{
    enum { WORD = 8 };
    char copy[40];
    size_t length = text ? g_strlcpy(copy, text, sizeof copy) : 0;
    if (!length || length >= sizeof copy)
        return JT_UNKNOWN;
    if (g_ascii_tolower(copy[length - 1]) != 'w')
        return jt_parse_size(copy, 1);
    copy[length - 1] = 'b';
    return jt_scale(jt_parse_size(copy, 1), WORD, 1);
}

static bool add(int64_t *total, int64_t amount)
{
    *total = jt_add(*total, amount);
    return jt_known(amount);
}

typedef bool part_reader(char *part, struct jt_pbs_holding *held);

static bool read_parts(const char *text, const char *separators, part_reader *read, struct jt_pbs_holding *held)
{
    char *copy = jt_strdup(text), *rest = copy;
    bool good = true;
    *held = (struct jt_pbs_holding){ JT_UNKNOWN, JT_UNKNOWN, JT_UNKNOWN, JT_UNKNOWN };
    while (good && rest) {
        char *part = strsep(&rest, separators);
        good = !*part || read(part, held);
    }
    free(copy);
    return good;
}

static bool read_resource(char *part, struct jt_pbs_holding *held)
{
    const char *value;
    if ((value = jt_text_after(part, "ncpus=")))
        return add(&held->cpus, jt_parse_count(value));
    if ((value = jt_text_after(part, "ngpus=")))
        return add(&held->gpus, jt_parse_count(value));
    if ((value = jt_text_after(part, "mem=")))
        return add(&held->memory_bytes, jt_pbs_size(value));
    return true;
}

bool jt_pbs_vnodes(const char *text, struct jt_pbs_holding *held)
{
    bool cut = text && *text == '(' && !jt_text_ends_with(text, ")");
    return read_parts(text, "()+:", read_resource, held) && !cut;
}

/* PBS writes a count after a star. Torque lists the cores. */
static bool read_host(char *part, struct jt_pbs_holding *held)
{
    char *star = strchr(part, '*'), *cores = strchr(part, '/');
    if (star || !cores)
        return add(&held->cpus, star ? jt_parse_count(star + 1) : 1);
    for (cores++; cores;) {
        char *range = strsep(&cores, ",");
        int64_t first = jt_parse_count(strsep(&range, "-")), last = range ? jt_parse_count(range) : first;
        if (!jt_known(first) || last < first)
            return false;
        add(&held->cpus, jt_add(last - first, 1));
    }
    return true;
}

bool jt_pbs_hosts(const char *text, struct jt_pbs_holding *held)
{
    return read_parts(text, "+", read_host, held);
}

static bool read_request(char *part, struct jt_pbs_holding *held)
{
    int64_t nodes = 1, cpus = 1, gpus = 0; /* a host's name or a property may stand in place of the count */
    part[strcspn(part, "#")] = '\0';       /* #excl, #shared */
    for (bool first = true; part; first = false) {
        const char *word = strsep(&part, ":"), *value;
        if ((value = jt_text_after(word, "ppn=")))
            cpus = jt_parse_count(value);
        else if ((value = jt_text_after(word, "gpus=")))
            gpus = jt_parse_count(value);
        else if (first)
            nodes = jt_or(jt_parse_count(word), 1);
    }
    return add(&held->nodes, nodes) && add(&held->cpus, jt_scale(cpus, nodes, 1)) &&
           add(&held->gpus, jt_scale(gpus, nodes, 1));
}

bool jt_pbs_node_request(const char *text, struct jt_pbs_holding *held)
{
    return read_parts(text, "+", read_request, held);
}

/* A vnode such as n1[0] is a part of the host n1. */
static void keep_host_name(char *part)
{
    const char *from = part + strspn(part, "([");
    size_t length = strcspn(from, "/:*[])");
    memmove(part, from, length);
    part[length] = '\0';
}

void jt_pbs_host_names(const char *text, struct jt_strings *names)
{
    char *copy = jt_strdup(text), *rest = copy;
    while (rest) {
        char *name = strsep(&rest, "+");
        keep_host_name(name);
        if (*name && (!names->count || strcmp(name, names->items[names->count - 1]) != 0))
            jt_strings_push(names, jt_strdup(name));
    }
    jt_strings_sort_unique(names);
    free(copy);
}
