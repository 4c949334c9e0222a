#include "common/slurm_conf.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "common/memory.h"
#include "common/units.h"

static char *cluster_name_in(const char *path)
{
    struct jt_buffer text = { 0 };
    struct jt_strings lines = { 0 };
    struct jt_error absent;
    char *name = NULL;
    if (path && jt_file_read(AT_FDCWD, path, 16 * JT_MIB, &text, &absent) == 0)
        jt_strings_split(&lines, text.data, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        char *line = lines.items[i];
        for (char *c = line; *c; c++)
            *c = (char)tolower((unsigned char)*c);
        const char *value = jt_text_after(line, "clustername");
        if (!value || !strchr(" \t=", *value))
            continue;
        value += strspn(value, " \t=\"");
        free(name);
        name = jt_format("%.*s", (int)strcspn(value, " \t#\""), value);
    }
    jt_strings_free(&lines);
    jt_buffer_free(&text);
    return name;
}

char *jt_slurm_cluster_name(void)
{
    const char *const paths[] = { getenv("SLURM_CONF"), "/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf" };
    char *name = NULL;
    for (size_t i = 0; !name && i < JT_COUNT(paths); i++)
        name = cluster_name_in(paths[i]);
    return name;
}
