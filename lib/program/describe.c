#include "lib/program/describe.h"

bool jt_describe_if_asked(int argc, char **argv, struct jt_syntaxes program)
{
    const char *word = argc == 2 ? argv[1] : NULL;
    if (jt_text_equal(word, "--print-manual"))
        jt_print_manual(program);
    else if (argc > 1 && jt_text_equal(argv[1], "--print-settings-manual"))
        jt_print_settings_manual(argv + 2);
    else if (jt_text_equal(word, "--print-completion"))
        jt_print_completion(program);
    else
        return false;
    return true;
}
