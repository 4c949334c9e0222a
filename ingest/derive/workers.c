#include "ingest/derive/workers.h"

#include <stdatomic.h>

#include "ingest/derive/upkeep.h"
#include "lib/db/migrate.h"
#include "lib/db/open.h"

enum { WORKERS = 3, ALONE_UP_TO = 2000 /* job keys */ };

struct shared {
    const struct jt_work *work;
    struct jt_upkeep *upkeep;
    atomic_bool failed;
};

struct worker {
    struct shared *shared;
    struct jt_db *db;
    GThread *thread;
    bool failed;
    struct jt_error err;
};

/* Returns 1 if it stopped after `most` job keys, and 0 at the end of the list or after anybody's failure. */
static int take_steps(struct worker *worker, int64_t most)
{
    struct shared *shared = worker->shared;
    const struct jt_work *work = shared->work;
    void *state = work->start(work->context);
    int count = 1;
    for (int64_t done = 0; count > 0 && done < most && !shared->failed; done += count) {
        count = work->step(state, work->context, worker->db, &worker->err);
        if (count > 0)
            jt_upkeep_report(shared->upkeep, count);
    }
    work->end(state);
    worker->failed = count < 0;
    if (worker->failed)
        shared->failed = true;
    return count > 0 && !shared->failed;
}

static void *work_to_end(void *worker)
{
    take_steps(worker, INT64_MAX);
    return NULL;
}

/* The schema is not checked, because the caller's connection has done that, or is upgrading it. */
static void start_worker(struct worker *worker, const struct jt_settings *settings)
{
    struct jt_error the_others_go_on;
    worker->db = jt_db_reach(settings, JT_PRIVATE_EXISTING, &the_others_go_on);
    if (worker->db && jt_schema_declare(worker->db, &the_others_go_on) == 0)
        worker->thread = g_thread_try_new("worker", work_to_end, worker, NULL);
}

int jt_work_through(const struct jt_work *work, struct jt_db *db, const struct jt_settings *settings,
                    struct jt_error *err)
{
    struct shared shared = { work, jt_upkeep_begin(settings) };
    struct worker workers[WORKERS] = { { &shared, db } };
    if (take_steps(&workers[0], ALONE_UP_TO)) {
        struct jt_error only_a_forecast;
        jt_upkeep_expect(shared.upkeep, jt_db_number(db, work->count_left, JT_NO_PARAMS, &only_a_forecast));
        for (size_t i = 1; i < WORKERS; i++) {
            workers[i].shared = &shared;
            start_worker(&workers[i], settings);
        }
        work_to_end(&workers[0]);
    }
    for (size_t i = 1; i < WORKERS; i++) {
        g_clear_pointer(&workers[i].thread, g_thread_join);
        jt_db_close(workers[i].db);
    }
    jt_upkeep_end(shared.upkeep, db);
    for (size_t i = 0; i < WORKERS; i++)
        if (workers[i].failed) {
            *err = workers[i].err;
            return -1;
        }
    return 0;
}
