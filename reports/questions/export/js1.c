/* Jobstats' summary, as Slurm's AdminComment holds it. Its readers divide what was used by what was held wherever
 * they find either, so the two are given together or not at all. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <zlib.h>

#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/run/figures.h"
#include "reports/questions/export/export.h"

static void set_for_gpu(json_t *node, const char *key, const struct jt_device *device, json_t *value)
{
    char index[24];
    g_snprintf(index, sizeof index, "%" PRId64, device->index);
    if (!json_object_get(node, key))
        json_object_set_new(node, key, json_object());
    json_object_set_new(json_object_get(node, key), index, value);
}

static json_t *node_summary(const struct jt_run *run, const struct jt_node *node)
{
    json_t *json = json_object();
    if (!node->detail)
        return json;
    struct jt_figures f;
    jt_figures_of_node(&f, run, node);
    if (jt_known(f.use.cpu_used_us) && !f.use.cpu_partial && f.held.cpus_ppm > 0) {
        json_object_set_new(json, "cpus", jt_json_per(f.held.cpus_ppm, 1e6));
        json_object_set_new(json, "total_time", jt_json_per(f.use.cpu_used_us, 1e6));
    }
    if (jt_known(f.use.memory_peak_bytes) && !f.use.memory_partial && f.held.memory_bytes > 0) {
        json_object_set_new(json, "total_memory", json_integer(f.held.memory_bytes));
        /* Jobstats takes more than the limit for an error, so this leaves out what escapes the limit. */
        int64_t used = jt_or(node->detail->pattern.need_peak_bytes, f.use.memory_peak_bytes);
        json_object_set_new(json, "used_memory", json_integer(used));
    }
    for (size_t i = 0; i < node->detail->device_count; i++) {
        const struct jt_device *device = &node->detail->devices[i];
        double load = jt_ratio(device->busy_us, device->watched_us);
        if (!isnan(load))
            set_for_gpu(json, "gpu_utilization", device, json_real(round(fmin(load, 1) * 1000) / 10));
        if (jt_known(device->memory_peak_bytes))
            set_for_gpu(json, "gpu_used_memory", device, json_integer(device->memory_peak_bytes));
        if (!isnan(load) && jt_known(device->memory_peak_bytes) && device->memory_bytes > 0)
            set_for_gpu(json, "gpu_total_memory", device, json_integer(device->memory_bytes));
    }
    return json;
}

/* NULL if nothing was measured. */
static json_t *summary_of(const struct jt_run *run)
{
    json_t *nodes = json_object();
    bool measured = false;
    for (size_t i = 0; i < run->node_count; i++) {
        json_t *node = node_summary(run, &run->nodes[i]);
        measured |= json_object_size(node) > 0;
        json_object_set_new(nodes, run->nodes[i].host, node);
    }
    if (measured)
        return json_pack("{so so so}", "nodes", nodes, "total_time", jt_json_per(run->record.elapsed_ms, 1000),
                         "gpus", jt_json_count(jt_max(run->record.gpus, run->use.gpus_measured)));
    json_decref(nodes);
    return NULL;
}

static int add_packed(struct jt_buffer *line, const json_t *summary, struct jt_error *err)
{
    enum { GZIP_WINDOW = 15 + 16, DEFAULT_MEMORY = 8 };
    z_stream stream = { 0 };
    g_autofree char *text = json_dumps(summary, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    if (!text || deflateInit2(&stream, Z_BEST_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, DEFAULT_MEMORY, 0) != Z_OK)
        return jt_fail(err, EIO, "cannot compress a summary");
    stream.next_in = (Bytef *)text;
    stream.avail_in = (uInt)strlen(text);
    stream.avail_out = (uInt)deflateBound(&stream, stream.avail_in);
    g_autofree Bytef *packed = jt_alloc(stream.avail_out, 1);
    stream.next_out = packed;
    int status = deflate(&stream, Z_FINISH);
    g_autofree char *coded = g_base64_encode(packed, stream.total_out);
    deflateEnd(&stream);
    jt_buffer_puts(line, coded);
    return status == Z_STREAM_END ? 0 : jt_fail(err, EIO, "cannot compress a summary");
}

int jt_write_js1(struct jt_exporting *exporting, const struct jt_run *run, struct jt_error *err)
{
    const struct jt_sched_record *record = &run->record;
    jt_auto(jt_buffer) line = { 0 };
    jt_exporting_field(&line, record->cluster);
    jt_exporting_field(&line, record->job_id);
    jt_exporting_field(&line, record->raw_id);
    jt_buffer_printf(&line, "%s|JS1:", jt_time_format(record->started_at).text);
    json_auto_t *summary = record->elapsed_ms > 0 ? summary_of(run) : NULL;
    if (!summary)
        jt_buffer_puts(&line, record->elapsed_ms > 0 ? "None" : "Short");
    if (summary && add_packed(&line, summary, err) < 0)
        return -1;
    return jt_exporting_send(exporting, &line, err);
}
