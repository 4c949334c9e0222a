#include "lib/db/silent_nodes.h"

#include <glib.h>
#include <string.h>

#include "lib/base/hostlist.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/rows.h"

extern const char jt_sql_running_hosts[];

struct node {
    int64_t heard;
    json_t *json;
};

struct listing {
    int64_t since;
    json_t *silent;
};

static int by_name(const void *a, const void *b, void *unused)
{
    (void)unused;
    return strverscmp(a, b);
}

static void add_run(GTree *nodes, const json_t *run)
{
    struct jt_strings hosts = { 0 };
    struct jt_error checked_before;
    const char *cluster = jt_row_text(run, "cluster");
    jt_hostlist_expand(jt_row_text(run, "hosts"), &hosts, &checked_before);
    for (size_t i = 0; i < hosts.count; i++) {
        char *key = jt_format("%s %s", cluster, hosts.items[i]);
        struct node *node = g_tree_lookup(nodes, key);
        if (!node) {
            node = jt_alloc(1, sizeof *node);
            *node = (struct node){ JT_UNKNOWN, json_pack("{ss ss sn s[]}", "cluster", cluster, "host",
                                                         hosts.items[i], "last_sample", "job_ids") };
            g_tree_insert(nodes, jt_strdup(key), node);
        }
        free(key);
        const char *heard = jt_row_text(json_object_get(run, "heard"), hosts.items[i]);
        node->heard = jt_max(node->heard, heard ? jt_time_parse(heard) : JT_UNKNOWN);
        json_array_append(json_object_get(node->json, "job_ids"), json_object_get(run, "job_id"));
    }
    jt_strings_free(&hosts);
}

/* Uses the node up. */
static gboolean list_if_silent(void *key, void *value, void *context)
{
    (void)key;
    const struct listing *listing = context;
    struct node *node = value;
    if (jt_known(node->heard))
        json_object_set_new(node->json, "last_sample", json_string(jt_time_format(node->heard).text));
    if (node->heard < listing->since)
        json_array_append(listing->silent, node->json);
    json_decref(node->json);
    return false;
}

json_t *jt_silent_nodes(struct jt_db *db, int64_t since, struct jt_error *err)
{
    json_t *runs = jt_db_rows(db, jt_sql_running_hosts, JT_PARAMS(jt_time_format(since).text), err);
    if (!runs)
        return NULL;
    GTree *nodes = g_tree_new_full(by_name, NULL, free, free);
    for (size_t i = 0; i < json_array_size(runs); i++)
        add_run(nodes, json_array_get(runs, i));
    struct listing listing = { since, json_array() };
    g_tree_foreach(nodes, list_if_silent, &listing);
    g_tree_destroy(nodes);
    json_decref(runs);
    return listing.silent;
}
