// CallSite and Origin are in the base module. Programs may also include them by this path.
#pragma once

#include <tare/base/call_site.hpp>
