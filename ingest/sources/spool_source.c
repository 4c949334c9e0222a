/* Takes records from spool directories: a collector's on the same machine or a shared file system, or one that
 * users write to. In each step every owner of files gets a turn of the same bounded size, so that nobody's files
 * can hold up another's. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ingest/sources/source.h"
#include "ingest/store/batch.h"
#include "lib/base/file.h"
#include "lib/base/identity.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "record/spool.h"

/* A larger file waits in a queue of its own, and may take many turns. */
enum { SMALL_FILE_MAX = 256 << 10 };
enum { QUEUED_MAX = 8192, FILES_PER_TURN = 2048, ROWS_PER_TURN = 8192 };
/* Listing a directory takes a fifth of the time at most, unless new files would then wait for too long. */
enum { PAUSE_PER_LISTING = 4, LISTING_PAUSE_MAX = 500 };

/* The oldest files that the last listing found. */
struct queue {
    struct jt_strings names;
    size_t next;
    bool has_more; /* in the directory */
};

/* How far a file has been stored. */
struct position {
    char *name; /* NULL between files */
    ino_t inode;
    size_t offset;
};

struct owner {
    uid_t uid;
    char *name;
    struct queue small, large;
    struct position position; /* in a large file */
    GHashTable *failed;       /* files that are not tried again until the rest are done */
};

struct directory {
    const char *path;
    int fd; /* only during a step, since the directory may be replaced */
    uid_t uid;
    GHashTable *owners; /* by uid */
    int64_t list_at;    /* by the monotonic clock */
    struct jt_complaint complaint;
    bool troubled;
};

static void free_owner(void *item)
{
    struct owner *owner = item;
    free(owner->name);
    jt_strings_free(&owner->small.names);
    jt_strings_free(&owner->large.names);
    free(owner->position.name);
    g_hash_table_destroy(owner->failed);
    free(owner);
}

static struct directory directory_at(const char *path)
{
    return (struct directory){ .path = path, .owners = g_hash_table_new_full(NULL, NULL, NULL, free_owner) };
}

static void directory_free(struct directory *directory)
{
    g_hash_table_destroy(directory->owners);
}

static struct owner *owner_of(struct directory *directory, uid_t uid)
{
    struct owner *owner = g_hash_table_lookup(directory->owners, GUINT_TO_POINTER(uid));
    if (owner)
        return owner;
    owner = jt_alloc(1, sizeof *owner);
    owner->uid = uid;
    owner->name = jt_user_name(uid);
    owner->failed = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
    g_hash_table_insert(directory->owners, GUINT_TO_POINTER(uid), owner);
    return owner;
}

static void complain(struct directory *directory, struct jt_error *err)
{
    jt_wrap(err, "spool %s", directory->path);
    jt_hint(err, "Ingest must be able to read and remove the files there. They stay until it can.");
    jt_complain(&directory->complaint, err);
    directory->troubled = true;
}

/* Listing. */

static void keep_oldest(struct queue *queue)
{
    jt_strings_sort_unique(&queue->names);
    queue->has_more |= queue->names.count > QUEUED_MAX;
    while (queue->names.count > QUEUED_MAX) {
        queue->names.count--;
        free(queue->names.items[queue->names.count]);
    }
}

static void enqueue(struct queue *queue, const char *name)
{
    if (queue->has_more && strcmp(name, queue->names.items[QUEUED_MAX - 1]) > 0)
        return;
    jt_strings_push(&queue->names, jt_strdup(name));
    if (queue->names.count == (size_t)2 * QUEUED_MAX)
        keep_oldest(queue);
}

static void empty_queue(struct queue *queue)
{
    jt_strings_free(&queue->names);
    *queue = (struct queue){ 0 };
}

static bool has_files(const struct queue *queue)
{
    return queue->next < queue->names.count;
}

static void list_file(struct directory *directory, const char *name)
{
    struct stat status;
    struct jt_error err;
    if (name[0] == '.' || !jt_text_ends_with(name, JT_SPOOL_SUFFIX))
        return;
    if (jt_spool_stat(directory->fd, name, &status, &err) < 0) {
        if (err.errnum != ENOENT)
            complain(directory, &err);
        return;
    }
    struct owner *owner = owner_of(directory, status.st_uid);
    if (!g_hash_table_contains(owner->failed, name) && !jt_text_equal(name, owner->position.name))
        enqueue(status.st_size <= SMALL_FILE_MAX ? &owner->small : &owner->large, name);
}

static void forget_listing(void *uid, void *item, void *unused)
{
    (void)uid, (void)unused;
    struct owner *owner = item;
    empty_queue(&owner->small);
    empty_queue(&owner->large);
}

static void finish_listing(void *uid, void *item, void *unused)
{
    (void)uid, (void)unused;
    struct owner *owner = item;
    keep_oldest(&owner->small);
    keep_oldest(&owner->large);
}

static void list(struct directory *directory)
{
    int64_t began = jt_monotonic_ms();
    g_hash_table_foreach(directory->owners, forget_listing, NULL);
    DIR *entries = opendir(directory->path);
    if (!entries) {
        struct jt_error err;
        jt_fail_errno(&err, "cannot list it");
        complain(directory, &err);
        return;
    }
    for (struct dirent *entry = readdir(entries); entry; entry = readdir(entries))
        list_file(directory, entry->d_name);
    closedir(entries);
    g_hash_table_foreach(directory->owners, finish_listing, NULL);
    int64_t now = jt_monotonic_ms();
    directory->list_at = now + jt_min((now - began) * PAUSE_PER_LISTING, LISTING_PAUSE_MAX);
}

/* One owner's turn. */

struct turn {
    struct directory *directory;
    struct owner *owner;
    struct jt_batch batch;
    struct jt_strings finished; /* the files whose last records are in the batch */
    size_t files;
};

static void turn_free(struct turn *turn)
{
    jt_batch_free(&turn->batch);
    jt_strings_free(&turn->finished);
}

static bool is_over(const struct turn *turn)
{
    return jt_batch_is_full(&turn->batch) || turn->files >= FILES_PER_TURN ||
           turn->batch.record_count + json_array_size(turn->batch.set_aside) >= ROWS_PER_TURN;
}

static void note_failed(struct turn *turn, const char *name, struct jt_error *err)
{
    complain(turn->directory, err);
    g_hash_table_add(turn->owner->failed, jt_strdup(name));
}

/* Adds the file's next slice to the batch. The position loses its name when the file has ended or failed. */
static void add_slice(struct turn *turn, struct position *position)
{
    const struct directory *directory = turn->directory;
    const struct owner *owner = turn->owner;
    jt_auto(jt_buffer) bytes = { 0 };
    struct stat status;
    struct jt_error err;
    g_autofree char *name = g_steal_pointer(&position->name);
    turn->files++;
    if (jt_spool_read_part(directory->fd, name, position->offset, JT_SLICE_INPUT, &bytes, &status, &err) < 0) {
        if (err.errnum != ENOENT)
            note_failed(turn, name, &err);
        return;
    }
    /* Another file has taken this name since. The next listing finds it. */
    if (status.st_uid != owner->uid || (position->offset && status.st_ino != position->inode))
        return;
    /* A directory that users drop their own runs in must not let them speak for the cluster. */
    g_autofree char *place = jt_format("%s/%s", directory->path, name);
    struct jt_channel from = { place, owner->name, .offset = position->offset,
                               .cluster = !owner->uid || owner->uid == geteuid() || owner->uid == directory->uid };
    size_t used = jt_batch_add_slice(&turn->batch, bytes.data, bytes.size, &from);
    if (used == bytes.size)
        jt_strings_push(&turn->finished, g_steal_pointer(&name));
    else
        *position = (struct position){ g_steal_pointer(&name), status.st_ino, position->offset + used };
}

static struct position start_next(struct queue *queue)
{
    queue->next++;
    return (struct position){ .name = jt_strdup(queue->names.items[queue->next - 1]) };
}

/* A small file can still hold more rows than one slice, and may have grown since it was listed. */
static void add_small_file(struct turn *turn)
{
    struct position position = start_next(&turn->owner->small);
    do {
        add_slice(turn, &position);
    } while (position.name && position.offset <= SMALL_FILE_MAX);
    free(position.name);
}

static bool has_large_files(const struct owner *owner)
{
    return owner->position.name || has_files(&owner->large);
}

static void add_large_slice(struct turn *turn)
{
    struct owner *owner = turn->owner;
    if (!owner->position.name)
        owner->position = start_next(&owner->large);
    add_slice(turn, &owner->position);
}

/* Neither kind of file waits for the other to run out. */
static void fill_batch(struct turn *turn)
{
    while (has_files(&turn->owner->small) && !is_over(turn))
        add_small_file(turn);
    if (has_large_files(turn->owner))
        add_large_slice(turn);
    while (has_large_files(turn->owner) && !is_over(turn))
        add_large_slice(turn);
}

/* Trying again at once would fail again, and would stop everybody's files. */
static void note_refusal(struct turn *turn, struct jt_error *err)
{
    struct owner *owner = turn->owner;
    jt_wrap(err, "cannot store the files of %s", owner->name);
    complain(turn->directory, err);
    for (size_t i = 0; i < turn->finished.count; i++)
        g_hash_table_add(owner->failed, jt_strdup(turn->finished.items[i]));
    if (owner->position.name)
        g_hash_table_add(owner->failed, g_steal_pointer(&owner->position.name));
}

static int take_turn(struct directory *directory, struct owner *owner, struct jt_db *db,
                     struct jt_progress *progress, struct jt_error *err)
{
    jt_auto(turn) turn = { directory, owner };
    fill_batch(&turn);
    /* Only a backlog of the scheduler's jobs puts deriving off. Users must not be able to. */
    bool of_scheduler = turn.batch.record_count > turn.batch.self_count;
    int set_aside = jt_batch_store(&turn.batch, db, err);
    if (set_aside < 0 && err->errnum != ERANGE && err->errnum != EINVAL)
        return -1;
    if (set_aside < 0) {
        note_refusal(&turn, err);
        return 0;
    }
    for (size_t i = 0; i < turn.finished.count; i++) {
        struct jt_error problem;
        if (jt_spool_remove(directory->fd, turn.finished.items[i], &problem) < 0)
            note_failed(&turn, turn.finished.items[i], &problem);
    }
    progress->behind |= of_scheduler && (has_files(&owner->small) || has_large_files(owner));
    progress->set_aside += set_aside;
    return 0;
}

/* Returns 1 if files are left, and 0 if all that were listed are done or have failed. */
static int take_turns(struct directory *directory, struct jt_db *db, struct jt_progress *progress,
                      struct jt_error *err)
{
    bool more = false;
    GHashTableIter each;
    g_hash_table_iter_init(&each, directory->owners);
    for (void *item; g_hash_table_iter_next(&each, NULL, &item);) {
        struct owner *owner = item;
        if (g_hash_table_size(owner->failed) >= QUEUED_MAX)
            continue;
        if (take_turn(directory, owner, db, progress, err) < 0)
            return -1;
        if (has_files(&owner->small) || has_large_files(owner)) {
            more = true;
        } else if (owner->small.has_more || owner->large.has_more) {
            more = true;
            directory->list_at = 0;
        }
    }
    return more;
}

static int take_files(struct directory *directory, struct jt_db *db, struct jt_progress *progress,
                      struct jt_error *err)
{
    struct stat status;
    directory->fd = jt_dir_open(AT_FDCWD, directory->path);
    if (directory->fd < 0 || fstat(directory->fd, &status) < 0) {
        struct jt_error problem;
        jt_fail_errno(&problem, "cannot open it");
        complain(directory, &problem);
        progress->cut_off = true;
        return 0;
    }
    directory->uid = status.st_uid;
    if (jt_monotonic_ms() >= directory->list_at)
        list(directory);
    return take_turns(directory, db, progress, err);
}

static int step_directory(struct directory *directory, struct jt_db *db, struct jt_progress *progress,
                          struct jt_error *err)
{
    int more = take_files(directory, db, progress, err);
    jt_close(directory->fd);
    progress->troubled |= directory->troubled;
    progress->more |= more > 0;
    if (more > 0)
        return 0;
    /* The next step starts afresh. After a failure that repeats what was in hand, which changes nothing. */
    g_hash_table_remove_all(directory->owners);
    directory->list_at = 0;
    if (!directory->troubled)
        jt_complaint_over(&directory->complaint, "the spool can be read again");
    directory->troubled = false;
    return more;
}

int jt_spool_take_all(const char *path, struct jt_db *db, struct jt_error *err)
{
    jt_auto(directory) directory = directory_at(path);
    struct jt_progress progress;
    do {
        progress = (struct jt_progress){ 0 };
        if (step_directory(&directory, db, &progress, err) < 0)
            return -1;
    } while (progress.more);
    return 0;
}

struct directories {
    struct jt_strings paths;
    struct directory *items;
};

static int open_directories(void *state, const struct jt_settings *settings, bool once, struct jt_error *err)
{
    (void)once, (void)err;
    struct directories *directories = state;
    jt_strings_split(&directories->paths, settings->text[JT_SET_SPOOL], ",");
    directories->items = jt_alloc(directories->paths.count, sizeof *directories->items);
    for (size_t i = 0; i < directories->paths.count; i++)
        directories->items[i] = directory_at(directories->paths.items[i]);
    return 0;
}

static int step(void *state, struct jt_db *db, struct jt_progress *progress, struct jt_error *err)
{
    struct directories *directories = state;
    for (size_t i = 0; i < directories->paths.count; i++)
        if (step_directory(&directories->items[i], db, progress, err) < 0)
            return -1;
    return 0;
}

static void close_directories(void *state)
{
    struct directories *directories = state;
    for (size_t i = 0; i < directories->paths.count; i++)
        directory_free(&directories->items[i]);
    jt_strings_free(&directories->paths);
    free(directories->items);
}

const struct jt_source jt_spool_source = { JT_SET_SPOOL, sizeof(struct directories), open_directories, step,
                                           close_directories };
