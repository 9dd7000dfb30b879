// DLPack's rules. No source obliges a consumer to accept every valid tensor, so even under a `must`
// a clean refusal is at most a note.
#include "worker/protocols/dlpack/probe.hpp"
#include "worker/protocols/view_chains.hpp"

namespace tensorsan {
namespace {

constexpr const char* kHeader = "dlpack.h 1.3";
constexpr const char* kExchange = "dlpack.h 1.3, DLPackExchangeAPI";
constexpr const char* kPython = "Python specification for DLPack";
constexpr const char* kExport = "array API 2025.12, __dlpack__";
constexpr const char* kDevice = "array API 2025.12, __dlpack_device__";
constexpr const char* kImport = "array API 2025.12, from_dlpack";

constexpr const char* kNeedsDevice = "it needs a device";
constexpr const char* kNeedsGpu = "it needs a GPU, where `run streams` checks it";

// Offers a native tensor with one quirk. Its 64 bytes are aligned, so no library has to copy it.
#define QUIRK(name) \
  "t0 = create native shape=2x8; t1 = craft t0 quirk=" name "; t2 = share t1 to=LIB"
#define SEVENTEEN_AXES "1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x2"
#define PROBE_EXPORT(rule) "t0 = ARRAY shape=2x3; probe t0 to=native rule=" #rule
#define PROBE_IMPORT(rule) "t0 = create native shape=2x3; probe t0 to=LIB rule=" #rule
#define ROUND_TRIP(settings) "t0 = create native " settings "; t1 = share t0 to=LIB; t2 = export t1"

// clang-format off
std::vector<Rule> make_rules() {
  using enum IfRefused;
  using enum Strength;
  return {
    {1, must, kPython, "arrays have both __dlpack__ and __dlpack_device__", {{PROBE_EXPORT(1)}}},
    {2, should, kExport, "__dlpack__ takes the four keywords", {{PROBE_EXPORT(2)}}},
    {3, must, kPython, "a capsule's name says which struct it holds",
     {{"t0 = ARRAY shape=2x3; t1 = export t0"}, {"t0 = ARRAY shape=2x3; t1 = export t0 version=legacy"}}},
    {4, must, kPython, "an unused capsule runs its deleter",
     {{"t0 = ARRAY shape=4; t1 = export t0; drop t0; drop t1"},
      {"t0 = ARRAY shape=4; t1 = export t0 version=legacy; drop t0; drop t1"}}},
    {5, must, kPython, "a used capsule does not",
     {{"t0 = ARRAY shape=4; t1 = export t0; t2 = import t1 to=native; drop t0; drop t1; read t2"},
      {"t0 = ARRAY shape=4; t1 = export t0 version=legacy; t2 = import t1 to=native; drop t0; drop t1"}}},
    {6, must, kPython, "an imported capsule is renamed", {{PROBE_IMPORT(6)}}},
    {7, must, kPython, "capsule names stay readable", {{PROBE_EXPORT(7)}}},
    {8, implied, kPython, "used and foreign capsules are refused",
     {{"t0 = create native; t1 = export t0 version=legacy; t2 = import t1 to=native; t3 = import t1 to=LIB", pass},
      {"t0 = create native; t1 = export t0; t2 = import t1 to=native; t3 = import t1 to=LIB", pass},
      {QUIRK("foreign-name"), pass}}},
    {9, must, kPython, "the deleter runs once, after the last view",
     {{"t0 = create native shape=4; t1 = share t0 to=LIB; drop t0; t2 = share t1 to=LIB; drop t1; collect; drop t2"},
      {"t0 = create native shape=4; t1 = export t0 version=legacy; t2 = import t1 to=LIB; drop t0; drop t1"}}},
    {10, implied, kHeader, "nothing is read after the deleter", {{"t0 = create native shape=2x3; t1 = share t0 to=LIB; drop t0; drop t1"}}},
    {11, may, kHeader, "a NULL deleter or context is accepted", {{QUIRK("null-deleter"), note}, {QUIRK("null-context"), note}}},
    {12, implied, kPython, "an export outlives any change to its source",
     {{"t0 = ARRAY shape=2x3; t1 = share t0 to=native; t2 = share t0 to=native; drop t0; collect churn=yes; drop t1; read t2"},
      {PROBE_EXPORT(12)},
      {"t0 = ARRAY shape=2x3; t1 = share t0 to=native; resize t0"},
      {"t0 = ARRAY shape=2x3; t1 = share t0 to=native; relayout t0"}}},
    {13, must, kPython, "the deleter works without the GIL, on any thread",
     {{"t0 = ARRAY shape=4; t1 = share t0 to=native; drop t0; drop t1 how=nogil"},
      {"t0 = ARRAY shape=4; t1 = share t0 to=native version=legacy; drop t0; drop t1 how=thread"}}},
    {14, implied, kPython, "the deleter works after the interpreter has ended",
     {{"t0 = ARRAY shape=4; t1 = share t0 to=native; exit"},
      {"t0 = create bytearray shape=8 dtype=uint8; t1 = share t0 to=LIB via=frombuffer; t2 = share t1 to=native; exit"}}},
    {15, implied, kPython, "a refused import runs the deleter once", {{QUIRK("unknown-dtype"), pass},
      {"t0 = create native shape=" SEVENTEEN_AXES "x" SEVENTEEN_AXES "; t1 = share t0 to=LIB", pass}}},
    {16, implied, kPython, "an exception in flight survives a release",
     {{"t0 = ARRAY shape=4; t1 = export t0; drop t0; drop t1 how=raising"},
      {"t0 = ARRAY shape=4; t1 = export t0 version=legacy; t2 = import t1 to=native; drop t0; drop t1 how=raising; drop t2 how=raising"},
      {"t0 = create native; t1 = share t0 to=LIB; drop t1 how=raising"}}},
    {17, should, kPython, "both the versioned and the legacy struct are imported", {{PROBE_IMPORT(17)}, {QUIRK("legacy-only"), note}}},
    {18, should, kExport, "no max_version gives a legacy capsule", {{"t0 = ARRAY shape=4; t1 = export t0 version=legacy", pass_if_buffer_error}}},
    {19, should, kExport, "max_version gives a versioned capsule",
     {{PROBE_EXPORT(19)}, {"t0 = ARRAY shape=4; t1 = export t0 version=future; t2 = export t0 version=1.0", note}}},
    {20, must, kHeader, "the struct carries its version", {{PROBE_EXPORT(20)}}},
    {21, must, kExport, "the version that arrives is checked", {{QUIRK("legacy-only")}, {QUIRK("newer-major"), pass}}},
    {22, must, kHeader, "another major version is deleted unread", {{QUIRK("newer-major"), pass}}},
    {23, may, kHeader, "a newer minor version is read correctly or refused", {{QUIRK("newer-minor"), pass}, {QUIRK("unknown-flags"), pass}}},
    {24, should, kExport, "an old __dlpack__ is retried without keywords", {{QUIRK("old-signature"), note}}},
    {25, should, kHeader, "flags are 0 unless one applies", {{PROBE_EXPORT(25)}}},
    {26, must, kHeader, "read-only data is exported as read-only",
     {{"t0 = ARRAY shape=4; t1 = readonly t0; t2 = export t1"}, {ROUND_TRIP("shape=4 readonly=yes"), not_applicable, 2},
      {ROUND_TRIP("shape=4 readonly=yes") " version=legacy", not_applicable, 2}}},
    {27, should, kExport, "read-only data is accepted, and stays read-only where the library has such arrays", {{"t0 = create native shape=4 readonly=yes; t1 = share t0 to=LIB", note}}},
    {28, must, kExport, "a copy has the is-copied flag", {{PROBE_EXPORT(28)}, {"t0 = ARRAY shape=4; t1 = export t0 copy=yes"}}},
    {29, must, kHeader, "a copy shares nothing and outlives its source",
     {{"t0 = ARRAY shape=2x3; t1 = share t0 to=native copy=yes; write t1; drop t0; read t1"}, {QUIRK("copied")}}},
    {30, must, kHeader, "padded sub-byte types are flagged", {{PROBE_IMPORT(30)}}},
    {31, must, kHeader, "strides count elements",
     with_view_chains({{"t0 = create native shape=4x6; t1 = slice t0 axis=1 step=2; t2 = share t1 to=LIB; t3 = export t2"},
      {"t0 = create native shape=2x3; t1 = transpose t0; t2 = share t1 to=LIB; read t2"},
      {"t0 = create native shape=4; t1 = flip t0; t2 = share t1 to=LIB"},
      {"t0 = ARRAY shape=2x3; t1 = export t0"}}, "dlpack")},
    {32, must, kHeader, "strides are not NULL from version 1.2", {{"t0 = ARRAY shape=2x3; t1 = export t0"}}},
    {33, must, kPython, "NULL strides mean row-major", {{QUIRK("null-strides"), note}}},
    {34, may, kHeader, "a scalar may have NULL shape and strides",
     {{"t0 = create native shape=scalar; t1 = craft t0 quirk=null-shape; t2 = share t1 to=LIB", note}}},
    {35, should, kHeader, "byte_offset is applied", {{QUIRK("byte-offset"), note}}},
    {36, should, kHeader, "data is 256-byte aligned (widely ignored)", {{PROBE_EXPORT(36)}}},
    {37, should, kHeader, "unaligned data is accepted", {{"t0 = create native shape=5 offset=4; t1 = share t0 to=LIB", note}}},
    {38, should, kHeader, "an empty tensor has NULL data, and both kinds are accepted",
     {{"t0 = ARRAY shape=0; probe t0 to=native rule=38"},
      {"t0 = create native shape=0x3; t1 = craft t0 quirk=null-data; t2 = share t1 to=LIB; t3 = share t0 to=LIB", note}}},
    {39, must, kHeader, "the CPU's device id is 0", {{PROBE_EXPORT(39)}}},
    {40, must, kDevice, "__dlpack_device__ matches the capsule", {{PROBE_EXPORT(40)}}},
    {41, should, kPython, "device ids are documented", {}, "it is about documentation"},
    {42, should, kHeader, "type codes are the listed ones", {{"t0 = ARRAY shape=4 dtype=int32; t1 = export t0"}, {"t0 = ARRAY shape=4 dtype=uint8; t1 = export t0"}}},
    {43, should, kHeader, "foreign byte order is refused", {{"t0 = create LIB shape=4 dtype=swapped_int32; t1 = export t0", pass}}},
    {44, must, kHeader, "bool, complex and vector types keep their meaning",
     {{ROUND_TRIP("shape=4 dtype=bool")}, {ROUND_TRIP("shape=4 dtype=complex64")}, {QUIRK("vector-lanes"), pass}}},
    {45, must, kHeader, "FP4 is exported with 4 bits", {{"t0 = ARRAY shape=4 dtype=float4_e2m1fn_x2; t1 = export t0"}}},
    {46, must, kHeader, "FP4 of another width is refused", {{QUIRK("bad-width"), pass}}},
    {47, must, kHeader, "packed elements fill from the lowest bit", {{PROBE_IMPORT(47)}}},
    {48, must, kExport, "copy=None shares where it can", {{"t0 = ARRAY shape=64; t1 = export t0"}, {"t0 = create native shape=64; t1 = share t0 to=LIB"}}},
    {49, must, kExport, "copy=True copies", {{"t0 = ARRAY shape=2x3; t1 = export t0 copy=yes version=legacy"}, {"t0 = create native shape=2x3; t1 = share t0 to=LIB copy=yes"}}},
    {50, must, kExport, "__dlpack__(copy=False) never copies", {{"t0 = ARRAY shape=2x3; t1 = export t0 copy=no"}}},
    {51, must, kImport, "from_dlpack(copy=False) never copies", {{"t0 = create native shape=64; t1 = share t0 to=LIB copy=no"}, {QUIRK("copied") " copy=no"}}},
    {52, must, kExport, "a device that it cannot serve gives BufferError", {{PROBE_EXPORT(52)}}},
    {53, must, kExport, "it can export to the CPU on request", {{PROBE_EXPORT(53)}}},
    {54, must, kImport, "an import stays on its device", {{ROUND_TRIP("shape=4")}}},
    {55, should, kImport, "it can import to the CPU on request", {{PROBE_IMPORT(55)}}},
    {56, should, kPython, "an unsupported device is refused unread", {{QUIRK("foreign-device"), pass_if_buffer_error}}},
    {57, should, kExport, "what DLPack cannot describe gives BufferError",
     {{"t0 = create LIB shape=4 dtype=datetime64; t1 = export t0", pass_if_buffer_error},
      {"t0 = create LIB shape=4 dtype=bits8; t1 = export t0", pass_if_buffer_error},
      {"t0 = create LIB shape=4 dtype=complex64; t1 = conjugate t0; t2 = export t1", pass_if_buffer_error},
      {"t0 = create LIB shape=4; t1 = negate t0; t2 = export t1", pass_if_buffer_error}}},
    {58, must, kImport, "exceptions from __dlpack__ pass through", {{PROBE_IMPORT(58)}}},
    {59, implied, kImport, "an object without the methods gives AttributeError", {{PROBE_IMPORT(59)}}},
    {60, must, kExport, "the CPU has no streams", {{PROBE_EXPORT(60)}, {PROBE_IMPORT(60)}}},
    {61, must, kPython, "the consumer passes its stream", {}, kNeedsGpu},
    {62, must, kPython, "the producer waits for that stream", {}, kNeedsGpu},
    {63, must, kExport, "stream -1 means no waiting", {}, kNeedsGpu},
    {64, must, kExport, "CUDA stream numbers", {}, kNeedsGpu},
    {65, must, kExport, "ROCm stream numbers", {}, kNeedsDevice},
    {66, must, kExport, "the stream suits dl_device", {}, kNeedsGpu},
    {67, must, kExport, "a copy runs on the consumer's stream", {}, kNeedsGpu},
    {68, should, kExport, "the default stream is named", {}, kNeedsGpu},
    {69, must, kExchange, "the C exchange table is a named capsule on the type", {{PROBE_EXPORT(69)}}},
    {70, must, kExchange, "the table lasts", {{PROBE_EXPORT(70)}}},
    {71, should, kExchange, "a consumer finds the table on the type", {{PROBE_IMPORT(71)}}},
    {72, must, kExchange, "a consumer checks the table's version", {{PROBE_IMPORT(72)}}},
    {73, must, kExchange, "prev_api is NULL or older", {{PROBE_EXPORT(73)}}},
    {74, must, kExchange, "the required entries are there", {{PROBE_EXPORT(74)}}},
    {75, must, kExchange, "no C++ exception escapes", {{PROBE_EXPORT(75)}}},
    {76, must, kExchange, "the allocator reads only what it may, and reports failure", {{PROBE_EXPORT(76)}}},
    {77, must, kExchange, "a consumer passes only the table's own type", {{PROBE_IMPORT(77)}}},
    {78, must, kExchange, "the owning export works, or fails with -1 and an exception",
     {{PROBE_EXPORT(78)}, {"t0 = create native shape=4 readonly=yes; t1 = share t0 to=LIB; probe t1 to=native rule=78", not_applicable, 2},
      {"t0 = create LIB shape=4 dtype=bits8; probe t0 to=native rule=78"}}},
    {79, must, kExchange, "the borrowed DLTensor describes the array", {{PROBE_EXPORT(79)}}},
    {80, must, kExchange, "the import entry takes the tensor over", {{PROBE_EXPORT(80)}}},
    {81, must, kExchange, "no entry synchronises", {}, kNeedsDevice},
    {82, may, kExchange, "the CPU's stream can be asked for", {{PROBE_EXPORT(82)}}},
  };
}
// clang-format on

}  // namespace

std::span<const Rule> dlpack_rules() {
  static const std::vector<Rule> rules = make_rules();
  return rules;
}

}  // namespace tensorsan
