/* cleanup.h: variables that are freed when they go out of scope, for the code that runs on nodes. Code that may use
 * GLib takes g_autofree instead. Such a variable must be initialised where it is declared. */
#pragma once

#include <stdlib.h>

static inline void jt_free_variable(void *variable)
{
    free(*(void **)variable);
}

/* For a pointer to memory from malloc. */
#define jt_autofree __attribute__((cleanup(jt_free_variable)))
/* jt_auto(jt_strings) declares a struct jt_strings that jt_strings_free ends. */
#define jt_auto(type) __attribute__((cleanup(type##_free))) struct type
