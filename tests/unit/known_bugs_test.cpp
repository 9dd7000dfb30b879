#include "supervisor/findings/known_bugs.hpp"

#include <gtest/gtest.h>

#include "core/support/files.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

const std::vector<KnownBug>& listed_bugs() {
  static const auto bugs = parse_known_bugs(read_file(TENSORSAN_KNOWN_BUGS, 1 << 20));
  return bugs;
}

struct Sighting {
  Signature signature;
  Cause cause;
  std::string kernels;

  bool is(const KnownBug& bug) const { return bug.shows_as({signature, cause, kernels}); }
};

Sighting sighting(std::string_view line, std::string function = {}, std::string kernels = {}) {
  const Signature signature = Signature::from_text(line);
  return {signature,
          {signature.check,
           Access::unknown,
           signature.sites,
           signature.traits,
           {"lib", std::move(function)}},
          std::move(kernels)};
}

// The simplest failure that the pattern describes.
Sighting sighting_of(const Pattern& pattern) {
  Sighting seen = sighting(pattern.checks[0] + " [" + pattern.sites[0] + "] []");
  for (const std::string& need : pattern.needs) seen.cause.conditions.emplace(split(need, "|")[0]);
  if (!pattern.kernels.empty()) seen.kernels = pattern.kernels[0];
  return seen;
}

const KnownBug& named(std::string_view name) {
  return listed_bugs().at(std::ranges::find(listed_bugs(), name, &KnownBug::name) -
                          listed_bugs().begin());
}

TEST(KnownBugs, VersionsCompareByTheirLeadingNumbers) {
  EXPECT_TRUE(is_older("2.9", "2.10"));
  EXPECT_TRUE(is_older("1.99.9", "2"));
  EXPECT_TRUE(is_older("2.14", "2.14.1+cpu"));
  for (const char* same : {"2.14", "2.14.0+cpu", "2.14.0rc1", "2.14.dev3"}) {
    EXPECT_FALSE(is_older(same, "2.14.0") || is_older("2.14.0", same)) << same;
  }
}

TEST(KnownBugs, EntryCoversAHalfOpenRange) {
  KnownBug bug;
  bug.library = "torch";
  bug.from = "1.12";
  bug.until = "2.15";
  const std::pair<const char*, bool> cases[] = {{"1.11.9", false},
                                                {"1.12.0", true},
                                                {"2.9.1+cpu", true},
                                                {"2.15.0a0", false},
                                                {"3.0", false}};
  for (const auto& [version, affected] : cases) {
    EXPECT_EQ(bug.affects({{"torch", version}}), affected) << version;
  }
  EXPECT_FALSE(bug.affects({{"numpy", "2.0"}}));
}

TEST(KnownBugs, MisspeltKeyIsRefused) {
  EXPECT_ANY_THROW(parse_known_bugs(R"({"format": 2, "bugs": [{
    "name": "a", "title": "a", "library": "a", "from": "1", "until": "2", "link": "",
    "shows_as": [{"checks": ["abort"], "sites": ["a:b"], "need": ["empty"]}]}]})"));
}

TEST(KnownBugs, NoEntryMatchesOnceAnyPartOfItsEvidenceDiffers) {
  for (const KnownBug& bug : listed_bugs()) {
    for (const Pattern& pattern : bug.patterns) {
      const Sighting seen = sighting_of(pattern);
      EXPECT_TRUE(seen.is(bug)) << bug.name;
      std::vector<Sighting> nearby(2, seen);
      nearby[0].signature.check = "written-after-free";
      nearby[1].signature.sites = {bug.library + ":other"};
      for (const std::string& condition : seen.cause.conditions) {
        nearby.emplace_back(seen).cause.conditions.erase(condition);
      }
      if (!pattern.functions.empty()) nearby.emplace_back(seen).cause.location.function = "other";
      if (!pattern.kernels.empty()) nearby.emplace_back(seen).kernels = "other";
      for (const Sighting& other : nearby)
        EXPECT_FALSE(other.is(bug)) << bug.name << ": " << other.cause.to_text();
    }
  }
}

TEST(KnownBugs, AnOverReadNamesItsKernel) {
  for (const KnownBug& bug : listed_bugs()) {
    for (const Pattern& pattern : bug.patterns) {
      if (pattern.checks != std::vector<std::string>{"reads-outside"}) continue;
      EXPECT_FALSE(pattern.functions.empty()) << bug.name;
      // NumPy's own loops are the same code in every family.
      EXPECT_FALSE(pattern.kernels.empty() && bug.library != "numpy") << bug.name;
    }
  }
}

TEST(KnownBugs, NearbyBugsAreNotListed) {
  struct Case {
    const char* name;
    Sighting confirmed;
    Sighting nearby;
  };
  const char* zero_alpha = "wrong-product [openblas:sgemm] [alpha-zero]";
  const char* past_c = "reads-outside [blis:sgemm] [beta!=0 past-c]";
  const Case cases[] = {
      {"openblas-gemm-ignores-zero-alpha", sighting(zero_alpha, "", "SkylakeX"),
       sighting(zero_alpha, "", "Haswell")},
      {"blis-sgemm-reads-past-c", sighting(past_c, "bli_sgemmsup_rv_haswell_asm_3x2", "zen3"),
       sighting(past_c, "bli_sgemmsup_rd_haswell_asm_1x16n", "zen3")},
      {"torch-zero-alpha-ignores-beta",
       sighting("wrong-product [torch:addmv] [alpha-zero bfloat16]", "", "avx512"),
       sighting("wrong-product [torch:addmv] [alpha-zero]", "", "avx512")},
      {"mkl-row-major-increment-overflows",
       sighting("wild-access [mkl:cgemv] [huge-stride order=row]"),
       sighting("wild-access [mkl:cgemv] [huge-stride]")},
      {"blis-empty-gemv-never-returns",
       sighting("endless-call [blis:cgemv] [conjugated_a empty order=row]"),
       sighting("arithmetic [blis:cgemv] [conjugated_a empty order=row]")},
      {"numpy-matmul-strided-out", sighting("wrong-product [numpy:matmul] [m>1 n>1 strided_c]"),
       sighting("wrong-product [numpy:matmul] [m>1 n>1 strided_a]")},
  };
  for (const auto& [name, confirmed, nearby] : cases) {
    EXPECT_TRUE(confirmed.is(named(name))) << name;
    for (const KnownBug& bug : listed_bugs())
      EXPECT_FALSE(nearby.is(bug)) << name << ", " << bug.name;
  }
}

}  // namespace
}  // namespace tensorsan
