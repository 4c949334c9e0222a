#include "collector/process/pids.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"

void jt_pids_add(struct jt_pids *pids, pid_t pid)
{
    *JT_PUSH(pids->items, pids->count) = pid;
}

int jt_pid_compare(const void *a, const void *b)
{
    return jt_compare(*(const pid_t *)a, *(const pid_t *)b);
}

void jt_pids_sort_unique(struct jt_pids *pids)
{
    JT_SORT(pids->items, pids->count, jt_pid_compare);
    size_t kept = 0;
    for (size_t i = 0; i < pids->count; i++)
        if (!kept || pids->items[i] != pids->items[kept - 1])
            pids->items[kept++] = pids->items[i];
    pids->count = kept;
}

bool jt_pids_have(const struct jt_pids *sorted, pid_t pid)
{
    return sorted->count && bsearch(&pid, sorted->items, sorted->count, sizeof pid, jt_pid_compare);
}
