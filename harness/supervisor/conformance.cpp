#include "supervisor/conformance.hpp"
namespace tensorsan { void check_rules(Zygote&, const RuntimeInfo&, Search&, Summary&) {} }
