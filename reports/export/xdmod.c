/* What xdmod-shredder reads as the format "slurm": 26 fields of sacct, with times in UTC. */
#include <inttypes.h>
#include <string.h>

#include "common/number.h"
#include "common/units.h"
#include "reports/export/exporting.h"

/* XDMoD keeps ids as integers, takes one with a dot for a step, and knows arrays only as 123_4. */
static bool add_ids(struct jt_buffer *line, const struct jt_statement *said)
{
    const char *raw = said->raw_id, *id = said->job_id ? said->job_id : raw;
    int digits = (int)strspn(raw, G_CSET_DIGITS), array = (int)strspn(id, G_CSET_DIGITS);
    if (!digits || (raw[digits] && !strchr(".[_", raw[digits])))
        return false;
    int task = array && (id[array] == '_' || id[array] == '[') ? (int)strspn(id + array + 1, G_CSET_DIGITS) : 0;
    if (task)
        jt_buffer_printf(line, "%.*s_%.*s|%.*s|", array, id, task, id + array + 1, digits, raw);
    else
        jt_buffer_printf(line, "%.*s|%.*s|", digits, raw, digits, raw);
    return true;
}

static void add_time(struct jt_buffer *line, int64_t time)
{
    jt_buffer_printf(line, "%.19s|", jt_known(time) ? jt_time_format(time).text : "Unknown");
}

static void add_duration(struct jt_buffer *line, int64_t ms)
{
    if (ms >= JT_DAY)
        jt_buffer_printf(line, "%" PRId64 "-", ms / JT_DAY);
    if (jt_known(ms))
        jt_buffer_printf(line, "%02d:%02d:%02d", (int)(ms / JT_HOUR % 24), (int)(ms / JT_MINUTE % 60),
                         (int)(ms / JT_SECOND % 60));
    jt_buffer_puts(line, "|");
}

static void add_known(struct jt_buffer *line, const char *before, int64_t value, const char *after)
{
    if (jt_known(value))
        jt_buffer_printf(line, "%s%" PRId64 "%s", before, value, after);
}

static void add_resources(struct jt_buffer *line, const struct jt_statement *said)
{
    int64_t mib = jt_scale(said->memory_bytes, 1, JT_MIB);
    add_known(line, "", said->nodes, "");
    add_known(line, "|", said->cpus, "||"); /* and reqcpus */
    add_known(line, "", mib, "M");
    add_known(line, "||cpu=", said->cpus, ""); /* after reqtres */
    add_known(line, ",gres/gpu=", said->gpus > 0 ? said->gpus : JT_UNKNOWN, "");
    add_known(line, ",mem=", mib, "M");
    add_known(line, ",node=", said->nodes, "");
    jt_buffer_puts(line, "|");
}

static int write_run(struct jt_exporting *exporting, const struct jt_run *run, struct jt_error *err)
{
    const struct jt_statement *said = &run->said;
    struct jt_buffer line = { 0 };
    if (run->provisional)
        return 0;
    if (!jt_known(said->cpus) || !add_ids(&line, said)) {
        exporting->left_out++;
        return 0;
    }
    /* XDMoD's PI is the group, and the account is what a run is charged to. There is no gid or uid to give. */
    const char *labels[] = { said->cluster, said->partition, said->qos, said->account, said->account,
                             NULL,          said->user,      NULL };
    for (size_t i = 0; i < G_N_ELEMENTS(labels); i++)
        jt_exporting_field(&line, labels[i]);
    add_time(&line, said->submitted_at);
    add_time(&line, JT_UNKNOWN); /* eligible */
    add_time(&line, said->started_at);
    add_time(&line, said->ended_at);
    add_duration(&line, said->elapsed_ms);
    if (jt_known(said->exit_code) || jt_known(said->exit_signal))
        jt_buffer_printf(&line, "%" PRId64 ":%" PRId64, jt_or(said->exit_code, 0), jt_or(said->exit_signal, 0));
    jt_buffer_puts(&line, "|");
    char *state = g_ascii_strup(said->state ? said->state : "unknown", -1);
    jt_exporting_field(&line, state);
    g_free(state);
    add_resources(&line, said);
    add_duration(&line, said->time_limit_ms);
    jt_exporting_field(&line, said->hosts);
    jt_exporting_field(&line, said->name);
    line.size--;
    return jt_exporting_send(exporting, &line, err);
}

int jt_write_xdmod(struct jt_exporting *exporting, struct jt_error *err)
{
    return jt_exporting_runs(exporting, false, write_run, err);
}
