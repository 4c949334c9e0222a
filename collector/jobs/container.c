#include "collector/jobs/container.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"

/* A line is "NUMBER:CONTROLLERS:PATH", with no controllers on version 2. */
static const char *path_in(const char *line, const char *controller)
{
    const char *list = strchr(line, ':'), *path = list ? strchr(list + 1, ':') : NULL;
    if (!path)
        return NULL;
    char *names = jt_format(",%.*s,", (int)(path - list - 1), list + 1), *wanted = jt_format(",%s,", controller);
    bool listed = strstr(names, wanted);
    free(names);
    free(wanted);
    return listed ? path + 1 : NULL;
}

/* Without a cgroup namespace the path is the host's, of which only a lower part may be mounted. */
static char *visible_directory(const char *mount, const char *path)
{
    for (; path; path = strchr(path + 1, '/')) {
        char *directory = jt_format("%s%s", mount, path);
        if (access(directory, F_OK) == 0)
            return directory;
        free(directory);
    }
    return jt_strdup(mount);
}

int jt_container_open(const struct jt_node_context *node, struct jt_cgroup *cgroup, struct jt_error *err)
{
    const char *root = node->settings->text[JT_SET_CGROUP_ROOT];
    char text[8192], *directories[JT_CONTROLLERS];
    struct jt_strings lines = { 0 };
    jt_file_peek(node->proc, "self/cgroup", text, sizeof text);
    jt_strings_split(&lines, text, "\n");
    for (size_t c = 0; c < JT_CONTROLLERS; c++) {
        const char *controller = node->cgroup_version == 1 ? jt_controller_names[c] : "", *path = NULL;
        for (size_t i = 0; !path && i < lines.count; i++)
            path = path_in(lines.items[i], controller);
        char *mount = jt_format("%s%s%s", root, *controller ? "/" : "", controller);
        directories[c] = visible_directory(mount, path && *path ? path : NULL);
        free(mount);
    }
    jt_strings_free(&lines);
    if (jt_cgroup_open_directories(cgroup, node->cgroup_version, directories) == 0 &&
        jt_known(jt_cgroup_child_cpu_us(cgroup, ".")))
        return 0;
    jt_fail(err, ENOENT, "cannot read the container's CPU time in %s", cgroup->directories[JT_CPUACCT]);
    return jt_hint(err, "Mount its cgroup there, or measure the command with \"jobtally run\".");
}
