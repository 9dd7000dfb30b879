#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "core/values/values.hpp"
#include "core/values/view_rules.hpp"
#include "programs.hpp"

namespace tensorsan {
namespace {

using namespace std::string_view_literals;
using Numbers = std::vector<Number>;

std::optional<ViewPlan> plan_of(const std::string& step, const TensorView& source) {
  return plan_view(program_of("t0 = create native\nt1 = " + step + "\n").steps[1], source);
}

TEST(Values, EveryNumericTypeHoldsSmallNumbersWithinItsSize) {
  for (const DType& dtype : all_dtypes()) {
    if (!dtype.is_number()) continue;
    const bool is_bool = dtype.encoding == Encoding::boolean;
    const int lowest = is_bool || dtype.encoding == Encoding::unsigned_int ? 0 : -127;
    for (int whole = lowest; whole <= (is_bool ? 1 : 127); ++whole) {
      const Number value(whole, dtype.encoding == Encoding::complex ? -whole : 0);
      std::string bytes(dtype.size + 2, '*');
      encode(dtype, value, &bytes[1]);
      ASSERT_EQ(decode(dtype, &bytes[1]), value) << dtype.name;
      ASSERT_TRUE(bytes.front() == '*' && bytes.back() == '*') << dtype.name;
    }
  }
}

// A round trip alone would miss a mistake that both directions share.
TEST(Values, DecodesKnownBitPatterns) {
  const std::tuple<const char*, std::string_view, Number> cases[] = {
      {"int16", "\xfe\xff"sv, -2},
      {"uint16", "\xfe\xff"sv, 65534},
      {"swapped_int32", "\0\0\1\2"sv, 258},
      {"swapped_float64", "\x3f\xf8\0\0\0\0\0\0"sv, 1.5},
      {"float16", "\0\xbe"sv, -1.5},
      {"float16", "\1\0"sv, 0x1p-24},
      {"float16", "\0\x7c"sv, INFINITY},
      {"bfloat16", "\xc0\x3f"sv, 1.5},
      {"complex32", "\0\x3c\0\xc0"sv, {1, -2}},
      {"bool", "\2"sv, kUnknown},
  };
  for (const auto& [name, bytes, value] : cases) {
    EXPECT_EQ(decode(*find_dtype(name), &bytes.front()), value) << name;
  }
}

TEST(Values, DifferenceNamesTheFirstRealMismatch) {
  EXPECT_EQ(difference({NAN, kUnknown, 3}, {NAN, 2, kUnknown}), std::nullopt);
  EXPECT_EQ(difference({1, Number(2, -1), 9}, {1, 2, 3}), "element 1 is 2-1j, not 2");
  EXPECT_EQ(difference(Numbers(1), Numbers(2)), "there are 1 elements, not 2");
}

TEST(Values, ResultsThatLibrariesMayRoundAreUnknown) {
  const Contents source = {find_dtype("int8"), {3}, {-1, 30, 100}};
  EXPECT_EQ(converted(source, *find_dtype("uint8")).values, (Numbers{kUnknown, 30, 100}));
  EXPECT_EQ(doubled(source).values, (Numbers{-2, 60, kUnknown}));
  EXPECT_EQ(summed(source).values.at(0), kUnknown);
  EXPECT_EQ(summed(converted(source, *find_dtype("int32"))).values.at(0), Number(129));
}

TEST(TensorViews, AddressesAndSpanAgreeWithBruteForce) {
  Random random(8);
  for (int trial = 0; trial < 2000; ++trial) {
    TensorView view = {1 << 20, find_dtype("int32"), {}, {}};
    int64_t count = 1;
    for (int64_t rank = random.between(0, 4); rank > 0; --rank) {
      count *= view.shape.emplace_back(random.between(0, 4));
      view.strides.push_back(random.between(-40, 40));
    }
    std::vector<uintptr_t> expected(count, view.address);
    for (int64_t i = 0; i < count; ++i) {
      int64_t rest = i;
      for (int axis = view.rank() - 1; axis >= 0; rest /= view.shape[axis--]) {
        expected[i] += rest % view.shape[axis] * view.strides[axis];
      }
    }
    bool straddles = false;
    for (const uintptr_t low : expected) {
      for (const uintptr_t high : expected) straddles |= low < high && high < low + 4;
    }
    ASSERT_EQ(view.has_straddling_elements(), straddles) << trial;
    ASSERT_EQ(view.addresses(), expected) << trial;
    ASSERT_EQ(view.span().begin, count == 0 ? view.address : std::ranges::min(expected)) << trial;
    ASSERT_EQ(view.span().end, count == 0 ? view.address : std::ranges::max(expected) + 4) << trial;
  }
}

TEST(ViewPlans, SelectTheElementsThatNumPyWould) {
  const float data[] = {0, 1, 2, 3, 4, 5};
  const auto source = TensorView::compact(uintptr_t(data), *find_dtype("float32"), {2, 3});
  const std::tuple<const char*, Shape, Numbers> cases[] = {
      {"slice t0 axis=1 step=2", {2, 2}, {0, 2, 3, 5}},
      {"slice t0 axis=3 start=1 limit=1", {2, 1}, {1, 4}},
      {"slice t0 start=9", {0, 3}, {}},
      {"index t0 at=3", {3}, {3, 4, 5}},
      {"flip t0 axis=1", {2, 3}, {2, 1, 0, 5, 4, 3}},
      {"transpose t0", {3, 2}, {0, 3, 1, 4, 2, 5}},
      {"diagonal t0", {2}, {0, 4}},
      {"diagonal t0 axis=1 with=2", {2}, {0, 4}},
      {"broadcast t0", {2, 2, 3}, {0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4, 5}},
      {"reshape t0 rows=3", {3, 2}, {0, 1, 2, 3, 4, 5}},
      {"reshape t0 rows=4", {6}, {0, 1, 2, 3, 4, 5}},
      {"negate t0", {2, 3}, {0, -1, -2, -3, -4, -5}},
  };
  for (const auto& [step, shape, values] : cases) {
    const ViewPlan plan = plan_of(step, source).value();
    EXPECT_EQ(plan.shape, shape) << step;
    EXPECT_EQ(read_contents(plan.elements).values, values) << step;
  }
}

TEST(ViewPlans, ImaginaryPartsOfAConjugateAreNegated) {
  const float data[] = {1, 2, 3, 4};
  TensorView view = TensorView::compact(uintptr_t(data), *find_dtype("float32"), {4});
  for (const char* step : {"reinterpret t0 dtype=complex64", "conjugate t0", "imag t0"}) {
    view = plan_of(step, view).value().elements;
  }
  EXPECT_EQ(read_contents(view).values, (Numbers{-2, -4}));
}

TEST(ViewPlans, MeaninglessStepsHaveNoPlan) {
  const std::pair<const char*, Shape> cases[] = {
      {"slice t0", {}},
      {"index t0", {0, 2}},
      {"transpose t0", {4}},
      {"broadcast t0", {kMaxElements}},
      {"reinterpret t0 dtype=int64", {3}},
      {"reinterpret t0 dtype=object", {4}},
      {"imag t0", {4}},
      {"negate t0", {4}},
  };
  for (const auto& [step, shape] : cases) {
    EXPECT_FALSE(plan_of(step, TensorView::compact(4096, *find_dtype("int32"), shape))) << step;
  }
}

}  // namespace
}  // namespace tensorsan
