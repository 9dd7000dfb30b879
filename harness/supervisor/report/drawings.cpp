#include "supervisor/report/drawings.hpp"

#include <algorithm>

#include "core/support/format.hpp"
#include "supervisor/report/formats.hpp"

namespace tensorsan {
namespace {

constexpr int kLeft = 150;
constexpr int kTop = 58;
constexpr int kColumn = 92;
constexpr int kRow = 28;

std::string svg_text(double x, double y, std::string_view style, std::string_view words) {
  return text(R"(<text x="{:.0f}" y="{:.0f}" class="{}">{}</text>)", x, y, style, escaped(words));
}

std::string picture(int width, int height, std::string_view title, const std::string& shapes) {
  return text(R"(<svg width="{}" height="{}" role="img" aria-label="{}">{}</svg>)", width, height,
              escaped(title), shapes);
}

// The column after the last step is the end of the program, where what is left is dropped.
int middle_of(size_t step) { return kLeft + int(step) * kColumn + kColumn / 2; }

std::string runtime_of(const Program& program, const Step* step) {
  while (step->runtime.empty() && !step->operands.empty()) {
    step = &*std::ranges::find(program.steps, step->operands[0], &Step::result);
  }
  return step->runtime.empty() ? std::string(step->name()) : step->runtime;
}

std::string life_of(const Program& program, size_t born, int y) {
  const Step& origin = program.steps[born];
  size_t end = program.steps.size();
  std::string uses;
  for (size_t at = born; at < program.steps.size(); ++at) {
    const Step& step = program.steps[at];
    if (at != born && std::ranges::count(step.operands, origin.result) == 0) continue;
    if (step.operation->effect == Effect::ends && step.body_of == kNoHandle) end = at;
    uses += text(R"(<circle cx="{}" cy="{}" r="5" class="{}"/>)", middle_of(at), y,
                 step.thread == Thread::main ? "use" : "use other");
  }
  return svg_text(4, y + 4, "", text("t{} {}", origin.result, runtime_of(program, &origin))) +
         text(R"(<rect x="{}" y="{}" width="{}" height="14" rx="7" class="life"/>)",
              middle_of(born) - 8, y - 7, middle_of(end) - middle_of(born) + 16) +
         uses;
}

std::string short_number(double value) {
  return value >= 1e7   ? text("{:.0f}M", value / 1e6)
         : value >= 1e4 ? text("{:.0f}k", value / 1e3)
                        : text("{:.0f}", value);
}

}  // namespace

std::string timeline_of(const Finding& finding) {
  const Program& program = finding.program;
  const size_t count = program.steps.size();
  std::string lives;
  int y = kTop;
  for (size_t at = 0; at < count; ++at) {
    if (program.steps[at].result != kNoHandle)
      lives += life_of(program, at, std::exchange(y, y + kRow));
  }
  if (lives.empty()) return {};
  std::string shapes = svg_text(middle_of(count), 16, "middle", "end");
  for (size_t at = 0; at < count; ++at) {
    const Step& step = program.steps[at];
    const bool is_main = step.thread == Thread::main;
    shapes += svg_text(middle_of(at), 16, "middle", text("{} {}", at + 1, step.name()));
    shapes += svg_text(middle_of(at), 33, is_main ? "middle faint" : "middle other",
                       step.body_of != kNoHandle ? text("in t{}", step.body_of)
                                                 : std::string(kThreadNames[int(step.thread)]));
  }
  std::vector<int> marks_at(count + 1);
  const auto mark = [&](int step, const char* style, const char* words) {
    const size_t at = std::min(size_t(step), count);
    shapes += text(R"(<rect x="{}" y="40" width="36" height="{}" class="band {}"/>)",
                   middle_of(at) - 18, y - 52, style);
    shapes += svg_text(middle_of(at), y + 4 + 15 * marks_at[at]++, text("middle {}", style), words);
  };
  int failed = finding.failure.step;
  for (const Place& place : finding.failure.places) {
    if (place.what == "freed") mark(place.step, "freed", "freed");
    if (place.what == "used") failed = place.step;
  }
  const bool is_used = std::ranges::count(finding.failure.places, "used", &Place::what) > 0;
  mark(failed, "bad",
       is_used                                        ? "bad use"
       : finding.failure.kind == Kind::use_after_free ? "still held"
                                                      : "fails");
  return picture(middle_of(count) + kColumn / 2, y + 28, "Who held the memory at each step",
                 shapes + lives);
}

std::string chart_of(std::string_view title, const std::vector<std::pair<double, double>>& points) {
  constexpr double kX = 48, kY = 30, kWidth = 260, kHeight = 110;
  if (points.size() < 2) return {};
  const double longest = std::max(points.back().first, 1e-9);
  const double highest =
      std::max(std::ranges::max(points, {}, &std::pair<double, double>::second).second, 1.0);
  std::string line;
  for (const auto& [seconds, value] : points) {
    line += text("{:.1f},{:.1f} ", kX + seconds / longest * kWidth,
                 kY + kHeight - value / highest * kHeight);
  }
  return picture(
      int(kX + kWidth + 12), int(kY + kHeight + 24), title,
      svg_text(kX, 16, "", title) + svg_text(kX - 6, kY + 4, "right faint", short_number(highest)) +
          svg_text(kX - 6, kY + kHeight + 4, "right faint", "0") +
          svg_text(kX + kWidth, kY + kHeight + 17, "right faint",
                   longest > 600 ? text("{:.0f} min", longest / 60) : text("{:.0f} s", longest)) +
          text(R"(<path d="M{} {}v{}h{}" class="axis"/><polyline points="{}" class="line"/>)", kX,
               kY, kHeight, kWidth, line));
}

}  // namespace tensorsan
