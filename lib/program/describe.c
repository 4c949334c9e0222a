#include "lib/program/describe.h"

bool jt_describe_if_asked(int argc, char **argv, struct jt_syntaxes program)
{
    const char *word = argc == 2 ? argv[1] : NULL;
    if (jt_text_equal(word, "--print-manual"))
        jt_print_manual(program);
    else if (jt_text_equal(word, "--print-settings-manual"))
        jt_print_settings_manual();
    else if (jt_text_equal(word, "--print-completion"))
        jt_print_completion(program);
    else
        return false;
    return true;
}
