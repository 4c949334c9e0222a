#include "ingest/import/reader.h"

static bool recognises(const struct jt_reading *reading)
{
    return !reading;
}

const struct jt_reader jt_sacct_json_reader = { "sacct_json", "slurm", recognises, NULL };
