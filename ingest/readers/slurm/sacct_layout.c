#include "ingest/readers/slurm/sacct_layout.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

/* Columns that are not used are here too: their shapes show where a free text ends. */
static const char *const names_by_kind[] = {
    [JT_SACCT_IS_LABEL] = " cluster user account partition qos reservation group reqmem maxrss averss ",
    [JT_SACCT_IS_FREE] = (" jobname comment admincomment systemcomment submitline workdir extra wckey container "
                          "stdin stdout stderr "),
    [JT_SACCT_IS_FEATURES] = " constraints licenses ",
    [JT_SACCT_IS_HOSTS] = " nodelist flags reqgres allocgres ",
    [JT_SACCT_IS_NOTHING] = "",
    [JT_SACCT_IS_ID] = " jobid jobidraw ",
    [JT_SACCT_IS_TIME] = " submit eligible start end ",
    [JT_SACCT_IS_DURATION] = " elapsed suspended timelimit totalcpu usercpu systemcpu cputime ",
    [JT_SACCT_IS_NUMBER] = " uid gid elapsedraw timelimitraw nnodes ncpus ntasks reqcpus reqnodes cputimeraw ",
    [JT_SACCT_IS_STATE] = " state ",
    [JT_SACCT_IS_EXIT] = " exitcode derivedexitcode ",
    [JT_SACCT_IS_TRES] = " alloctres reqtres ",
};

int jt_sacct_advise(struct jt_error *err)
{
    return jt_hint(err, "Import the unedited output of: SLURM_TIME_FORMAT=%%s sacct -a -D -P --noconvert "
                        "--delimiter=\"|$RANDOM$RANDOM|\" -S YYYY-MM-DD -E now -o "
                        "Cluster,JobID,JobIDRaw,User,Account,Partition,QOS,"
                        "Reservation,State,ExitCode,Submit,Start,End,ElapsedRaw,TimelimitRaw,NNodes,NCPUS,NodeList,"
                        "AllocTRES,TotalCPU,NTasks,MaxRSS,TRESUsageInTot,Constraints,JobName");
}

/* Unquotes a field in place, and returns what follows it. NULL if the quotes do not enclose a whole field. */
static char *unquote(char *text, const char *delimiter)
{
    char *end = text + 1, *to = text;
    while ((end = strchr(end, '"')) && end[1] == '"')
        end += 2;
    if (!end || (end[1] && !jt_text_after(end + 1, delimiter)))
        return NULL;
    for (const char *from = text + 1; from < end; from += *from == '"' ? 2 : 1)
        *to++ = *from;
    *to = '\0';
    return end + 1;
}

struct jt_sacct_pieces jt_sacct_split(const struct jt_sacct_layout *layout, const char *text)
{
    struct jt_sacct_pieces pieces = { .text = jt_strdup(text) };
    size_t length = strlen(layout->delimiter), room = 0;
    for (char *at = pieces.text;; at += length) {
        if (pieces.count == room)
            pieces.items = jt_resize(pieces.items, (room = 2 * room + 64) * sizeof *pieces.items);
        pieces.items[pieces.count++] = at;
        char *end = layout->quoted && *at == '"' ? unquote(at, layout->delimiter) : NULL;
        if (!end)
            end = length == 1 ? strchr(at, *layout->delimiter) : strstr(at, layout->delimiter);
        if (!end || !*end)
            return pieces;
        *(at = end) = '\0';
    }
}

void jt_sacct_pieces_free(struct jt_sacct_pieces *pieces)
{
    free(pieces->items);
    free(pieces->text);
}

/* Returns whether the name is a known one. */
static bool add_column(struct jt_sacct_layout *layout, const char *name)
{
    struct jt_sacct_column *column = &layout->columns[layout->count++];
    char word[sizeof column->name + 2];
    *column = (struct jt_sacct_column){ .field = -1, .kind = *name ? JT_SACCT_IS_LABEL : JT_SACCT_IS_NOTHING };
    g_snprintf(column->name, sizeof column->name, "%.*s", (int)strcspn(name, "%"), name); /* JobName%30 */
    name = g_ascii_strcasecmp(column->name, "AllocCPUS") == 0    ? "NCPUS"
           : g_ascii_strcasecmp(column->name, "AllocNodes") == 0 ? "NNodes"
                                                                 : column->name;
    for (int field = 0; field < JT_SACCT_ANY_COUNT; field++)
        if (g_ascii_strcasecmp(name, jt_sacct_field_names[field]) == 0)
            column->field = field;
    g_snprintf(word, sizeof word, " %s ", name);
    for (char *c = word; *c; c++)
        *c = g_ascii_tolower(*c);
    bool usage = jt_text_after(word, " tresusage");
    for (size_t kind = 0; kind < JT_COUNT(names_by_kind); kind++)
        if (strstr(names_by_kind[kind], word) || (usage && kind == JT_SACCT_IS_TRES)) {
            column->kind = (enum jt_sacct_kind)kind;
            return true;
        }
    return false;
}

static bool has(const struct jt_sacct_layout *layout, enum jt_sacct_field field)
{
    for (size_t i = 0; i < layout->count; i++)
        if (layout->columns[i].field == (int)field)
            return true;
    return false;
}

/* The delimiter is what stands between the first two names. */
static bool find_delimiter(struct jt_sacct_layout *layout, const char *line)
{
    const char *name = line + strcspn(line, LETTERS), *after = name + strspn(name, LETTERS);
    size_t length = 0;
    for (; *after && !g_ascii_isalpha(*after); after++) {
        if ((g_ascii_isdigit(*after) && (!length || *layout->delimiter != '|')) ||
            length == sizeof layout->delimiter - 1)
            return false;
        if (*after != ' ' && *after != '"')
            layout->delimiter[length++] = *after;
    }
    g_strlcpy(layout->delimiter + length, length ? "" : " ", sizeof layout->delimiter - length);
    layout->quoted = strchr(line, '"') || strstr(",;\t", layout->delimiter);
    return *after;
}

bool jt_sacct_layout_from_header(struct jt_sacct_layout *layout, const char *line)
{
    size_t known = 0;
    layout->count = 0;
    if (g_ascii_isdigit(*line) || !find_delimiter(layout, line))
        return false;
    char allowed[sizeof LETTERS + sizeof layout->delimiter + 4];
    stpcpy(stpcpy(allowed, LETTERS " \t\""), layout->delimiter);
    if (line[strspn(line, allowed)]) /* the quick way out for a row */
        return false;
    struct jt_sacct_pieces names = jt_sacct_split(layout, line);
    bool fixed = *layout->delimiter == ' ', good = true;
    for (size_t i = 0; good && i < names.count; i++) {
        char *name = g_strstrip(names.items[i]);
        good = !name[strspn(name, LETTERS)] && layout->count < JT_SACCT_COLUMNS_MAX;
        if (good && (*name || !fixed))
            known += add_column(layout, name);
    }
    jt_sacct_pieces_free(&names);
    return good && known >= (has(layout, JT_SACCT_JOB_ID) || has(layout, JT_SACCT_RAW_ID) ? 2 : 3);
}

/* Takes the first usual delimiter that gives one of the first lines enough fields. */
static void guess_delimiter(struct jt_sacct_layout *layout, const char *head)
{
    enum { LINES_TRIED = 40 };
    static const char *const usual[] = { "|~|", "|", "\t", ";", "," };
    char **lines = g_strsplit(head, "\n", LINES_TRIED + 1);
    size_t found = 0, empty_ends = 0;
    for (size_t i = 0; !found && i < JT_COUNT(usual); i++) {
        g_strlcpy(layout->delimiter, usual[i], sizeof layout->delimiter);
        layout->quoted = *usual[i] != '|';
        for (size_t line = 0; line < LINES_TRIED && lines[line]; line++) {
            struct jt_sacct_pieces pieces = jt_sacct_split(layout, lines[line]);
            found += pieces.count >= layout->count;
            empty_ends += pieces.count > layout->count && !*pieces.items[pieces.count - 1];
            jt_sacct_pieces_free(&pieces);
        }
    }
    g_strfreev(lines);
    if (!found) {
        g_strlcpy(layout->delimiter, "|", sizeof layout->delimiter);
        layout->quoted = false;
    } else if (empty_ends == found) {
        add_column(layout, "");
    }
}

int jt_sacct_layout_from_list(struct jt_sacct_layout *layout, const char *list, const char *head,
                              struct jt_error *err)
{
    struct jt_strings names = { 0 };
    int result = 0;
    layout->count = 0;
    jt_strings_split(&names, list, ",| ");
    if (names.count > JT_SACCT_COLUMNS_MAX)
        result = jt_fail(err, EINVAL, "--columns names more than %d columns", JT_SACCT_COLUMNS_MAX);
    for (size_t i = 0; result == 0 && i < names.count; i++) {
        struct jt_nearest nearest = { .typed = names.items[i] };
        if (add_column(layout, names.items[i]))
            continue;
        for (size_t field = 0; field < JT_SACCT_ANY_COUNT; field++)
            jt_nearest_offer(&nearest, jt_sacct_field_names[field]);
        if (nearest.best && nearest.distance == 1) {
            jt_fail(err, EINVAL, "--columns has \"%.40s\", which is no field of sacct", names.items[i]);
            result = jt_hint(err, "Did you mean %s?", nearest.best);
        }
    }
    jt_strings_free(&names);
    if (result == 0)
        guess_delimiter(layout, head);
    return result;
}

bool jt_sacct_layout_equal(const struct jt_sacct_layout *a, const struct jt_sacct_layout *b)
{
    bool equal = a->count == b->count && strcmp(a->delimiter, b->delimiter) == 0;
    for (size_t i = 0; equal && i < a->count; i++)
        equal = a->columns[i].field == b->columns[i].field && a->columns[i].kind == b->columns[i].kind;
    return equal;
}

int jt_sacct_layout_check(const struct jt_sacct_layout *layout, struct jt_error *err)
{
    struct jt_strings missing = { 0 };
    if (*layout->delimiter == ' ') {
        jt_fail(err, EINVAL, "this is sacct's fixed-width output, which cuts values short");
        return jt_sacct_advise(err);
    }
    bool elapsed = has(layout, JT_SACCT_ELAPSED) || has(layout, JT_SACCT_ELAPSED_CLOCK);
    if (!has(layout, JT_SACCT_JOB_ID) && !has(layout, JT_SACCT_RAW_ID))
        jt_strings_push(&missing, jt_strdup("JobID"));
    if (!has(layout, JT_SACCT_START))
        jt_strings_push(&missing, jt_strdup("Start"));
    if (!has(layout, JT_SACCT_END) && !(elapsed && has(layout, JT_SACCT_STATE)))
        jt_strings_push(&missing, jt_strdup("End"));
    if (!has(layout, JT_SACCT_CPUS) && !has(layout, JT_SACCT_TRES))
        jt_strings_push(&missing, jt_strdup("NCPUS or AllocTRES"));
    if (!missing.count)
        return 0;
    char *names = jt_strings_join(&missing, ", ");
    jt_fail(err, EINVAL, "needed columns are missing: %s", names);
    free(names);
    jt_strings_free(&missing);
    return jt_sacct_advise(err);
}
