#include "model/run/silent_nodes.h"

#include <glib.h>
#include <string.h>

#include "lib/base/fields.h"
#include "lib/base/hostlist.h"
#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"

/* nodes is an object, keyed by "CLUSTER HOST". */
static void add_host(json_t *nodes, const json_t *run, const char *host)
{
    const char *cluster = jt_row_text(run, "cluster");
    g_autofree char *key = jt_format("%s %s", cluster, host);
    if (!json_object_get(nodes, key))
        json_object_set_new(
            nodes, key, json_pack("{ss ss sn s[]}", "cluster", cluster, "host", host, "last_sample", "job_ids"));
    json_t *node = json_object_get(nodes, key);
    int64_t heard = jt_row_time(json_object_get(run, "heard"), host);
    json_object_set_new(node, "last_sample", jt_json_time(jt_max(heard, jt_row_time(node, "last_sample"))));
    json_array_append(json_object_get(node, "job_ids"), json_object_get(run, "job_id"));
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

json_t *jt_silent_nodes(const json_t *runs, int64_t since)
{
    json_auto_t *nodes = json_object();
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i);
        jt_auto(jt_strings) hosts = { 0 };
        struct jt_error checked_before;
        jt_hostlist_expand(jt_row_text(run, "hosts"), &hosts, &checked_before);
        for (size_t h = 0; h < hosts.count; h++)
            add_host(nodes, run, hosts.items[h]);
    }
    jt_auto(jt_strings) keys = { 0 };
    const char *key;
    json_t *node;
    json_object_foreach (nodes, key, node)
        if (jt_row_time(node, "last_sample") < since)
            jt_strings_push(&keys, jt_strdup(key));
    JT_SORT(keys.items, keys.count, by_name);
    json_t *silent = json_array();
    for (size_t i = 0; i < keys.count; i++)
        json_array_append(silent, json_object_get(nodes, keys.items[i]));
    return silent;
}
