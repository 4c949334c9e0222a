/* A libFuzzer target that looks for spool files which cost too much. Its input is a recipe: each step adds many
 * valid records, or damage, to one job's file. The file is stored and derived as ingest would, without a database.
 * The target fails if that takes more memory than limits.h estimates, or time out of proportion to the job's size.
 */
#include <errno.h>
#include <inttypes.h>
#include <sanitizer/allocator_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "ingest/store/batch.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"
#include "model/findings/settings.h"
#include "model/run/days.h"
#include "model/run/derive.h"
#include "model/run/run_row.h"
#include "model/segment/sample_cache.h"
#include "record/metrics.h"
#include "record/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Small files keep the search quick. A cost that is out of proportion shows at this size too. */
enum { FILE_MAX = 1 << 20, VALUES_MAX = 2 << 20, STEP_BYTES = 16, CHUNK_CELLS_MAX = 32768 };

/* One step of the recipe. Counts are written as logarithms, so that large ones are as likely as small ones. */
struct step {
    uint8_t kind, repeats, moves, host, token, start, spacing, samples, columns, metric, device, pattern, flags;
    uint8_t names, name_length, spare;
};
_Static_assert(sizeof(struct step) == STEP_BYTES, "every byte of the input has a meaning");
enum kind { CHUNKS, EVENTS, FALSE_HEADS, DAMAGED_CHUNKS, KINDS };
enum { NEXT_HOST = 1, NEXT_TOKEN = 2, NEXT_TIME = 4, NEXT_DEVICES = 8, BACKWARDS = 16, NEXT_MOMENT = 32 };
enum { JOINS = 1, ENDED = 2, SAME_NAMES = 4, NEXT_METRICS = 8, SAME_COLUMN = 16, APU = 32, RANKS = 64 };

struct file {
    struct jt_buffer bytes;
    int64_t values;
};

/* From 1 to about 2^bits. */
static int64_t count_of(uint8_t byte, int bits)
{
    return (INT64_C(4) + (byte & 3)) * (INT64_C(1) << (byte >> 2) % (bits + 1)) / 4;
}

static void put_values(struct jt_buffer *body, const struct step *step, int64_t samples, int64_t serial)
{
    enum { CONSTANT, RISING, SAWTOOTH, NOISE, PATTERNS };
    int pattern = step->pattern % PATTERNS;
    jt_put_fixed(body, pattern != CONSTANT, 1);
    if (pattern != CONSTANT)
        jt_put_varint(body, 1);
    jt_put_varint(body, (uint64_t)(serial * samples + (step->pattern & 4 ? 1 << 30 : 0)));
    for (int64_t i = 1; i < samples && pattern != CONSTANT; i++) {
        int64_t change = 1;
        if (pattern == SAWTOOTH)
            change = i % 2 ? 9 : -9;
        if (pattern == NOISE)
            change = (i * i + serial) * 2654435761 % 1000003;
        jt_put_varint(body, jt_zigzag((uint64_t)change));
    }
}

static void add_chunk(struct file *file, const struct step *step, const struct jt_subject *subject, int64_t at,
                      int64_t serial)
{
    int64_t samples = count_of(step->samples, 14);
    int64_t columns = jt_min(count_of(step->columns, 11), CHUNK_CELLS_MAX / samples);
    jt_auto(jt_buffer) body = { 0 };
    jt_put_varint(&body, (uint64_t)samples);
    for (int64_t i = 1; i < samples; i++)
        jt_put_varint(&body, i == 1 ? jt_zigzag((uint64_t)count_of(step->spacing, 28)) : 0);
    for (int64_t c = 0; c < columns; c++) {
        int64_t place = step->flags & SAME_COLUMN ? 0 : c;
        int64_t metric = step->metric + (step->flags & NEXT_METRICS ? place : 0);
        int64_t device = step->flags & NEXT_METRICS ? place / JT_METRIC_END : place;
        device += step->device / 4 + (step->moves & NEXT_DEVICES ? serial * columns : 0);
        jt_put_varint(&body, (uint64_t)(metric % JT_METRIC_END));
        jt_put_varint(&body, (uint16_t)device);
        put_values(&body, step, samples, serial);
    }
    jt_record_write(&file->bytes, JT_RECORD_CHUNK, subject, at, &body);
    file->values += samples * columns;
}

static char *list_of_names(const struct step *step, int64_t serial)
{
    struct jt_buffer list = { 0 };
    for (int64_t i = 0; i < count_of(step->names, 12) && list.size < 100000; i++)
        jt_buffer_printf(&list, "%s%0*" PRId64, i ? "," : "", (int)count_of(step->name_length, 12),
                         step->flags & SAME_NAMES ? 0 : serial * 8192 + i);
    return jt_buffer_take(&list);
}

static void add_event(struct file *file, const struct step *step, const struct jt_subject *subject, int64_t at,
                      int64_t serial)
{
    struct jt_event event;
    jt_fields_init(jt_event_fields, &event);
    char **texts[] = { &event.steps, &event.programs, &event.gpu_addresses, &event.name, &event.gpu_type };
    for (size_t i = 0; i < JT_COUNT(texts); i++)
        if (step->pattern >> i & 1)
            *texts[i] = list_of_names(step, serial);
    jt_auto(jt_buffer) cpuset = { 0 };
    for (int64_t i = 0; i < count_of(step->columns, 12); i++)
        jt_buffer_puts(&cpuset, i ? ",1-8190" : "0");
    event.cpuset = jt_buffer_take(&cpuset);
    event.cpus = event.cores = event.node_cpus = count_of(step->samples, 12);
    event.gpus = step->device / 4;
    event.joins = step->flags & JOINS;
    event.ended = step->flags & ENDED;
    event.gpu_shares_memory = step->flags & APU;
    event.rank = step->flags & RANKS ? serial : JT_UNKNOWN;
    event.exit_code = event.ended ? 0 : JT_UNKNOWN;
    jt_event_write(&file->bytes, subject, at, &event);
    jt_fields_free(jt_event_fields, &event);
}

static void add_step(struct file *file, const struct step *step)
{
    int64_t repeats = count_of(step->repeats, 15);
    int64_t length = count_of(step->samples, 14) * count_of(step->spacing, 28);
    for (int64_t i = 0; i < repeats && file->bytes.size < FILE_MAX && file->values < VALUES_MAX; i++) {
        int64_t serial = step->moves & BACKWARDS ? repeats - 1 - i : i;
        struct jt_subject subject = { .self = true, .token = step->token % 4 };
        g_autofree char *host = jt_format("n%" PRId64, step->host % 4 + (step->moves & NEXT_HOST ? serial : 0));
        jt_subject_set(&subject, JT_LOCAL_CLUSTER, "1", host);
        subject.token += step->moves & NEXT_TOKEN ? (uint64_t)serial : 0;
        int64_t at = 20000 * JT_DAY + count_of(step->start, 38) + (step->moves & NEXT_MOMENT ? serial : 0);
        at += step->moves & NEXT_TIME ? serial * length : 0;
        if (step->kind % KINDS == EVENTS) {
            add_event(file, step, &subject, at, serial);
        } else if (step->kind % KINDS == FALSE_HEADS) {
            jt_buffer_puts(&file->bytes, "\xf7JTR\x01");
            jt_put_fixed(&file->bytes, (uint64_t)count_of(step->samples, 18), 4);
        } else {
            add_chunk(file, step, &subject, at, serial);
        }
        if (step->kind % KINDS == DAMAGED_CHUNKS && i % 2)
            file->bytes.data[file->bytes.size - 1] ^= 1;
    }
}

/* Measuring. */

static int64_t heap_bytes, heap_peak;

static void note_malloc(const volatile void *block, size_t size)
{
    (void)block;
    heap_bytes += (int64_t)size;
    heap_peak = jt_max(heap_peak, heap_bytes);
}

static void note_free(const volatile void *block)
{
    heap_bytes -= (int64_t)__sanitizer_get_allocated_size(block);
}

static int64_t cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Returns the time at which measuring starts. */
static int64_t start_measuring(void)
{
    heap_bytes = heap_peak = 0;
    return cpu_ns();
}

/* libFuzzer keeps an input that sets a new one of these, and so works its way towards the allowances. */
enum cost { STORING_TIME, STORING_MEMORY, DERIVING_TIME, DERIVING_MEMORY, COSTS };
enum { LEVELS = 16 };
static uint8_t levels_reached[COSTS][LEVELS] __attribute__((section("__libfuzzer_extra_counters"), used));

static void check_cost(enum cost cost, int64_t spent, int64_t allowed)
{
    static const char *const names[COSTS] = { "ns storing", "bytes storing", "ns deriving", "bytes deriving" };
    if (spent < allowed) {
        levels_reached[cost][spent * LEVELS / allowed] = 1;
        return;
    }
    printf("%" PRId64 " %s, where %" PRId64 " are allowed\n", spent, names[cost], allowed);
    fflush(stdout);
    abort();
}

/* The allowances of time are about twenty times what the usual build needs, since this one is instrumented. */
#define TIME_AT_LEAST (200 * JT_MILLION)

static void store(const struct jt_buffer *file)
{
    const struct jt_channel from = { .place = "input", .owner = "alice" };
    int64_t began = start_measuring();
    for (size_t at = 0; at < file->size;) {
        jt_auto(jt_batch) batch = { 0 };
        at += jt_batch_add_slice(&batch, file->data + at, MIN(file->size - at, JT_SLICE_INPUT), &from);
    }
    check_cost(STORING_TIME, cpu_ns() - began, TIME_AT_LEAST + (int64_t)file->size * 2000);
    check_cost(STORING_MEMORY, heap_peak, 16 * JT_MIB);
}

struct feeding {
    const struct jt_buffer *file;
    struct jt_job_size most; /* a job that is set aside was larger before */
};

static int feed(void *context, struct jt_sample_cache *cache, struct jt_observations *list, struct jt_error *err)
{
    struct feeding *feeding = context;
    int result = jt_sample_cache_add(cache, list, feeding->file->data, feeding->file->size, err);
    if (jt_sample_cache_wants(cache) == JT_WANTS_ALL)
        feeding->most = *jt_sample_cache_size(cache);
    else
        feeding->most.held_bytes = jt_max(feeding->most.held_bytes, jt_sample_cache_size(cache)->held_bytes);
    return result < 0 && err->errnum == E2BIG ? -1 : 0;
}

static void add_day(void *rows, const struct jt_run_day *day)
{
    jt_buffer_add(rows, day, sizeof *day);
}

/* Ingest holds a job's rows until it has made all of them. */
static void make_rows(const struct jt_runs *runs)
{
    g_autoptr(GTimeZone) zone = g_time_zone_new_utc();
    jt_auto(jt_buffer) rows = { 0 };
    for (size_t i = 0; i < runs->count; i++) {
        struct jt_run_row row;
        jt_run_row_make(&row, &runs->items[i]);
        const char *texts[] = { row.findings, row.detail, row.by_node, row.run.record.name };
        for (size_t t = 0; t < JT_COUNT(texts); t++)
            jt_buffer_puts(&rows, texts[t] ? texts[t] : "");
        jt_run_row_free(&row);
        jt_run_visit_days(&runs->items[i], zone, add_day, &rows);
    }
}

static void derive(const struct jt_buffer *file)
{
    jt_auto(jt_rate_book) rates = { 0 };
    struct jt_policy policy;
    jt_rate_book_init(&rates);
    jt_policy_init(&policy, &rates, 0, &(struct jt_strings){ 0 });
    int64_t began = start_measuring();
    g_autoptr(jt_sample_cache) cache = jt_sample_cache_new();
    jt_auto(jt_observations) observations = { 0 };
    jt_auto(jt_runs) runs = { 0 };
    struct feeding feeding = { file };
    struct jt_error err;
    if (jt_sample_cache_fill(cache, &observations, feed, &feeding, &err) < 0)
        abort();
    jt_derive_runs(&runs, &(struct jt_sched_records){ 0 }, &observations, "alice", &policy);
    make_rows(&runs);
    if (jt_sample_cache_check(cache, &err) < 0 || (observations.set_aside && !runs.count))
        abort();
    /* Besides the estimate, there are the chunks that wait to be packed and the columns that stay decoded. */
    int64_t memory = jt_job_memory(&feeding.most);
    int64_t buffers = JT_MIB + jt_min(feeding.most.values * 48, 24 * JT_MIB);
    check_cost(DERIVING_MEMORY, heap_peak, memory + buffers);
    int64_t time = TIME_AT_LEAST + memory * 200 + feeding.most.values * 400 + (int64_t)file->size * 2000;
    check_cost(DERIVING_TIME, cpu_ns() - began, time);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool hooked;
    if (!hooked)
        hooked = __sanitizer_install_malloc_and_free_hooks(note_malloc, note_free);
    struct file file = { 0 };
    for (size_t at = 0; at + STEP_BYTES <= size; at += STEP_BYTES)
        add_step(&file, (const struct step *)(data + at));
    if (file.bytes.size) {
        store(&file.bytes);
        derive(&file.bytes);
    }
    jt_buffer_free(&file.bytes);
    return 0;
}
