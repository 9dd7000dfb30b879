#pragma once

#include "core/messages/failure.hpp"

// How findings were identified when baselines had format 1. Those files name findings by such ids.
namespace tensorsan {

// The signature with one trait only. The id was a hash of its text.
Signature with_leading_trait(const Signature& signature);

}  // namespace tensorsan
