#include "worker/gemm/acceptance.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/gemm/plan.hpp"
#include "core/support/clock.hpp"
#include "core/support/strings.hpp"

namespace tensorsan::gemm {
namespace {

using namespace product;

// A kernel that only takes whole tiles takes one of these.
constexpr int64_t kFirstSides[] = {8, 64, 4, 128, 48, 256};
constexpr size_t kPlainVariants = 96;
constexpr size_t kMostSamples = 256;
constexpr int kMostZeros = 8;  // Sides with more trailing zeros count alike; 0 has the next bit.

// In processor seconds. Only a kernel that passes these makes the search depend on the clock.
constexpr double kCompilingCall = 0.02;
constexpr double kFreeCompiling = 0.15;
constexpr double kQuickCall = 0.025;
constexpr double kSlowCall = 0.5;

enum Spacing { kDense, kPadded, kStrided };

struct Variant {
  int type = 0;
  bool widens = false, scales = false;
  std::array<int, 3> layouts{};  // Twice the Spacing, plus 1 if it is transposed.

  static constexpr int kLayouts = 6;
  static constexpr int kCount = int(kProductDTypes.size()) * 4 * kLayouts * kLayouts * kLayouts;

  Variant() = default;
  explicit Variant(int number) {
    for (int& layout : layouts) layout = std::exchange(number, number / kLayouts) % kLayouts;
    scales = number % 2 != 0;
    widens = number / 2 % 2 != 0;
    type = number / 4;
  }

  int number() const {
    const int head = type * 4 + (widens ? 2 : 0) + (scales ? 1 : 0);
    return ((head * kLayouts + layouts[2]) * kLayouts + layouts[1]) * kLayouts + layouts[0];
  }

  // How far it is from the plainest. The same layout for all three operands is nearly as plain.
  int oddness() const {
    constexpr int kOfLayout[kLayouts] = {0, 3, 4, 6, 6, 8};
    const bool are_alike = layouts[0] == layouts[1] && layouts[1] == layouts[2];
    const int of_layouts =
        are_alike ? kOfLayout[layouts[0]] - (layouts[0] == 0 ? 0 : 1)
                  : kOfLayout[layouts[0]] + kOfLayout[layouts[1]] + kOfLayout[layouts[2]];
    return of_layouts + (type < 2 ? type : 5) + (widens ? 1 : 0) + (scales ? 2 : 0);
  }
};

unsigned remainder_bit(int64_t side) {
  return 1U << (side == 0 ? kMostZeros + 1
                          : std::min(std::countr_zero(uint64_t(side)), kMostZeros));
}

std::array<int64_t, 3> sides_in(const Step& step) {
  return {step.arguments[kM], step.arguments[kN], step.arguments[kK]};
}

void set_sides(Step& step, const std::array<int64_t, 3>& sides) {
  for (size_t i = 0; i < sides.size(); ++i) step.arguments[kSides[i]] = sides[i];
}

}  // namespace

Acceptance::Acceptance(const RuntimeInfo& kernel, const Conventions& conventions)
    : conventions_(conventions), known_(Variant::kCount), most_work_(1 << 15) {
  Random random(0);
  Step step(multiply_operation());
  for (int number = 0; number < Variant::kCount; ++number) {
    if (!contains(kernel.dtypes, &product_dtype(Variant(number).type))) continue;
    // What the conventions ignore makes no variant of its own.
    impose(step, number, random);
    if (variant_of(step) == number) order_.push_back(number);
  }
  std::ranges::sort(order_, {},
                    [](int number) { return std::pair(Variant(number).oddness(), number); });
}

int Acceptance::variant_of(const Step& step) const {
  const auto& arguments = step.arguments;
  Variant variant;
  variant.type = int(arguments[kDType]);
  variant.widens = arguments[kResult] != 0 && is_narrow(product_dtype(variant.type));
  variant.scales = (conventions_.takes_alpha && arguments[kAlpha] != 0) ||
                   (conventions_.takes_beta && arguments[kBeta] != 0);
  for (const Role role : {kA, kB, kC}) {
    const auto of = [&](Argument argument) { return arguments[of_operand(argument, role)]; };
    const bool is_strided =
        conventions_.any_strides && ((of(kInc) != 1 && of(kInc) != 0) || of(kFlip) != 0);
    const bool is_turned = of(kTrans) != kPlain &&
                           (conventions_.any_strides || (conventions_.transposes && role != kC));
    const int spacing = is_strided                          ? kStrided
                        : conventions_.pads && of(kPad) > 0 ? kPadded
                                                            : kDense;
    variant.layouts[role] = 2 * spacing + (is_turned ? 1 : 0);
  }
  return variant.number();
}

// Keeps what the step has, where the variant allows it.
void Acceptance::impose(Step& step, int number, Random& random) const {
  const Variant variant(number);
  auto& arguments = step.arguments;
  arguments[kDType] = variant.type;
  arguments[kResult] = variant.widens ? 1 : 0;
  if (!variant.scales) arguments[kAlpha] = arguments[kBeta] = 0;
  if (variant.scales && !Variant(variant_of(step)).scales)
    arguments[conventions_.takes_beta ? kBeta : kAlpha] = random.between(1, 3);
  for (const Role role : {kA, kB, kC}) {
    const auto of = [&](Argument argument) -> int64_t& {
      return arguments[of_operand(argument, role)];
    };
    const int spacing = variant.layouts[role] / 2;
    of(kTrans) = variant.layouts[role] % 2;
    if (spacing == kDense) of(kPad) = 0;
    if (spacing == kPadded && of(kPad) <= 0) of(kPad) = random.between(1, 9);
    if (spacing != kStrided) {
      of(kInc) = 1;
      of(kFlip) = 0;
    } else if ((of(kInc) == 1 || of(kInc) == 0) && of(kFlip) == 0) {
      of(kInc) = random.pick({2, 2, 3, -1, -2});
    }
  }
}

void Acceptance::make_plain(Step& step, int variant, const std::array<int64_t, 3>& sides,
                            Random& random) const {
  step.arguments = Step(multiply_operation()).arguments;
  set_sides(step, sides);
  // At the start of a page, every operand is as aligned as a kernel could ask.
  step.arguments[kGuard] = 1;
  impose(step, variant, random);
}

bool Acceptance::compiles() const { return compiling_seconds_ > kFreeCompiling; }

// Compiling gets up to half of the time.
bool Acceptance::has_time_to_compile() const {
  return !compiles() || 2 * compiling_seconds_ < processor_seconds() - started_;
}

bool Acceptance::can_afford(const Step& step) const {
  return work_of(step, false) <= std::max(most_work_, 512.0) * (accepted_.empty() ? 512 : 1) &&
         (known_[variant_of(step)] == Known::accepted || accepted_.empty() ||
          has_time_to_compile());
}

bool Acceptance::try_next_variant(Step& step, Random& random) {
  const auto is_worth_trying = [&](int number) {
    if (known_[number] == Known::accepted) return false;
    // Even a refusal is slow if it comes from a compiler, and a type is refused in any layout.
    Variant plain(number);
    plain.layouts = Variant(accepted_[0]).layouts;
    plain.scales = Variant(accepted_[0]).scales;
    return !compiles() || known_[plain.number()] != Known::refused;
  };
  while (next_ < order_.size() && !is_worth_trying(order_[next_])) ++next_;
  if (next_ == order_.size() || !has_time_to_compile()) return false;
  make_plain(step, order_[next_++], sides_in(samples_[0]), random);
  return true;
}

void Acceptance::fit_shape(Step& step, bool may_risk, Random& random) const {
  const Step& sample = samples_[random.below(samples_.size())];
  // The sides depend on each other or on the rest, so only the values can change.
  if (refusals_ * 6 > calls_ && calls_ > 64) {
    const int64_t fill = step.arguments[kFill];
    step.arguments = sample.arguments;
    step.arguments[kFill] = fill;
    return;
  }
  // Sides in the proportions of accepted ones, as of a square, are tried too.
  if (random.one_in(may_risk ? 4 : 8)) {
    const std::array<int64_t, 3> old = sides_in(sample);
    const int64_t length = step.arguments[random.pick(kSides)];
    const int64_t replaced = random.pick(old);
    for (size_t i = 0; i < old.size(); ++i)
      step.arguments[kSides[i]] = old[i] == replaced ? length : old[i];
    return;
  }
  // One side is left as it is; or all keep their lengths, but not their remainders.
  const size_t free_side = may_risk ? random.below(2 * kSides.size()) : SIZE_MAX;
  for (size_t i = 0; i < kSides.size(); ++i) {
    int64_t& length = step.arguments[kSides[i]];
    const Side& side = sides_[i];
    if (i == free_side) continue;
    if ((side.remainders & remainder_bit(length)) == 0) {
      const int zeros = std::min(std::countr_zero(side.remainders), kMostZeros);
      length = std::max<int64_t>(length >> zeros, 1) << zeros;
    }
    if (!may_risk && length != 0 && (length < side.shortest || length > side.longest))
      length = sample.arguments[kSides[i]];
  }
  for (const Role role : {kA, kB, kC}) {
    const int offset = of_operand(kOffset, role);
    if (!may_risk) step.arguments[offset] = sample.arguments[offset];
  }
}

void Acceptance::adapt(Step& step, Random& random) {
  if (accepted_.empty()) {
    const size_t variants = std::min(order_.size(), kPlainVariants);
    const int64_t side = kFirstSides[first_tries_ / variants % std::size(kFirstSides)];
    return make_plain(step, order_[first_tries_++ % variants], {side, side, side}, random);
  }
  const bool may_risk = refusals_ * 8 <= calls_;
  if (may_risk && random.one_in(4) && try_next_variant(step, random)) return;
  const Known known = known_[variant_of(step)];
  const bool may_guess = may_risk && !compiles() && random.one_in(known == Known::untried ? 2 : 64);
  if (known != Known::accepted && !may_guess) {
    // Most code is written for the plainest.
    const size_t among =
        random.one_in(2) ? std::min<size_t>(accepted_.size(), 4) : accepted_.size();
    impose(step, accepted_[random.below(among)], random);
  }
  const auto shorten = [&] {
    while (work_of(step, false) > most_work_) {
      const auto length = [&](Argument side) { return step.arguments[side]; };
      step.arguments[std::ranges::max(kSides, {}, length)] /= 2;
    }
  };
  shorten();
  if (refuses_shapes_) fit_shape(step, may_risk, random);
  shorten();
}

// A kernel of plain Python loops is a thousand times slower than one in C, and must not pass for
// hung.
void Acceptance::note_speed(double work, double seconds) {
  if (seconds > kSlowCall) {
    most_work_ = std::max(work / 2, work_of(samples_[0], false));
  } else if (seconds < kQuickCall && work * 4 >= most_work_) {
    most_work_ *= 4;
  }
}

void Acceptance::note(const Step& step, bool was_refused, double seconds) {
  if (calls_ + first_tries_ <= 1) started_ = processor_seconds() - seconds;
  const int variant = variant_of(step);
  Known& known = known_[variant];
  const double work = work_of(step, false);
  const bool is_first = known != Known::accepted;
  if (is_first && seconds > kCompilingCall && work < 1 << 15) compiling_seconds_ += seconds;
  if (was_refused && accepted_.empty()) return;
  ++calls_;
  if (was_refused) {
    ++refusals_;
    refuses_shapes_ = refuses_shapes_ || !is_first;
    if (is_first) known = Known::refused;
    return;
  }
  if (is_first) accepted_.push_back(variant);
  known = Known::accepted;
  for (size_t i = 0; i < kSides.size(); ++i) {
    const int64_t length = step.arguments[kSides[i]];
    sides_[i].remainders |= remainder_bit(length);
    if (length != 0) sides_[i].shortest = std::min(sides_[i].shortest, length);
    sides_[i].longest = std::max(sides_[i].longest, length);
  }
  if (samples_.empty()) {
    samples_.assign(kMostSamples, step);
    most_work_ = std::max(most_work_, work);
  }
  if (work <= std::max(1e5, work_of(samples_[0], false)))
    samples_[1 + calls_ % (kMostSamples - 1)].arguments = step.arguments;
  if (!is_first) note_speed(work, seconds);
}

}  // namespace tensorsan::gemm
