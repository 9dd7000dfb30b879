#include "supervisor/report/json.hpp"

#include "core/support/error.hpp"
#include "core/support/files.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {

Json load_versioned_json(const std::filesystem::path& path, int newest) {
  const std::string content = read_file(path, size_t{1} << 28);
  Json document;
  try {
    document = Json::parse(content);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    throw InputError(
        text("{} is damaged:{}", path.string(), printable(cause.substr(cause.find(']') + 1))));
  }
  if (!document.contains("format") || !document["format"].is_number_unsigned() ||
      document["format"] == 0) {
    throw InputError(text("{} has no `format` number", path.string()));
  }
  if (document["format"] > newest) {
    throw InputError(text("{}: format {} needs a newer tensorsan; this one reads format {}",
                          path.string(), document["format"].dump(), newest));
  }
  return document;
}

}  // namespace tensorsan
