/* Takes records from spool folders: a collector's on the same machine or a shared file system, or a user's. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/identity.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/spool.h"
#include "ingest/batch.h"
#include "ingest/spool_source.h"

struct folder {
    const char *path;
    int fd;
    uid_t owner;
    struct jt_complaint *complaint;
    struct jt_progress *progress;
    bool troubled;
};

static void complain(struct folder *folder, struct jt_error *err)
{
    jt_wrap(err, "spool %s", folder->path);
    jt_hint(err, "Ingest must be able to read and remove the files there. They stay until it can.");
    jt_complain(folder->complaint, err);
    folder->troubled = folder->progress->troubled = true;
}

static bool add_file(struct folder *folder, const char *name, struct jt_batch *batch)
{
    struct jt_buffer records = { 0 };
    struct jt_error err;
    uid_t uid;
    bool read = jt_spool_read(folder->fd, name, &records, &uid, &err) == 0;
    if (read) {
        /* A folder that users drop their own runs in must not let them speak for the cluster. */
        char *place = jt_format("%s/%s", folder->path, name), *owner = jt_user_name(uid);
        struct jt_channel from = { place, owner, .cluster = uid == 0 || uid == geteuid() || uid == folder->owner };
        jt_batch_add_records(batch, records.data, records.size, &from);
        free(place);
        free(owner);
    } else if (err.errnum != ENOENT) {
        complain(folder, &err);
    }
    jt_buffer_free(&records);
    return read;
}

static int store_files(struct folder *folder, struct jt_strings *names, struct jt_db *db, struct jt_error *err)
{
    struct jt_batch batch = { 0 };
    struct jt_strings taken = { 0 };
    size_t next = 0, removed = 0;
    for (; next < names->count && !jt_batch_is_full(&batch); next++)
        if (add_file(folder, names->items[next], &batch))
            jt_strings_push(&taken, jt_strdup(names->items[next]));
    int set_aside = jt_batch_store(&batch, db, err);
    for (size_t i = 0; set_aside >= 0 && i < taken.count; i++) {
        struct jt_error problem;
        if (jt_spool_remove(folder->fd, taken.items[i], &problem) < 0)
            complain(folder, &problem);
        else
            removed++;
    }
    folder->progress->more |= next < names->count && removed;
    folder->progress->behind |= next < names->count && removed;
    folder->progress->set_aside += set_aside > 0 ? set_aside : 0;
    jt_strings_free(&taken);
    jt_batch_free(&batch);
    return set_aside < 0 ? -1 : 0;
}

int jt_spool_take(const char *path, struct jt_db *db, struct jt_complaint *complaint, struct jt_progress *progress,
                  struct jt_error *err)
{
    struct folder folder = { path, jt_dir_open(AT_FDCWD, path), .complaint = complaint, .progress = progress };
    struct jt_strings names = { 0 };
    struct jt_error problem;
    struct stat status;
    int result = 0;
    if (folder.fd < 0 || fstat(folder.fd, &status) < 0) {
        jt_fail_errno(&problem, "cannot open it");
        complain(&folder, &problem);
    } else if (jt_spool_list(folder.fd, &names, &problem) < 0) {
        complain(&folder, &problem);
    } else {
        folder.owner = status.st_uid;
        result = store_files(&folder, &names, db, err);
    }
    if (!folder.troubled)
        jt_complaint_over(complaint, "the spool can be read again");
    jt_strings_free(&names);
    jt_close(folder.fd);
    return result;
}

struct folders {
    struct jt_strings paths;
    struct jt_complaint *complaints;
};

static void *open_folders(const struct jt_settings *settings, bool once, struct jt_error *err)
{
    (void)once, (void)err;
    struct folders *folders = jt_alloc(1, sizeof *folders);
    jt_strings_split(&folders->paths, settings->text[JT_SET_SPOOL], ",");
    folders->complaints = jt_alloc(folders->paths.count, sizeof *folders->complaints);
    return folders;
}

static int step(void *state, struct jt_db *db, struct jt_progress *progress, struct jt_error *err)
{
    struct folders *folders = state;
    for (size_t i = 0; i < folders->paths.count; i++)
        if (jt_spool_take(folders->paths.items[i], db, &folders->complaints[i], progress, err) < 0)
            return -1;
    return 0;
}

static void close_folders(void *state)
{
    struct folders *folders = state;
    jt_strings_free(&folders->paths);
    free(folders->complaints);
    free(folders);
}

const struct jt_source jt_spool_source = { JT_SET_SPOOL, open_folders, step, close_folders };
