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
#include "lib/db/column.h"
#include "lib/db/session.h"

extern const char jt_sql_session[];

#define READ_ONLY_STATE "25006"
#define STANDBY_LASTS (10 * JT_SECOND)

struct jt_db {
    PGconn *conn;
    char *label;
    int keep_fd;
    int64_t seek_primary_at;    /* monotonic; when to give up a read-only session, and 0 for any other */
    struct jt_strings prepared; /* a statement is named after its index here */
    bool prepares;
    jt_db_spender *spend; /* or NULL */
    void *budget;
    unsigned cursors; /* counts them, to give each a name of its own */
};

struct jt_result {
    struct jt_db *db;
    char *cursor; /* its name, while one is open */
    bool streaming, ended, failed;
    PGresult *rows; /* the latest that the server sent */
    int row;
    struct jt_binding *columns;
    json_t *json;
    struct jt_error error;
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
    if (jt_text_equal(state, READ_ONLY_STATE)) { /* during a failover, a new connection is the cure */
        err->errnum = ECONNREFUSED;
        db->seek_primary_at = jt_monotonic_ms();
        jt_hint(err, "Name the primary in the database setting; see docs/admins/failover.md.");
    }
    if (errnum == EACCES)
        jt_hint(err, "Connect as a member of the jobtally role for this task; see docs/admins/security.md.");
    return -1;
}

static bool succeeded(const PGresult *result)
{
    ExecStatusType status = PQresultStatus(result);
    return status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK || status == PGRES_SINGLE_TUPLE;
}

/* Checks and frees the result of a statement whose rows are not wanted. */
static int check(struct jt_db *db, PGresult *result, struct jt_error *err)
{
    int status = succeeded(result) ? 0 : fail_query(db, result, err);
    PQclear(result);
    return status;
}

/* libpq's own message would quote the URI with its password. */
/* libpq takes a piece of a password with a / for the port, and of one with an @ for the host. Its messages would
 * then show that piece. */
static bool is_impossible(const PQconninfoOption *option)
{
    const char *value = option->val ? option->val : "";
    if (jt_text_equal(option->keyword, "port"))
        return value[strspn(value, "0123456789, ")];
    return jt_text_equal(option->keyword, "host") && *value != '@' && !strchr(value, '/') && strchr(value, '@');
}

int jt_db_check_uri(const char *uri, struct jt_error *err)
{
    PQconninfoOption *options = PQconninfoParse(uri, NULL);
    bool valid = options != NULL;
    for (const PQconninfoOption *option = options; valid && option->keyword; option++)
        valid = !is_impossible(option);
    PQconninfoFree(options);
    if (valid)
        return 0;
    jt_fail(err, EINVAL, "the database setting is not a libpq URI");
    return jt_hint(err, "Write it as postgresql://USER@HOST:PORT/NAME, or unset it to use the private database. "
                        "In a password, write / as %%2F, @ as %%40 and %% as %%25.");
}

struct jt_db *jt_db_connect(const char *uri, const char *label, int keep_fd, struct jt_error *err)
{
    g_autoptr(jt_db) db = jt_alloc(1, sizeof *db);
    db->keep_fd = keep_fd;
    if (jt_db_check_uri(uri, err) < 0)
        return NULL;
    struct jt_db_session session;
    int result = jt_db_session_open(&session, uri, err);
    db->conn = session.conn;
    db->label = label ? jt_strdup(label) : jt_format("database \"%s\"", PQdb(db->conn) ? PQdb(db->conn) : "");
    if (result < 0) {
        jt_wrap(err, "cannot %s %s", err->errnum == ENOTSUP ? "use" : "reach", db->label);
        return NULL;
    }
    if (session.read_only)
        db->seek_primary_at = jt_monotonic_ms() + STANDBY_LASTS;
    if (jt_db_script(db, jt_sql_session, err) < 0)
        return NULL;
    return g_steal_pointer(&db);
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
    if (db->seek_primary_at && jt_monotonic_ms() >= db->seek_primary_at)
        return false;
    /* A server that stopped has sent an error and then closed the socket. Only the second read sees the close. */
    for (int i = 0; i < 2; i++)
        if (!PQconsumeInput(db->conn))
            return false;
    return PQtransactionStatus(db->conn) == PQTRANS_IDLE;
}

int jt_db_script(struct jt_db *db, const char *statements, struct jt_error *err)
{
    return check(db, PQexec(db->conn, statements), err);
}

void jt_db_keep_plans(struct jt_db *db)
{
    db->prepares = true;
}

int jt_db_limit_time(struct jt_db *db, int64_t ms, struct jt_error *err)
{
    return jt_db_do(db, "SELECT set_config('statement_timeout', $1, false)", JT_PARAMS(JT_NUMBER_PARAM(ms)), err);
}

void jt_db_set_budget(struct jt_db *db, jt_db_spender *spend, void *budget)
{
    db->spend = spend;
    db->budget = budget;
}

bool jt_db_has_budget(const struct jt_db *db)
{
    return db->spend != NULL;
}

int jt_db_spend(struct jt_db *db, size_t bytes, struct jt_error *err)
{
    return db->spend ? db->spend(db->budget, bytes, err) : 0;
}

const char *jt_number_param(char text[24], int64_t number)
{
    snprintf(text, 24, "%" PRId64, number);
    return text;
}

static void start_element(struct jt_buffer *array)
{
    if (array->size)
        array->data[array->size - 1] = ',';
    else
        jt_buffer_puts(array, "{");
}

void jt_array_add(struct jt_buffer *array, int64_t value)
{
    start_element(array);
    jt_buffer_puts(array, JT_NUMBER_PARAM(value));
    jt_buffer_puts(array, "}");
}

void jt_array_add_text(struct jt_buffer *array, const char *text)
{
    start_element(array);
    jt_buffer_puts(array, "\"");
    while (*text) {
        if (*text == '"' || *text == '\\')
            jt_buffer_puts(array, "\\");
        size_t length = 1 + strcspn(text + 1, "\"\\");
        jt_buffer_add(array, text, length);
        text += length;
    }
    jt_buffer_puts(array, "\"}");
}

/* Prepares the statement if it is one to keep, and leaves name empty if it is not. With optional filters, one plan
 * for all values can be far worse than planning each time. */
static int prepare(struct jt_db *db, const char *sql, struct jt_params params, struct jt_short_text *name,
                   struct jt_error *err)
{
    enum { PREPARED_MAX = 64 };
    *name = (struct jt_short_text){ "" };
    if (!db->prepares || (params.count > 1 && !strstr(sql, JT_ONE_PLAN)))
        return 0;
    size_t index = 0;
    while (index < db->prepared.count && strcmp(db->prepared.items[index], sql) != 0)
        index++;
    if (index == PREPARED_MAX)
        return 0;
    snprintf(name->text, sizeof name->text, "jt%zu", index);
    if (index < db->prepared.count)
        return 0;
    if (check(db, PQprepare(db->conn, name->text, sql, params.count, NULL), err) < 0)
        return -1;
    jt_strings_push(&db->prepared, jt_strdup(sql));
    return 0;
}

static int send_query(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err)
{
    struct jt_short_text name;
    if (prepare(db, sql, params, &name, err) < 0)
        return -1;
    bool sent = *name.text ? PQsendQueryPrepared(db->conn, name.text, params.count, params.values, NULL, NULL, true)
                           : PQsendQueryParams(db->conn, sql, params.count, NULL, params.values, NULL, NULL, true);
    if (!sent || !PQsetSingleRowMode(db->conn))
        return fail_query(db, NULL, err);
    return 0;
}

struct jt_result *jt_db_query(struct jt_db *db, const char *sql, struct jt_params params)
{
    struct jt_result *result = jt_alloc(1, sizeof *result);
    result->db = db;
    result->failed = send_query(db, sql, params, &result->error) < 0;
    result->streaming = !result->failed;
    return result;
}

/* A cursor's statements are never prepared, since each has another name in it. */
static PGresult *run_once(struct jt_db *db, const char *sql, struct jt_params params)
{
    return PQexecParams(db->conn, sql, params.count, NULL, params.values, NULL, NULL, true);
}

struct jt_result *jt_db_cursor(struct jt_db *db, const char *sql, struct jt_params params)
{
    struct jt_result *result = jt_alloc(1, sizeof *result);
    result->db = db;
    result->cursor = jt_format("rows%u", db->cursors++);
    g_autofree char *declare = jt_format("DECLARE %s NO SCROLL CURSOR FOR\n%s", result->cursor, sql);
    result->failed = check(db, run_once(db, declare, params), &result->error) < 0;
    return result;
}

/* Reads what the server has still to send, so that the connection is free again. It keeps the first failure,
 * since a statement outside a transaction is committed after its rows are sent, and that can fail too. */
static void end_stream(struct jt_result *result)
{
    while (result->streaming) {
        PGresult *rest = PQgetResult(result->db->conn);
        result->streaming = rest != NULL;
        if (rest && succeeded(result->rows)) {
            PQclear(result->rows);
            result->rows = rest;
        } else {
            PQclear(rest);
        }
    }
}

static PGresult *receive_rows(const struct jt_result *result)
{
    if (!result->cursor)
        return PQgetResult(result->db->conn);
    g_autofree char *fetch = jt_format("FETCH 256 FROM %s", result->cursor);
    return run_once(result->db, fetch, JT_NO_PARAMS);
}

static bool next_row(struct jt_result *result)
{
    if (result->ended || result->failed)
        return false;
    result->row++;
    if (result->row < PQntuples(result->rows))
        return true;
    PQclear(result->rows);
    result->rows = receive_rows(result);
    result->row = 0;
    if (succeeded(result->rows) && PQntuples(result->rows) > 0)
        return true;
    result->ended = true;
    end_stream(result); /* only after this does libpq know whether the connection is lost */
    result->failed = !succeeded(result->rows);
    if (result->failed)
        fail_query(result->db, result->rows, &result->error);
    return false;
}

static int bind_columns(struct jt_result *result, const struct jt_piece *pieces)
{
    const PGresult *rows = result->rows;
    result->columns = jt_alloc((size_t)PQnfields(rows), sizeof *result->columns);
    for (int i = 0; i < PQnfields(rows); i++)
        if (jt_binding_find(&result->columns[i], pieces, PQfname(rows, i), PQftype(rows, i), &result->error) < 0)
            return -1;
    return 0;
}

/* If this fails, the statement only runs to its end. */
static void cancel_statement(struct jt_db *db)
{
    char ignored[256];
    PGcancel *cancel = PQgetCancel(db->conn);
    PQcancel(cancel, ignored, sizeof ignored);
    PQfreeCancel(cancel);
}

/* Estimates the memory that the current row will take, of which `growth` is for each of its bytes. */
static bool spend_on_row(struct jt_result *result, size_t growth)
{
    enum { COLUMN_BYTES = 64 };
    if (!result->db->spend)
        return true;
    size_t bytes = 0;
    for (int i = 0; i < PQnfields(result->rows); i++)
        bytes += COLUMN_BYTES + growth * (size_t)PQgetlength(result->rows, result->row, i);
    result->failed = jt_db_spend(result->db, bytes, &result->error) < 0;
    if (result->failed && result->streaming)
        cancel_statement(result->db);
    return !result->failed;
}

bool jt_result_next(struct jt_result *result, const struct jt_piece *pieces, void *object)
{
    if (!next_row(result) || !spend_on_row(result, 1))
        return false;
    result->failed = !result->columns && bind_columns(result, pieces) < 0;
    if (result->failed)
        return false;
    for (const struct jt_piece *piece = pieces; piece->fields; piece++)
        jt_fields_init(piece->fields, (char *)object + piece->offset);
    const PGresult *rows = result->rows;
    int row = result->row;
    for (int i = 0; i < PQnfields(rows); i++)
        if (result->columns[i].type && !PQgetisnull(rows, row, i))
            jt_binding_read(result->columns[i], PQgetvalue(rows, row, i), (size_t)PQgetlength(rows, row, i),
                            object);
    return true;
}

bool jt_result_next_json(struct jt_result *result, json_t **row)
{
    enum { TREE_GROWTH = 8 };
    if (!next_row(result) || !spend_on_row(result, TREE_GROWTH))
        return false;
    const char *value = PQgetvalue(result->rows, result->row, 0);
    size_t size = (size_t)PQgetlength(result->rows, result->row, 0);
    json_decref(result->json);
    result->json = jt_binary_to_json(PQftype(result->rows, 0), value, size, &result->error);
    result->failed = !result->json;
    *row = result->json;
    return !result->failed;
}

int jt_result_end(struct jt_result *result, struct jt_error *err)
{
    while (result->streaming && next_row(result))
        ;
    end_stream(result);
    result->ended = true;
    if (result->failed) {
        *err = result->error;
        return -1;
    }
    if (!result->cursor)
        return 0;
    g_autofree char *close = jt_format("CLOSE %s", result->cursor);
    g_clear_pointer(&result->cursor, free);
    return jt_db_script(result->db, close, err);
}

/* A cursor that is still open ends with its transaction. */
void jt_result_free(struct jt_result *result)
{
    end_stream(result);
    PQclear(result->rows);
    json_decref(result->json);
    free(result->columns);
    free(result->cursor);
    free(result);
}

json_t *jt_db_rows(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err)
{
    g_autoptr(jt_result) result = jt_db_query(db, sql, params);
    json_auto_t *rows = json_array();
    json_t *row;
    while (jt_result_next_json(result, &row))
        json_array_append(rows, row);
    return jt_result_end(result, err) < 0 ? NULL : json_incref(rows);
}

int64_t jt_db_count(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err)
{
    g_autoptr(jt_result) result = jt_db_query(db, sql, params);
    int64_t count = 0;
    while (next_row(result))
        count++;
    return jt_result_end(result, err) < 0 ? -1 : count;
}

json_t *jt_db_row(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err)
{
    json_auto_t *rows = jt_db_rows(db, sql, params, err);
    if (!rows)
        return NULL;
    return json_array_size(rows) ? json_incref(json_array_get(rows, 0)) : json_null();
}

int64_t jt_db_number(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err)
{
    json_auto_t *number = jt_db_row(db, sql, params, err);
    return number ? json_integer_value(number) : -1;
}

int jt_db_do(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err)
{
    return jt_db_count(db, sql, params, err) < 0 ? -1 : 0;
}

json_t *jt_db_rows_for(struct jt_db *db, const char *sql, const json_t *param, struct jt_error *err)
{
    g_autofree char *text = json_dumps(param, JSON_COMPACT);
    if (text)
        return jt_db_rows(db, sql, JT_PARAMS(text), err);
    jt_fail(err, EINVAL, "a value is not UTF-8 text");
    return NULL;
}

int jt_db_do_for(struct jt_db *db, const char *sql, const json_t *param, struct jt_error *err)
{
    json_auto_t *rows = jt_db_rows_for(db, sql, param, err);
    return rows ? 0 : -1;
}

int jt_db_copy(struct jt_db *db, const char *sql, const char *bytes, size_t size, struct jt_error *err)
{
    enum { MESSAGE_MAX = 64 << 10 }; /* the server starts on a message only when it has all of it */
    PGresult *result = PQexec(db->conn, sql);
    if (PQresultStatus(result) != PGRES_COPY_IN)
        return check(db, result, err);
    PQclear(result);
    bool sent = true;
    for (size_t at = 0; sent && at < size; at += MESSAGE_MAX)
        sent = PQputCopyData(db->conn, bytes + at, (int)MIN(size - at, MESSAGE_MAX)) == 1;
    PQputCopyEnd(db->conn, sent ? NULL : "the rows could not be sent");
    int status = check(db, PQgetResult(db->conn), err);
    PQclear(PQgetResult(db->conn)); /* this is NULL, and ends the statement */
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

void jt_db_rollback(struct jt_db *db)
{
    PQclear(PQexec(db->conn, "ROLLBACK"));
}

int jt_db_end(struct jt_db *db, int result, struct jt_error *err)
{
    if (result >= 0)
        return jt_db_script(db, "COMMIT", err) < 0 ? -1 : result;
    jt_db_rollback(db);
    return result;
}

int jt_db_lock(struct jt_db *db, enum jt_lock lock, bool wait, struct jt_error *err)
{
    const char *sql = wait ? "SELECT 1 FROM pg_advisory_xact_lock(" JT_LOCK_SPACE ", $1)"
                           : "SELECT 1 WHERE pg_try_advisory_xact_lock(" JT_LOCK_SPACE ", $1)";
    return (int)jt_db_count(db, sql, JT_PARAMS(JT_NUMBER_PARAM(lock)), err);
}
