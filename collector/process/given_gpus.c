#include "collector/process/given_gpus.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"

/* ROCm counts in the driver's order, which need not be a scheduler's, and skips what the device cgroup hides. */
static void list_amd_devices(const char *sysfs_root, struct jt_strings *files)
{
    char *path = jt_format("%s/class/kfd/kfd/topology/nodes", sysfs_root);
    struct jt_strings nodes = { 0 };
    jt_dir_list(AT_FDCWD, path, true, &nodes);
    for (size_t node = 0; node < nodes.count; node++) {
        char *name = jt_format("%s/%zu/properties", path, node), text[4096];
        if (jt_file_peek(AT_FDCWD, name, text, sizeof text) > 0 && jt_keyed_number(text, "simd_count ") > 0)
            jt_strings_push(
                files, jt_format("/dev/dri/renderD%" PRId64, jt_or(jt_keyed_number(text, "drm_render_minor "), 0)));
        free(name);
    }
    jt_strings_free(&nodes);
    free(path);
}

char *jt_given_gpus(const char *sysfs_root)
{
    const char *rocr = getenv("ROCR_VISIBLE_DEVICES"), *cuda = getenv("CUDA_VISIBLE_DEVICES");
    struct jt_strings amd = { 0 }, named = { 0 }, given = { 0 };
    if (rocr || cuda)
        list_amd_devices(sysfs_root, &amd);
    const char *list = amd.count && rocr ? rocr : cuda;
    jt_strings_split(&named, list, ",");
    /* Both runtimes stop at the first entry that names nothing, such as -1. */
    for (size_t i = 0; i < named.count; i++) {
        const char *name = named.items[i];
        int64_t index = jt_parse_count(name);
        bool uuid = jt_text_after(name, "GPU-") || jt_text_after(name, "MIG-");
        if (!uuid && (index < 0 || (amd.count && index >= (int64_t)amd.count)))
            break;
        jt_strings_push(&given, jt_strdup(uuid || !amd.count ? name : amd.items[index]));
    }
    char *result = list ? jt_strings_join(&given, ",") : NULL;
    jt_strings_free(&amd);
    jt_strings_free(&named);
    jt_strings_free(&given);
    return result;
}
