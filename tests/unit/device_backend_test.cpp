#include "worker/runtimes/cuda/device_backend.hpp"

#include <gtest/gtest.h>

#include "programs.hpp"
#include "worker/gemm/trial.hpp"

namespace tensorsan {
namespace {

enum class Planted { nothing, skips_a_term, writes_into_padding };
Planted planted = Planted::nothing;
Product received;

const char* plain_sgemm(const Product* product) {
  received = *product;
  const auto at = [](const Matrix& matrix, int64_t row, int64_t column) -> float& {
    return reinterpret_cast<float*>(
        matrix.data)[row * matrix.row_stride + column * matrix.column_stride];
  };
  for (int64_t row = 0; row < product->m; ++row) {
    for (int64_t column = 0; column < product->n; ++column) {
      float& sum = at(product->c, row, column) = 0;
      for (int64_t term = planted == Planted::skips_a_term ? 1 : 0; term < product->k; ++term) {
        sum += at(product->a, row, term) * at(product->b, term, column);
      }
    }
  }
  if (planted == Planted::writes_into_padding) at(product->c, product->m, 0) = 0;
  return nullptr;
}

// On the simulated device.
struct StagedProduct : testing::Test {
  StagedProduct() { backend.start(*device); }

  std::string check_of(const std::string& arguments, Planted fault = Planted::nothing) {
    planted = fault;
    const Program program = program_of("multiply cublas m=5 n=3 k=700 " + arguments + "\n");
    gemm::Plan plan = *gemm::plan_for(program.steps[0], backend.conventions);
    const gemm::Verdict verdict = gemm::Trial().run(backend, plan);
    return verdict.objection ? verdict.objection->check : verdict.refusal;
  }

  // Whether the device faults on the element of C at `index`.
  bool faults_at(int64_t index) {
    device->fill(kDefaultStream, {uintptr_t(received.c.data) + index * sizeof(float), 1}, 0, 0);
    return device->drain().has_value();
  }

  const std::unique_ptr<Device> device = make_simulated_device();
  DeviceBackend backend = {plain_sgemm, [] {}};
};

TEST_F(StagedProduct, PlantedFaultsAreSeenAndTheirTwinIsClean) {
  EXPECT_EQ(check_of("pad_c=2 trans_a=yes offset_b=3"), "");
  EXPECT_EQ(check_of("pad_c=2", Planted::skips_a_term), "wrong-product");
  EXPECT_EQ(check_of("pad_c=2", Planted::writes_into_padding), "writes-outside");
  EXPECT_EQ(check_of("pad_a=100000"), "an operand is too wide for the device");
}

TEST_F(StagedProduct, TheResultEndsAtAGuard) {
  ASSERT_EQ(check_of("guard=after"), "");
  EXPECT_FALSE(faults_at(14));
  EXPECT_TRUE(faults_at(15));
}

TEST_F(StagedProduct, OrStartsAtOne) {
  ASSERT_EQ(check_of("guard=before"), "");
  EXPECT_FALSE(faults_at(0));
  EXPECT_TRUE(faults_at(-1));
}

}  // namespace
}  // namespace tensorsan
