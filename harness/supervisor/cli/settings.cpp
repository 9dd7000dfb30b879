#include "supervisor/cli/settings.hpp"

#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/processes/process.hpp"
#include "supervisor/report/json.hpp"

namespace tensorsan {
namespace {

constexpr int kSettingsFormat = 1;
constexpr std::string_view kSingle =
    "python julia blas sanitizer seed time programs jobs out baseline memory disk fail-fast";
constexpr std::string_view kLists = "check with scenario fuzz reproducers";
constexpr std::array<std::string_view, 2> kCommandTables = {"gate", "soak"};

Json read_toml(const std::string& path) {
  const std::string output =
      output_of({own_python(), "-I", library_folder() / "python/read_toml.py", path});
  const Json answer = Json::parse(output, nullptr, false);
  if (!answer.contains("document")) {
    throw InputError(
        printable(answer.contains("error") ? answer["error"].get<std::string>() : output));
  }
  return answer["document"];
}

void take(Options& options, const std::string& key, const Json& value) {
  const bool is_list = contains(words_of(kLists), key);
  if (!is_list && !contains(words_of(kSingle), key)) {
    throw InputError(text("unknown key `{}`; use {} {}", printable(key, 40), kSingle, kLists));
  }
  for (const Json& one : is_list&& value.is_array() ? value : Json::array({value})) {
    const bool fits = key == "fail-fast" ? one.is_boolean() : one.is_string() || one.is_number();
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
  if (!has_own_file && read_file_or_nothing(path).find("tensorsan") == std::string::npos) return;
  try {
    const Json document = read_toml(path);
    const Json::json_pointer section(has_own_file ? "" : "/tool/tensorsan");
    if (document.contains(section)) apply(document[section], options, command);
  } catch (const InputError& error) {
    throw InputError(text("{}: {}", path, error.what()));
  }
}

}  // namespace tensorsan
