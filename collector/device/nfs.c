/* The NFS client's statistics, from mountstats. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "collector/device/source.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/times.h"
#include "lib/base/units.h"

struct mount {
    char *name; /* "EXPORT mounted on PATH", within the text */
    int64_t age_s, totals[JT_SOURCE_METERS];
};

static bool is_nfs(const char *line)
{
    return strstr(line, " with fstype nfs ") || strstr(line, " with fstype nfs4 ");
}

static int find(struct jt_source *source, struct jt_error *err)
{
    const char *proc = source->settings->text[JT_SET_PROC_ROOT];
    char *client = jt_format("%s/fs/nfsfs", proc);
    struct jt_buffer text = { 0 };
    if (!source->file.path)
        source->file = jt_kept_file(jt_format("%s/self/mountstats", proc));
    /* Where the client is loaded, an automount may come at any time. */
    bool found = access(client, F_OK) == 0 || (jt_kept_file_text(&source->file, &text) == 0 && is_nfs(text.data));
    jt_buffer_free(&text);
    free(client);
    return found ? 0 : jt_fail(err, ENOENT, "no mount in %s", source->file.path);
}

static void take_line(struct mount *mount, const char *line)
{
    static const char *const operations[] = { "OPEN:",   "OPEN_NOATTR:", "CLOSE:",   "GETATTR:",    "SETATTR:",
                                              "LOOKUP:", "ACCESS:",      "CREATE:",  "MKNOD:",      "LINK:",
                                              "REMOVE:", "SYMLINK:",     "MKDIR:",   "RMDIR:",      "RENAME:",
                                              "FSSTAT:", "STATFS:",      "READDIR:", "READDIRPLUS:" };
    line += strspn(line, " \t");
    if (jt_text_after(line, "age:"))
        mount->age_s = jt_line_number(line, 1);
    if (jt_text_after(line, "bytes:")) { /* what applications asked for, buffered and direct */
        mount->totals[JT_IN] = jt_add(jt_line_number(line, 1), jt_line_number(line, 3));
        mount->totals[JT_OUT] = jt_add(jt_line_number(line, 2), jt_line_number(line, 4));
    }
    for (size_t i = 0; i < JT_COUNT(operations); i++)
        if (*line == *operations[i] && jt_text_after(line, operations[i]))
            mount->totals[JT_OPERATIONS] = jt_add(mount->totals[JT_OPERATIONS], jt_line_number(line, 1));
}

/* Mounts of one superblock repeat its counters; they share a device number. mountinfo and mountstats list mounts
 * in the same order, so the search goes on from *info. Without an entry, the export stands in. */
static char *superblock_of(const struct mount *mount, const char **info)
{
    const char *on = strstr(mount->name, " mounted on "), *path = on ? on + strlen(" mounted on") : " ";
    size_t length = strcspn(path + 1, " ") + 2; /* with the space on each side */
    for (const char *line = *info, *end; line && *line; line = end + (*end != '\0')) {
        end = strchrnul(line, '\n');
        size_t size = (size_t)(end - line);
        if (!memmem(line, size, " - nfs", 6) || !memmem(line, size, path, length))
            continue;
        *info = end;
        for (int word = 0; word < 2; word++)
            line += strcspn(line, " ") + 1;
        return jt_format("%.*s", (int)strcspn(line, " \n"), line);
    }
    return jt_format("%.*s", (int)strcspn(mount->name, " "), mount->name);
}

static void count(struct jt_source *source, const struct mount *mount, const char **info, int64_t now)
{
    char *superblock = superblock_of(mount, info);
    struct jt_part *part = jt_source_part(source, superblock);
    free(superblock);
    if (part->counters[JT_IN].set && part->counters[JT_IN].at == now)
        return;
    /* All that a mount younger than the last reading has counted is new. Its age is rounded down. */
    bool young =
        jt_known(source->read_at) && jt_known(mount->age_s) && mount->age_s < (now - source->read_at) / JT_SECOND;
    for (int i = 0; young && i < JT_SOURCE_METERS; i++)
        part->counters[i] = (struct jt_counter){ .at = source->read_at, .set = true };
    jt_source_count(source, part, mount->totals, now);
}

static int read_mounts(struct jt_source *source, int64_t now, struct jt_error *err)
{
    struct jt_buffer text = { 0 }, info = { 0 };
    struct mount *mounts = NULL, *mount = NULL;
    size_t mount_count = 0;
    int result =
        jt_kept_file_text(&source->file, &text) < 0 ? jt_fail_errno(err, "cannot read %s", source->file.path) : 0;
    for (char *rest = text.data, *line; !result && (line = strsep(&rest, "\n"));) {
        if (!jt_text_after(line, "device ")) {
            if (mount)
                take_line(mount, line);
        } else if ((mount = is_nfs(line) ? JT_PUSH(mounts, mount_count) : NULL)) {
            *mount = (struct mount){ line + strlen("device "), JT_UNKNOWN, { JT_UNKNOWN, JT_UNKNOWN, JT_UNKNOWN } };
        }
    }
    if (mount_count) {
        char *path = jt_format("%s/self/mountinfo", source->settings->text[JT_SET_PROC_ROOT]);
        jt_file_read(AT_FDCWD, path, 16 * JT_MIB, &info, err);
        free(path);
    }
    const char *place = info.data;
    for (size_t i = 0; i < mount_count; i++)
        count(source, &mounts[i], &place, now);
    if (!result)
        jt_source_sweep(source);
    free(mounts);
    jt_buffer_free(&info);
    jt_buffer_free(&text);
    return result;
}

const struct jt_source_kind jt_nfs = JT_FILE_SYSTEM_KIND("NFS", JT_NFS, find, read_mounts);
