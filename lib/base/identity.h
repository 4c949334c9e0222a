/* identity.h: who and where we are. Returned strings belong to the caller. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

char *jt_host_name(void);      /* up to the first dot; always passes jt_text_is_name */
char *jt_user_name(uid_t uid); /* the number, if the account has no name */
bool jt_user_has_name(uid_t uid);
uint64_t jt_random(void); /* for identifiers that must not collide */
