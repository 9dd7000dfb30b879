#include "worker/steps.hpp"

namespace tensorsan {
std::span<const StepHandler> probe_steps() { return {}; }
}  // namespace tensorsan
