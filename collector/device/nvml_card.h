/* nvml_card.h: reading one NVIDIA card and its MIG instances. Any call may block for good, so each card has a
 * thread of its own. */
#pragma once

#include <sys/types.h>

#include "collector/device/gpu.h"
#include "collector/device/nvml_library.h"

/* Who holds memory on a GPU. */
struct jt_gpu_memory {
    struct jt_gpu_process {
        pid_t pid;
        int64_t bytes; /* or unknown */
    } * processes;
    size_t count;
    int64_t used;    /* by all of them, or unknown */
    int64_t read_at; /* monotonic */
};

struct jt_nvml_card {
    const struct jt_nvml_library *library;
    void *handle;
    bool mig;
    struct jt_nvml_unit { /* the card, or each instance */
        struct jt_gpu gpu;
        struct jt_gpu_memory memory;
        void *handle, *samples[2];
        unsigned instance;
        int64_t size;       /* its weight in the card's energy */
        int64_t sampled_at; /* of samples[0]; or unknown */
    } * units;
    size_t count;

    bool counts_energy;
    struct jt_counter energy;
    int64_t microjoules;
    int64_t instant_read_at;
    int64_t watched_ms; /* since the last full reading */
};

/* Returns NVML's status. Close the card either way. */
int jt_nvml_card_open(struct jt_nvml_card *card, const struct jt_nvml_library *library, unsigned index);
void jt_nvml_card_close(struct jt_nvml_card *card);
/* The next reading is a first one. */
void jt_nvml_card_restart(struct jt_nvml_card *card);
/* Reads what holds only for an instant; if `full`, also counters and processes. False if nothing could be read. */
bool jt_nvml_card_read(struct jt_nvml_card *card, int64_t now, bool full);
