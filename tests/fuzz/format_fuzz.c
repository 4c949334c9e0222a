/* libFuzzer targets for jobtally's own formats; FUZZ_READER names one. FUZZ_FOLDER is a directory to write in. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "collector/ship/thin.h"
#include "ingest/store/batch.h"
#include "lib/base/file.h"
#include "lib/base/ini_file.h"
#include "lib/base/memory.h"
#include "lib/program/settings.h"
#include "model/export/dump.h"
#include "model/findings/settings.h"
#include "model/run/derive.h"
#include "model/segment/sample_cache.h"
#include "model/segment/segment.h"
#include "record/chunk.h"
#include "record/spool.h"
#include "record/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

/* A fuzzer would hardly ever hit a checksum, so every envelope that fits gets the right one. */
static struct jt_buffer with_checksums(const uint8_t *data, size_t size)
{
    enum { HEAD = 9, CHECKSUM = 4 };
    struct jt_buffer bytes = { 0 };
    jt_buffer_add(&bytes, data, size);
    for (size_t at = 0; at + HEAD + CHECKSUM <= size; at++) {
        unsigned char *head = (unsigned char *)bytes.data + at;
        size_t length = HEAD + jt_get_fixed(&(struct jt_wire){ head + HEAD - 4, head + HEAD }, 4);
        if (memcmp(head, "\xf7JTR", 4) != 0 || length + CHECKSUM > size - at)
            continue;
        uLong sum = crc32(0, head, (uInt)length);
        for (size_t i = 0; i < CHECKSUM; i++)
            head[length + i] = (unsigned char)(sum >> (8 * i));
        at += length + CHECKSUM - 1;
    }
    return bytes;
}

static void check_json_form(const struct jt_record *record)
{
    struct jt_buffer again = { 0 };
    struct jt_error err;
    json_t *json = jt_record_to_json(record);
    REQUIRE(jt_record_from_json(json, &again, &err) == 0);
    REQUIRE(again.size == record->size && memcmp(again.data, record->bytes, again.size) == 0);
    json_decref(json);
    jt_buffer_free(&again);
}

static void derive(struct jt_sched_records *records, struct jt_observations *observations, const char *owner,
                   const struct jt_rate_book *rates)
{
    struct jt_runs runs = { 0 };
    jt_derive_runs(&runs, records, observations, owner, &(struct jt_policy){ .rates = rates });
    jt_runs_free(&runs);
    jt_observations_free(observations);
    jt_sched_records_free(records);
}

/* Every byte belongs to a record or to damage. A good record survives its JSON form, and becomes a run. */
static void fuzz_record(const uint8_t *data, size_t size)
{
    struct jt_buffer bytes = with_checksums(data, size);
    struct jt_observations observations = { 0 };
    struct jt_rate_book rates;
    struct jt_record record;
    struct jt_error err;
    for (size_t at = 0; at < size; at += record.size) {
        bool good = jt_record_read(bytes.data + at, size - at, &record, &err) == 0;
        REQUIRE(record.size > 0 && record.size <= size - at);
        if (good && jt_observations_add_all(&observations, record.bytes, record.size, &err) == 0)
            check_json_form(&record);
    }
    jt_rate_book_init(&rates);
    derive(&(struct jt_sched_records){ 0 }, &observations, size % 2 ? "" : "alice", &rates);
    jt_rate_book_free(&rates);
    jt_buffer_free(&bytes);
}

static void check_written_again(const struct jt_record *record, const struct jt_series *series, bool uncompressed)
{
    struct jt_buffer bytes = { 0 };
    struct jt_series again = { 0 };
    struct jt_record piece;
    struct jt_error err;
    jt_segment_write(&bytes, &record->subject, series, (struct jt_segment_options){ .uncompressed = uncompressed });
    for (size_t at = 0; at < bytes.size; at += piece.size)
        REQUIRE(jt_record_read(bytes.data + at, bytes.size - at, &piece, &err) == 0 &&
                jt_segment_read(&piece, &again, &err) == 0);
    REQUIRE(again.count == series->count);
    for (size_t c = 0; c < again.count; c++)
        REQUIRE(again.columns[c].count == series->columns[c].count &&
                memcmp(again.columns[c].points, series->columns[c].points,
                       again.columns[c].count * sizeof(struct jt_point)) == 0);
    jt_series_free(&again);
    jt_buffer_free(&bytes);
}

/* The input is a segment's body. One that is accepted survives being written again, and is worked into a run. One
 * that is not may still be in the database, where it is read column by column. */
static void fuzz_segment(const uint8_t *data, size_t size)
{
    struct jt_subject subject = { 0 };
    struct jt_buffer bytes = { 0 };
    struct jt_series series = { 0 };
    struct jt_observations observations = { 0 };
    struct jt_sample_cache *cache = jt_sample_cache_new();
    struct jt_rate_book rates;
    struct jt_record record;
    struct jt_error err;
    jt_subject_set(&subject, "lab", "1", "n1");
    jt_record_write(&bytes, JT_RECORD_SEGMENT, &subject, JT_DAY, &(struct jt_buffer){ (char *)data, size });
    REQUIRE(jt_record_read(bytes.data, bytes.size, &record, &err) == 0);
    bool good = jt_segment_read(&record, &series, &err) == 0;
    if (good)
        check_written_again(&record, &series, size % 2);
    check_json_form(&record);
    if (jt_sample_cache_add(cache, &observations, bytes.data, bytes.size, &err) < 0) {
        REQUIRE(!good);
        jt_observations_free(&observations);
    }
    jt_rate_book_init(&rates);
    derive(&(struct jt_sched_records){ 0 }, &observations, "", &rates);
    REQUIRE(jt_sample_cache_check(cache, &err) == 0 || !good);
    jt_rate_book_free(&rates);
    jt_sample_cache_free(cache);
    jt_series_free(&series);
    jt_buffer_free(&bytes);
}

/* Returns its path. */
static char *write_file(const char *name, const void *data, size_t size)
{
    char *path = jt_format("%s/%s", getenv("FUZZ_FOLDER"), name);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    REQUIRE(fd >= 0 && jt_file_write_fd(fd, data, size) == 0 && ftruncate(fd, (off_t)size) == 0);
    jt_close(fd);
    return path;
}

/* As ingest takes a file, and as a collector thins one. */
static void fuzz_spool(const uint8_t *data, size_t size)
{
    struct jt_buffer bytes = with_checksums(data, size), records = { 0 }, thinned = { 0 };
    struct jt_strings names = { 0 };
    struct jt_batch batch = { 0 };
    struct jt_error err;
    uid_t owner;
    if (size % 4 == 0) /* with the checksums as they are */
        memcpy(bytes.data, data, size);
    free(write_file("input" JT_SPOOL_SUFFIX, bytes.data, size));
    int dir = jt_dir_open(AT_FDCWD, getenv("FUZZ_FOLDER"));
    REQUIRE(jt_spool_list(dir, &names, &err) == 0 && names.count == 1);
    REQUIRE(jt_spool_read(dir, names.items[0], &records, &owner, &err) == 0 && records.size == size);
    jt_batch_add_records(&batch, records.data, size, &(struct jt_channel){ "input", "alice", size % 3 });
    jt_thin_records(&records, &thinned);
    jt_close(dir);
    jt_batch_free(&batch);
    jt_strings_free(&names);
    jt_buffer_free(&thinned);
    jt_buffer_free(&records);
    jt_buffer_free(&bytes);
}

static void fuzz_settings(const uint8_t *data, size_t size)
{
    struct jt_settings settings = { 0 };
    struct jt_error err;
    char *path = write_file("settings", data, size);
    jt_settings_check_findings_with(jt_finding_check_setting);
    REQUIRE(jt_settings_load(&settings, NULL, path, &err) == 0 || strstr(err.text, path));
    jt_settings_free(&settings);
    free(path);
}

/* Rates that are accepted must be able to charge a run. */
static void fuzz_rates(const uint8_t *data, size_t size)
{
    static const struct jt_sched_record run = {
        .cluster = "lab",
        .raw_id = "1",
        .job_id = "1",
        .source = "sacct",
        .partition = "apu",
        .state = "node_fail",
        .gpu_types = "mi300a",
        .constraints = "a&b",
        .hosts = "apu[001-002],n1",
    };
    struct jt_rate_book rates;
    struct jt_error err;
    char *path = write_file("rates", data, size), *text = jt_ini_load(path, NULL, &err);
    jt_rate_book_init(&rates);
    if (text && jt_rate_book_add(&rates, 1, 0, path, text, &err) == 0) {
        struct jt_sched_records records = { 0 };
        struct jt_sched_record *record = jt_sched_records_push(&records);
        record->elapsed_ms = record->ended_at = JT_DAY;
        record->cpus = 96, record->gpus = 4, record->nodes = 3, record->memory_bytes = 1L << 40;
        jt_fields_fill(jt_sched_record_fields, record, &run);
        derive(&records, &(struct jt_observations){ 0 }, "", &rates);
    }
    jt_rate_book_free(&rates);
    free(text);
    free(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct {
        const char *name;
        void (*fuzz)(const uint8_t *data, size_t size);
    } targets[] = {
        { "record", fuzz_record },     { "segment", fuzz_segment }, { "spool", fuzz_spool },
        { "settings", fuzz_settings }, { "rates", fuzz_rates },
    };
    for (size_t i = 0; i < JT_COUNT(targets); i++)
        if (jt_text_equal(getenv("FUZZ_READER"), targets[i].name)) {
            targets[i].fuzz(data, size);
            return 0;
        }
    abort();
}
