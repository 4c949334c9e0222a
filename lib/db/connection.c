#include "lib/db/connection.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/base/times.h"

extern const char jt_sql_session[];

struct jt_db {
    PGconn *conn;
    char *label;
    int keep_fd;
    struct jt_strings prepared; /* a statement is named after its place here */
    bool prepares;
};

static int first_line(const char *message)
{
    return (int)strcspn(message, "\n");
}

static int fail_query(struct jt_db *db, const PGresult *result, struct jt_error *err)
{
    static const struct {
        const char *state;
        int errnum;
    } kinds[] = { { "42501", EACCES },    { "22", ERANGE },    { "54", ERANGE },    { "23502", ERANGE },
                  { "23505", EEXIST },    { "42P01", ENOENT }, { "40P01", EAGAIN }, { "57P01", ECONNREFUSED },
                  { "57014", ETIMEDOUT }, { "53", ENOSPC } };
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    int errnum = PQstatus(db->conn) == CONNECTION_OK ? EIO : ECONNREFUSED;
    for (size_t i = 0; i < JT_COUNT(kinds); i++)
        if (state && jt_text_after(state, kinds[i].state))
            errnum = kinds[i].errnum;
    if (!message)
        message = PQerrorMessage(db->conn);
    jt_fail(err, errnum, "%s: %.*s", db->label, first_line(message), message);
    if (errnum == EACCES)
        jt_hint(err, "Connect as a member of the jobtally role for this task; see docs/architecture.md.");
    return -1;
}

static PGresult *checked(struct jt_db *db, PGresult *result, struct jt_error *err)
{
    if (PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK)
        return result;
    fail_query(db, result, err);
    PQclear(result);
    return NULL;
}

static int discard(PGresult *result)
{
    int status = result ? 0 : -1;
    PQclear(result);
    return status;
}

/* libpq's own complaint would quote the URI, password and all. */
int jt_db_check_uri(const char *uri, struct jt_error *err)
{
    PQconninfoOption *options = PQconninfoParse(uri, NULL);
    bool valid = options != NULL;
    PQconninfoFree(options);
    if (valid)
        return 0;
    jt_fail(err, EINVAL, "the database setting is not a libpq URI");
    return jt_hint(err, "Write it as postgresql://USER@HOST:PORT/NAME, or unset it to use the private database.");
}

struct jt_db *jt_db_connect(const char *uri, const char *label, int keep_fd, struct jt_error *err)
{
    /* What the URI says overrides the entries before it. */
    const char *const keys[] = { "connect_timeout",
                                 "keepalives_idle",
                                 "keepalives_interval",
                                 "keepalives_count",
                                 "fallback_application_name",
                                 "dbname",
                                 NULL };
    const char *const values[] = {
        getenv("PGCONNECT_TIMEOUT") ? NULL : "10", "60", "10", "6", program_invocation_short_name, uri, NULL
    };
    struct jt_db *db = jt_alloc(1, sizeof *db);
    db->keep_fd = keep_fd;
    if (jt_db_check_uri(uri, err) < 0)
        goto fail;
    db->conn = PQconnectdbParams(keys, values, 1);
    db->label = label ? jt_strdup(label) : jt_format("database \"%s\"", PQdb(db->conn) ? PQdb(db->conn) : "");
    if (PQstatus(db->conn) != CONNECTION_OK) {
        const char *message = PQerrorMessage(db->conn);
        jt_fail(err, ECONNREFUSED, "cannot reach %s: %.*s", db->label, first_line(message), message);
        jt_hint(err, "Check that PostgreSQL runs there, and the database setting (--database, JOBTALLY_DATABASE).");
        goto fail;
    }
    if (jt_db_script(db, jt_sql_session, err) == 0)
        return db;
fail:
    jt_db_close(db);
    return NULL;
}

void jt_db_close(struct jt_db *db)
{
    if (!db)
        return;
    PQfinish(db->conn);
    jt_close(db->keep_fd);
    jt_strings_free(&db->prepared);
    free(db->label);
    free(db);
}

const char *jt_db_label(const struct jt_db *db)
{
    return db->label;
}

bool jt_db_is_usable(struct jt_db *db)
{
    /* A server that stopped has sent its farewell and then closed: the second read sees that. */
    for (int i = 0; i < 2; i++)
        if (!PQconsumeInput(db->conn))
            return false;
    return PQtransactionStatus(db->conn) == PQTRANS_IDLE;
}

int jt_db_script(struct jt_db *db, const char *statements, struct jt_error *err)
{
    return discard(checked(db, PQexec(db->conn, statements), err));
}

void jt_db_keep_plans(struct jt_db *db)
{
    db->prepares = true;
}

int jt_db_limit_time(struct jt_db *db, int64_t ms, struct jt_error *err)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, ms);
    return jt_db_do(db, "SELECT set_config('statement_timeout', $1, false)", JT_PARAMS(text), err);
}

/* With optional filters, one plan for all values can be far worse than planning afresh. */
static bool has_one_plan(const char *sql, struct jt_params params)
{
    return params.count <= 1 || strstr(sql, JT_ONE_PLAN);
}

/* Prepares the statement if it is one to keep. Its name is empty if it is not. */
static int find_prepared(struct jt_db *db, const char *sql, struct jt_params params, struct jt_short_text *name,
                         struct jt_error *err)
{
    enum { PREPARED_MAX = 64 };
    size_t place = db->prepares && has_one_plan(sql, params) ? 0 : PREPARED_MAX;
    while (place < db->prepared.count && strcmp(db->prepared.items[place], sql) != 0)
        place++;
    *name = (struct jt_short_text){ "" };
    if (place == PREPARED_MAX)
        return 0;
    snprintf(name->text, sizeof name->text, "jt%zu", place);
    if (place < db->prepared.count)
        return 0;
    if (discard(checked(db, PQprepare(db->conn, name->text, sql, params.count, NULL), err)) < 0)
        return -1;
    jt_strings_push(&db->prepared, jt_strdup(sql));
    return 0;
}

static PGresult *query(struct jt_db *db, const char *sql, struct jt_params params, bool binary,
                       struct jt_error *err)
{
    struct jt_short_text name;
    if (find_prepared(db, sql, params, &name, err) < 0)
        return NULL;
    if (*name.text)
        return checked(db, PQexecPrepared(db->conn, name.text, params.count, params.values, NULL, NULL, binary),
                       err);
    return checked(db, PQexecParams(db->conn, sql, params.count, NULL, params.values, NULL, NULL, binary), err);
}

int jt_db_do(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err)
{
    return discard(query(db, sql, params, false, err));
}

PGresult *jt_db_binary(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err)
{
    return query(db, sql, params, true, err);
}

PGresult *jt_db_binary_after(struct jt_db *db, const char *settings, const char *sql, struct jt_params params,
                             struct jt_error *err)
{
    bool nested = jt_db_in_transaction(db);
    char *start = jt_format("%s; %s", nested ? "SAVEPOINT settings" : "BEGIN", settings);
    PGresult *rows = jt_db_script(db, start, err) < 0 ? NULL : query(db, sql, params, true, err);
    free(start);
    struct jt_error later;
    if (jt_db_script(db, nested ? "ROLLBACK TO settings; RELEASE settings" : "ROLLBACK", rows ? err : &later) == 0)
        return rows;
    PQclear(rows);
    return NULL;
}

int jt_db_stream(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err)
{
    struct jt_short_text name;
    if (find_prepared(db, sql, params, &name, err) < 0)
        return -1;
    bool sent = *name.text ? PQsendQueryPrepared(db->conn, name.text, params.count, params.values, NULL, NULL, true)
                           : PQsendQueryParams(db->conn, sql, params.count, NULL, params.values, NULL, NULL, true);
    return sent && PQsetSingleRowMode(db->conn) ? 0 : fail_query(db, NULL, err);
}

int jt_db_next_row(struct jt_db *db, PGresult **row, struct jt_error *err)
{
    PQclear(*row);
    *row = PQgetResult(db->conn);
    if (PQresultStatus(*row) == PGRES_SINGLE_TUPLE)
        return 1;
    int status = discard(checked(db, *row, err));
    *row = NULL;
    return status;
}

void jt_db_end_stream(struct jt_db *db, PGresult *row)
{
    do
        PQclear(row);
    while ((row = PQgetResult(db->conn)));
}

json_t *jt_db_rows(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err)
{
    PGresult *result = query(db, sql, params, false, err);
    json_t *rows = result ? json_array() : NULL;
    for (int i = 0; rows && i < PQntuples(result); i++) {
        json_error_t problem;
        if (json_array_append_new(rows, json_loads(PQgetvalue(result, i, 0), JSON_DECODE_ANY, &problem)) < 0) {
            jt_fail(err, EIO, "%s gave a row that cannot be read: %s", db->label, problem.text);
            json_decref(rows);
            rows = NULL;
        }
    }
    PQclear(result);
    return rows;
}

json_t *jt_db_rows_for(struct jt_db *db, const char *sql, const json_t *param, struct jt_error *err)
{
    char *text = json_dumps(param, JSON_COMPACT);
    json_t *rows = text ? jt_db_rows(db, sql, JT_PARAMS(text), err) : NULL;
    if (!text)
        jt_fail(err, EINVAL, "a value is not UTF-8 text");
    free(text);
    return rows;
}

int jt_db_do_for(struct jt_db *db, const char *sql, const json_t *param, struct jt_error *err)
{
    json_t *rows = jt_db_rows_for(db, sql, param, err);
    int result = rows ? 0 : -1;
    json_decref(rows);
    return result;
}

int jt_db_copy(struct jt_db *db, const char *sql, const char *bytes, size_t size, struct jt_error *err)
{
    enum { MESSAGE_MAX = 64 << 10 }; /* the server starts on one only when it has all of it */
    PGresult *result = PQexec(db->conn, sql);
    if (PQresultStatus(result) != PGRES_COPY_IN)
        return discard(checked(db, result, err));
    PQclear(result);
    bool sent = true;
    for (size_t at = 0; sent && at < size; at += MESSAGE_MAX)
        sent = PQputCopyData(db->conn, bytes + at, size - at < MESSAGE_MAX ? (int)(size - at) : MESSAGE_MAX) == 1;
    PQputCopyEnd(db->conn, sent ? NULL : "the rows could not be sent");
    int status = discard(checked(db, PQgetResult(db->conn), err));
    PQclear(PQgetResult(db->conn)); /* NULL, which ends the statement */
    return status;
}

int jt_db_begin(struct jt_db *db, struct jt_error *err)
{
    return jt_db_script(db, "BEGIN", err);
}

int jt_db_begin_reading(struct jt_db *db, struct jt_error *err)
{
    return jt_db_script(db, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", err);
}

bool jt_db_in_transaction(const struct jt_db *db)
{
    return PQtransactionStatus(db->conn) == PQTRANS_INTRANS;
}

int jt_db_end(struct jt_db *db, int result, struct jt_error *err)
{
    if (result >= 0)
        return jt_db_script(db, "COMMIT", err) < 0 ? -1 : result;
    PQclear(PQexec(db->conn, "ROLLBACK"));
    return result;
}
