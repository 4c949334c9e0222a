/* version.h: the one place that names the release. */
#pragma once

#define JT_VERSION "0.1.0"
