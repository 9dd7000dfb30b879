#include "core/program/descriptor.hpp"

#include <gtest/gtest.h>

#include <set>

#include "core/program/descriptor_edits.hpp"
#include "core/program/minimizer.hpp"
#include "core/program/printer.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "faults.hpp"
#include "programs.hpp"
#include "supervisor/findings/size_cost.hpp"
#include "worker/memory/allocation_cap.hpp"
#include "worker/memory/forgery.hpp"
#include "worker/memory/shadow.hpp"

namespace tensorsan {
namespace {

Step forge_of(const std::string& fields) {
  return program_of("t0 = forge rich " + fields + "\n").steps[0];
}

std::vector<Step> drawn_steps(DescriptorRange range, int count) {
  std::vector<Step> steps;
  Random random(1);
  Step step = forge_of("");
  for (int i = 0; i < count; ++i) {
    (i % 4 == 0 ? draw_descriptor : edit_descriptor)(step, range, random);
    steps.push_back(step);
  }
  return steps;
}

template <typename Predicate>
std::string minimized_forge(const std::string& fields, Predicate fails) {
  const Program smallest =
      minimize(program_of("t0 = forge rich " + fields + "\n"), [&](const Program& program) {
        return program.steps[0].runtime == "rich" && fails(RawDescriptor(program.steps[0]));
      });
  return to_text(smallest.steps[0]).substr(std::string_view("t0 = forge rich ").size());
}

TEST(RawDescriptor, TraitsTellValidFromInvalid) {
  const std::pair<const char*, const char*> cases[] = {
      {"shape=2x3 strides=-3,0", ""},
      {"shape=scalar null_shape=yes", "null-shape"},
      {"shape=2 null_shape=yes", "invalid-null-shape"},
      {"shape=2 null_strides=yes minor=1", "null-strides"},
      {"shape=2 null_strides=yes legacy=yes", "null-strides legacy"},
      {"shape=2 null_strides=yes minor=2", "invalid-null-strides"},
      {"shape=0 null_data=yes", "null-data"},
      {"shape=1 null_data=yes byte_offset=4", "invalid-null-data"},
      {"shape=1 strides=9223372036854775807", "odd-unit-strides"},
      {"shape=2 strides=2147483648", "huge"},
      {"shape=2 strides=2305843009213693952", "invalid-span"},
      {"shape=4294967296x2147483647 strides=0,0", "huge many-elements"},
      {"shape=4294967296x2147483648 strides=0,0", "invalid-element-count"},
      {"shape=2x-1", "invalid-extent"},
      {"ndim=-1", "invalid-rank"},
      {"byte_offset=-4", "invalid-byte-offset"},
      {"shape=0 byte_offset=4 null_data=yes", "invalid-byte-offset"},
      {"bits=24", "unusual-dtype"},
      {"lanes=4", "vector-lanes"},
      {"lanes=0", "invalid-dtype"},
      {"code=e2m1fn bits=8", "bad-width"},
      {"code=18", "invalid-dtype"},
      {"code=18 minor=4", "newer-minor unknown-dtype"},
      {"device=cuda device_id=1", "foreign-device"},
      {"device=5", "invalid-device"},
      {"device_id=1", "invalid-device-id"},
      {"major=0", "invalid-version"},
      {"major=2", "newer-major"}};
  for (const auto& [fields, traits] : cases) {
    EXPECT_EQ(join(RawDescriptor(forge_of(fields)).traits(), " "), traits) << fields;
  }
}

TEST(RawDescriptor, ClaimsExactlyItsBytes) {
  const std::tuple<const char*, int64_t, int64_t> cases[] = {
      {"shape=2x3", 24, 0},
      {"shape=3 strides=-2", 20, 16},
      {"shape=1000 strides=0", 4, 0},
      {"shape=2 byte_offset=7", 15, 7},
      {"shape=0x5", 0, 0},
      {"shape=5 code=e2m1fn bits=4", 3, 0},
      {"shape=5 code=e2m1fn bits=4 padded=yes", 5, 0}};
  for (const auto& [fields, size, first] : cases) {
    const Footprint footprint = RawDescriptor(forge_of(fields)).footprint().value();
    EXPECT_EQ(std::pair(footprint.size, footprint.first), std::pair(size, first)) << fields;
  }
}

TEST(RawDescriptor, ALieThatNobodyCanSeeThroughIsNotForged) {
  const RawDescriptor terabytes(forge_of("shape=2 strides=1099511627776"));
  EXPECT_TRUE(terabytes.is_valid());
  EXPECT_FALSE(terabytes.can_be_forged());
}

TEST(RawDescriptor, BadTextIsRefused) {
  for (const char* fields : {"shape=2x3 strides=1", "strides=", "shape=9223372036854775808",
                             "code=256", "device=", "device=moon", "ndim=1"}) {
    EXPECT_THROW(forge_of(fields), InputError) << fields;
  }
  EXPECT_THROW(program_of("t0 = create rich strides=1\n"), InputError);
}

TEST(DescriptorEdits, ResultsParseCanBeForgedAndShowEveryTrait) {
  std::set<std::string_view> traits;
  for (const Step& step : drawn_steps(DescriptorRange::any, 8000)) {
    ASSERT_EQ(program_of(to_text(step) + "\n").steps[0], step) << to_text(step);
    const RawDescriptor descriptor(step);
    ASSERT_TRUE(descriptor.can_be_forged()) << to_text(step);
    for (const std::string_view trait : descriptor.traits()) traits.insert(trait);
  }
  EXPECT_EQ(join(traits, " "),
            "bad-width byte-offset copied extreme-rank foreign-device huge invalid-byte-offset "
            "invalid-device invalid-device-id invalid-dtype invalid-element-count invalid-extent "
            "invalid-null-data invalid-null-shape invalid-null-strides invalid-rank invalid-span "
            "invalid-version legacy many-elements "
            "newer-major newer-minor null-context null-data null-deleter "
            "null-shape null-strides odd-unit-strides pinned-memory unknown-dtype unknown-flags "
            "unusual-dtype vector-lanes");
}

TEST(Forgery, ValidElementsLieInItsMemoryAndReachBothEnds) {
  int checked = 0;
  for (Step step : drawn_steps(DescriptorRange::any, 2500)) {
    if (!RawDescriptor(step).is_valid()) continue;
    const Forgery forgery(step.set("byte_offset", 0));
    if (forgery.descriptor.dtype() == nullptr) continue;
    const Span span = forgery.view().span();
    ASSERT_EQ(span.begin, forgery.memory().begin) << to_text(step);
    ASSERT_EQ(span.end, forgery.memory().end) << to_text(step);
    ++checked;
  }
  EXPECT_GT(checked, 1000);
}

TEST(Forgery, ElementsFarApartAreShadowedAndGuarded) {
  const Forgery forgery(forge_of("shape=3 strides=-4294967296"));
  const Shadow shadow(forgery.view());
  EXPECT_EQ(shadow.first_change(), std::nullopt);
  const uintptr_t last = last_element(forgery.view());
  *reinterpret_cast<float*>(last) = 9;
  EXPECT_EQ(shadow.first_change(), last);
  expect_fault(poke, forgery.memory().end);
}

TEST(AllocationCap, RefusesGibibytesOnlyWhileItLives) {
  const auto take = [] { return GuardedBlock(size_t{2} << 30, "data").address(); };
  {
    const AllocationCap ration;
    EXPECT_THROW(take(), std::bad_alloc);
    EXPECT_THROW(AllocationCap(), std::bad_alloc);
  }
  EXPECT_NO_THROW(take());
}

TEST(SizeCost, OnlyTimeAndMemoryOfHugeTensorsAreExcused) {
  const auto is_excused = [](const char* signature, const char* log) {
    return is_cost_of_size({Kind::crash, Signature::from_text(signature), "", 0, {}, log});
  };
  EXPECT_TRUE(is_excused("endless-call [a:b] [huge]", ""));
  EXPECT_TRUE(is_excused("abort [a:b] [huge]", "what():  std::bad_alloc"));
  EXPECT_FALSE(is_excused("abort [a:b] [huge]", "Check failed: size <= INT_MAX"));
  EXPECT_FALSE(is_excused("abort [a:b] [strided]", "what():  std::bad_alloc"));
}

TEST(DescriptorShrinking, FindsTheThreshold) {
  const auto has_long_stride = [](const RawDescriptor& descriptor) {
    for (size_t axis = 0; axis < descriptor.shape.size(); ++axis) {
      if (descriptor.shape[axis] > 1 && descriptor.strides[axis] > INT32_MAX) return true;
    }
    return false;
  };
  EXPECT_EQ(
      minimized_forge("shape=4x3x5 strides=-1,4294967297,7 code=int bits=8 byte_offset=9 minor=0",
                      has_long_stride),
      "shape=2 strides=2147483648");
  EXPECT_EQ(minimized_forge("shape=1x1x2x1x1x1x1x3x1 code=complex bits=128",
                            [](const RawDescriptor& descriptor) { return descriptor.ndim > 4; }),
            "shape=1x1x1x1x1");
}

TEST(DescriptorShrinking, NeverChangesValidity) {
  const auto has_null_strides = [](const RawDescriptor& given) { return given.null_strides; };
  EXPECT_EQ(minimized_forge("shape=2x3 null_strides=yes minor=1", has_null_strides),
            "shape=1 minor=0 null_strides=yes");
  for (const Step& step : drawn_steps(DescriptorRange::any, 100)) {
    const bool is_valid = RawDescriptor(step).is_valid();
    Random verdicts(7);
    minimize({{}, {}, {}, {step}}, [&](const Program& tried) {
      EXPECT_EQ(RawDescriptor(tried.steps[0]).is_valid(), is_valid) << to_text(tried);
      return verdicts.one_in(3);
    });
  }
}

}  // namespace
}  // namespace tensorsan
