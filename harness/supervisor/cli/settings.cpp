#include "supervisor/cli/settings.hpp"

#include <sys/wait.h>

#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/processes/output_capture.hpp"
#include "supervisor/processes/process.hpp"
#include "supervisor/report/json.hpp"

namespace tensorsan {
namespace {

constexpr int kSettingsFormat = 1;
constexpr size_t kLargestSettings = size_t{1} << 20;
constexpr std::string_view kSingle =
    "python julia blas sanitizer seed time programs jobs out baseline memory disk call-timeout "
    "record-time fail-fast strict";
constexpr std::string_view kLists = "check with scenario fuzz calls from only reproducers";
constexpr std::array<std::string_view, 2> kCommandTables = {"gate", "soak"};

// Null if the file has no such section.
Json read_toml(const std::string& path, const std::vector<std::string>& section) {
  Launch launch = {{own_python(), library_folder() / "python/read_toml.py", path},
                   own_environment()};
  launch.arguments.insert(launch.arguments.end(), section.begin(), section.end());
  const Descriptor answer_file = memory_file();
  OutputCapture output;
  int status = 0;
  waitpid(spawn(launch, {.output = output.descriptor(), .socket = answer_file.get()}), &status, 0);
  if (status != 0) {
    throw InputError(text("{}, which reads it, {}: {}", launch.arguments[0],
                          describe_status(status), printable(trim(output.contents()))));
  }
  const Json answer =
      parse_json(read_file(text("/proc/self/fd/{}", answer_file.get()), 8 * kLargestSettings));
  if (answer.contains("error")) throw InputError(printable(answer["error"].get<std::string>()));
  return answer.at("settings");
}

void take(Options& options, const std::string& key, const Json& value) {
  const bool is_list = contains(words_of(kLists), key);
  if (!is_list && !contains(words_of(kSingle), key)) {
    throw InputError(text("unknown key `{}`; use {} {}", printable(key, 40), kSingle, kLists));
  }
  for (const Json& one : is_list&& value.is_array() ? value : Json::array({value})) {
    const bool fits = key == "fail-fast" || key == "strict" ? one.is_boolean()
                                                            : one.is_string() || one.is_number();
    if (!fits) throw InputError(text("`{}` cannot be {}", key, printable(one.dump(), 40)));
    if (one != false)
      set_option(options, key, one.is_string() ? one.get<std::string>() : one.dump());
  }
}

void apply(Json table, Options& options, std::string_view command) {
  if (!table.is_object()) throw InputError("the settings must be a table");
  if (const Json format = table.value("format", Json(kSettingsFormat)); format != kSettingsFormat) {
    throw InputError(text("format {} needs a newer tensorsan; this one reads format {}",
                          printable(format.dump(), 20), kSettingsFormat));
  }
  table.erase("format");
  // First of all, so that an error in another key is reported to the right folder.
  const Json::json_pointer own_out(text("/{}/out", command));
  const Json out = table.contains(own_out) ? table[own_out] : table.value("out", Json());
  if (out.is_string() && options.out.empty()) options.out = out;
  Json own = Json::object();
  for (const std::string_view name : kCommandTables) {
    const Json inner = table.value(name, Json::object());
    if (!inner.is_object()) throw InputError(text("`{}` must be a table", name));
    Options unused;
    for (const auto& item : inner.items()) take(unused, item.key(), item.value());
    if (name == command) own = inner;
    table.erase(name);
  }
  table.update(own);
  for (const auto& item : table.items()) {
    Options unused;
    take(options.typed.contains(item.key()) ? unused : options, item.key(), item.value());
  }
}

}  // namespace

void apply_settings(Options& options, std::string_view command) {
  const bool has_own_file = std::filesystem::exists("tensorsan.toml");
  const std::string path = has_own_file ? "tensorsan.toml" : "pyproject.toml";
  if (!std::filesystem::exists(path)) return;
  const std::string content = read_file(path, kLargestSettings);
  // In UTF-16 the word would not be found, so such a file goes on to be refused with the cause.
  const bool may_hold_settings =
      content.find("tensorsan") != content.npos || contains(content, '\0');
  if (!has_own_file && !may_hold_settings) return;
  try {
    const Json table = has_own_file ? read_toml(path, {}) : read_toml(path, {"tool", "tensorsan"});
    if (!table.is_null()) apply(table, options, command);
  } catch (const InputError& error) {
    throw InputError(text("{}: {}", path, error.what()));
  }
}

}  // namespace tensorsan
