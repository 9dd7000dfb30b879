#pragma once

#include "worker/memory/forgery.hpp"
#include "worker/transcript/transcript.hpp"

// Our own DLPack producers in a transcript. Each is described by the fields of a trial export, so
// that a script can imitate any quirk without knowing its name. The caller holds the GIL.
namespace tensorsan::transcript {

// `producer` is an Exporter of _support.py, which is passed on.
py::Ref note_producer(py::Ref producer, const Object& tensor, const TensorView& view);
py::Ref note_producer(py::Ref producer, const Forgery& forgery);

}  // namespace tensorsan::transcript
