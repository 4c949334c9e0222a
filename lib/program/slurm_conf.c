#include "lib/program/slurm_conf.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/hostlist.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"

#define BLANKS " \t\r"
enum { DEPTH_MAX = 16 };

const char *jt_slurm_conf_path(void)
{
    const char *const paths[] = { getenv("SLURM_CONF"), "/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf" };
    for (size_t i = 0; i < JT_COUNT(paths); i++)
        if (paths[i] && access(paths[i], F_OK) == 0)
            return paths[i];
    return NULL;
}

char *jt_slurm_conf_beside(const char *path, const char *name)
{
    const char *slash = *name == '/' ? NULL : strrchr(path, '/');
    return jt_format("%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
}

const char *jt_slurm_conf_value(const struct jt_slurm_conf *conf, const char *key)
{
    for (size_t i = conf->pairs.count; i >= 2; i -= 2)
        if (strcasecmp(conf->pairs.items[i - 2], key) == 0)
            return conf->pairs.items[i - 1];
    return NULL;
}

bool jt_slurm_conf_lists(const struct jt_slurm_conf *conf, const char *key, const char *word)
{
    jt_auto(jt_strings) items = { 0 };
    const char *slash = strchr(word, '/');
    jt_strings_split(&items, jt_slurm_conf_value(conf, key), ",");
    for (size_t i = 0; i < items.count; i++)
        if (!strcasecmp(items.items[i], word) || (slash && !strcasecmp(items.items[i], slash + 1)))
            return true;
    return false;
}

bool jt_slurm_conf_is_on(const struct jt_slurm_conf *conf, const char *key)
{
    return jt_slurm_conf_lists(conf, key, "yes") || jt_slurm_conf_lists(conf, key, "true") ||
           jt_slurm_conf_lists(conf, key, "up") || jt_slurm_conf_lists(conf, key, "1");
}

struct jt_slurm_conf jt_slurm_conf_line(const struct jt_slurm_conf *conf, size_t line)
{
    size_t first = line ? conf->line_ends[line - 1] : 0;
    return (struct jt_slurm_conf){ { conf->pairs.items + first, conf->line_ends[line] - first } };
}

/* Takes out comments, and joins each line that ends in a backslash to the next. */
static void split_lines(char *text, struct jt_strings *lines)
{
    jt_auto(jt_buffer) joined = { 0 };
    while (text) {
        const char *line = strsep(&text, "\n");
        size_t length = 0;
        while (line[length] && (line[length] != '#' || (length && line[length - 1] == '\\')))
            length++;
        while (length && strchr(BLANKS, line[length - 1]))
            length--;
        bool goes_on = text && length && line[length - 1] == '\\';
        jt_buffer_add(&joined, line, length - goes_on);
        if (!goes_on)
            jt_strings_push(lines, jt_buffer_take(&joined));
    }
}

static void add_pairs(struct jt_slurm_conf *conf, const char *at)
{
    size_t before = conf->pairs.count;
    for (at += strspn(at, BLANKS); *at; at += strspn(at, BLANKS)) {
        const char *key = at;
        int key_length = (int)strcspn(key, BLANKS "=");
        at += key_length;
        at += strspn(at, BLANKS);
        if (*at != '=')
            continue;
        at += 1 + strspn(at + 1, BLANKS);
        bool quoted = *at == '"';
        at += quoted;
        size_t length = strcspn(at, quoted ? "\"" : BLANKS);
        jt_strings_push(&conf->pairs, jt_format("%.*s", key_length, key));
        jt_strings_push(&conf->pairs, jt_format("%.*s", (int)length, at));
        at += length + (at[length] == '"');
    }
    if (conf->pairs.count > before)
        *JT_PUSH(conf->line_ends, conf->line_count) = conf->pairs.count;
}

/* The file that a line includes, or NULL. In its name, %c stands for the cluster's. */
static char *included_by(const struct jt_slurm_conf *conf, const char *path, const char *line)
{
    line += strspn(line, BLANKS);
    if (strncasecmp(line, "include", strlen("include")) != 0 || !isblank((unsigned char)line[strlen("include")]))
        return NULL;
    line += strlen("include");
    line += strspn(line, BLANKS);
    const char *mark = strstr(line, "%c");
    jt_autofree char *cluster = mark ? jt_text_map(jt_slurm_conf_value(conf, "ClusterName"), tolower) : NULL;
    jt_autofree char *name =
        cluster ? jt_format("%.*s%s%s", (int)(mark - line), line, cluster, mark + 2) : jt_strdup(line);
    return jt_slurm_conf_beside(path, name);
}

static int read_file(struct jt_slurm_conf *conf, const char *path, int depth, struct jt_error *err)
{
    if (depth > DEPTH_MAX)
        return jt_fail(err, ELOOP, "%s includes itself", path);
    jt_auto(jt_buffer) text = { 0 };
    jt_auto(jt_strings) lines = { 0 };
    if (jt_file_read(AT_FDCWD, path, 16 * JT_MIB, &text, err) < 0)
        return -1;
    split_lines(text.data, &lines);
    int result = 0; /* an included file that cannot be read does not keep the rest from being read */
    for (size_t i = 0; i < lines.count && (result == 0 || err->errnum != ELOOP); i++) {
        jt_autofree char *included = included_by(conf, path, lines.items[i]);
        if (!included)
            add_pairs(conf, lines.items[i]);
        else if (read_file(conf, included, depth + 1, err) < 0)
            result = -1;
    }
    return result;
}

int jt_slurm_conf_read(struct jt_slurm_conf *conf, const char *path, struct jt_error *err)
{
    return read_file(conf, path, 0, err);
}

void jt_slurm_conf_free(struct jt_slurm_conf *conf)
{
    jt_strings_free(&conf->pairs);
    free(conf->line_ends);
}

/* What is looked for may be in a file that could be read, so a failure is passed over. */
static struct jt_slurm_conf readable_part(void)
{
    struct jt_slurm_conf conf = { 0 };
    struct jt_error ignored;
    const char *path = jt_slurm_conf_path();
    if (path)
        jt_slurm_conf_read(&conf, path, &ignored);
    return conf;
}

char *jt_slurm_cluster_name(void)
{
    jt_auto(jt_slurm_conf) conf = readable_part();
    return jt_text_map(jt_slurm_conf_value(&conf, "ClusterName"), tolower);
}

/* The line's lists of names match one to one. */
static char *node_in_line(const struct jt_slurm_conf *line, const char *key, const char *host)
{
    const char *names = jt_slurm_conf_value(line, "NodeName"), *others = jt_slurm_conf_value(line, key);
    jt_auto(jt_strings) nodes = { 0 }, hosts = { 0 };
    struct jt_error ignored; /* Slurm would not have started */
    if (!names || !others || jt_hostlist_expand_in_order(names, &nodes, &ignored) < 0 ||
        jt_hostlist_expand_in_order(others, &hosts, &ignored) < 0)
        return NULL;
    for (size_t i = 0; i < hosts.count && i < nodes.count; i++) {
        const char *rest = jt_text_after(hosts.items[i], host);
        if (rest && (!*rest || *rest == '.'))
            return jt_strdup(nodes.items[i]);
    }
    return NULL;
}

char *jt_slurm_node_name(const char *host)
{
    static const char *const keys[] = { "NodeName", "NodeHostname", "NodeAddr" };
    jt_auto(jt_slurm_conf) conf = readable_part();
    for (size_t k = 0; k < JT_COUNT(keys); k++)
        for (size_t i = 0; i < conf.line_count; i++) {
            const struct jt_slurm_conf line = jt_slurm_conf_line(&conf, i);
            char *node = node_in_line(&line, keys[k], host);
            if (node)
                return node;
        }
    return NULL;
}
