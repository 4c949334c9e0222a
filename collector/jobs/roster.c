#include "collector/jobs/roster.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "collector/jobs/container.h"
#include "collector/jobs/layouts.h"
#include "collector/jobs/pbs.h"
#include "lib/base/file.h"
#include "lib/base/identity.h"
#include "lib/base/memory.h"
#include "lib/base/times.h"
#include "record/chunk.h"
#include "record/recorder.h"

#define SEARCH_AGAIN (5 * JT_MINUTE)
#define SEARCH_AGAIN_UNWATCHED (10 * JT_SECOND)
#define WAIT_FOR_PROCESSES (30 * JT_SECOND)
enum { NAME_SOON = 20 }; /* ms */

/* The same for as long as the cgroup lives, whichever collector process looks at it. */
static uint64_t token_of(const char *key, uint64_t inode)
{
    char boot[64];
    jt_file_peek(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    uLong sum = crc32(crc32(0, (const Bytef *)boot, (uInt)strlen(boot)), (const Bytef *)key, (uInt)strlen(key));
    return (uint64_t)sum << 32 ^ inode;
}

/* Where no cgroup's life marks out a run, it is the one that the checkpoint left open, or else a new one. */
static uint64_t token_of_open_run(const struct jt_roster *roster, const char *key)
{
    uint64_t token = token_of(key, (uint32_t)jt_random());
    for (size_t i = 0; i < roster->earlier.count; i++)
        if (roster->earlier.items[i].subject.token >> 32 == token >> 32)
            return roster->earlier.items[i].subject.token;
    return token;
}

/* Where the key is, or belongs. */
static size_t place_of(const struct jt_roster *roster, const char *key)
{
    size_t low = 0;
    for (size_t high = roster->count; low < high;) {
        size_t middle = (low + high) / 2;
        bool before = strcmp(roster->entries[middle].key, key) < 0;
        low = before ? middle + 1 : low;
        high = before ? high : middle;
    }
    return low;
}

static struct jt_entry *running_at(const struct jt_roster *roster, const char *key)
{
    for (size_t i = place_of(roster, key); i < roster->count && strcmp(roster->entries[i].key, key) == 0; i++)
        if (!roster->entries[i].ended)
            return &roster->entries[i];
    return NULL;
}

static struct jt_entry *add(struct jt_roster *roster, const char *key, const struct jt_found_job *found)
{
    struct jt_observation *earlier = NULL;
    for (size_t i = 0; !earlier && i < roster->earlier.count; i++)
        if (roster->earlier.items[i].subject.token == found->token)
            earlier = &roster->earlier.items[i];
    size_t place = place_of(roster, key);
    roster->entries = jt_grow(roster->entries, roster->count, sizeof *roster->entries);
    struct jt_entry *entry = &roster->entries[place];
    memmove(entry + 1, entry, (roster->count++ - place) * sizeof *entry);
    *entry = (struct jt_entry){ jt_strdup(key), jt_job_open(&roster->node, found, earlier) };
    if (earlier) /* it needs no end made up for it */
        earlier->facts.ended = true;
    return entry;
}

static bool open_cgroup(struct jt_roster *roster, const char *path, struct jt_found_job *found)
{
    const struct jt_node_context *node = &roster->node;
    if (jt_layout_role(node, path, found) == JT_PATH_JOB &&
        jt_cgroup_open(&found->cgroup, node->cgroup_version, node->settings->text[JT_SET_CGROUP_ROOT], path) == 0)
        return true;
    jt_cgroup_close(&found->cgroup);
    return false;
}

static void look_at(struct jt_roster *roster, const char *path)
{
    struct jt_entry *entry = running_at(roster, path);
    struct jt_found_job found = { 0 };
    if (entry && !(entry->ended = jt_cgroup_is_gone(jt_job_cgroup(entry->job))))
        return;
    if (!open_cgroup(roster, path, &found))
        return;
    char *raw_id = jt_layout_raw_id(&roster->node, path, &found);
    roster->pbs_has_cgroups |= found.kind == JT_PBS_JOB;
    if (raw_id && jt_text_is_name(raw_id)) {
        found.raw_id = raw_id;
        found.token = token_of(path, found.cgroup.inode);
        add(roster, path, &found);
    } else {
        jt_strings_push(&roster->nameless, jt_strdup(path));
        jt_cgroup_close(&found.cgroup);
    }
    free(raw_id);
}

static void search(struct jt_roster *roster, bool everything, int64_t now)
{
    struct jt_strings paths = { 0 }, waiting = roster->nameless;
    jt_finder_search(&roster->finder, everything, &paths);
    for (size_t i = 0; everything && i < roster->count; i++)
        if (!roster->entries[i].grouped)
            roster->entries[i].ended = jt_cgroup_is_gone(jt_job_cgroup(roster->entries[i].job));
    roster->nameless = (struct jt_strings){ 0 };
    for (size_t i = 0; i < paths.count; i++)
        if (!jt_strings_find(&waiting, paths.items[i]))
            look_at(roster, paths.items[i]);
    if (roster->nameless.count)
        roster->nameless_since = now;
    for (size_t i = 0; i < waiting.count; i++)
        look_at(roster, waiting.items[i]);
    jt_strings_sort_unique(&roster->nameless);
    roster->name_at = roster->nameless.count ? now + NAME_SOON + (now - roster->nameless_since) / 2 : JT_UNKNOWN;
    if (everything) {
        int64_t period = roster->node.watches.lacking ? SEARCH_AGAIN_UNWATCHED : SEARCH_AGAIN;
        roster->search_at = (now / period + 1) * period;
    }
    jt_strings_free(&waiting);
    jt_strings_free(&paths);
}

/* A job that is not on the roster has either not told its name, or came and went while nobody looked. */
static struct jt_job *job_reported(struct jt_roster *roster, const struct jt_report *report)
{
    uint64_t token = token_of(report->path, (uint64_t)report->inode);
    for (size_t i = place_of(roster, report->path);
         i < roster->count && strcmp(roster->entries[i].key, report->path) == 0; i++)
        if (jt_job_recorder(roster->entries[i].job)->subject.token == token)
            return roster->entries[i].job;
    struct jt_found_job found = { .raw_id = report->raw_id, .token = token };
    if ((!*report->step && !report->last) || jt_layout_role(&roster->node, report->path, &found) != JT_PATH_JOB)
        return NULL; /* an afterword may come when the job's books are closed */
    if (!open_cgroup(roster, report->path, &found) || found.cgroup.inode != (ino_t)report->inode) {
        jt_cgroup_close(&found.cgroup);
        found.seen_at = report->at;
    }
    found.uid = jt_or(found.uid, report->uid);
    struct jt_entry *entry = add(roster, report->path, &found);
    entry->ended = found.seen_at;
    return entry->job;
}

static void take_report(void *context, const struct jt_report *report)
{
    struct jt_job *job = job_reported(context, report);
    if (job)
        jt_job_take_report(job, report);
}

static void group_processes(struct jt_roster *roster, int64_t now)
{
    int64_t period = roster->node.settings->number[JT_SET_INTERVAL];
    jt_pbs_groups_refresh(&roster->groups, &roster->node);
    for (size_t i = 0; i < roster->count; i++)
        if (roster->entries[i].grouped)
            roster->entries[i].ended = !jt_pbs_group_of(&roster->groups, roster->entries[i].key);
    for (size_t i = 0; i < roster->groups.count; i++) {
        struct jt_pbs_group *group = &roster->groups.items[i];
        struct jt_entry *entry = running_at(roster, group->raw_id);
        if (!entry && group->pids.count) {
            struct jt_found_job found = { JT_PBS_JOB, group->raw_id, group->uid,
                                          token_of_open_run(roster, group->raw_id) };
            entry = add(roster, group->raw_id, &found);
            entry->grouped = true;
            roster->group_closely_until = now + WAIT_FOR_PROCESSES;
        }
        if (entry)
            jt_job_set_pids(entry->job, &group->pids);
    }
    if (now < roster->group_closely_until)
        period = JT_SECOND;
    roster->group_at = (now / period + 1) * period;
}

static void pbs_stirred(void *owner, unsigned mask, const char *name)
{
    struct jt_roster *roster = owner;
    char *raw_id = jt_text_ends_with(name, ".JB") ? jt_pbs_raw_id(name) : NULL;
    bool came = raw_id && !jt_pbs_group_of(&roster->groups, raw_id);
    if (came)
        roster->group_closely_until = jt_monotonic_ms() + WAIT_FOR_PROCESSES;
    if (came || (raw_id && mask & IN_DELETE))
        roster->group_at = 0;
    free(raw_id);
}

static bool groups_processes(const struct jt_roster *roster)
{
    return roster->node.pbs_home && !roster->pbs_has_cgroups;
}

/* A job that left while no collector ran, and that no hook spoke for, ends at its last sample. */
static void end_missed(struct jt_observation *missed, struct jt_buffer *records)
{
    struct jt_series exact = { 0 };
    jt_rounding_undo(&missed->series, &exact);
    jt_chunk_write(records, &missed->subject, &exact);
    jt_series_free(&exact);
    missed->facts.io_partial = true;
    jt_observation_write_end(missed, records);
}

static void close_the_ended(struct jt_roster *roster, struct jt_buffer *records)
{
    size_t kept = 0;
    for (size_t i = 0; i < roster->count; i++) {
        struct jt_entry *entry = &roster->entries[i];
        if (!entry->ended && (!entry->grouped || groups_processes(roster))) {
            roster->entries[kept++] = *entry;
            continue;
        }
        jt_job_finish(entry->job, records);
        jt_job_close(entry->job);
        free(entry->key);
    }
    roster->count = kept;
    for (size_t i = 0; i < roster->earlier.count; i++)
        if (!roster->earlier.items[i].facts.ended)
            end_missed(&roster->earlier.items[i], records);
    jt_observations_free(&roster->earlier);
}

static void open_own_run(struct jt_roster *roster)
{
    const struct jt_settings *settings = roster->node.settings;
    const char *id = settings->text[settings->text[JT_SET_JOB_ID] ? JT_SET_JOB_ID : JT_SET_HOST];
    struct jt_found_job found = { JT_CONTAINER_JOB, id, geteuid() };
    struct jt_error checked_before;
    if (jt_container_open(&roster->node, &found.cgroup, &checked_before) < 0) {
        jt_cgroup_close(&found.cgroup);
        return;
    }
    char *key = jt_format("%s %ju", id, (uintmax_t)found.cgroup.inode);
    found.token = token_of_open_run(roster, key);
    add(roster, key, &found);
    free(key);
}

void jt_roster_update(struct jt_roster *roster, bool everything, struct jt_buffer *records)
{
    everything |= !jt_watches_deliver(&roster->node.watches);
    for (size_t i = 0; roster->node.stirred && i < roster->count; i++)
        jt_job_attend(roster->entries[i].job);
    roster->has_mail |= roster->node.stirred; /* a step that was seen to go may have reported since the events */
    roster->node.stirred = false;

    int64_t now = jt_monotonic_ms();
    everything |= now >= roster->search_at && !roster->in_container;
    bool searches = everything || roster->finder.news.count || (roster->nameless.count && now >= roster->name_at);
    if (roster->in_container && !roster->count)
        open_own_run(roster);
    else if (searches && !roster->in_container)
        search(roster, everything, now);
    if (groups_processes(roster) && (everything || now >= roster->group_at))
        group_processes(roster, now);
    /* A hook reports before its cgroup goes, so whatever was seen to go has its last report in by now. */
    if (roster->inbox && (searches || roster->has_mail || !roster->inbox_watch.number))
        jt_inbox_drain(roster->inbox, take_report, roster);
    roster->has_mail = false;
    close_the_ended(roster, records);
}

int64_t jt_roster_due_at(const struct jt_roster *roster)
{
    if (roster->in_container)
        return JT_UNKNOWN;
    return jt_min(jt_min(roster->search_at, roster->name_at),
                  groups_processes(roster) ? roster->group_at : JT_UNKNOWN);
}

void jt_roster_end_own_run(struct jt_roster *roster, struct jt_buffer *records)
{
    for (size_t i = 0; i < roster->count; i++)
        roster->entries[i].ended = roster->in_container;
    close_the_ended(roster, records);
}

static void mail_came(void *owner, unsigned mask, const char *name)
{
    (void)mask, (void)name;
    ((struct jt_roster *)owner)->has_mail = true;
}

int jt_roster_listen(struct jt_roster *roster, struct jt_error *err)
{
    jt_watch_end(&roster->node.watches, &roster->inbox_watch);
    free(roster->inbox);
    if (!(roster->inbox = jt_inbox_prepare(roster->node.settings->text[JT_SET_HOOK_DIR], err)))
        return -1;
    jt_watch_begin(&roster->node.watches, &roster->inbox_watch, roster->inbox, IN_MOVED_TO | IN_ONLYDIR);
    roster->has_mail = true;
    return 0;
}

static int check_mounts(struct jt_roster *roster, struct jt_error *err)
{
    const struct jt_settings *settings = roster->node.settings;
    struct jt_cgroup own = { 0 };
    if (access(settings->text[JT_SET_CGROUP_ROOT], R_OK | X_OK) < 0) {
        jt_fail_errno(err, "cannot read %s", settings->text[JT_SET_CGROUP_ROOT]);
        return jt_hint(err, "Set cgroup_root to where the cgroup file system is mounted.");
    }
    if ((roster->node.proc = jt_dir_open(AT_FDCWD, settings->text[JT_SET_PROC_ROOT])) < 0) {
        jt_fail_errno(err, "cannot read %s", settings->text[JT_SET_PROC_ROOT]);
        return jt_hint(err, "Set proc_root to where the proc file system is mounted.");
    }
    int result = roster->in_container ? jt_container_open(&roster->node, &own, err) : 0;
    jt_cgroup_close(&own);
    return result;
}

int jt_roster_open(struct jt_roster *roster, const struct jt_settings *settings, struct jt_error *err)
{
    const char *scheduler = settings->text[JT_SET_SCHEDULER];
    struct jt_node_context *node = &roster->node;
    *roster = (struct jt_roster){
        .node = { settings, jt_cgroup_version(settings->text[JT_SET_CGROUP_ROOT]), .proc = -1 },
        .in_container = strcmp(scheduler, "container") == 0,
        .inbox_watch = { 0, mail_came, roster },
        .pbs_watch = { 0, pbs_stirred, roster },
        .name_at = JT_UNKNOWN,
    };
    jt_watches_open(&node->watches);
    jt_finder_open(&roster->finder, node);
    if (check_mounts(roster, err) < 0)
        return -1;
    if (!roster->in_container && strcmp(scheduler, "slurm") != 0 && (node->pbs_home = jt_pbs_home(settings))) {
        char *directory = jt_pbs_jobs_directory(node);
        jt_watch_begin(&node->watches, &roster->pbs_watch, directory, JT_WATCH_FOLDERS);
        free(directory);
    }
    node->devices = jt_devices_open(settings);
    return 0;
}

void jt_roster_close(struct jt_roster *roster)
{
    struct jt_node_context *node = &roster->node;
    for (size_t i = 0; i < roster->count; i++) {
        jt_job_close(roster->entries[i].job);
        free(roster->entries[i].key);
    }
    free(roster->entries);
    jt_finder_close(&roster->finder);
    jt_watch_end(&node->watches, &roster->inbox_watch);
    jt_watch_end(&node->watches, &roster->pbs_watch);
    jt_watches_close(&node->watches);
    jt_pbs_groups_free(&roster->groups);
    jt_observations_free(&roster->earlier);
    jt_strings_free(&roster->nameless);
    jt_devices_close(node->devices);
    jt_buffer_free(&node->cpu_rows);
    jt_close(node->proc);
    free(node->pbs_home);
    free(roster->inbox);
}
