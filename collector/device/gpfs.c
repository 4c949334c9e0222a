/* GPFS (Storage Scale), from mmpmon's line for each mounted file system. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "collector/device/mmpmon.h"
#include "collector/device/source.h"
#include "lib/base/memory.h"

static int find(struct jt_source *source, struct jt_error *err)
{
    const char *program = source->settings->text[JT_SET_MMPMON];
    return access(program, X_OK) < 0 ? jt_fail_errno(err, "cannot run %s", program) : 0;
}

static const char *value_of(const char *line, const char *key)
{
    const char *at = strstr(line, key);
    return at ? at + strlen(key) : "";
}

static void count(struct jt_source *source, const char *line, int64_t at)
{
    static const char *const keys[] = { " _br_ ", " _bw_ ", " _oc_ ", " _cc_ ", " _dir_ ", " _iu_ " };
    const char *cluster = value_of(line, " _cl_ "), *system = value_of(line, " _fs_ ");
    char *name = jt_format("%.*s %.*s", (int)strcspn(cluster, " "), cluster, (int)strcspn(system, " "), system);
    struct jt_counter *counters = jt_source_part(source, name)->counters;
    free(name);
    bool reset = false; /* the byte counts never wrap, so they tell a reset of the others from a wrap */
    for (size_t i = 0; i < JT_COUNT(keys); i++) {
        int64_t raw = jt_line_number(value_of(line, keys[i]), 0);
        bool bytes = i < JT_OPERATIONS;
        reset |= bytes && jt_known(raw) && raw < counters[i].last;
        int64_t step = jt_counter_step(&counters[i], raw, bytes || reset ? 0 : JT_WRAP_32,
                                       bytes ? JT_MOST_BYTES : JT_MOST_OPERATIONS, at);
        jt_meter_add(&source->meters[bytes ? i : JT_OPERATIONS], step);
    }
}

static int read_systems(struct jt_source *source, int64_t now, struct jt_error *err)
{
    if (!source->pending) {
        source->pending = jt_mmpmon_start(source->settings->text[JT_SET_MMPMON], now);
        return 1;
    }
    struct jt_buffer text = { 0 };
    int64_t at = now;
    int result = jt_mmpmon_poll(source->pending, now, &text, &at, err);
    /* GPFS allows five at once, so the next is not started until this one is gone. */
    if (result <= 0 && jt_mmpmon_has_ended(source->pending)) {
        jt_mmpmon_free(source->pending);
        source->pending = NULL;
    }
    if (result)
        return result;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
        if (jt_text_after(line, "_fs_io_s_ ") && jt_line_number(value_of(line, " _rc_ "), 0) == 0)
            count(source, line, at);
    jt_source_sweep(source);
    jt_buffer_free(&text);
    return source->count ? 0 : jt_fail(err, ENOENT, "mmpmon lists no mounted file system");
}

const struct jt_source_kind jt_gpfs = JT_FILE_SYSTEM_KIND("GPFS", JT_GPFS, find, read_systems);
