/* What the job's owner should know first, and the findings behind it. */
#include <string.h>

#include "lib/base/text.h"
#include "reports/documents/job_page/parts.h"

enum { LEAD_COLUMNS = 71 };

/* Where the part of the advice that can be pasted starts, or NULL. */
static const char *paste_in(const char *advice)
{
    const char *slurm = strstr(advice, "#SBATCH ");
    return slurm ? slurm : strstr(advice, "#PBS ");
}

static const char *change_for(struct jt_page *page, const json_t *job, bool brief)
{
    const char *advice = jt_text_at(job, "verdict.advice");
    if (!advice)
        return "Not known.";
    advice = jt_page_say(page, "%s", advice);
    return brief && jt_text_columns(advice) > LEAD_COLUMNS && paste_in(advice) ? paste_in(advice) : advice;
}

static const char *cost_of(struct jt_page *page, const json_t *job)
{
    if (!has(job, "charge.charged_hours"))
        return "Not known yet.";
    const char *energy =
        has(job, "energy.joules") ? jt_page_say(page, " and %s", ENERGY(job, "energy.joules")) : "";
    const json_t *first = json_array_get(jt_json_at(job, "findings"), 0);
    const char *at_stake = jt_number_at(first, "at_stake_hours") > 0
                               ? jt_page_say(page, "; %s h at stake", NUMBER(first, "at_stake_hours"))
                               : "";
    return jt_page_say(page, "%s charged hour%s%s%s%s.", NUMBER(job, "charge.charged_hours"),
                       plural(job, "charge.charged_hours"), energy,
                       json_is_true(jt_json_at(job, "provisional")) ? " so far" : "", at_stake);
}

void jt_job_add_lead(struct jt_page *page, const json_t *job, bool brief)
{
    const char *grade = jt_text_at(job, "verdict.grade"), *text = jt_text_at(job, "verdict.text");
    jt_page_add(page, JT_BLOCK_LEAD, "Verdict", text ? jt_page_say(page, "%s", text) : "Not judged.")->tone =
        jt_text_equal(grade, "good")   ? JT_TONE_GOOD
        : jt_text_equal(grade, "fair") ? JT_TONE_FAIR
        : jt_text_equal(grade, "poor") ? JT_TONE_POOR
                                       : JT_TONE_PLAIN;
    jt_page_add(page, JT_BLOCK_LEAD, "Cost", cost_of(page, job));
    jt_page_add(page, JT_BLOCK_LEAD, "Change", change_for(page, job, brief));
}

void jt_job_add_findings(struct jt_page *page, const json_t *job)
{
    const json_t *findings = jt_json_at(job, "findings");
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        const char *severity = jt_text_at(finding, "severity"), *link = jt_text_at(finding, "link");
        const char *advice = jt_text_at(finding, "advice"), *paste = advice ? paste_in(advice) : NULL;
        bool critical = jt_text_equal(severity, "critical"), warning = jt_text_equal(severity, "warning");
        struct jt_block *block = jt_page_add(page, JT_BLOCK_FINDING,
                                             critical  ? "Problem"
                                             : warning ? "Warning"
                                                       : "Note",
                                             jt_page_say(page, "%s", jt_text_at(finding, "message")));
        block->tone = critical ? JT_TONE_POOR : warning ? JT_TONE_FAIR : JT_TONE_PLAIN;
        block->value = jt_page_say(page, "%s", jt_text_at(finding, "id"));
        if (advice && paste != advice)
            block->advice =
                jt_page_say(page, "%.*s", (int)(paste ? (size_t)(paste - advice - 1) : strlen(advice)), advice);
        block->code = paste ? jt_page_say(page, "%s", paste) : NULL;
        block->link = link ? jt_page_say(page, "%s", link) : NULL;
    }
}
