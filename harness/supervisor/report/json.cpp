#include "supervisor/report/json.hpp"

#include "core/support/error.hpp"
#include "core/support/files.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

constexpr size_t kLargestFile = size_t{64} << 20;
constexpr size_t kDeepest = 32;
constexpr size_t kMostKeys = 5000;

}  // namespace

void check_json_limits(std::string_view content, size_t longest_list) {
  struct Container {
    bool is_object;
    size_t items;
  };
  std::vector<Container> open;
  bool in_string = false;
  for (const char *at = content.data(), *end = at + content.size(); at < end; ++at) {
    if (in_string) {
      if (*at == '"') in_string = false;
      if (*at == '\\' && at + 1 < end) ++at;
    } else if (*at == '"') {
      in_string = true;
    } else if (*at == '{' || *at == '[') {
      open.push_back({*at == '{', 1});
      if (open.size() > kDeepest)
        throw InputError(text("it is nested deeper than the limit of {} levels", kDeepest));
    } else if ((*at == '}' || *at == ']') && !open.empty()) {
      open.pop_back();
    } else if (*at == ',' && !open.empty()) {
      Container& inner = open.back();
      const size_t most = inner.is_object ? kMostKeys : longest_list;
      if (++inner.items > most) {
        throw InputError(text("it has more than the limit of {} {}", most,
                              inner.is_object ? "keys in one table" : "items in one list"));
      }
    }
  }
}

Json parse_json(const std::string& content) {
  check_json_limits(content);
  try {
    return Json::parse(content);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    throw InputError("it is damaged:" + printable(cause.substr(cause.find(']') + 1)));
  }
}

Json load_versioned_json(const std::filesystem::path& path, int newest) {
  const std::string content = read_file(path, kLargestFile);
  Json document;
  try {
    document = parse_json(content);
  } catch (const InputError& error) {
    throw InputError(text("{}: {}", path.string(), error.what()));
  }
  if (!document.contains("format") || !document["format"].is_number_unsigned() ||
      document["format"] == 0) {
    throw InputError(text("{} has no `format` number, which must be written like `\"format\": 1`",
                          path.string()));
  }
  if (document["format"] > newest) {
    throw InputError(text("{}: format {} needs a newer tensorsan; this one reads format {}",
                          path.string(), document["format"].dump(), newest));
  }
  return document;
}

}  // namespace tensorsan
