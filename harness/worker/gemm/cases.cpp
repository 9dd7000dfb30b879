#include "worker/gemm/cases.hpp"

#include <algorithm>
#include <bit>
#include <set>
#include <tuple>

#include "core/gemm/plan.hpp"
#include "core/support/strings.hpp"

namespace tensorsan::gemm {
namespace {

using namespace product;

// In the units of cost_of(), which are about nanoseconds. A case that costs ten times this is kept
// one time in ten, so that small and large cases get like shares of the time.
constexpr double kCheapCost = 6000;
constexpr double kThreadsCost = 3e7;
// A library keeps small products on one thread, but a user's kernel may share out any.
constexpr double kKernelThreadsCost = 5e5;
constexpr double kSlowElementCost = 12;  // Of an element that is made or checked on its own.
constexpr double kPageCost = 8000;
// A back end that is not quick takes far longer to call, so a size or a stride adds less to that.
constexpr double kSlowBackendDiscount = 8;
constexpr int64_t kWideStride = 8192;
constexpr std::array kStrides = {of_operand(kPad, 0), of_operand(kInc, 0), of_operand(kPad, 1),
                                 of_operand(kInc, 1), of_operand(kPad, 2), of_operand(kInc, 2)};

// Tiles and blocks are powers of two, or a small odd number times one.
int64_t near_tile_edge(Random& random, int64_t longest) {
  int64_t edge = random.pick({1, 1, 1, 3, 3, 5, 7, 9, 15});
  for (int doublings = int(random.below(std::bit_width(uint64_t(longest))));
       doublings > 0 && edge * 2 <= longest; --doublings) {
    edge *= 2;
  }
  return std::clamp<int64_t>(edge + random.between(-2, 2), 0, longest);
}

int64_t any_side(Random& random) {
  if (random.one_in(40)) return 0;
  if (random.one_in(3)) return near_tile_edge(random, 1024);
  return random.between(1, random.pick({4, 12, 32}));
}

void stretch_one_side(Step& step, Random& random) {
  for (const Argument side : kSides) step.arguments[side] = random.between(1, random.pick({4, 20}));
  step.arguments[random.pick(kSides)] = random.one_in(2)
                                            ? near_tile_edge(random, kLongestSide)
                                            : random.between(1, kLongestSide >> random.below(10));
}

// Such that an offset, in elements or bytes, overflows 32 bits within a few lines.
int64_t huge_stride(Random& random) {
  return (int64_t{1} << random.between(26, 32)) + random.between(-3, 3);
}

int64_t any_pad(Random& random) {
  if (random.one_in(30)) return huge_stride(random);
  if (random.one_in(12))
    return random.one_in(2) ? near_tile_edge(random, 4096) : random.between(-8, -1);
  return random.one_in(2) ? 0 : random.between(1, 9);
}

int64_t any_increment(Random& random) {
  if (random.one_in(60)) return huge_stride(random) * random.pick({1, -1});
  return random.one_in(3) ? random.pick({-1, -1, 2, 2, -2, 3, -3, 0, 17}) : 1;
}

int64_t any_routine(Random& random) {
  static const auto weighted = [] {
    std::vector<int64_t> rows;
    for (size_t row = 0; row < kRoutines.size(); ++row)
      rows.insert(rows.end(), kRoutines[row].weight, int64_t(row));
    return rows;
  }();
  return random.pick(weighted);
}

void redraw(Step& step, int at, Random& random) {
  const Parameter& parameter = step.operation->parameters[at];
  int64_t& value = step.arguments[at];
  switch (at < kTrans ? at : kTrans + (at - kTrans) % kPerOperand) {
    case kRoutine:
      value = any_routine(random);
      break;
    case kBelow:
    case kAbove:
      value = random.one_in(6) ? near_tile_edge(random, 128) : random.between(0, 5);
      break;
    case kValues:
    case kAlias:
      value = random.one_in(6) ? random.between(1, parameter.high) : 0;
      break;
    case kM:
    case kN:
    case kK:
      value = any_side(random);
      break;
    case kBatch:
      value = random.one_in(20) ? near_tile_edge(random, 256) : random.between(1, 5);
      break;
    case kThreads:
      value = random.one_in(2) ? random.between(2, 4) : 1;
      break;
    case kCalls:
      value = random.one_in(5) ? random.between(2, 3) : 1;
      break;
    case kGuard:
    case kLetters:
    case kFlip:
      value = random.one_in(5) ? 1 : 0;
      break;
    case kPad:
      value = any_pad(random);
      break;
    case kInc:
      value = any_increment(random);
      break;
    case kOffset:
      value = random.one_in(4) ? random.between(1, 16) : 0;
      break;
    case kAlpha:
    case kBeta:
    case kBatchAxis:
      value = random.one_in(3) ? 0 : random.between(0, parameter.high);
      break;
    default:
      value = random.between(parameter.low, parameter.high);
  }
}

double cost_of(const Step& step, bool is_quick) {
  const auto& arguments = step.arguments;
  const Routine& routine = kRoutines[arguments[kRoutine]];
  const auto [m, n, k] =
      std::tuple(double(arguments[kM]), double(arguments[kN]), double(arguments[kK]));
  const double work = work_of(step, true);
  const double elements = routine.storage == Storage::banded
                              ? work + 4 * (m + k)
                              : (m * k + k * n + m * n) * double(arguments[kBatch]);
  const double slow_elements = !routine.has_b()                     ? m * k
                               : routine.action != Action::solve    ? 0
                               : routine.storage == Storage::banded ? work
                                                                    : k * k / 2;
  const double cost = elements + kSlowElementCost * slow_elements + work / (is_quick ? 16 : 1);
  return is_quick ? cost : cost / kSlowBackendDiscount;
}

// Gives the sides that the routine does not take the values that they really have.
void tie_sides(Step& step) {
  auto& arguments = step.arguments;
  const Sides sides = sides_of(step, true);
  std::tie(arguments[kM], arguments[kN], arguments[kK], arguments[kBatch]) =
      std::tie(sides.m, sides.n, sides.k, sides.batches);
}

// No healthy call may last long enough to pass for a hang.
double most_work(bool is_quick) { return is_quick ? 1 << 28 : 1 << 25; }

// Each line of such an operand lies in a page of its own, which must be mapped and given back.
double cost_of_wide_strides(const Step& step, bool is_quick) {
  const auto& arguments = step.arguments;
  const auto lines =
      double(std::max({arguments[kM], arguments[kN], arguments[kK]}) * arguments[kBatch]);
  double cost = 0;
  for (const int at : kStrides)
    cost += std::abs(arguments[at]) > kWideStride ? kPageCost * (lines + 4) : 0;
  return is_quick ? cost : cost / kSlowBackendDiscount;
}

// Takes from it what is not worth its time.
void tame(Step& step, bool is_quick, Random& random) {
  auto& arguments = step.arguments;
  const double most_cost = kCheapCost * double(1 << 20) / double(random.between(1, 1 << 20));
  const auto is_too_large = [&] {
    tie_sides(step);
    return work_of(step, true) > most_work(is_quick) || cost_of(step, is_quick) > most_cost;
  };
  while (is_too_large()) {
    for (const Argument side : {kM, kN, kK, kBatch, kBelow, kAbove}) {
      if (arguments[side] > 32 || (side <= kBatch && random.one_in(4))) {
        arguments[side] = random.between(1, side == kBatch ? 3 : 32);
      }
    }
  }
  if ((step.runtime == kernel::kBackend ? kKernelThreadsCost : kThreadsCost) > most_cost)
    arguments[kThreads] = 1;
  if (cost_of_wide_strides(step, is_quick) <= most_cost) return;
  for (const int at : kStrides) {
    if (std::abs(arguments[at]) > kWideStride) arguments[at] = random.between(1, 4);
  }
}

// Threads that spin at a barrier lose a whole time slice there when they outnumber the free
// processors. There are barriers for every block, so a long product would pass for a hang.
void shorten_for_spinning_threads(Step& step, const RuntimeInfo& backend) {
  constexpr std::pair<Argument, int64_t> kLongest[] = {
      {kM, 1 << 15}, {kN, 1 << 15}, {kK, 1 << 11}, {kBatch, 4}};
  if (step.arguments[kThreads] == 1) return;
  // OpenBLAS's threads wait for each other only along k, and only if C is worth sharing out.
  const bool spins_along_k = backend.can("spins-along-k") && step.arguments[kN] > 1 &&
                             std::max(step.arguments[kM], step.arguments[kN]) > 3;
  for (const auto& [side, longest] : kLongest) {
    if (!backend.can("spins") && (!spins_along_k || side != kK)) continue;
    while (step.arguments[side] > longest) step.arguments[side] /= 2;
  }
  tie_sides(step);
}

bool offers_routine(const RuntimeInfo& backend, int64_t row) {
  return backend.can(kRoutines[row].name);
}

bool offers_type(const RuntimeInfo& backend, int64_t row, int64_t type) {
  if (!contains(backend.dtypes, &product_dtype(type))) return false;
  const Routine& routine = kRoutines[row];
  if (!routine.is_blas || backend.name == kernel::kBackend) return true;
  // A BLAS lists the types of each routine, by their names.
  const std::string name = routine.spelled_for(type);
  return backend.name == "blas" ? backend.can(name) : !name.empty();
}

// Arguments that the routine ignores would only have to be printed, and minimised away.
void clear_unused(Step& step, const RuntimeInfo& backend) {
  auto& arguments = step.arguments;
  const Routine& routine = kRoutines[arguments[kRoutine]];
  const bool is_kernel = backend.name == kernel::kBackend;
  if (routine.structure == Structure::general) arguments[kSide] = arguments[kTriangle] = 0;
  if (routine.structure != Structure::triangular) arguments[kDiagonal] = 0;
  if (routine.storage != Storage::banded) arguments[kBelow] = arguments[kAbove] = 0;
  if (!routine.is_blas || is_kernel) arguments[kLetters] = arguments[kApi] = 0;
  if (is_kernel) arguments[kOrder] = 0;
  if (!is_kernel || !is_narrow(product_dtype(arguments[kDType]))) arguments[kResult] = 0;
  if (!backend.can("aliases")) arguments[kAlias] = 0;
  for (const Role role : {kA, kB, kC}) {
    if (!routine.is_batched) arguments[of_operand(kBatchAxis, role)] = 0;
    if (routine.is_blas && !is_kernel) arguments[of_operand(kFlip, role)] = 0;
  }
}

// Makes it a case that the back end takes.
void settle(Step& step, const RuntimeInfo& backend, Random& random) {
  auto& arguments = step.arguments;
  step.runtime = backend.name;
  while (!offers_routine(backend, arguments[kRoutine])) redraw(step, kRoutine, random);
  while (!offers_type(backend, arguments[kRoutine], arguments[kDType]))
    redraw(step, kDType, random);
  clear_unused(step, backend);
  tame(step, backend.can("quick"), random);
  shorten_for_spinning_threads(step, backend);
}

// One corner of the space of large products: which sides are long, and how long.
struct Corner {
  int64_t routine, dtype;
  std::array<int64_t, 3> sides;  // 0 for a thin one.
  bool is_threaded;
  int halvings = 0;  // Of its long sides, in exchange for thin ones that hold a tile or two.
  // If it is set, the sides are short, and this operand's last line starts just past element 2^31.
  std::optional<Role> spread = {};
};

Step step_at(const Corner& corner, int64_t thin) {
  Step step(multiply_operation());
  step.arguments[kRoutine] = corner.routine;
  step.arguments[kDType] = corner.dtype;
  for (size_t i = 0; i < kSides.size(); ++i)
    step.arguments[kSides[i]] = corner.sides[i] == 0 ? thin : corner.sides[i];
  return step;
}

// Every choice of long sides that makes a difference to the routine, each as long as is affordable.
std::vector<std::array<int64_t, 3>> long_shapes(int64_t routine, bool is_quick) {
  constexpr int64_t kThin = 2;
  constexpr double kMostCost = 6e6;
  std::vector<std::array<int64_t, 3>> shapes;
  std::set<std::vector<int64_t>> seen;
  for (const int long_sides : {4, 2, 1, 3, 5, 6, 7}) {
    Corner corner = {routine, 0, {}, false};
    Step step(multiply_operation());
    for (int64_t length = kLongestSide;; length = length * 3 / 4) {
      for (size_t i = 0; i < 3; ++i) corner.sides[i] = (long_sides >> i & 1) * length;
      step = step_at(corner, kThin);
      tie_sides(step);
      if (work_of(step, true) <= most_work(is_quick) && cost_of(step, true) <= kMostCost) break;
    }
    const bool is_large = work_of(step, true) > kThin * kThin * kThin;
    if (is_large && seen.insert(step.arguments).second) shapes.push_back(corner.sides);
  }
  return shapes;
}

// The most used routines come first, and in each type the thinnest shapes.
std::vector<Corner> corners_of(const RuntimeInfo& backend) {
  std::vector<int64_t> routines;
  for (int64_t row = 0; row < std::ssize(kRoutines); ++row) {
    if (offers_routine(backend, row)) routines.push_back(row);
  }
  std::ranges::sort(routines, {},
                    [](int64_t row) { return std::pair(-kRoutines[row].weight, row); });
  std::vector<Corner> corners;
  for (const int64_t routine : routines) {
    for (int64_t type = 0; type < std::ssize(kProductDTypes); ++type) {
      if (!offers_type(backend, routine, type)) continue;
      for (const auto& sides : long_shapes(routine, backend.can("quick"))) {
        for (const bool is_threaded : {true, false}) {
          corners.push_back({routine, type, sides, is_threaded});
          if (routine == routines[0] && std::ranges::count(sides, 0) == 2)
            corners.push_back({routine, type, sides, is_threaded, 3});
        }
      }
      // A loop that is unrolled over some lines may count from the first of them in 32 bits.
      for (const int64_t lines : {2, 4, 8, 16}) {
        for (const Role role : {kA, kB, kC}) {
          if (routine == routines[0])
            corners.push_back({routine, type, {lines, lines, lines}, false, 0, role});
        }
      }
    }
  }
  return corners;
}

}  // namespace

struct Sweep::Corners : std::vector<Corner> {};

Sweep::Sweep(const RuntimeInfo& backend)
    : backend_(backend), corners_(std::make_shared<Corners>(Corners{corners_of(backend)})) {}

size_t Sweep::size() const { return corners_->size(); }

bool Sweep::is_in_first_routine(size_t index) const {
  return index < size() && (*corners_)[index].routine == corners_->front().routine;
}

Step Sweep::at(size_t index, Random& random) const {
  const Corner& corner = (*corners_)[index % size()];
  Step step = step_at(corner, 0);
  auto& arguments = step.arguments;
  // Each later round has other lengths.
  const int halvings = index < size() ? corner.halvings : int(random.between(0, 4));
  for (const Argument side : kSides) {
    int64_t& length = arguments[side];
    if (corner.spread) continue;
    length = length == 0 ? random.between(1 + (1 << halvings), 3 << halvings)
                         : (length >> halvings) - random.between(0, 15);
  }
  if (corner.spread) arguments[of_operand(kPad, *corner.spread)] = INT32_MAX / (arguments[kM] - 1);
  for (const int at : {kAlpha, kBeta, kOrder, kApi, kTriangle, kDiagonal, kFill, kTrans,
                       Argument(of_operand(kTrans, kB))}) {
    if (random.one_in(2)) redraw(step, at, random);
  }
  if (arguments[kAlpha] == 1) arguments[kAlpha] = 0;  // Zero would leave nothing to compute.
  // Row order would turn the shape that is meant into another.
  if (index < size()) arguments[kOrder] = 0;
  // With A on the right, the same shape is that of the transposed product.
  const Routine& routine = kRoutines[corner.routine];
  if (routine.form == Form::matrices && routine.structure != Structure::general &&
      random.one_in(2)) {
    arguments[kSide] = 1;
    std::swap(arguments[kM], arguments[kN]);
  }
  arguments[kBelow] = arguments[kAbove] = random.between(0, 1 << halvings);
  arguments[kThreads] = corner.is_threaded ? random.pick({2, 2, 3, 4}) : 1;
  step.runtime = backend_.name;
  clear_unused(step, backend_);
  tie_sides(step);
  shorten_for_spinning_threads(step, backend_);
  return step;
}

Step random_case(const RuntimeInfo& backend, Random& random) {
  Step step(multiply_operation());
  // Most bugs need few unusual arguments, and a library's fast paths allow few.
  const uint64_t odds = random.pick({1, 1, 2, 4});
  for (int at = 0; at < int(step.arguments.size()); ++at) {
    if (at <= kBatch || random.one_in(odds)) redraw(step, at, random);
  }
  if (random.one_in(4)) stretch_one_side(step, random);
  settle(step, backend, random);
  return step;
}

void mutate_case(Step& step, const RuntimeInfo& backend, Random& random) {
  for (int changes = int(random.between(1, 3)); changes > 0; --changes) {
    int64_t& side = step.arguments[random.pick(kSides)];
    if (random.one_in(5)) {
      side = std::clamp<int64_t>(side + random.between(-4, 4), 0, kLongestSide);
    } else if (random.one_in(20)) {
      stretch_one_side(step, random);
    } else {
      redraw(step, int(random.below(step.arguments.size())), random);
    }
  }
  settle(step, backend, random);
}

void cross_cases(Step& step, const Step& other, const RuntimeInfo& backend, Random& random) {
  for (size_t at = kAlpha; at < step.arguments.size(); ++at) {
    if (at != kSide && at != kThreads && at != kAlias && random.one_in(2))
      step.arguments[at] = other.arguments[at];
  }
  settle(step, backend, random);
}

}  // namespace tensorsan::gemm
