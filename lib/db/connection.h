/* connection.h: one connection to PostgreSQL, for one thread at a time. Values travel only as parameters. */
#pragma once

#include <jansson.h>
#include <libpq-fe.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/base/error.h"

struct jt_db;

/* uri is a libpq URI or connection string; label names it in messages, or is NULL. Takes over keep_fd, which
 * may be -1. NULL on failure, with errnum ECONNREFUSED if trying again could help. */
struct jt_db *jt_db_connect(const char *uri, const char *label, int keep_fd, struct jt_error *err);
int jt_db_check_uri(const char *uri, struct jt_error *err); /* the text alone */
void jt_db_close(struct jt_db *db);                         /* accepts NULL; rolls back what is open */
const char *jt_db_label(const struct jt_db *db);            /* never holds a password */
bool jt_db_is_usable(struct jt_db *db);                     /* idle, and not known to be lost */

/* From now on, statements are prepared and kept if they have at most one parameter, or say JT_ONE_PLAN. */
void jt_db_keep_plans(struct jt_db *db);
#define JT_ONE_PLAN "-- One plan fits all values."
int jt_db_limit_time(struct jt_db *db, int64_t ms, struct jt_error *err); /* for each statement */

struct jt_params {
    const char *const *values; /* NULL is SQL's NULL */
    int count;
};
#define JT_PARAMS(...) \
    ((struct jt_params){ (const char *const[]){ __VA_ARGS__ }, \
                         sizeof((const char *const[]){ __VA_ARGS__ }) / sizeof(char *) })
#define JT_NO_PARAMS ((struct jt_params){ NULL, 0 })

/* On failure errnum is ECONNREFUSED (lost), EACCES (no right), EEXIST (duplicate), ENOENT (no such table),
 * EAGAIN (deadlock), ERANGE (a value does not fit), ETIMEDOUT (cancelled) or EIO. */
int jt_db_script(struct jt_db *db, const char *statements, struct jt_error *err);
int jt_db_do(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err);
/* For a query of one JSON column: an array of the rows, or NULL. */
json_t *jt_db_rows(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err);
/* The same with one JSON parameter, which is borrowed. */
json_t *jt_db_rows_for(struct jt_db *db, const char *sql, const json_t *param, struct jt_error *err);
int jt_db_do_for(struct jt_db *db, const char *sql, const json_t *param, struct jt_error *err);
/* The result in binary form, for the caller to PQclear; or NULL. */
PGresult *jt_db_binary(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err);
/* The same for a query that only reads, after some SET LOCAL that lasts just for it. If it fails, a transaction
 * that it is in can go on. */
PGresult *jt_db_binary_after(struct jt_db *db, const char *settings, const char *sql, struct jt_params params,
                             struct jt_error *err);
/* The result a row at a time, while the server works on the next. *row starts as NULL; after the last, 0 is
 * returned. The connection takes nothing else until the stream is ended, which it must be after a failure too. */
int jt_db_stream(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err);
int jt_db_next_row(struct jt_db *db, PGresult **row, struct jt_error *err);
void jt_db_end_stream(struct jt_db *db, PGresult *row);

/* Runs a COPY ... FROM STDIN with these bytes. */
int jt_db_copy(struct jt_db *db, const char *sql, const char *bytes, size_t size, struct jt_error *err);

int jt_db_begin(struct jt_db *db, struct jt_error *err);
int jt_db_begin_reading(struct jt_db *db, struct jt_error *err); /* of one snapshot */
bool jt_db_in_transaction(const struct jt_db *db);
/* Commits if result is not negative, and otherwise rolls back. Returns result, or -1 if the commit fails. */
int jt_db_end(struct jt_db *db, int result, struct jt_error *err);
