#include "reports/server/call.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/json_writer.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"
#include "lib/http/reply_file.h"
#include "reports/questions/table.h"
#include "reports/server/service.h"

/* An answer's size is the memory that its rows are estimated to take. */
#define QUICK_SIZE_MAX (JT_MIB / 4)
#define ORDINARY_SIZE_MAX (8 * JT_MIB)
#define MEMORY_MAX (200 * JT_MIB)
#define MEMORY_CHECK_STEP (4 * JT_MIB)
#define REPLY_FILES_MAX (2 * JT_GIB)
#define TURN_WAIT JT_MINUTE
#define LONG_TURN_US (20 * G_TIME_SPAN_MILLISECOND)
#define LONG_TURN_WAIT (5 * JT_SECOND)
enum { LOW_PRIORITY = 10 /* as for nice(1) */ };

bool jt_call_prefers(const struct jt_call *call, const char *preference)
{
    const char *header = jt_http_header(call->request, "Prefer");
    return header && strstr(header, preference);
}

struct jt_db *jt_call_db(struct jt_call *call, struct jt_error *err)
{
    if (!call->db)
        call->db = jt_db_pool_take(call->service->pool, err);
    if (!call->db && err->errnum != EBUSY)
        err->errnum = ECONNREFUSED; /* or a missing database would pass for a missing job */
    return call->db;
}

void jt_call_release_db(void *context)
{
    struct jt_call *call = context;
    struct jt_db *db = g_steal_pointer(&call->db);
    if (!db)
        return;
    jt_db_set_budget(db, NULL, NULL);
    if (call->is_long) {
        jt_call_pause_long(call);
        g_clear_pointer(&db, jt_db_close); /* it has another time limit */
    }
    jt_db_pool_give(call->service->pool, db);
}

/* Linux keeps a priority for each thread, and would not raise it again. So the connection and its thread end after
 * this reply. */
static void lower_priority(struct jt_call *call)
{
    if (call->is_background)
        return;
    call->is_background = true;
    G_GNUC_UNUSED int priority = nice(LOW_PRIORITY);
}

void jt_call_pause_long(void *context)
{
    struct jt_call *call = context;
    jt_turn_end(call->service->queue, &call->turn);
    call->works_until = 0;
}

/* A turn cannot end within a statement. So that one slow statement cannot stop the other tasks, a task that has
 * waited in vain works for as long without a place. */
static int take_long_turn(void *context, size_t bytes, struct jt_error *err)
{
    (void)bytes, (void)err;
    struct jt_call *call = context;
    if (g_get_monotonic_time() < call->works_until)
        return 0;
    jt_call_pause_long(call);
    bool has_place = jt_turn_take(call->service->queue, &call->turn, JT_LOAD_LONG, LONG_TURN_WAIT);
    int64_t length = has_place ? LONG_TURN_US : LONG_TURN_WAIT * G_TIME_SPAN_MILLISECOND;
    call->works_until = g_get_monotonic_time() + length;
    return 0;
}

struct jt_db *jt_call_begin_long(struct jt_call *call, struct jt_error *err)
{
    if (!call->is_long &&
        jt_caller_begin_long(call->service->rate_limit, call->caller, call->turn.is_admin, err) < 0)
        return NULL;
    call->is_long = true;
    lower_priority(call);
    int64_t limit = call->settings->number[JT_SET_QUERY_TIMEOUT] * JT_LONG_TASK_FACTOR;
    if (!jt_call_db(call, err) || jt_db_limit_time(call->db, limit, err) < 0)
        return NULL;
    jt_db_set_budget(call->db, take_long_turn, call);
    return call->db;
}

json_t *jt_call_ask(struct jt_call *call, const json_t *parameters, struct jt_error *err)
{
    const struct jt_question *question = call->route->question;
    struct jt_db *db = question->is_long ? jt_call_begin_long(call, err) : jt_call_db(call, err);
    struct jt_query query = { db, call->settings, call->viewer, parameters,
                              jt_lazy_for(call->format, &call->lazy) };
    return db ? jt_ask(question, query, err) : NULL;
}

/* Moves a large body into a file. */
static int spill(struct jt_call *call, bool last, struct jt_error *err)
{
    if (!call->reply->file && call->reply->body.size < JT_JSON_PIECE)
        return 0;
    if (jt_reply_files_size() > REPLY_FILES_MAX && !call->turn.is_admin)
        return jt_fail(err, EBUSY, "unsent replies take more than %s", jt_format_size(REPLY_FILES_MAX).text);
    return jt_http_reply_spill(call->request, call->reply, last, err);
}

static int spill_piece(void *call, struct jt_buffer *body, struct jt_error *err)
{
    (void)body;
    return spill(call, false, err);
}

int jt_call_send_json(struct jt_call *call, const json_t *document, struct jt_error *err)
{
    if (!document)
        return -1;
    jt_http_send(call->reply, 200, jt_format_info(JT_AS_JSON)->media_type, "");
    bool is_exact = jt_call_prefers(call, JT_ALL_DIGITS);
    struct jt_json_output output = { &call->reply->body, &call->lazy, is_exact, spill_piece, call };
    return jt_json_write(document, output, err);
}

int jt_call_send_answer(struct jt_call *call, const json_t *document, struct jt_error *err)
{
    if (!document || call->format == JT_AS_JSON)
        return jt_call_send_json(call, document, err);
    jt_http_send(call->reply, 200, jt_format_info(call->format)->media_type, "");
    if (call->format == JT_AS_HTML)
        jt_http_set(call->reply, "Content-Security-Policy",
                    "default-src 'none'; style-src 'unsafe-inline'; img-src data:");
    struct jt_answer answer = { call->route->question, document, jt_samples_stored(call->db), &call->lazy };
    return jt_answer_write(&answer, call->format, &call->reply->body, err);
}

/* What one run of a handler has read. */
struct budget {
    struct jt_call *call;
    int64_t size, checked_size;
    int64_t resident_before; /* the process's memory when the answer became large */
    bool is_stopped;         /* it needs a place that is not free */
};

static enum jt_load load_of(int64_t size)
{
    if (size > ORDINARY_SIZE_MAX)
        return JT_LOAD_HEAVY;
    return size > QUICK_SIZE_MAX ? JT_LOAD_ORDINARY : JT_LOAD_QUICK;
}

static int64_t resident_bytes(void)
{
    char status[4096] = "";
    jt_file_peek(AT_FDCWD, "/proc/self/status", status, sizeof status);
    const char *line = strstr(status, "RssAnon:");
    return line ? 1024 * strtoll(line + strlen("RssAnon:"), NULL, 10) : 0;
}

/* The estimate alone would refuse a question that adds its rows up, and the process's memory alone would blame one
 * answer for another's. So both must be too high. */
static int check_memory(struct budget *budget, struct jt_error *err)
{
    if (budget->size < budget->checked_size + MEMORY_CHECK_STEP)
        return 0;
    int64_t resident = resident_bytes();
    if (!budget->checked_size)
        budget->resident_before = resident;
    if (budget->size > MEMORY_MAX / 2 && resident - budget->resident_before > MEMORY_MAX) {
        jt_fail(err, EINVAL, "the answer needs more than the server's limit of %s of memory",
                jt_format_size(MEMORY_MAX).text);
        return jt_hint(err, "Ask for less, such as a shorter period, fewer groups or one task. Or use an export.");
    }
    budget->checked_size = budget->size;
    return 0;
}

/* It does not wait for a larger place, since that would hold a connection and a snapshot meanwhile. */
static int spend(void *context, size_t bytes, struct jt_error *err)
{
    struct budget *budget = context;
    struct jt_call *call = budget->call;
    budget->size += (int64_t)bytes;
    enum jt_load load = load_of(budget->size);
    if (budget->is_stopped || !jt_turn_take(call->service->queue, &call->turn, load, 0)) {
        budget->is_stopped = true;
        return jt_fail(err, ERESTART, "the answer must wait for its turn");
    }
    if (load < JT_LOAD_HEAVY)
        return 0;
    lower_priority(call);
    return check_memory(budget, err);
}

static int wait_for_turn(struct jt_call *call, enum jt_load load, struct jt_error *err)
{
    if (jt_turn_take(call->service->queue, &call->turn, load, 0))
        return 0;
    jt_call_release_db(call);
    if (jt_turn_take(call->service->queue, &call->turn, load, TURN_WAIT))
        return 0;
    return jt_fail(err, EBUSY, "a question got no turn within %s", jt_format_duration(TURN_WAIT).text);
}

static int run_handler(struct jt_call *call, struct jt_error *err)
{
    if (call->route->handle(call, err) < 0)
        return -1;
    return spill(call, true, err);
}

static int run_in_turn(struct budget *budget, enum jt_load load, struct jt_error *err)
{
    struct jt_call *call = budget->call;
    if (wait_for_turn(call, load, err) < 0 || !jt_call_db(call, err))
        return -1;
    jt_db_set_budget(call->db, spend, budget);
    int result = run_handler(call, err);
    jt_db_set_budget(call->db, NULL, NULL);
    jt_lazy_lists_free(&call->lazy);
    return result;
}

static unsigned hash_of_request(const struct jt_call *call)
{
    unsigned hash = g_str_hash(call->turn.caller) ^ g_str_hash(call->route->path);
    const char *name;
    json_t *value;
    json_object_foreach (call->parameters, name, value)
        hash = 31 * hash + g_str_hash(json_string_value(value));
    return hash | 1; /* zero is an empty slot */
}

/* Requests that proved large are remembered, so that one which is repeated does not begin in vain each time. */
static int answer_question(struct jt_call *call, struct jt_error *err)
{
    unsigned hash = hash_of_request(call);
    atomic_uint *remembered = &call->service->large_requests[hash % JT_LARGE_REQUESTS];
    bool is_quick = call->route->question->is_quick && call->format == JT_AS_JSON;
    enum jt_load load = is_quick ? JT_LOAD_QUICK : JT_LOAD_ORDINARY;
    if (*remembered == hash)
        load = JT_LOAD_HEAVY;
    struct budget budget = { call };
    int result = run_in_turn(&budget, load, err);
    while (budget.is_stopped) {
        jt_http_reply_free(call->reply);
        load = load_of(budget.size);
        if (load == JT_LOAD_HEAVY)
            *remembered = hash;
        budget = (struct budget){ call };
        result = run_in_turn(&budget, load, err);
    }
    if (load_of(budget.size) == JT_LOAD_HEAVY) {
        *remembered = hash;
        malloc_trim(0);
    } else if (result == 0 && *remembered == hash) {
        *remembered = 0;
    }
    jt_turn_end(call->service->queue, &call->turn);
    return result;
}

int jt_call_handle(struct jt_call *call, struct jt_error *err)
{
    const struct jt_question *question = call->route->question;
    return question && !question->is_long ? answer_question(call, err) : run_handler(call, err);
}
