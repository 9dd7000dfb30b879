#include "supervisor/report/cause_json.hpp"

#include "core/support/error.hpp"

namespace tensorsan {

void add_cause(Json& entry, const Cause& cause) {
  if (cause.symptom.empty()) return;
  Json& stored = entry["cause"] = {
      {"symptom", cause.symptom}, {"sites", cause.sites}, {"conditions", cause.conditions}};
  if (cause.access != Access::unknown) stored["access"] = kAccessNames[int(cause.access)];
  if (!cause.location.module.empty()) stored["module"] = cause.location.module;
  if (!cause.location.function.empty()) stored["function"] = cause.location.function;
}

Cause cause_in(const Json& entry) {
  if (!entry.contains("cause")) return {};
  const Json& stored = entry["cause"];
  const auto access = find_name<Access>(kAccessNames, stored.value("access", ""));
  if (!access) throw InputError("the `access` of a cause must be read, write or execute");
  return {stored.at("symptom"),
          *access,
          stored.at("sites"),
          stored.at("conditions"),
          {stored.value("module", ""), stored.value("function", "")}};
}

}  // namespace tensorsan
