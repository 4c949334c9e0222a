#include "reports/server/recycle.h"

#include <jansson.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

enum { BINS = 24, GRAIN = 8, SIZES = 40, BIN_BYTES = 1 << 20 };

struct block {
    struct block *next;
};

/* jansson's allocator is the process's, and is given no context. */
static struct bin {
    _Alignas(64) atomic_bool taken;
    size_t bytes;
    struct block *of_size[SIZES]; /* in grains, at least */
} bins[BINS];
static _Thread_local struct bin *own;

static void *take(size_t size)
{
    size_t grains = size <= 3 * GRAIN ? 3 : ((size + GRAIN - 1) / GRAIN) | 1; /* as glibc rounds */
    struct block *block = own && grains < SIZES ? own->of_size[grains] : NULL;
    if (!block)
        return malloc(size);
    own->of_size[grains] = block->next;
    own->bytes -= grains * GRAIN;
    return block;
}

static void give(void *memory)
{
    size_t grains = own && own->bytes < BIN_BYTES ? malloc_usable_size(memory) / GRAIN : 0;
    if (!grains || grains >= SIZES) {
        free(memory);
        return;
    }
    *(struct block *)memory = (struct block){ own->of_size[grains] };
    own->of_size[grains] = memory;
    own->bytes += grains * GRAIN;
}

void jt_recycle_start(void)
{
#ifdef __SANITIZE_ADDRESS__ /* which must see each block freed */
    (void)take, (void)give;
#else
    json_set_alloc_funcs(take, give);
#endif
}

void jt_recycle_stop(void)
{
    json_set_alloc_funcs(malloc, free);
    for (struct bin *bin = bins; bin < bins + BINS; bin++) {
        for (size_t i = 0; i < SIZES; i++)
            for (struct block *block; (block = bin->of_size[i]); free(block))
                bin->of_size[i] = block->next;
        bin->bytes = 0;
    }
}

void jt_recycle_begin(void)
{
    for (struct bin *bin = bins; !own && bin < bins + BINS; bin++)
        if (!atomic_exchange(&bin->taken, true))
            own = bin;
}

void jt_recycle_end(void)
{
    if (own)
        own->taken = false;
    own = NULL;
}
