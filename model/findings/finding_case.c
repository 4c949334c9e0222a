#include <math.h>
#include <stdlib.h>

#include "lib/base/number.h"
#include "model/findings/finding_rules.h"
#include "model/run/infer.h"

struct jt_slices jt_case_slices(const struct jt_case *c, const struct jt_node *node)
{
    return jt_slices_of_host(c->slices, node->host);
}

const struct jt_rates *jt_case_rates(const struct jt_case *c)
{
    return jt_rate_book_at(c->policy->rates, c->run->record.started_at);
}

const struct jt_class *jt_case_class(const struct jt_case *c, const char *name)
{
    const struct jt_rates *rates = jt_case_rates(c);
    for (const struct jt_class *class = rates->classes; class < rates->classes + rates->count; class ++)
        if (jt_text_equal(class->name, name) &&
            (!class->cluster || jt_text_equal(class->cluster, c->run->record.cluster)))
            return class;
    return NULL;
}

bool jt_case_on_apu(const struct jt_case *c)
{
    bool apu = jt_run_on_apu(c->run);
    for (size_t i = 0; i < c->slices->count; i++)
        apu |= c->slices->items[i].observation->facts.gpu_shares_memory;
    return apu;
}

bool jt_case_may_use_gpus(const struct jt_case *c)
{
    bool gpus = c->run->record.gpus > 0 || c->run->use.gpus_measured > 0;
    for (size_t i = 0; i < c->run->node_count; i++)
        gpus |= c->run->nodes[i].gpus > 0;
    return gpus || jt_case_on_apu(c);
}

bool jt_case_uses_mpirun(const struct jt_case *c)
{
    bool ranks = false;
    for (size_t i = 0; i < c->slices->count; i++)
        ranks |= jt_known(c->slices->items[i].observation->facts.rank);
    return c->dialect == JT_DIALECT_CONTAINER || (c->dialect == JT_DIALECT_WRAPPER && ranks);
}

double jt_busy_cores(const struct jt_node *node)
{
    return jt_use_cpu_efficiency(&node->use) * jt_ratio(node->cores_ppm, JT_MILLION);
}

static void add_evidence(struct jt_draft *draft, const char *key, json_t *value)
{
    if (!draft->evidence)
        draft->evidence = json_object();
    json_object_set_new(draft->evidence, key, value);
}

void jt_evidence(struct jt_draft *draft, const char *key, double figure)
{
    if (!(fabs(figure) < 1e18))
        return;
    if (figure != floor(figure))
        figure = round(figure * 1e6) / 1e6;
    add_evidence(draft, key, figure == floor(figure) ? json_integer((json_int_t)figure) : json_real(figure));
}

void jt_evidence_text(struct jt_draft *draft, const char *key, const char *text)
{
    if (text)
        add_evidence(draft, key, json_string(text));
}

void jt_advise(struct jt_draft *draft, const struct jt_case *c, const char *lead, struct jt_request request,
               unsigned asks)
{
    char *text = jt_request_text(&request, c->dialect, asks);
    JT_ADVISE(draft, "%s%s%s", lead, text ? ": " : ".", text ? text : "");
    free(text);
}
