#include "worker/gemm/cases.hpp"

#include <algorithm>
#include <bit>
#include <tuple>

#include "core/program/product_operation.hpp"

namespace tensorsan::gemm {
namespace {

using namespace product;

constexpr std::array kSides = {kM, kN, kK};
// In the units of cost_of(), which are about nanoseconds. A case that costs ten times this is kept
// one time in ten, so that small and large cases get like shares of the time.
constexpr double kCheapCost = 10000;
constexpr double kThreadsCost = 3e7;
constexpr double kPageCost = 8000;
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

bool is_offered(const Step& step, const RuntimeInfo& backend, int at) {
  if (at == kRoutine) return backend.can(kRoutines[step.arguments[at]].name);
  return std::ranges::count(backend.dtypes, kProductDTypes[step.arguments[at]], &DType::name) > 0;
}

void redraw(Step& step, int at, Random& random) {
  const Parameter& parameter = step.operation->parameters[at];
  int64_t& value = step.arguments[at];
  switch (at < kTrans ? at : kTrans + (at - kTrans) % kPerOperand) {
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

double work_of(const Step& step) {
  const auto& arguments = step.arguments;
  return double(arguments[kM]) * double(arguments[kN]) * double(arguments[kK]) *
         double(arguments[kBatch]);
}

double cost_of(const Step& step, bool is_quick) {
  const auto& arguments = step.arguments;
  const auto [m, n, k] =
      std::tuple(double(arguments[kM]), double(arguments[kN]), double(arguments[kK]));
  const double cost =
      (m * k + k * n + m * n) * double(arguments[kBatch]) + work_of(step) / (is_quick ? 16 : 1);
  // The others take far longer to call, whatever the size.
  return is_quick ? cost : cost / 8;
}

// Gives the sides that the routine does not take the values that they really have.
void tie_sides(Step& step) {
  auto& arguments = step.arguments;
  const Routine& routine = kRoutines[arguments[kRoutine]];
  if (!routine.is_batched) arguments[kBatch] = 1;
  if (routine.form == Form::dot) arguments[kM] = 1;
  if (routine.form != Form::matrices)
    arguments[kN] = routine.form == Form::own_square ? arguments[kM] : 1;
  if (routine.structure != Structure::general && routine.form != Form::own_square) {
    arguments[kK] = arguments[routine.form == Form::matrices && arguments[kSide] != 0 ? kN : kM];
  }
}

// Each line of such an operand lies in a page of its own, which must be mapped and given back.
double cost_of_wide_strides(const Step& step) {
  const auto& arguments = step.arguments;
  const auto lines =
      double(std::max({arguments[kM], arguments[kN], arguments[kK]}) * arguments[kBatch]);
  double cost = 0;
  for (const int at : kStrides)
    cost += std::abs(arguments[at]) > kWideStride ? kPageCost * (lines + 4) : 0;
  return cost;
}

// Takes from it what is not worth its time.
void tame(Step& step, bool is_quick, Random& random) {
  auto& arguments = step.arguments;
  // No healthy call may last long enough to pass for a hang.
  const double most_work = is_quick ? 1 << 28 : 1 << 25;
  const double most_cost = kCheapCost * double(1 << 20) / double(random.between(1, 1 << 20));
  const auto is_too_large = [&] {
    tie_sides(step);
    return work_of(step) > most_work || cost_of(step, is_quick) > most_cost;
  };
  while (is_too_large()) {
    for (const Argument side : {kM, kN, kK, kBatch}) {
      if (arguments[side] > 32 || random.one_in(4)) {
        arguments[side] = random.between(1, side == kBatch ? 3 : 32);
      }
    }
  }
  if (kThreadsCost > most_cost) arguments[kThreads] = 1;
  if (cost_of_wide_strides(step) <= most_cost) return;
  for (const int at : kStrides) {
    if (std::abs(arguments[at]) > kWideStride) arguments[at] = random.between(1, 4);
  }
}

// Makes it a case that the back end takes.
void settle(Step& step, const RuntimeInfo& backend, Random& random) {
  auto& arguments = step.arguments;
  step.runtime = backend.name;
  for (const int at : {kRoutine, kDType}) {
    while (!is_offered(step, backend, at)) redraw(step, at, random);
  }
  // The real types come first, in the order of their complex counterparts.
  if (kRoutines[arguments[kRoutine]].structure == Structure::hermitian) arguments[kDType] |= 2;
  tame(step, backend.can("quick"), random);
}

}  // namespace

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

void cross_cases(Step& step, const Step& other, Random& random) {
  for (size_t at = kAlpha; at < step.arguments.size(); ++at) {
    if (at != kSide && at != kThreads && random.one_in(2)) step.arguments[at] = other.arguments[at];
  }
  tame(step, true, random);
}

}  // namespace tensorsan::gemm
