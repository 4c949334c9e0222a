#include "lib/base/lazy_lists.h"

#include "lib/base/memory.h"

struct jt_lazy_list {
    json_t *array;
    struct jt_item_maker maker;
};

json_t *jt_lazy_lists_add(struct jt_lazy_lists *lists, struct jt_item_maker maker)
{
    json_t *array = json_array();
    if (lists) {
        *JT_PUSH(lists->items, lists->count) = (struct jt_lazy_list){ json_incref(array), maker };
        return array;
    }
    for (size_t i = 0; i < maker.count; i++)
        json_array_append_new(array, maker.make(maker.context, i));
    maker.free(maker.context);
    return array;
}

static void keep_first(struct jt_lazy_lists *lists, size_t count)
{
    while (lists->count > count) {
        const struct jt_lazy_list *list = &lists->items[--lists->count];
        list->maker.free(list->maker.context);
        json_decref(list->array);
    }
}

void jt_lazy_lists_free(struct jt_lazy_lists *lists)
{
    keep_first(lists, 0);
    free(lists->items);
    lists->items = NULL;
}

static int visit_made_items(struct jt_lazy_lists *lists, struct jt_item_maker maker, jt_item_visitor *visit,
                            void *context)
{
    size_t count = lists->count;
    for (size_t i = 0; i < maker.count; i++) {
        json_auto_t *item = maker.make(maker.context, i);
        int result = visit(context, item);
        keep_first(lists, count);
        if (result < 0)
            return -1;
    }
    return 0;
}

int jt_lazy_lists_visit(struct jt_lazy_lists *lists, const json_t *array, jt_item_visitor *visit, void *context)
{
    for (size_t i = 0; lists && i < lists->count; i++)
        if (lists->items[i].array == array)
            return visit_made_items(lists, lists->items[i].maker, visit, context);
    for (size_t i = 0; i < json_array_size(array); i++)
        if (visit(context, json_array_get(array, i)) < 0)
            return -1;
    return 0;
}
