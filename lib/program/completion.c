/* Completion for bash-completion: one table of a program's commands, and a function that walks it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/program/describe.h"

/* A row of `takes` has the flags, with =KIND if they need a value, and then the kind of the arguments. */
static const char walk[] =
    "\t)\n"
    "\tlocal at=1 i name choices=()\n"
    "\twhile ((at < cword)) && [[ \" ${!takes[*]} \" == *\" $command/${words[at]}\"[/\\ ]* ]]; do\n"
    "\t\tcommand+=/${words[at++]}\n"
    "\tdone\n"
    "\tlocal row=\" ${takes[$command]-} \"\n"
    "\tfor ((i = at; i <= COMP_CWORD; i++)); do # these words, unlike `words`, are also split at =\n"
    "\t\t[[ $row == *' COMMAND '* ]] || break\n"
    "\t\tname=${COMP_WORDS[i - 1]}\n"
    "\t\tif [[ $name == -- || ${COMP_WORDS[i]} != [-=]* && $name != = && $row != *\" $name=\"* ]]; then\n"
    "\t\t\t_command_offset \"$i\"\n"
    "\t\t\treturn\n"
    "\t\tfi\n"
    "\tdone\n"
    "\tcase $row in\n"
    "\t*\" $prev=FILE \"* | *\" $prev=PROGRAM \"*) _filedir ;;\n"
    "\t*\" $prev=DIR \"*) _filedir -d ;;\n"
    "\t*\" $prev=\"*) ;;\n"
    "\t*)\n"
    "\t\tif [[ $cur == -* ]]; then\n"
    "\t\t\tfor name in $row; do [[ $name != --* ]] || choices+=(\"${name%=*}\"); done\n"
    "\t\telif [[ $row == *' FILE '* ]]; then\n"
    "\t\t\t_filedir\n"
    "\t\t\treturn\n"
    "\t\telif ((at == cword)); then\n"
    "\t\t\tfor name in \"${!takes[@]}\"; do\n"
    "\t\t\t\t[[ $name == \"$command\"/* ]] && name=${name#\"$command\"/} && choices+=(\"${name%/*}\")\n"
    "\t\t\tdone\n"
    "\t\tfi\n"
    "\t\tmapfile -t COMPREPLY < <(compgen -W \"${choices[*]}\" -- \"$cur\")\n"
    "\t\t;;\n"
    "\tesac\n"
    "}\n";

static void print_row(const struct jt_syntax *syntax)
{
    struct jt_flags flags = jt_syntax_flags(syntax);
    fputs("\t\t['", stdout);
    for (const char *c = syntax->command; *c; c++)
        putchar(*c == ' ' ? '/' : *c);
    fputs("']='", stdout);
    for (const struct jt_flag_info *flag = flags.items; flag < flags.items + flags.count; flag++) {
        const char *value = flag->option.value_name;
        printf("--%s%s%s ", flag->name, value ? "=" : "", value ? value : "");
        if (flag->option.letter && value)
            printf("-%c=%s ", flag->option.letter, value);
    }
    bool files = syntax->arguments && strstr(syntax->arguments, "FILE");
    printf("%s'\n", syntax->wraps_command ? "COMMAND" : files ? "FILE" : "");
    free(flags.items);
}

void jt_print_completion(struct jt_syntaxes program)
{
    const char *name = program.items[0]->command;
    printf("# bash completion for %s, from its --print-completion.\n"
           "_%s() {\n"
           "\tlocal cur prev words cword split command=%s\n"
           "\t_init_completion -s || return\n"
           "\tlocal -A takes=(\n",
           name, name, name);
    for (size_t i = 0; i < program.count; i++)
        print_row(program.items[i]);
    printf("%scomplete -F _%s %s\n", walk, name, name);
}
