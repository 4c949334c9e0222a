/* nvml_library.h: the part of NVIDIA's management library that is used, declared here so that building needs no
 * CUDA. */
#pragma once

enum { JT_NVML_SUCCESS = 0, JT_NVML_TOO_SMALL = 7, JT_NVML_NO_FUNCTION = 13 };
enum { JT_GPM_GRAPHICS = 1, JT_GPM_SM_ACTIVE = 2, JT_GPM_OCCUPANCY = 3, JT_GPM_BANDWIDTH = 10 };
/* The power cap, and slowdowns for heat or a power brake; not idleness, or clocks that were set. */
#define JT_NVML_THROTTLES 0xecULL

struct jt_nvml_pci {
    char short_address[16];
    unsigned domain, bus, device, id, subsystem;
    char address[32];
};
struct jt_nvml_utilization {
    unsigned gpu, memory;
};
struct jt_nvml_memory {
    unsigned long long total, free, used;
};
struct jt_nvml_memory_v2 {
    unsigned version;
    unsigned long long total, reserved, free, used;
};
#define JT_NVML_MEMORY_V2 (sizeof(struct jt_nvml_memory_v2) | 2U << 24)
struct jt_nvml_process {
    unsigned pid;
    unsigned long long bytes;
};
struct jt_nvml_process_v2 {
    unsigned pid;
    unsigned long long bytes;
    unsigned gpu_instance, compute_instance;
};
struct jt_gpm_support {
    unsigned version, supported;
};
struct jt_gpm_query {
    unsigned version, count;
    void *first, *second;
    struct jt_gpm_metric {
        unsigned id;
        int status;
        double value;
        char *names[3];
    } metrics[1024]; /* the library's own array grows from release to release */
};

/* member, symbol, the symbol in older drivers, parameters. Version 3 of the process list is left alone: some
 * drivers write entries of another size under that name. */
#define JT_NVML_FUNCTIONS(X) \
    X(init, "nvmlInit_v2", "nvmlInit", (void)) \
    X(shutdown, "nvmlShutdown", "", (void)) \
    X(count, "nvmlDeviceGetCount_v2", "nvmlDeviceGetCount", (unsigned *)) \
    X(handle, "nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetHandleByIndex", (unsigned, void **)) \
    X(uuid, "nvmlDeviceGetUUID", "", (void *, char *, unsigned)) \
    X(name, "nvmlDeviceGetName", "", (void *, char *, unsigned)) \
    X(minor_number, "nvmlDeviceGetMinorNumber", "", (void *, unsigned *)) \
    X(pci, "nvmlDeviceGetPciInfo_v3", "nvmlDeviceGetPciInfo_v2", (void *, struct jt_nvml_pci *)) \
    X(utilization, "nvmlDeviceGetUtilizationRates", "", (void *, struct jt_nvml_utilization *)) \
    X(memory, "nvmlDeviceGetMemoryInfo", "", (void *, struct jt_nvml_memory *)) \
    X(memory_v2, "nvmlDeviceGetMemoryInfo_v2", "", (void *, struct jt_nvml_memory_v2 *)) \
    X(power, "nvmlDeviceGetPowerUsage", "", (void *, unsigned *)) \
    X(energy, "nvmlDeviceGetTotalEnergyConsumption", "", (void *, unsigned long long *)) \
    X(throttles, "nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons", \
      (void *, unsigned long long *)) \
    X(processes, "nvmlDeviceGetComputeRunningProcesses", "", (void *, unsigned *, struct jt_nvml_process *)) \
    X(processes_v2, "nvmlDeviceGetComputeRunningProcesses_v2", "", \
      (void *, unsigned *, struct jt_nvml_process_v2 *)) \
    X(graphics, "nvmlDeviceGetGraphicsRunningProcesses", "", (void *, unsigned *, struct jt_nvml_process *)) \
    X(graphics_v2, "nvmlDeviceGetGraphicsRunningProcesses_v2", "", \
      (void *, unsigned *, struct jt_nvml_process_v2 *)) \
    X(mig_mode, "nvmlDeviceGetMigMode", "", (void *, unsigned *, unsigned *)) \
    X(mig_slots, "nvmlDeviceGetMaxMigDeviceCount", "", (void *, unsigned *)) \
    X(mig_handle, "nvmlDeviceGetMigDeviceHandleByIndex", "", (void *, unsigned, void **)) \
    X(mig_instance, "nvmlDeviceGetGpuInstanceId", "", (void *, unsigned *)) \
    X(gpm_support, "nvmlGpmQueryDeviceSupport", "", (void *, struct jt_gpm_support *)) \
    X(gpm_alloc, "nvmlGpmSampleAlloc", "", (void **)) \
    X(gpm_free, "nvmlGpmSampleFree", "", (void *)) \
    X(gpm_sample, "nvmlGpmSampleGet", "", (void *, void *)) \
    X(gpm_mig_sample, "nvmlGpmMigSampleGet", "", (void *, unsigned, void *)) \
    X(gpm_metrics, "nvmlGpmMetricsGet", "", (struct jt_gpm_query *))

struct jt_nvml_library {
#define JT_NVML_MEMBER(member, symbol, older, parameters) int(*member) parameters; /* NOLINT */
    JT_NVML_FUNCTIONS(JT_NVML_MEMBER)
};

/* The function's status. A missing one fails like any other call. */
#define JT_NVML_CALL(library, member, ...) \
    ((library)->member ? (library)->member(__VA_ARGS__) : JT_NVML_NO_FUNCTION)
#define JT_NVML_OK(library, member, ...) (JT_NVML_CALL(library, member, __VA_ARGS__) == JT_NVML_SUCCESS)
