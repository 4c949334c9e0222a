#include "ingest/import/reader.h"

static bool recognises(const struct jt_reading *reading)
{
    return !reading;
}

const struct jt_reader jt_jobcomp_json_reader = { "jobcomp_json", "slurm", recognises, NULL };
