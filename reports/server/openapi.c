/* The OpenAPI document: openapi.json, with paths made from the table of routes. */
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/version.h"
#include "reports/render/values.h"
#include "reports/server/state.h"

extern const char jt_openapi_json[];

static json_t *reference(const char *kind, const char *name)
{
    return json_pack("{ss+++}", "$ref", "#/components/", kind, "/", name);
}

/* known has the schemas of those parameters that are more than any text. */
static json_t *parameter(const json_t *known, const char *name, const char *place, bool required, const char *help)
{
    json_t *schema = json_object_get(known, name);
    return json_pack("{ss ss sb ss* so}", "name", name, "in", place, "required", required, "description", help,
                     "schema",
                     schema ? json_incref(schema) : json_pack("{ss si}", "type", "string", "minLength", 1));
}

static json_t *parameters_of(const struct jt_route *route, const json_t *known, json_t *formats)
{
    json_t *list = json_array();
    for (const char *at = route->path; (at = strchr(at, '{')); at++) {
        char *name = jt_format("%.*s", (int)strcspn(at + 1, "}"), at + 1);
        json_array_append_new(list, parameter(known, name, "path", true, NULL));
        free(name);
    }
    const struct jt_option *option;
    for (size_t i = 0; (option = jt_route_option(route, i)); i++)
        json_array_append_new(
            list, parameter(known, option->name, "query", jt_text_equal(option->name, route->needs), option->help));
    if (json_array_size(formats) > 1)
        json_array_append_new(list,
                              json_pack("{ss ss s{ss sO sO}}", "name", "format", "in", "query", "schema", "type",
                                        "string", "enum", formats, "default", json_array_get(formats, 0)));
    return list;
}

static json_t *content_of(const struct jt_route *route, json_t *formats)
{
    json_t *content = json_object();
    for (const struct jt_form_info *info = jt_forms; info->form; info++) {
        if (!(route->forms & info->form))
            continue;
        json_t *media = info->form == JT_AS_JSON && route->schema
                            ? json_pack("{so}", "schema", reference("schemas", route->schema))
                            : json_object();
        json_object_setn_new(content, info->media_type, strcspn(info->media_type, ";"), media);
        json_array_append_new(formats, json_string(info->name));
    }
    return content;
}

/* GET /api/v1/jobs/{id} becomes get_jobs_id. */
static json_t *operation_id(const char *method, const char *path)
{
    struct jt_strings words = { 0 };
    const char *rest = jt_text_after(path, "/api/v1");
    jt_strings_push(&words, jt_strdup(method));
    jt_strings_split(&words, rest ? rest : path, "/{}.-");
    char *joined = jt_strings_join(&words, "_");
    json_t *id = json_string(joined);
    free(joined);
    jt_strings_free(&words);
    return id;
}

static json_t *operation_of(const struct jt_route *route, const char *method, const json_t *known)
{
    static const char *const refusals[] = { "400", "401", "403", "404", "413", "414", "429", "431", "503" };
    json_t *formats = json_array();
    json_t *responses =
        json_pack("{s{ss so}}", "200", "description", "The answer.", "content", content_of(route, formats));
    if (!route->method)
        json_object_set_new(responses, "304", reference("responses", "304"));
    for (size_t i = 0; i < JT_COUNT(refusals); i++)
        if (route->access != JT_FOR_ANYONE || (strcmp(refusals[i], "401") != 0 && strcmp(refusals[i], "403") != 0))
            json_object_set_new(responses, refusals[i], reference("responses", refusals[i]));
    json_t *operation =
        json_pack("{so ss* ss* so so}", "operationId", operation_id(method, route->path), "summary", route->summary,
                  "description", route->access == JT_FOR_ADMINS ? "For admins only." : NULL, "parameters",
                  parameters_of(route, known, formats), "responses", responses);
    if (route->access == JT_FOR_ANYONE)
        json_object_set_new(operation, "security", json_array());
    json_decref(formats);
    return operation;
}

char *jt_openapi(const char *base)
{
    json_t *document = json_loads(jt_openapi_json, 0, NULL), *paths = json_object();
    for (const struct jt_route *route = NULL; (route = jt_route_next(route));) {
        if (route->browser)
            continue;
        char *method = g_ascii_strdown(route->method ? route->method : "GET", -1);
        if (!json_object_get(paths, route->path))
            json_object_set_new(paths, route->path, json_object());
        json_object_set_new(json_object_get(paths, route->path), method,
                            operation_of(route, method, json_object_get(document, "x-parameters")));
        g_free(method);
    }
    json_object_del(document, "x-parameters");
    json_object_set_new(json_object_get(document, "info"), "version", json_string(JT_VERSION));
    json_object_set_new(document, "servers", json_pack("[{ss}]", "url", *base ? base : "/"));
    json_object_set_new(document, "paths", paths);
    char *text = jt_json_print(document);
    json_decref(document);
    return text;
}
