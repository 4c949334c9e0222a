#include "ingest/import/reader.h"

static bool recognises(const struct jt_reading *reading)
{
    return !reading;
}

const struct jt_reader jt_jobcomp_text_reader = { "jobcomp_text", "slurm", recognises, NULL };
