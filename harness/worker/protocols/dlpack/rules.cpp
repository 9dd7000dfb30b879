// DLPack's rules. docs/conformance.md names their sources.
#include "worker/protocols/dlpack/probe.hpp"

namespace tensorsan {
namespace {

using enum IfRefused;

constexpr const char* kNeedsDevice = "it needs a device";

// Offers a native tensor with one quirk. Its 64 bytes are aligned, so no library has to copy it.
#define QUIRK(name) \
  "t0 = create native shape=2x3; t1 = craft t0 quirk=" name "; t2 = share t1 to=LIB"
#define SEVENTEEN_AXES "1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x2"
#define PROBE_EXPORT(rule) "t0 = ARRAY shape=2x3; probe t0 to=native rule=" #rule
#define PROBE_IMPORT(rule) "t0 = create native shape=2x3; probe t0 to=LIB rule=" #rule
#define ROUND_TRIP(settings) "t0 = create native " settings "; t1 = share t0 to=LIB; t2 = export t1"

// clang-format off
std::vector<Rule> make_rules() {
  return {
    {1, "arrays have both __dlpack__ and __dlpack_device__", {{PROBE_EXPORT(1)}}},
    {2, "__dlpack__ takes the four keywords", {{PROBE_EXPORT(2)}}},
    {3, "a capsule's name says which struct it holds",
     {{"t0 = ARRAY shape=2x3; t1 = export t0"}, {"t0 = ARRAY shape=2x3; t1 = export t0 version=legacy"}}},
    {4, "an unused capsule runs its deleter",
     {{"t0 = ARRAY shape=4; t1 = export t0; drop t0; drop t1"},
      {"t0 = ARRAY shape=4; t1 = export t0 version=legacy; drop t0; drop t1"}}},
    {5, "a used capsule does not",
     {{"t0 = ARRAY shape=4; t1 = export t0; t2 = import t1 to=native; drop t0; drop t1; read t2"},
      {"t0 = ARRAY shape=4; t1 = export t0 version=legacy; t2 = import t1 to=native; drop t0; drop t1"}}},
    {6, "an imported capsule is renamed", {{PROBE_IMPORT(6)}}},
    {7, "capsule names stay readable", {{PROBE_EXPORT(7)}}},
    {8, "used and foreign capsules are refused",
     {{"t0 = create native; t1 = export t0 version=legacy; t2 = import t1 to=native; t3 = import t1 to=LIB", pass},
      {"t0 = create native; t1 = export t0; t2 = import t1 to=native; t3 = import t1 to=LIB", pass},
      {QUIRK("foreign-name"), pass}}},
    {9, "the deleter runs once, after the last view",
     {{"t0 = create native shape=4; t1 = share t0 to=LIB; drop t0; t2 = share t1 to=LIB; drop t1; collect; drop t2"},
      {"t0 = create native shape=4; t1 = export t0 version=legacy; t2 = import t1 to=LIB; drop t0; drop t1"}}},
    {10, "nothing is read after the deleter", {{"t0 = create native shape=2x3; t1 = share t0 to=LIB; drop t0; drop t1"}}},
    {11, "a NULL deleter or context is accepted", {{QUIRK("null-deleter"), note}, {QUIRK("null-context"), note}}},
    {12, "an export outlives any change to its source",
     {{"t0 = ARRAY shape=2x3; t1 = share t0 to=native; t2 = share t0 to=native; drop t0; collect churn=yes; drop t1; read t2"},
      {PROBE_EXPORT(12)},
      {"t0 = ARRAY shape=2x3; t1 = share t0 to=native; resize t0"},
      {"t0 = ARRAY shape=2x3; t1 = share t0 to=native; relayout t0"}}},
    {13, "the deleter works without the GIL, on any thread",
     {{"t0 = ARRAY shape=4; t1 = share t0 to=native; drop t0; drop t1 how=nogil"},
      {"t0 = ARRAY shape=4; t1 = share t0 to=native version=legacy; drop t0; drop t1 how=thread"}}},
    {14, "the deleter works after the interpreter has ended",
     {{"t0 = ARRAY shape=4; t1 = share t0 to=native; exit"},
      {"t0 = create bytearray shape=8 dtype=uint8; t1 = share t0 to=LIB via=frombuffer; t2 = share t1 to=native; exit"}}},
    {15, "a refused import runs the deleter once", {{QUIRK("unknown-dtype"), pass},
      {"t0 = create native shape=" SEVENTEEN_AXES "x" SEVENTEEN_AXES "; t1 = share t0 to=LIB", pass}}},
    {16, "an exception in flight survives a release",
     {{"t0 = ARRAY shape=4; t1 = export t0; drop t0; drop t1 how=raising"},
      {"t0 = ARRAY shape=4; t1 = export t0 version=legacy; t2 = import t1 to=native; drop t0; drop t1 how=raising; drop t2 how=raising"},
      {"t0 = create native; t1 = share t0 to=LIB; drop t1 how=raising"}}},
    {17, "both the versioned and the legacy struct are imported", {{PROBE_IMPORT(17)}, {QUIRK("legacy-only"), note}}},
    {18, "no max_version gives a legacy capsule", {{"t0 = ARRAY shape=4; t1 = export t0 version=legacy", pass_if_buffer_error}}},
    {19, "max_version gives a versioned capsule",
     {{PROBE_EXPORT(19)}, {"t0 = ARRAY shape=4; t1 = export t0 version=future; t2 = export t0 version=1.0", note}}},
    {20, "the struct carries its version", {{PROBE_EXPORT(20)}}},
    {21, "the version that arrives is checked", {{QUIRK("legacy-only")}, {QUIRK("newer-major"), pass}}},
    {22, "another major version is deleted unread", {{QUIRK("newer-major"), pass}}},
    {23, "a newer minor version is read correctly or refused", {{QUIRK("newer-minor"), pass}, {QUIRK("unknown-flags"), pass}}},
    {24, "an old __dlpack__ is retried without keywords", {{QUIRK("old-signature"), note}}},
    {25, "flags are 0 unless one applies", {{PROBE_EXPORT(25)}}},
    {26, "read-only data is exported as read-only",
     {{"t0 = ARRAY shape=4; t1 = readonly t0; t2 = export t1"}, {ROUND_TRIP("shape=4 readonly=yes"), not_applicable, 2},
      {ROUND_TRIP("shape=4 readonly=yes") " version=legacy", not_applicable, 2}}},
    {27, "read-only data stays unwritten and read-only", {{"t0 = create native shape=4 readonly=yes; t1 = share t0 to=LIB", note}}},
    {28, "a copy has the is-copied flag", {{PROBE_EXPORT(28)}, {"t0 = ARRAY shape=4; t1 = export t0 copy=yes"}}},
    {29, "a copy shares nothing and outlives its source",
     {{"t0 = ARRAY shape=2x3; t1 = share t0 to=native copy=yes; write t1; drop t0; read t1"}, {QUIRK("copied")}}},
    {30, "padded sub-byte types are flagged", {{PROBE_IMPORT(30)}}},
    {31, "strides count elements",
     {{"t0 = create native shape=4x6; t1 = slice t0 axis=1 step=2; t2 = share t1 to=LIB; t3 = export t2"},
      {"t0 = create native shape=2x3; t1 = transpose t0; t2 = share t1 to=LIB; read t2"},
      {"t0 = create native shape=4; t1 = flip t0; t2 = share t1 to=LIB"},
      {"t0 = ARRAY shape=2x3; t1 = export t0"}}},
    {32, "strides are not NULL from version 1.2", {{"t0 = ARRAY shape=2x3; t1 = export t0"}}},
    {33, "NULL strides mean row-major", {{QUIRK("null-strides"), note}}},
    {34, "a scalar may have NULL shape and strides",
     {{"t0 = create native shape=scalar; t1 = craft t0 quirk=null-shape; t2 = share t1 to=LIB", note}}},
    {35, "byte_offset is applied", {{QUIRK("byte-offset"), note}}},
    {36, "data is 256-byte aligned (widely ignored)", {{PROBE_EXPORT(36)}}},
    {37, "unaligned data is accepted", {{"t0 = create native shape=5 offset=4; t1 = share t0 to=LIB", note}}},
    {38, "an empty tensor has NULL data, and both kinds are accepted",
     {{"t0 = ARRAY shape=0; probe t0 to=native rule=38"},
      {"t0 = create native shape=0x3; t1 = craft t0 quirk=null-data; t2 = share t1 to=LIB; t3 = share t0 to=LIB", note}}},
    {39, "the CPU's device id is 0", {{PROBE_EXPORT(39)}}},
    {40, "__dlpack_device__ matches the capsule", {{PROBE_EXPORT(40)}}},
    {41, "device ids are documented", {}, "it is about documentation"},
    {42, "type codes are the listed ones", {{"t0 = ARRAY shape=4 dtype=int32; t1 = export t0"}, {"t0 = ARRAY shape=4 dtype=uint8; t1 = export t0"}}},
    {43, "foreign byte order is refused", {{"t0 = create LIB shape=4 dtype=swapped_int32; t1 = export t0", pass}}},
    {44, "bool, complex and vector types keep their meaning",
     {{ROUND_TRIP("shape=4 dtype=bool")}, {ROUND_TRIP("shape=4 dtype=complex64")}, {QUIRK("vector-lanes"), pass}}},
    {45, "FP4 is exported with 4 bits", {{"t0 = ARRAY shape=4 dtype=float4_e2m1fn_x2; t1 = export t0"}}},
    {46, "FP4 of another width is refused", {{QUIRK("bad-width"), pass}}},
    {47, "packed elements fill from the lowest bit", {{PROBE_IMPORT(47)}}},
    {48, "copy=None shares where it can", {{"t0 = ARRAY shape=64; t1 = export t0"}, {"t0 = create native shape=64; t1 = share t0 to=LIB"}}},
    {49, "copy=True copies", {{"t0 = ARRAY shape=2x3; t1 = export t0 copy=yes version=legacy"}, {"t0 = create native shape=2x3; t1 = share t0 to=LIB copy=yes"}}},
    {50, "__dlpack__(copy=False) never copies", {{"t0 = ARRAY shape=2x3; t1 = export t0 copy=no"}}},
    {51, "from_dlpack(copy=False) never copies", {{"t0 = create native shape=64; t1 = share t0 to=LIB copy=no"}, {QUIRK("copied") " copy=no"}}},
    {52, "a device that it cannot serve gives BufferError", {{PROBE_EXPORT(52)}}},
    {53, "it can export to the CPU on request", {{PROBE_EXPORT(53)}}},
    {54, "an import stays on its device", {{ROUND_TRIP("shape=4")}}},
    {55, "it can import to the CPU on request", {{PROBE_IMPORT(55)}}},
    {56, "an unsupported device is refused unread", {{QUIRK("foreign-device"), pass_if_buffer_error}}},
    {57, "what DLPack cannot describe gives BufferError",
     {{"t0 = create LIB shape=4 dtype=datetime64; t1 = export t0", pass_if_buffer_error},
      {"t0 = create LIB shape=4 dtype=bits8; t1 = export t0", pass_if_buffer_error},
      {"t0 = create LIB shape=4 dtype=complex64; t1 = conjugate t0; t2 = export t1", pass_if_buffer_error},
      {"t0 = create LIB shape=4; t1 = negate t0; t2 = export t1", pass_if_buffer_error}}},
    {58, "exceptions from __dlpack__ pass through", {{PROBE_IMPORT(58)}}},
    {59, "an object without the methods gives AttributeError", {{PROBE_IMPORT(59)}}},
    {60, "the CPU has no streams", {{PROBE_EXPORT(60)}, {PROBE_IMPORT(60)}}},
    {61, "the consumer passes its stream", {}, kNeedsDevice},
    {62, "the producer waits for that stream", {}, kNeedsDevice},
    {63, "stream -1 means no waiting", {}, kNeedsDevice},
    {64, "CUDA stream numbers", {}, kNeedsDevice},
    {65, "ROCm stream numbers", {}, kNeedsDevice},
    {66, "the stream suits dl_device", {}, kNeedsDevice},
    {67, "a copy runs on the consumer's stream", {}, kNeedsDevice},
    {68, "the default stream is named", {}, kNeedsDevice},
    {69, "the C exchange table is a named capsule on the type", {{PROBE_EXPORT(69)}}},
    {70, "the table lasts", {{PROBE_EXPORT(70)}}},
    {71, "a consumer finds the table on the type", {{PROBE_IMPORT(71)}}},
    {72, "a consumer checks the table's version", {{PROBE_IMPORT(72)}}},
    {73, "prev_api is NULL or older", {{PROBE_EXPORT(73)}}},
    {74, "the required entries are there", {{PROBE_EXPORT(74)}}},
    {75, "no C++ exception escapes", {{PROBE_EXPORT(75)}}},
    {76, "the allocator reads only what it may, and reports failure", {{PROBE_EXPORT(76)}}},
    {77, "a consumer passes only the table's own type", {{PROBE_IMPORT(77)}}},
    {78, "the owning export works, or fails with -1 and an exception",
     {{PROBE_EXPORT(78)}, {"t0 = create native shape=4 readonly=yes; t1 = share t0 to=LIB; probe t1 to=native rule=78", not_applicable, 2},
      {"t0 = create LIB shape=4 dtype=bits8; probe t0 to=native rule=78"}}},
    {79, "the borrowed DLTensor describes the array", {{PROBE_EXPORT(79)}}},
    {80, "the import entry takes the tensor over", {{PROBE_EXPORT(80)}}},
    {81, "no entry synchronises", {}, kNeedsDevice},
    {82, "the CPU's stream can be asked for", {{PROBE_EXPORT(82)}}},
  };
}
// clang-format on

}  // namespace

std::span<const Rule> dlpack_rules() {
  static const std::vector<Rule> rules = make_rules();
  return rules;
}

}  // namespace tensorsan
