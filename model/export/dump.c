#include "model/export/dump.h"

const struct jt_history jt_histories[] = {
    { "rates", "rate_version", "version", true },
    { "grant", "allocation", "id", true },
    { "revocation", "revocation", "id", false },
    { "account_change", "account_change", "id", true },
    { "ledger_entry", "ledger", "id", true },
    { "pseudonym", "pseudonym", "id", true },
    { 0 },
};
