#include "ingest/import/reader.h"

static bool recognises(const struct jt_reading *reading)
{
    return !reading;
}

const struct jt_reader jt_sacct_text_reader = { "sacct_text", "slurm", recognises, NULL };
