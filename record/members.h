/* members.h: a struct whose members are listed once, so that its table of fields cannot miss one.
 *
 *     #define JT_THING_FIELDS(FIELD) FIELD(name, TEXT) FIELD(size, COUNT)
 *     struct jt_thing { JT_THING_FIELDS(JT_MEMBER) };
 *
 * The table expands the same list with JT_FIELD. Its order breaks ties and orders stored JSON, so add at the end.
 */
#pragma once

#include "lib/base/fields.h"

#define JT_MEMBER(member, kind) JT_MEMBER_##kind member;
#define JT_MEMBER_TEXT char *
#define JT_MEMBER_FLAG bool
#define JT_MEMBER_COUNT int64_t
#define JT_MEMBER_TIME int64_t
#define JT_MEMBER_DAY int64_t
