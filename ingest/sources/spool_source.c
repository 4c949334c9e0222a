/* Takes records from spool directories: a collector's on the same machine or a shared file system, or a user's. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ingest/sources/source.h"
#include "ingest/store/batch.h"
#include "lib/base/file.h"
#include "lib/base/identity.h"
#include "lib/base/memory.h"
#include "record/spool.h"

struct directory {
    const char *path;
    int fd;
    struct stat status;
    struct jt_complaint *complaint;
    struct jt_progress *progress;
    bool troubled;
};

static void complain(struct directory *directory, struct jt_error *err)
{
    jt_wrap(err, "spool %s", directory->path);
    jt_hint(err, "Ingest must be able to read and remove the files there. They stay until it can.");
    jt_complain(directory->complaint, err);
    directory->troubled = directory->progress->troubled = true;
}

static bool add_file(struct directory *directory, const char *name, struct jt_batch *batch)
{
    jt_auto(jt_buffer) records = { 0 };
    struct jt_error err;
    uid_t uid;
    if (jt_spool_read(directory->fd, name, &records, &uid, &err) < 0) {
        if (err.errnum != ENOENT)
            complain(directory, &err);
        return false;
    }
    /* A directory that users drop their own runs in must not let them speak for the cluster. */
    jt_autofree char *place = jt_format("%s/%s", directory->path, name), *owner = jt_user_name(uid);
    struct jt_channel from = { place, owner,
                               .cluster = uid == 0 || uid == geteuid() || uid == directory->status.st_uid };
    jt_batch_add_records(batch, records.data, records.size, &from);
    return true;
}

static int store_files(struct directory *directory, struct jt_strings *names, struct jt_db *db,
                       struct jt_error *err)
{
    jt_auto(jt_batch) batch = { 0 };
    jt_auto(jt_strings) taken = { 0 };
    size_t next = 0, removed = 0;
    for (; next < names->count && !jt_batch_is_full(&batch); next++)
        if (add_file(directory, names->items[next], &batch))
            jt_strings_push(&taken, jt_strdup(names->items[next]));
    int set_aside = jt_batch_store(&batch, db, err);
    if (set_aside < 0)
        return -1;
    for (size_t i = 0; i < taken.count; i++) {
        struct jt_error problem;
        if (jt_spool_remove(directory->fd, taken.items[i], &problem) < 0)
            complain(directory, &problem);
        else
            removed++;
    }
    directory->progress->more |= next < names->count && removed;
    directory->progress->behind |= next < names->count && removed;
    directory->progress->set_aside += set_aside;
    return 0;
}

int jt_spool_take(const char *path, struct jt_db *db, struct jt_complaint *complaint, struct jt_progress *progress,
                  struct jt_error *err)
{
    struct directory directory = { path, jt_dir_open(AT_FDCWD, path), .complaint = complaint,
                                   .progress = progress };
    jt_auto(jt_strings) names = { 0 };
    struct jt_error problem;
    int result = 0;
    if (directory.fd < 0 || fstat(directory.fd, &directory.status) < 0) {
        jt_fail_errno(&problem, "cannot open it");
        complain(&directory, &problem);
    } else if (jt_spool_list(directory.fd, &names, &problem) < 0) {
        complain(&directory, &problem);
    } else {
        result = store_files(&directory, &names, db, err);
    }
    if (!directory.troubled)
        jt_complaint_over(complaint, "the spool can be read again");
    jt_close(directory.fd);
    return result;
}

struct directories {
    struct jt_strings paths;
    struct jt_complaint *complaints;
};

static int open_directories(void *state, const struct jt_settings *settings, bool once, struct jt_error *err)
{
    (void)once, (void)err;
    struct directories *directories = state;
    jt_strings_split(&directories->paths, settings->text[JT_SET_SPOOL], ",");
    directories->complaints = jt_alloc(directories->paths.count, sizeof *directories->complaints);
    return 0;
}

static int step(void *state, struct jt_db *db, struct jt_progress *progress, struct jt_error *err)
{
    struct directories *directories = state;
    for (size_t i = 0; i < directories->paths.count; i++)
        if (jt_spool_take(directories->paths.items[i], db, &directories->complaints[i], progress, err) < 0)
            return -1;
    return 0;
}

static void close_directories(void *state)
{
    struct directories *directories = state;
    jt_strings_free(&directories->paths);
    free(directories->complaints);
}

const struct jt_source jt_spool_source = { JT_SET_SPOOL, sizeof(struct directories), open_directories, step,
                                           close_directories };
