/* Takes the place of glibc's user database, which loads the machine's name services as libraries. This one reads
 * /etc/passwd alone. jobtally calls the first function, and GLib the other two. */
#include <pwd.h>
#include <stdio.h>
#include <string.h>

/* Looks for the name, or for the uid if the name is NULL. */
static struct passwd *find(const char *name, uid_t uid, struct passwd *entry, char *strings, size_t size)
{
    FILE *file = fopen("/etc/passwd", "re");
    if (!file)
        return NULL;
    struct passwd *found = NULL;
    while (fgetpwent_r(file, entry, strings, size, &found) == 0) {
        if (name ? strcmp(entry->pw_name, name) == 0 : entry->pw_uid == uid)
            break;
    }
    fclose(file);
    return found;
}

int getpwuid_r(uid_t uid, struct passwd *entry, char *strings, size_t size, struct passwd **found)
{
    *found = find(NULL, uid, entry, strings, size);
    return 0;
}

int getpwnam_r(const char *name, struct passwd *entry, char *strings, size_t size, struct passwd **found)
{
    *found = find(name, 0, entry, strings, size);
    return 0;
}

struct passwd *getpwuid(uid_t uid)
{
    static struct passwd entry;
    static char strings[4096];
    return find(NULL, uid, &entry, strings, sizeof strings);
}
