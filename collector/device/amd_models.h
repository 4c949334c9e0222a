/* amd_models.h: what a PCI device id says about an AMD GPU. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct jt_amd_model {
    const char *type;   /* empty if it is not an Instinct */
    int dies;           /* which is its number of partitions in the mode CPX */
    uint16_t ids[6];    /* with those of its variants and virtual functions */
    bool apu;           /* it has no memory of its own */
    bool counts_energy; /* in table 1.3, where other models' counters have 32 bits or an unknown unit */
    bool paired;        /* two PCI devices make a module, and the first reports the power of both */
};

const struct jt_amd_model *jt_amd_model(int64_t device_id); /* never NULL */
