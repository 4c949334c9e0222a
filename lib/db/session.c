#include "lib/db/session.h"

#include <errno.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/signals.h"
#include "lib/base/text.h"
#include "lib/base/times.h"
#include "lib/base/units.h"

#define WHO_ANSWERS "SELECT pg_catalog.pg_backend_pid(), pg_catalog.current_setting('transaction_read_only')"
/* On a busy pooler, other clients can hide the sharing from a single round. */
enum { PROBE_ROUNDS = 10 };

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PGconn, PQfinish)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PGresult, PQclear)

/* kind is a value of target_session_attrs, or NULL. */
static PGconn *dial(const char *uri, const char *kind)
{
    const struct {
        const char *key, *value;
    } options[] = {
        { "connect_timeout", getenv("PGCONNECT_TIMEOUT") ? NULL : "10" },
        { "target_session_attrs", getenv("PGTARGETSESSIONATTRS") ? NULL : kind },
        { "keepalives_idle", "60" },
        { "keepalives_interval", "10" },
        { "keepalives_count", "6" },
        /* The same two minutes for data in flight, which the kernel would resend to a dead machine for fifteen. */
        { "tcp_user_timeout", "120000" },
        { "fallback_application_name", program_invocation_short_name },
        { "dbname", uri }, /* what the URI says overrides the entries before it */
    };
    const char *keys[JT_COUNT(options) + 1] = { 0 }, *values[JT_COUNT(options) + 1] = { 0 };
    for (size_t i = 0; i < JT_COUNT(options); i++) {
        keys[i] = options[i].key;
        values[i] = options[i].value;
    }
    return PQconnectdbParams(keys, values, 1);
}

static int fail_to_reach(const PGconn *conn, struct jt_error *err)
{
    const char *message = PQerrorMessage(conn);
    jt_fail(err, ECONNREFUSED, "%.*s", (int)strcspn(message, "\n"), message);
    return jt_hint(err,
                   "Check that PostgreSQL runs there, and the database setting (--database, JOBTALLY_DATABASE).");
}

struct backend {
    int64_t pid;
    bool read_only;
};

/* Takes the answer to WHO_ANSWERS. */
static int read_backend(PGconn *conn, struct backend *backend, struct jt_error *err)
{
    g_autoptr(PGresult) result = PQgetResult(conn);
    PQclear(PQgetResult(conn)); /* this is NULL, and ends the statement */
    if (PQntuples(result) != 1)
        return fail_to_reach(conn, err);
    backend->pid = jt_parse_count(PQgetvalue(result, 0, 0));
    backend->read_only = jt_text_equal(PQgetvalue(result, 0, 1), "on");
    return 0;
}

static int ask_backend(PGconn *conn, struct backend *backend, struct jt_error *err)
{
    if (PQstatus(conn) != CONNECTION_OK || !PQsendQuery(conn, WHO_ANSWERS))
        return fail_to_reach(conn, err);
    return read_backend(conn, backend, err);
}

/* No pooler tells its mode to an ordinary client. But one that shares sessions either moves us to another backend,
 * or gives ours to a second client. Returns 1, 0 or -1. */
static int is_shared(PGconn *conn, int64_t pid, const char *uri, struct jt_error *err)
{
    g_autoptr(PGconn) second = dial(uri, NULL);
    bool served = true;
    for (int round = 0; served && round < PROBE_ROUNDS; round++) {
        struct backend theirs = { 0 }, ours, again;
        if (PQstatus(second) != CONNECTION_OK || !PQsendQuery(second, WHO_ANSWERS))
            return fail_to_reach(second, err);
        /* In session mode the pool may be full. In any other, the backend that we have just left was free. */
        served = jt_readable_within(PQsocket(second), JT_SECOND);
        if (served && read_backend(second, &theirs, err) < 0)
            return -1;
        /* Twice, or two backends that take turns would each seem to belong to one client. */
        if (ask_backend(conn, &ours, err) < 0 || ask_backend(conn, &again, err) < 0)
            return -1;
        if (theirs.pid == pid || ours.pid != pid || again.pid != pid)
            return 1;
    }
    return 0;
}

int jt_db_session_open(struct jt_db_session *session, const char *uri, struct jt_error *err)
{
    struct backend backend;
    session->conn = dial(uri, NULL);
    if (ask_backend(session->conn, &backend, err) < 0)
        return -1;
    if (backend.read_only) {
        struct jt_error there_is_none;
        g_autoptr(PGconn) primary = dial(uri, "read-write");
        if (ask_backend(primary, &backend, &there_is_none) == 0) {
            PQfinish(session->conn);
            session->conn = g_steal_pointer(&primary);
        }
    }
    session->read_only = backend.read_only;
    /* A pooler greets its clients with a process id of its own making. */
    int shared = backend.pid == PQbackendPID(session->conn) ? 0 : is_shared(session->conn, backend.pid, uri, err);
    if (shared <= 0)
        return shared;
    jt_fail(err, ENOTSUP,
            "a connection pooler in transaction or statement mode shares its sessions with other "
            "clients, which would lose jobtally's settings and locks");
    return jt_hint(err, "Give this database pool_mode = session in the pooler, or connect to PostgreSQL directly.");
}
