#include "supervisor/report/baseline.hpp"

#include "core/support/error.hpp"
#include "core/support/files.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/report/cause_json.hpp"
#include "supervisor/report/json.hpp"

namespace tensorsan {
namespace {

constexpr int kBaselineFormat = 2;

void allow_only(const Json& object, std::initializer_list<std::string_view> keys) {
  if (!object.is_object()) throw InputError("an entry must be an object");
  for (const auto& item : object.items()) {
    if (!contains(keys, item.key())) {
      throw InputError(
          text("unknown key `{}`; use {}", printable(item.key(), 40), join(keys, ", ")));
    }
  }
}

std::string required(const Json& entry, const char* key) {
  if (!entry.contains(key) || !entry[key].is_string() ||
      trim(entry[key].get_ref<const std::string&>()).empty()) {
    throw InputError(text("every entry needs a text as its `{}`", key));
  }
  return entry[key];
}

}  // namespace

Baseline load_baseline(const std::filesystem::path& path) {
  const Json document = load_versioned_json(path, kBaselineFormat);
  Baseline baseline;
  try {
    allow_only(document, {"format", "accepted"});
    if (!document.value("accepted", Json()).is_array())
      throw InputError("`accepted` must be a list");
    for (const Json& entry : document["accepted"]) {
      allow_only(entry, {"id", "title", "reason", "cause", "program"});
      const std::string id = required(entry, "id");
      const Acceptance acceptance = {entry.value("title", ""), required(entry, "reason"),
                                     join(entry.value("program", std::vector<std::string>()), "\n"),
                                     cause_in(entry)};
      if (!baseline.emplace(id, acceptance).second)
        throw InputError(text("{} is listed twice", printable(id, 40)));
    }
  } catch (const std::exception& error) {
    throw InputError(text("{}: {}", path.string(), error.what()));
  }
  return baseline;
}

void save_baseline(const std::filesystem::path& path, const Baseline& baseline) {
  Json accepted = Json::array();
  for (const auto& [id, acceptance] : baseline) {
    Json& entry = accepted.emplace_back(
        Json{{"id", id}, {"title", acceptance.title}, {"reason", acceptance.reason}});
    add_cause(entry, acceptance.cause);
    if (!acceptance.program.empty()) entry["program"] = split(trim(acceptance.program), "\n");
  }
  write_atomically(path, json_text({{"format", kBaselineFormat}, {"accepted", accepted}}));
}

}  // namespace tensorsan
