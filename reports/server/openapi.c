/* The OpenAPI document. Its paths follow from the routes, and the schemas of lists from their columns. openapi.json
 * has the rest. In that file a schema with "properties" is an object, which requires all of them unless it has
 * "required". */
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/version.h"
#include "reports/documents/figures_json.h"
#include "reports/questions/table.h"
#include "reports/server/service.h"

extern const char jt_openapi_json[];

static const struct refusal {
    const char *status, *description;
    bool is_about_identity;
} refusals[] = {
    { "400", "A parameter is unknown or wrong, or the answer would need too much memory." },
    { "401", "The caller is not known.", true },
    { "403", "The caller may not ask this.", true },
    { "404", "There is no such thing, or it is another's." },
    { "413", "The body is too large." },
    { "414", "The URL is too long." },
    { "429", "The caller is past a limit, to which unread replies count too; see Retry-After." },
    { "431", "The headers are too large." },
    { "503", "The database is away, the server is busy or has no room for the reply, or the query took too long." },
};

static json_t *reference(const char *kind, const char *name)
{
    return json_pack("{ss+++}", "$ref", "#/components/", kind, "/", name);
}

/* The member of that name. If there is none yet, `made` becomes it; otherwise that is freed. */
static json_t *member_or(json_t *object, const char *name, json_t *made)
{
    if (json_object_get(object, name))
        json_decref(made);
    else
        json_object_set_new(object, name, made);
    return json_object_get(object, name);
}

static json_t *schema_named(json_t *schemas, const char *name)
{
    return member_or(schemas, name, json_pack("{ss}", "type", "object"));
}

static void complete_objects(json_t *node)
{
    const char *name;
    json_t *child;
    size_t i;
    json_array_foreach (node, i, child)
        complete_objects(child);
    json_object_foreach (node, name, child)
        complete_objects(child);
    if (!json_object_get(node, "properties"))
        return;
    json_object_set_new(node, "type", json_string("object"));
    if (json_object_get(node, "required"))
        return;
    json_t *required = member_or(node, "required", json_array());
    json_object_foreach (json_object_get(node, "properties"), name, child)
        json_array_append_new(required, json_string(name));
}

/* The schema that a reference names, also where null is allowed in its place. */
static json_t *resolve(json_t *schemas, json_t *schema)
{
    if (json_object_get(schema, "anyOf"))
        schema = json_array_get(json_object_get(schema, "anyOf"), 0);
    const char *target = jt_text_at(schema, "$ref");
    return target ? schema_named(schemas, strrchr(target, '/') + 1) : schema;
}

static json_t *find_property(json_t *schemas, json_t *schema, const char *name)
{
    json_t *found = json_object_get(json_object_get(schema, "properties"), name);
    json_t *parts = json_object_get(schema, "allOf");
    for (size_t i = 0; !found && i < json_array_size(parts); i++)
        found = find_property(schemas, resolve(schemas, json_array_get(parts, i)), name);
    return found;
}

/* Returns the property. `made`, which is taken over, becomes it unless openapi.json or another list has given it.
 */
static json_t *add_property(json_t *schemas, json_t *schema, const char *name, json_t *made, bool is_required)
{
    json_t *found = find_property(schemas, schema, name);
    if (found) {
        json_decref(made);
        return found;
    }
    json_t *parts = json_object_get(schema, "allOf");
    if (parts)
        schema = json_array_get(parts, json_array_size(parts) - 1);
    if (is_required)
        json_array_append_new(member_or(schema, "required", json_array()), json_string(name));
    return member_or(member_or(schema, "properties", json_object()), name, made);
}

static json_t *schema_of_kind(enum jt_cell_kind kind)
{
    switch (kind) {
    case JT_CELL_NAMES:
        return json_pack("{ss s{ss}}", "type", "array", "items", "type", "string");
    case JT_CELL_FLAG:
        return json_pack("{ss}", "type", "boolean");
    case JT_CELL_DATE:
        return json_pack("{ss ss}", "type", "string", "format", "date");
    case JT_CELL_TIME:
        return json_pack("{ss ss}", "type", "string", "format", "date-time");
    case JT_CELL_COUNT:
    case JT_CELL_SIZE:
        return json_pack("{ss}", "type", "integer");
    case JT_CELL_PERCENT:
        return json_pack("{ss si si}", "type", "number", "minimum", 0, "maximum", 1);
    default:
        return json_pack("{ss}", "type", kind >= JT_CELL_NUMBER ? "number" : "string");
    }
}

static json_t *schema_of_column(const struct jt_list_column *column)
{
    json_t *schema = schema_of_kind(column->kind);
    for (const char *const *choice = column->choices; choice && *choice; choice++)
        json_array_append_new(member_or(schema, "enum", json_array()), json_string(*choice));
    if (column->flags & JT_NULLABLE) {
        json_object_set_new(schema, "type", json_pack("[ss]", jt_text_at(schema, "type"), "null"));
        json_array_append(json_object_get(schema, "enum"), json_null());
    }
    return schema;
}

static void add_column(json_t *schemas, json_t *schema, const struct jt_list_column *column)
{
    g_auto(GStrv) keys = g_strsplit(column->path, ".", -1);
    char **key = keys;
    for (; key[1]; key++)
        schema = resolve(schemas, add_property(schemas, schema, *key, json_pack("{ss}", "type", "object"), true));
    json_t *property =
        add_property(schemas, schema, *key, schema_of_column(column), !(column->flags & JT_OPTIONAL));
    if (column->help)
        member_or(property, "description", json_string(column->help));
}

static void add_lists(json_t *schemas, const struct jt_question *question)
{
    for (size_t i = 0; i < JT_COUNT(question->lists) && question->lists[i].rows; i++) {
        const struct jt_list *list = &question->lists[i];
        json_t *document = schema_named(schemas, question->schema);
        json_t *rows = json_pack("{ss so}", "type", "array", "items", reference("schemas", list->row_schema));
        add_property(schemas, document, list->rows, rows, true);
        if (list->total)
            add_property(schemas, document, list->total, reference("schemas", list->row_schema), true);
        for (const struct jt_list_column *column = list->columns; column->path; column++)
            if (!column->derive)
                add_column(schemas, schema_named(schemas, list->row_schema), column);
    }
}

/* known has the schemas of those parameters that are more than any text. */
static json_t *parameter(const json_t *known, const char *name, const char *place, bool required, const char *help)
{
    json_t *schema = json_object_get(known, name);
    return json_pack("{ss ss sb ss* so}", "name", name, "in", place, "required", required, "description", help,
                     "schema",
                     schema ? json_incref(schema) : json_pack("{ss si}", "type", "string", "minLength", 1));
}

static json_t *parameters_of(const struct jt_route *route, const json_t *known)
{
    json_auto_t *formats = jt_format_names(route->formats);
    json_t *list = json_array();
    for (const char *at = strchr(route->path, '{'); at; at = strchr(at + 1, '{')) {
        g_autofree char *name = jt_format("%.*s", (int)strcspn(at + 1, "}"), at + 1);
        json_array_append_new(list, parameter(known, name, "path", true, NULL));
    }
    for (const struct jt_option *option = route->options; option && option->name; option++)
        json_array_append_new(
            list, parameter(known, option->name, "query", jt_text_equal(option->name, route->needs), option->help));
    if (json_array_size(formats) > 1)
        json_array_append_new(list,
                              json_pack("{ss ss s{ss sO sO}}", "name", "format", "in", "query", "schema", "type",
                                        "string", "enum", formats, "default", json_array_get(formats, 0)));
    return list;
}

static json_t *content_of(const struct jt_route *route)
{
    json_t *content = json_object();
    for (const struct jt_format_info *info = jt_formats; info->format; info++) {
        if (!(route->formats & info->format))
            continue;
        json_t *media = info->format == JT_AS_JSON && route->schema
                            ? json_pack("{so}", "schema", reference("schemas", route->schema))
                            : json_object();
        json_object_setn_new(content, info->media_type, strcspn(info->media_type, ";"), media);
    }
    return content;
}

/* GET /api/v1/jobs/{id} becomes get_jobs_id. */
static json_t *operation_id(const char *method, const char *path)
{
    jt_auto(jt_strings) words = { 0 };
    const char *rest = jt_text_after(path, "/api/v1");
    jt_strings_push(&words, jt_strdup(method));
    jt_strings_split(&words, rest ? rest : path, "/{}.-");
    g_autofree char *joined = jt_strings_join(&words, "_");
    return json_string(joined);
}

static json_t *operation_of(const struct jt_route *route, const char *method, const json_t *known)
{
    json_t *responses = json_pack("{s{ss so}}", "200", "description", "The answer.", "content", content_of(route));
    if (!route->method)
        json_object_set_new(responses, "304", reference("responses", "304"));
    for (const struct refusal *refusal = refusals; refusal < refusals + JT_COUNT(refusals); refusal++)
        if (route->access != JT_FOR_ANYONE || !refusal->is_about_identity)
            json_object_set_new(responses, refusal->status, reference("responses", refusal->status));
    g_autofree char *summary = g_strndup(route->summary, strcspn(route->summary, "\n"));
    json_t *operation =
        json_pack("{so ss ss* so so}", "operationId", operation_id(method, route->path), "summary", summary,
                  "description", route->access == JT_FOR_ADMINS ? "For admins only." : NULL, "parameters",
                  parameters_of(route, known), "responses", responses);
    if (route->access == JT_FOR_ANYONE)
        json_object_set_new(operation, "security", json_array());
    return operation;
}

char *jt_openapi(const char *base)
{
    json_auto_t *document = json_loads(jt_openapi_json, 0, NULL);
    json_t *components = json_object_get(document, "components"), *schemas = json_object_get(components, "schemas");
    json_t *paths = member_or(document, "paths", json_object());
    complete_objects(schemas);
    for (const struct refusal *refusal = refusals; refusal < refusals + JT_COUNT(refusals); refusal++)
        json_object_set_new(json_object_get(components, "responses"), refusal->status,
                            json_pack("{ss s{s{so}}}", "description", refusal->description, "content",
                                      "application/problem+json", "schema", reference("schemas", "Problem")));
    jt_figures_add_schemas(schemas);
    for (const char *const *key = jt_usage_keys; *key; key++)
        add_column(schemas, schema_named(schemas, "UsageRow"),
                   &(struct jt_list_column){ .path = *key, .flags = JT_NULLABLE | JT_OPTIONAL });
    for (const struct jt_route *route = jt_routes(); route->path; route++) {
        if (route->browser)
            continue;
        g_autofree char *method = g_ascii_strdown(route->method ? route->method : "GET", -1);
        json_object_set_new(member_or(paths, route->path, json_object()), method,
                            operation_of(route, method, json_object_get(document, "x-parameters")));
        if (route->question)
            add_lists(schemas, route->question);
    }
    json_object_del(document, "x-parameters");
    json_object_set_new(json_object_get(document, "info"), "version", json_string(JT_VERSION));
    json_object_set_new(document, "servers", json_pack("[{ss}]", "url", *base ? base : "/"));
    return jt_json_print(document);
}
