#include "collector/jobs/finder.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "collector/jobs/layouts.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

struct jt_directory {
    struct jt_finder *finder;
    char *path;
    ino_t inode;
    struct jt_watch watch;
};

static char *path_in(const char *parent, const char *name)
{
    return jt_format("%s%s%s", parent, *parent ? "/" : "", name);
}

static void stirred(void *owner, unsigned mask, const char *name)
{
    struct jt_directory *directory = owner;
    if (mask & IN_IGNORED) /* a plain directory has gone, and another may get its inode number */
        jt_watch_end(&directory->finder->node->watches, &directory->watch);
    if (mask & IN_ISDIR)
        jt_strings_push(&directory->finder->news, path_in(directory->path, name));
}

void jt_finder_open(struct jt_finder *finder, struct jt_node_context *node)
{
    *finder = (struct jt_finder){ .node = node };
}

static void forget(struct jt_finder *finder, size_t place)
{
    struct jt_directory *directory = finder->directories[place];
    jt_watch_end(&finder->node->watches, &directory->watch);
    free(directory->path);
    free(directory);
    finder->directories[place] = finder->directories[--finder->count];
}

void jt_finder_close(struct jt_finder *finder)
{
    while (finder->count)
        forget(finder, 0);
    free(finder->directories);
    jt_strings_free(&finder->news);
}

/* There is one such directory for each user with a job at most. Returns whether it is there. */
static bool watch(struct jt_finder *finder, const char *path, const char *whole_path)
{
    struct stat status;
    bool there = stat(whole_path, &status) == 0;
    for (size_t i = 0; i < finder->count; i++) {
        const struct jt_directory *known = finder->directories[i];
        if (strcmp(known->path, path) != 0)
            continue;
        if (there && known->inode == status.st_ino && known->watch.number)
            return true;
        forget(finder, i);
        break;
    }
    if (!there)
        return false;
    struct jt_directory *directory = jt_alloc(1, sizeof *directory);
    *directory = (struct jt_directory){ finder, jt_strdup(path), status.st_ino, { 0, stirred, directory } };
    *JT_PUSH(finder->directories, finder->count) = directory; /* NOLINT(bugprone-sizeof-expression) */
    jt_watch_begin(&finder->node->watches, &directory->watch, whole_path, JT_WATCH_FOLDERS);
    return true;
}

static void visit(struct jt_finder *finder, const char *path, struct jt_strings *paths)
{
    const struct jt_node_context *node = finder->node;
    struct jt_found_job found;
    enum jt_path_role role = jt_layout_role(node, path, &found);
    if (role == JT_PATH_JOB)
        jt_strings_push(paths, jt_strdup(path));
    if (role != JT_PATH_ABOVE_JOBS)
        return;
    char *directory = jt_cgroup_directory(node->cgroup_version, node->settings->text[JT_SET_CGROUP_ROOT], path);
    struct jt_strings names = { 0 };
    if (watch(finder, path,
              directory)) /* the watch comes first: a directory made in between is seen by one or the other */
        jt_dir_list(AT_FDCWD, directory, true, &names);
    for (size_t i = 0; i < names.count; i++) {
        char *child = path_in(path, names.items[i]);
        visit(finder, child, paths);
        free(child);
    }
    jt_strings_free(&names);
    free(directory);
}

void jt_finder_search(struct jt_finder *finder, bool everything, struct jt_strings *paths)
{
    if (everything) {
        for (size_t i = 0; i < finder->count; i++) /* without a watch, its removal is missed */
            if (!finder->directories[i]->watch.number)
                jt_strings_push(&finder->news, jt_strdup(finder->directories[i]->path));
        jt_strings_push(&finder->news, jt_strdup(""));
    }
    jt_strings_sort_unique(&finder->news);
    for (size_t i = 0; i < finder->news.count; i++)
        visit(finder, finder->news.items[i], paths);
    jt_strings_free(&finder->news);
    jt_strings_sort_unique(paths);
}
