#include "ingest/import/loader.h"

#include <glib.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "ingest/derive/deriver.h"
#include "ingest/import/lane.h"
#include "lib/base/memory.h"
#include "lib/db/open.h"

enum { BATCH_BYTES = 1 << 20, STATEMENT_BYTES = 500 };
/* Fewer than make a lane's commit fold the sums of usage, while the reader and then all other lanes wait for it. */
enum { FOLD_AFTER = 40000 };

struct worker {
    struct jt_sched_records filling;
    size_t bytes;
    bool tried_to_connect;
    GThread *thread;
    /* The thread's, while there is one: */
    struct jt_lane *lane;
    struct jt_db *db;
    struct jt_sched_records batch;
    bool last, failed;
    struct jt_stored stored;
    struct jt_error err;
};

struct folder {
    struct jt_db *db;
    GThread *thread;
    atomic_bool busy;
    size_t statements; /* handed over since it last began */
};

struct jt_loader {
    struct jt_db *db;
    const struct jt_settings *settings;
    struct worker workers[JT_LANES];
    struct folder folder;
    const struct jt_error *failure;
};

struct jt_loader *jt_loader_new(struct jt_db *db, const struct jt_settings *settings)
{
    struct jt_loader *loader = jt_alloc(1, sizeof *loader);
    *loader = (struct jt_loader){ .db = db, .settings = settings };
    for (unsigned i = 0; i < JT_LANES; i++)
        loader->workers[i].lane = jt_lane_new(i, settings);
    return loader;
}

static void store(struct worker *w, struct jt_db *db)
{
    w->failed = jt_lane_store(w->lane, db, &w->batch, w->last, &w->stored, &w->err) < 0;
}

static void *work(void *worker)
{
    store(worker, ((struct worker *)worker)->db);
    return NULL;
}

static void wait_for(struct jt_loader *loader, struct worker *w)
{
    if (w->thread)
        g_thread_join(w->thread);
    w->thread = NULL;
    if (w->failed && !loader->failure)
        loader->failure = &w->err;
}

static void *fold(void *argument)
{
    struct folder *folder = argument;
    struct jt_error tried_again_at_the_end;
    jt_derive_fold(folder->db, &tried_again_at_the_end);
    folder->busy = false;
    return NULL;
}

static void fold_if_due(struct folder *folder, const struct jt_settings *settings)
{
    struct jt_error lanes_can_fold;
    if (folder->statements < FOLD_AFTER || folder->busy)
        return;
    if (folder->thread)
        g_thread_join(folder->thread);
    folder->thread = NULL;
    folder->statements = 0;
    if (!folder->db && !(folder->db = jt_db_open(settings, JT_PRIVATE_EXISTING, &lanes_can_fold)))
        return;
    folder->busy = true;
    folder->thread = g_thread_try_new("fold", fold, folder, NULL);
}

static void hand_over(struct jt_loader *loader, struct worker *w, bool last)
{
    wait_for(loader, w);
    if (loader->failure)
        return;
    if (!last && !w->tried_to_connect)
        w->db = jt_db_open(loader->settings, JT_PRIVATE_EXISTING, &w->err);
    w->tried_to_connect = true;
    loader->folder.statements += w->filling.count;
    if (!last)
        fold_if_due(&loader->folder, loader->settings);
    w->batch = w->filling;
    w->last = last;
    w->filling = (struct jt_sched_records){ 0 };
    w->bytes = 0;
    if (!w->db || !(w->thread = g_thread_try_new("lane", work, w, NULL)))
        store(w, loader->db);
}

static int report(const struct jt_loader *loader, struct jt_error *err)
{
    if (loader->failure)
        *err = *loader->failure;
    return loader->failure ? -1 : 0;
}

int jt_loader_add(struct jt_loader *loader, struct jt_sched_record *statement, struct jt_error *err)
{
    struct worker *w = &loader->workers[jt_lane_of(statement->raw_id)];
    const char *unbounded[] = { statement->name, statement->hosts, statement->constraints };
    w->bytes += STATEMENT_BYTES;
    for (size_t i = 0; i < JT_COUNT(unbounded); i++)
        w->bytes += unbounded[i] ? strlen(unbounded[i]) : 0;
    *jt_sched_records_push(&w->filling) = *statement;
    jt_fields_init(jt_sched_record_fields, statement);
    if (w->bytes >= BATCH_BYTES)
        hand_over(loader, w, false);
    return report(loader, err);
}

bool jt_loader_has_failed(const struct jt_loader *loader)
{
    return loader->failure;
}

int jt_loader_finish(struct jt_loader *loader, struct jt_stored *stored, struct jt_error *err)
{
    *stored = (struct jt_stored){ 0 };
    for (size_t i = 0; i < JT_LANES; i++)
        hand_over(loader, &loader->workers[i], true);
    for (struct worker *w = loader->workers; w < loader->workers + JT_LANES; w++) {
        wait_for(loader, w);
        stored->new_runs += w->stored.new_runs;
        stored->updated_runs += w->stored.updated_runs;
        jt_sched_records_free(&w->filling);
        jt_lane_free(w->lane);
        jt_db_close(w->db);
    }
    if (loader->folder.thread)
        g_thread_join(loader->folder.thread);
    jt_db_close(loader->folder.db);
    int result = report(loader, err);
    free(loader);
    return result;
}
