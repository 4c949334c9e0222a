/* state.h: what the parts of the service share. Threads only read the struct itself. */
#pragma once

#include "common/db/pool.h"
#include "reports/service/route.h"

struct jt_service {
    const struct jt_settings *settings;
    struct jt_db_pool *pool;
    struct jt_auth *auth;
    char *base;
};

/* A jt_http_handler, whose context is the service. */
void jt_service_dispatch(void *service, const struct jt_http_request *request, struct jt_http_reply *reply);
