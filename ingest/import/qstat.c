#include "ingest/import/reader.h"

static bool recognises(const struct jt_reading *reading)
{
    return !reading;
}

const struct jt_reader jt_qstat_reader = { "qstat", "pbs", recognises, NULL };
