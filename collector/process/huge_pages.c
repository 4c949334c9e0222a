#include "collector/process/huge_pages.h"

#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/base/file.h"
#include "lib/base/times.h"
#include "lib/base/units.h"

static int64_t number_in(const char *text, const char *key)
{
    return jt_or(jt_keyed_number(text, key), 0);
}

/* Only `Hugetlb` covers pages of every size, so free ones of another size than the default pass for used. */
static int64_t bytes_in_use(int proc)
{
    char text[4096];
    jt_file_peek(proc, "meminfo", text, sizeof text);
    int64_t size = number_in(text, "Hugepagesize:");
    int64_t pool = jt_max(number_in(text, "Hugetlb:"), number_in(text, "HugePages_Total:") * size);
    return jt_max(pool - number_in(text, "HugePages_Free:") * size, 0) * JT_KIB;
}

int64_t jt_huge_pages_held(struct jt_huge_pages *node, int proc, const struct jt_pids *pids,
                           const struct jt_recorder *recorder)
{
    int64_t now = jt_monotonic_ms();
    if (now - node->read_at >= JT_SECOND)
        *node = (struct jt_huge_pages){ bytes_in_use(proc), now };
    int64_t held = 0;
    for (size_t i = 0; i < pids->count && held < node->bytes; i++) {
        char status[8192];
        jt_process_peek(proc, pids->items[i], "status", status, sizeof status);
        held += number_in(status, "HugetlbPages:") * JT_KIB;
    }
    if (!held && !jt_series_find(&recorder->latest, JT_MEMORY_HUGE, 0))
        return JT_UNKNOWN;
    return jt_min(held, node->bytes);
}

bool jt_huge_pages_are_in_cgroups(int proc)
{
    jt_auto(jt_buffer) mounts = { 0 };
    struct jt_error ignored;
    return jt_file_read(proc, "self/mountinfo", 16 * JT_MIB, &mounts, &ignored) == 0 && mounts.size &&
           strstr(mounts.data, ",memory_hugetlb_accounting");
}
