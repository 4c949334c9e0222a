#pragma once

#include "lib/base/json.h"
