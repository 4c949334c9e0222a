#include "collector/device/amd_models.h"

#include "collector/device/amd_metrics.h"

static const struct jt_amd_model models[] = {
    { "mi100", 1, { 0x7388, 0x738c, 0x738e, 0x7390 } },
    { "mi210", 1, { 0x740f, 0x7410 }, .counts_energy = true },
    { "mi250x", 1, { 0x7408, 0x740c }, .counts_energy = true, .paired = true },
    { "mi300a", 6, { 0x74a0 }, .counts_energy = true, .apu = true },
    { "mi300x", 8, { 0x74a1, 0x74a9, 0x74b5, 0x74bd }, .counts_energy = true },
    { "mi308x", 4, { 0x74a2, 0x74a8, 0x74b6, 0x74bc }, .counts_energy = true },
    { "mi325x", 8, { 0x74a5, 0x74b9 }, .counts_energy = true },
    { "mi350x", 8, { 0x75a0, 0x75b0 }, .counts_energy = true },
    { "mi355x", 8, { 0x75a3, 0x75b3 }, .counts_energy = true },
    { "", JT_AMD_DIES },
};

const struct jt_amd_model *jt_amd_model(int64_t device_id)
{
    const struct jt_amd_model *model = models;
    for (; *model->type; model++)
        for (const uint16_t *id = model->ids; *id; id++)
            if (*id == device_id)
                return model;
    return model;
}
