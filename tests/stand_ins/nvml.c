/* A STAND-IN for NVIDIA's libnvidia-ml, for tests on machines without a GPU. It proves nothing about real drivers.
 *
 * It answers from the directory $NVML_STAND_IN, which has a file for each card (0, 1 ...) and MIG instance (100 +
 * 10 x card + slot), with lines of "key value". A call whose key is missing is not supported. "error N" fails every
 * call on that device, and "hang 1" blocks it. With OLD_DRIVER, it has only symbols of Fermi's time.
 *
 * Structures are written by byte offset, so that it shares no declaration with the code under test. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

enum { NOT_SUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7, WRONG_VERSION = 25, TEXT = 4096 };

#define TRY(call) \
    do { \
        int status = (call); \
        if (status) \
            return status; \
    } while (0)
#define AT(type, base, offset) (*(type *)((char *)(base) + (offset))) /* NOLINT */

static char handles[256];

static FILE *open_file(const char *name, const char *mode)
{
    char path[2 * TEXT];
    snprintf(path, sizeof path, "%s/%s", getenv("NVML_STAND_IN"), name);
    return fopen(path, mode);
}

static int look_up(const char *device, const char *key, char *value)
{
    char line[TEXT];
    snprintf(line, sizeof line, "%d", (int)(device - handles));
    FILE *file = open_file(line, "re");
    if (!file)
        return NOT_FOUND;
    int status = NOT_SUPPORTED;
    while (status && fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0 && line[strlen(key)] == ' ') {
            line[strcspn(line, "\n")] = '\0';
            snprintf(value, TEXT, "%s", line + strlen(key) + 1);
            status = 0;
        }
    fclose(file);
    return status;
}

static int text(const char *device, const char *key, char *value)
{
    while (look_up(device, "hang", value) == 0)
        usleep(100000);
    return look_up(device, "error", value) == 0 ? (int)strtol(value, NULL, 10) : look_up(device, key, value);
}

static int wide(const char *device, const char *key, uint64_t *number)
{
    char value[TEXT];
    TRY(text(device, key, value));
    *number = strtoull(value, NULL, 0);
    return 0;
}

static int narrow(const char *device, const char *key, uint32_t *number)
{
    uint64_t value = 0;
    TRY(wide(device, key, &value));
    *number = (uint32_t)value;
    return 0;
}

static int copy(const char *device, const char *key, char *out, unsigned size)
{
    char value[TEXT];
    TRY(text(device, key, value));
    return snprintf(out, size, "%s", value) < (int)size ? 0 : TOO_SMALL;
}

static int record(const char *call)
{
    FILE *file = open_file("calls", "ae");
    if (!file)
        return 9;
    fprintf(file, "%s\n", call);
    return fclose(file);
}

static int count_cards(unsigned *count)
{
    char value[TEXT];
    for (*count = 0; look_up(&handles[*count], "name", value) != NOT_FOUND;)
        ++*count;
    return 0;
}

static int get_handle(unsigned number, char **device)
{
    char value[TEXT];
    return text(*device = &handles[number], "uuid", value);
}

static int get_pci(const char *device, void *pci)
{
    AT(uint32_t, pci, 16) = AT(uint32_t, pci, 24) = 0;
    return narrow(device, "bus", &AT(uint32_t, pci, 20));
}

/* "processes PID BYTES PID BYTES ...", and the same for "graphics" */
static int list(const char *device, const char *key, unsigned *count, char *out, size_t stride)
{
    char value[TEXT], *at = value;
    TRY(text(device, key, value));
    unsigned room = *count;
    *count = 0;
    for (uint32_t pid; (pid = (uint32_t)strtoul(at, &at, 10)); ++*count, out += stride) {
        uint64_t bytes = strtoull(at, &at, 10);
        if (*count < room) {
            memset(out, 0xff, stride);
            AT(uint32_t, out, 0) = pid;
            AT(uint64_t, out, 8) = bytes;
        }
    }
    return *count > room ? TOO_SMALL : 0;
}

#define LIST(key, stride) list(d, #key, n, o, stride)

/* clang-format off */
int nvmlShutdown(void) { return record("shutdown"); }
int nvmlDeviceGetUUID(char *device, char *out, unsigned size) { return copy(device, "uuid", out, size); }
int nvmlDeviceGetName(char *device, char *out, unsigned size) { return copy(device, "name", out, size); }
int nvmlDeviceGetMinorNumber(char *device, uint32_t *out) { return narrow(device, "minor", out); }
int nvmlDeviceGetPowerUsage(char *device, uint32_t *out) { return narrow(device, "milliwatts", out); }
int nvmlDeviceGetComputeRunningProcesses(char *d, unsigned *n, char *o) { return LIST(processes, 16); }
int nvmlDeviceGetGraphicsRunningProcesses(char *d, unsigned *n, char *o) { return LIST(graphics, 16); }
#ifdef OLD_DRIVER
int nvmlInit(void) { return record("init"); }
int nvmlDeviceGetCount(unsigned *count) { return count_cards(count); }
int nvmlDeviceGetHandleByIndex(unsigned index, char **device) { return get_handle(index, device); }
int nvmlDeviceGetPciInfo_v2(char *device, void *out) { return get_pci(device, out); }
#else
int nvmlInit_v2(void) { return record("init"); }
int nvmlDeviceGetCount_v2(unsigned *count) { return count_cards(count); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, char **device) { return get_handle(index, device); }
int nvmlDeviceGetPciInfo_v3(char *device, void *out) { return get_pci(device, out); }
int nvmlDeviceGetComputeRunningProcesses_v2(char *d, unsigned *n, char *o) { return LIST(processes, 24); }
int nvmlDeviceGetGraphicsRunningProcesses_v2(char *d, unsigned *n, char *o) { return LIST(graphics, 24); }
int nvmlDeviceGetCurrentClocksThrottleReasons(char *device, uint64_t *out) { return wide(device, "reasons", out); }
int nvmlDeviceGetMaxMigDeviceCount(char *device, uint32_t *out) { return narrow(device, "mig_slots", out); }
int nvmlDeviceGetGpuInstanceId(char *device, uint32_t *out) { return narrow(device, "instance", out); }
int nvmlGpmSampleAlloc(void **sample) { return !(*sample = calloc(2, sizeof(uint64_t))); }
int nvmlGpmSampleFree(void *sample) { free(sample); return 0; }
#endif
/* clang-format on */

int nvmlDeviceGetUtilizationRates(char *device, uint32_t *out)
{
    TRY(narrow(device, "busy", &out[0]));
    return narrow(device, "memory_busy", &out[1]);
}

int nvmlDeviceGetMemoryInfo(char *device, uint64_t *out)
{
    TRY(wide(device, "total", &out[0]));
    return wide(device, "used_with_reserve", &out[2]);
}

#ifndef OLD_DRIVER

static uint64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

int nvmlDeviceGetMemoryInfo_v2(char *device, void *out)
{
    return AT(uint32_t, out, 0) == 0x02000028 ? wide(device, "used", &AT(uint64_t, out, 32)) : WRONG_VERSION;
}

int nvmlDeviceGetTotalEnergyConsumption(char *device, uint64_t *out)
{
    return wide(device, "millijoules", out);
}

int nvmlDeviceGetMigMode(char *device, uint32_t *current, uint32_t *pending)
{
    *pending = 0;
    return narrow(device, "mig", current);
}

int nvmlDeviceGetMigDeviceHandleByIndex(char *device, unsigned slot, char **instance)
{
    return get_handle(100 + 10 * (unsigned)(device - handles) + slot, instance);
}

int nvmlGpmQueryDeviceSupport(char *device, uint32_t *out)
{
    return out[0] == 1 ? narrow(device, "gpm", &out[1]) : WRONG_VERSION;
}

int nvmlGpmSampleGet(char *device, uint64_t *sample)
{
    char value[TEXT];
    sample[0] = (uint64_t)(device - handles);
    sample[1] = now_ms();
    return text(device, "uuid", value);
}

/* An instance's id is its slot plus one. */
int nvmlGpmMigSampleGet(char *device, unsigned instance, uint64_t *sample)
{
    return nvmlGpmSampleGet(&handles[100 + 10 * (device - handles) + instance - 1], sample);
}

int nvmlGpmMetricsGet(void *query)
{
    const uint64_t *first = AT(uint64_t *, query, 8), *second = AT(uint64_t *, query, 16);
    if (AT(uint32_t, query, 0) != 1 || first[0] != second[0] || second[1] <= first[1] + 100)
        return 2;
    for (size_t i = 0; i < AT(uint32_t, query, 4); i++) {
        char *metric = (char *)query + 24 + 40 * i, key[32];
        uint64_t percent = 0;
        snprintf(key, sizeof key, "gpm_%u", AT(uint32_t, metric, 0));
        AT(int, metric, 4) = wide(&handles[first[0]], key, &percent);
        AT(double, metric, 8) = (double)percent;
    }
    return 0;
}

#endif
