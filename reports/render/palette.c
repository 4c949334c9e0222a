/* Lines take the Okabe-Ito colours and heat maps viridis, both of which colour-blind readers can tell apart. A tone
 * is never the only sign of anything. */
#include "reports/render/canvas.h"

const struct jt_colour jt_palette[JT_INK_COUNT] = {
    [JT_INK_TEXT] = { 0x1c2330, 0xe6e9ef },
    [JT_INK_FAINT] = { 0x5a6475, 0xa0a9b8 },
    [JT_INK_RULE] = { 0xdde1e7, 0x343b47 },
    [JT_INK_PANEL] = { 0xf4f6f9, 0x1e242d },
    [JT_INK_PAPER] = { 0xffffff, 0x14181f },
    [JT_INK_TONE + JT_TONE_PLAIN] = { 0x0072b2, 0x56b4e9 },
    [JT_INK_TONE + JT_TONE_GOOD] = { 0x007a5a, 0x35c79c },
    [JT_INK_TONE + JT_TONE_FAIR] = { 0x9a6700, 0xf0b429 },
    [JT_INK_TONE + JT_TONE_POOR] = { 0xb83c00, 0xff8552 },
    [JT_INK_LINE] = { 0x0072b2, 0x56b4e9 },
    { 0xd55e00, 0xff8552 },
    { 0x009e73, 0x35c79c },
    { 0xcc79a7, 0xe39cc5 },
    { 0xe69f00, 0xf0e442 },
    { 0x1c2330, 0xe6e9ef },
    [JT_INK_HEAT] = { 0x440154, 0x440154 },
    { 0x46327e, 0x46327e },
    { 0x365c8d, 0x365c8d },
    { 0x277f8e, 0x277f8e },
    { 0x1fa187, 0x1fa187 },
    { 0x4ac16d, 0x4ac16d },
    { 0xa0da39, 0xa0da39 },
    { 0xfde725, 0xfde725 },
};
