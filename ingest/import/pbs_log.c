#include "ingest/import/reader.h"

static bool recognises(const struct jt_reading *reading)
{
    return !reading;
}

const struct jt_reader jt_pbs_log_reader = { "pbs_log", "pbs", recognises, NULL };
