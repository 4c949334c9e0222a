#include "collector/device/meter.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "lib/base/units.h"

#define TEXT_LIMIT (64 * JT_MIB)

struct jt_kept_file jt_kept_file(char *owned_path)
{
    return (struct jt_kept_file){ .path = owned_path, .fd = -1 };
}

void jt_kept_file_free(struct jt_kept_file *file)
{
    jt_close(file->fd);
    free(file->path);
    *file = jt_kept_file(NULL);
}

static bool is_open(struct jt_kept_file *file)
{
    errno = ENOENT;
    if (file->fd < 0 && file->path)
        file->fd = open(file->path, O_RDONLY | O_CLOEXEC);
    return file->fd >= 0;
}

static int give_up(struct jt_kept_file *file)
{
    jt_close(file->fd);
    file->fd = -1;
    return -1;
}

ssize_t jt_kept_file_peek(struct jt_kept_file *file, void *bytes, size_t size)
{
    ssize_t length = is_open(file) ? pread(file->fd, bytes, size, 0) : -1;
    return length < 0 ? give_up(file) : length;
}

int64_t jt_kept_file_number(struct jt_kept_file *file)
{
    char text[32] = "";
    if (jt_kept_file_peek(file, text, sizeof text - 1) < 0)
        return JT_UNKNOWN;
    *strchrnul(text, '@') = '\0'; /* Slingshot adds the time */
    int64_t number = jt_line_number(text, 0);
    errno = EBADMSG;
    return number;
}

int jt_kept_file_text(struct jt_kept_file *file, struct jt_buffer *out)
{
    bool done =
        is_open(file) && lseek(file->fd, 0, SEEK_SET) == 0 && jt_file_read_fd(file->fd, TEXT_LIMIT, out) == 0;
    return done ? 0 : give_up(file);
}

int64_t jt_line_number(const char *line, int place)
{
    line += strspn(line, " \t");
    for (int i = 0; i < place; i++) {
        line += strcspn(line, " \t\n");
        line += strspn(line, " \t");
    }
    char *end;
    unsigned long long number = strtoull(line, &end, 10);
    bool whole = isdigit((unsigned char)*line) && (!*end || isspace((unsigned char)*end));
    return whole && number <= INT64_MAX ? (int64_t)number : JT_UNKNOWN;
}

int64_t jt_counter_step(struct jt_counter *counter, int64_t raw, int64_t range, int64_t most_per_second,
                        int64_t now)
{
    if (raw < 0)
        return JT_UNKNOWN;
    struct jt_counter before = *counter;
    *counter = (struct jt_counter){ .last = raw, .at = now, .set = true };
    int64_t step = raw - before.last;
    if (step < 0)
        step += range;
    /* A reset looks like a wrap, but nearly always like one that was too quick. The added second allows for
     * counters that are updated in jumps. */
    int64_t most = jt_or(jt_scale(most_per_second, now - before.at + JT_SECOND, JT_SECOND), INT64_MAX);
    return before.set && step >= 0 && step <= most ? step : JT_UNKNOWN;
}

void jt_meter_add(struct jt_meter *meter, int64_t step)
{
    if (step < 0)
        return;
    meter->total = jt_add(meter->total, step);
    meter->readings++;
}

int64_t jt_meter_take(const struct jt_meter *meter, struct jt_meter *seen)
{
    int64_t step = meter->readings == seen->readings ? JT_UNKNOWN : meter->total - seen->total;
    *seen = *meter;
    return step;
}

struct jt_share jt_share_begin(const struct jt_meter *meter, const struct jt_series *earlier, enum jt_metric metric,
                               unsigned device)
{
    return (struct jt_share){ *meter, jt_or(jt_series_last(earlier, metric, device), 0), metric, device };
}

void jt_share_note(struct jt_share *share, int64_t step, struct jt_recorder *recorder)
{
    if (!jt_known(step))
        return;
    share->sum = jt_add(share->sum, step);
    jt_recorder_note(recorder, share->metric, share->device, share->sum);
}

void jt_retry_later(struct jt_retry *retry, int64_t now)
{
    retry->pause = jt_min(jt_max(2 * retry->pause, 2 * JT_SECOND), JT_HOUR);
    retry->at = now + retry->pause;
}
