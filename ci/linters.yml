# Linters with an environment of their own. From version 22 clang-tidy passes over system headers,
# which makes it three times as fast, and that version cannot share a prefix with the compiler.
name: tensorsan-linters
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22.1
  - clang-22  # For its built-in headers.
  - actionlint=1.7
