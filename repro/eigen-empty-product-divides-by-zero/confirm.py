"""A self-adjoint or triangular product with one empty side and one long one divides by zero.

Unlike the general product, these do not return early, and the blocking sizes divide by that side.
The argument is the folder that holds `Eigen`.
"""

import os
import subprocess
import sys
import tempfile

SOURCE = """
#include <Eigen/Core>
int main(int count, char**) {
  Eigen::MatrixXf none(0, 0), wide(0, 48), square = Eigen::MatrixXf::Zero(48, 48);
  if (count == 1) {
    Eigen::MatrixXf result(0, 48);
    result.noalias() += none.selfadjointView<Eigen::Upper>() * wide;
  } else {
    square.triangularView<Eigen::Upper>() += wide.transpose() * wide;
  }
}
"""

with tempfile.TemporaryDirectory() as folder:
    program = f"{folder}/product"
    command = [os.environ.get("CXX", "c++"), "-I", sys.argv[1], "-x", "c++", "-", "-o", program]
    subprocess.run(command, input=SOURCE.encode(), check=True)
    statuses = [subprocess.run([program, *more]).returncode for more in ([], ["triangular"])]
if any(statuses):
    print(f"the self-adjoint and the triangular product ended with {statuses}")
    sys.exit(10)
