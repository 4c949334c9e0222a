/* A request in each scheduler's syntax. Sizes and times are rounded up. */
#include <inttypes.h>

#include "lib/base/number.h"
#include "lib/base/units.h"
#include "model/findings/request.h"

static void add_size(struct jt_buffer *out, const char *before, int64_t bytes, const char *mega, const char *giga)
{
    int64_t mib = jt_max(bytes / JT_MIB + (bytes % JT_MIB > 0), 1); /* 0 would mean all there is */
    jt_buffer_printf(out, "%s%" PRId64 "%s", before, mib % 1024 ? mib : mib / 1024, mib % 1024 ? mega : giga);
}

static void add_time(struct jt_buffer *out, const char *before, int64_t ms)
{
    int64_t minutes = jt_max(ms / JT_MINUTE + (ms % JT_MINUTE > 0), 1);
    jt_buffer_printf(out, "%s%02" PRId64 ":%02d:00", before, minutes / 60, (int)(minutes % 60));
}

static void for_slurm(struct jt_buffer *out, const struct jt_request *r, unsigned asks)
{
    jt_buffer_puts(out, "#SBATCH");
    if (asks & JT_ASK_NODES || (asks & JT_ASK_CPUS && r->nodes > 1))
        jt_buffer_printf(out, " --nodes=%" PRId64, r->nodes);
    /* Every number, since the script's own value of another would multiply or contradict ours. */
    if (asks & JT_ASK_CPUS && r->nodes > 1)
        jt_buffer_printf(out, " --ntasks=%" PRId64 " --ntasks-per-node=%" PRId64 " --cpus-per-task=1",
                         jt_scale(r->nodes, r->cpus, 1), r->cpus);
    else if (asks & JT_ASK_CPUS)
        jt_buffer_printf(out, " --ntasks=1 --cpus-per-task=%" PRId64, r->cpus);
    if (asks & JT_ASK_GPUS)
        jt_buffer_printf(out, " --gres=gpu:%" PRId64, r->gpus);
    /* Memory that comes per CPU would shrink with the CPUs. */
    if (asks & (JT_ASK_MEMORY | JT_ASK_CPUS) && r->memory_bytes > 0)
        add_size(out, " --mem=", r->memory_bytes, "M", "G");
    if (asks & JT_ASK_TIME)
        add_time(out, " --time=", r->time_ms);
}

/* A select replaces the script's own, so it names everything. */
static void for_pbs(struct jt_buffer *out, const struct jt_request *r, unsigned asks)
{
    jt_buffer_puts(out, "#PBS");
    if (asks & ~(unsigned)JT_ASK_TIME) {
        jt_buffer_printf(out, " -l select=%" PRId64, jt_or(r->nodes, 1));
        if (r->cpus > 0)
            jt_buffer_printf(out, ":ncpus=%" PRId64, r->cpus);
        if (r->gpus > 0)
            jt_buffer_printf(out, ":ngpus=%" PRId64, r->gpus);
        if (r->memory_bytes > 0)
            add_size(out, ":mem=", r->memory_bytes, "mb", "gb");
    }
    if (asks & JT_ASK_TIME)
        add_time(out, " -l walltime=", r->time_ms);
}

static void for_container(struct jt_buffer *out, const struct jt_request *r, unsigned asks)
{
    jt_buffer_puts(out, "docker run");
    if (asks & JT_ASK_CPUS)
        jt_buffer_printf(out, " --cpus=%" PRId64, r->cpus);
    if (asks & JT_ASK_GPUS)
        jt_buffer_printf(out, " --gpus=%" PRId64, r->gpus);
    if (asks & JT_ASK_MEMORY)
        add_size(out, " --memory=", r->memory_bytes, "m", "g");
}

static void for_wrapper(struct jt_buffer *out, const struct jt_request *r, unsigned asks)
{
    jt_buffer_puts(out, "jobtally run");
    if (asks & JT_ASK_CPUS)
        jt_buffer_printf(out, " --cpus=%" PRId64, r->cpus);
    if (asks & JT_ASK_MEMORY)
        add_size(out, " --mem=", r->memory_bytes, "M", "G");
}

static void add_count(struct jt_buffer *out, int64_t count, const char *unit, const char *after)
{
    jt_buffer_printf(out, "%s%" PRId64 " %s%s%s", out->size ? ", " : "", count, unit, count == 1 ? "" : "s", after);
}

static void in_words(struct jt_buffer *out, const struct jt_request *r, unsigned asks)
{
    const char *each = r->nodes > 1 ? " per node" : "";
    if (asks & JT_ASK_NODES)
        add_count(out, r->nodes, "node", "");
    if (asks & JT_ASK_CPUS)
        add_count(out, r->cpus, "CPU", each);
    if (asks & JT_ASK_GPUS)
        add_count(out, r->gpus, "GPU", each);
    if (asks & JT_ASK_MEMORY) {
        add_size(out, out->size ? ", " : "", r->memory_bytes, " MiB", " GiB");
        jt_buffer_puts(out, each);
    }
    if (asks & JT_ASK_TIME)
        add_time(out, out->size ? ", a time limit of " : "a time limit of ", r->time_ms);
}

char *jt_request_text(const struct jt_request *r, enum jt_dialect dialect, unsigned asks)
{
    static const struct {
        void (*write)(struct jt_buffer *out, const struct jt_request *request, unsigned asks);
        unsigned can_say;
    } dialects[] = {
        [JT_DIALECT_WORDS] = { in_words, ~0U },
        [JT_DIALECT_SLURM] = { for_slurm, ~0U },
        [JT_DIALECT_PBS] = { for_pbs, ~0U },
        [JT_DIALECT_CONTAINER] = { for_container, JT_ASK_CPUS | JT_ASK_GPUS | JT_ASK_MEMORY },
        [JT_DIALECT_WRAPPER] = { for_wrapper, JT_ASK_CPUS | JT_ASK_MEMORY },
    };
    asks &= dialects[dialect].can_say & jt_request_changes(r, &(struct jt_request){ 0 }); /* known, and not zero */
    if (!asks)
        return NULL;
    struct jt_buffer out = { 0 };
    dialects[dialect].write(&out, r, asks);
    return jt_buffer_take(&out);
}
