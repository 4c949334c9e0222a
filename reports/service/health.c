/* The routes for those who watch the service. */
#include "reports/service/route.h"

static int alive(struct jt_call *call, struct jt_error *err)
{
    return jt_call_send(call, json_pack("{ss}", "status", "ok"), err);
}

const struct jt_route jt_health_routes[] = {
    { "/healthz", .summary = "Whether the process answers", .access = JT_FOR_ANYONE, .forms = JT_AS_JSON,
      .handle = alive },
    { 0 },
};
