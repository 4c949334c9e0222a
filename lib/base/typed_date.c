#include "lib/base/typed_date.h"

#include <errno.h>

#include "lib/base/number.h"
#include "lib/base/times.h"

int jt_typed_date(const char *name, const char *text, int64_t *day, struct jt_error *err)
{
    *day = JT_UNKNOWN;
    const char *rest = text ? jt_date_parse(text, day) : "";
    if (rest && !*rest)
        return 0;
    jt_fail(err, EINVAL, "%s = \"%.40s\" is not a date", name, text);
    return jt_hint(err, "Write it as YYYY-MM-DD, such as 2026-03-01.");
}
