#include <numeric>

#include "cuda/device_exchange.hpp"
#include "cuda/gpu.hpp"
#include "cuda/native_device.hpp"
#include "worker/device.hpp"
#include "worker/device_tensor.hpp"
#include "worker/steps.hpp"

namespace tensorsan {
namespace {

// No two writes are alike, even in different programs, so stale memory cannot pass for right.
int64_t fresh_value() {
  constexpr int64_t kExactInFloat = int64_t{1} << 24;
  static int64_t last = 0;
  return last = last % (kExactInFloat - 2 * kMaxDeviceElements) + kMaxDeviceElements;
}

Stream stream_of(const DeviceTensor& tensor) { return gpu().streams.at(tensor.lane); }

StreamModel& model_of(const Turn& turn) { return device_run(turn).model; }

void require_order(const Turn& turn) {
  if (turn.position.conductor != nullptr) throw Turn::Skip{"GPU steps run in order only"};
}

// The native runtime for the CPU has the same name as the one for the GPU.
Runtime& named_runtime(const Turn& turn) {
  require_order(turn);
  for (const auto& runtime : turn.stage.runtimes) {
    const RuntimeInfo& info = runtime->info;
    if (info.name == turn.step.runtime && info.can(turn.step.name())) return *runtime;
  }
  throw Turn::Skip{"its runtime lacks the operation"};
}

const DeviceTensor& tensor_of(const Turn& turn, size_t which = 0) {
  require_order(turn);
  const auto* tensor = dynamic_cast<DeviceTensor*>(turn.operand(which).held.get());
  if (tensor == nullptr) throw Turn::Skip{"it is no GPU tensor"};
  return *tensor;
}

void require_no_race(bool is_ordered) {
  if (!is_ordered) throw Turn::Skip{"it would race with the program's own work"};
}

// To leave the GPU it would go through a temporary, whose reuse of memory the model cannot see.
void require_contiguous(const DeviceTensor& tensor) {
  if (tensor.floats.stride != 1) throw Turn::Skip{"it is not contiguous"};
}

Held present(Held result) {
  if (result == nullptr) throw Turn::Skip{"it gave nothing"};
  return result;
}

// Has the operand's library do the step, on the operand's stream.
Held perform(Turn& turn, std::vector<Argument> arguments = {}) {
  const DeviceTensor& tensor = tensor_of(turn);
  Runtime& runtime = *turn.operand().runtime;
  turn.require(runtime, turn.step.name());
  turn.accuse(runtime, turn.step.name());
  arguments.emplace(arguments.begin(), stream_of(tensor));
  Object* other = turn.operands.size() > 1 ? turn.operand(1).held.get() : nullptr;
  const Request request = {turn.step.name(), arguments, nullptr, other};
  return turn.attempt([&] { return runtime.apply(tensor.array.get(), request); });
}

DeviceTensor with_array(Turn& turn, DeviceTensor like, Held array) {
  like.array = present(std::move(array));
  like.floats = locate(turn, *like.array);
  return like;
}

// `made` is on new memory, and its stream gives it the operand's values times `factor`.
void derive(Turn& turn, DeviceTensor& made, float factor = 1) {
  const DeviceTensor& source = tensor_of(turn);
  StreamModel& model = model_of(turn);
  std::vector<float> values = model.read(source.block, source.floats, made.lane);
  for (float& value : values) value *= factor;
  start_block(turn, made, source.floats.count, made.lane);
  model.write(made.block, made.floats, made.lane, values);
  model.derive(made.block, source.block);
}

void allocate(Turn& turn) {
  Runtime& runtime = named_runtime(turn);
  const int64_t count = turn.step.number("count");
  DeviceTensor made;
  made.lane = Lane(turn.step.number("stream"));
  made.memory = turn.step.is_on("pinned") ? Memory::pinned : Memory::device;
  turn.accuse(runtime, "allocate");
  const Request request = {"allocate", {stream_of(made), count, turn.step.number("pinned")}};
  made = with_array(turn, made, turn.attempt([&] { return runtime.apply(nullptr, request); }));
  start_block(turn, made, count, made.accessor());
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), float(fresh_value()));
  fill_floats(stream_of(made), made.floats, made.memory, values[0], 1);
  model_of(turn).write(made.block, made.floats, made.accessor(), values);
  make_tensor(turn, runtime, std::move(made));
}

// An object with __dlpack__, for which the operand's stream is the producer's current one.
Held offer(Turn& turn) {
  const DeviceTensor& tensor = tensor_of(turn);
  Runtime& runtime = *turn.operand().runtime;
  turn.accuse(runtime, "export", "stream");
  return present(turn.attempt(
      [&] { return runtime.apply(tensor.array.get(), {"offer", {stream_of(tensor)}}); }));
}

void check_stream_asked_for(Turn& turn, Object& offered) {
  const bool is_forbidden = turn.call([&] {
    const py::Gil gil;
    return offered.face({}).attribute("was_given_zero").is_true();
  });
  if (!is_forbidden) return;
  throw Violation{Kind::protocol, "forbidden-stream",
                  "a consumer passed stream=0 to __dlpack__, which CUDA's rules forbid"};
}

void lend(Turn& turn) {
  const DeviceTensor& source = tensor_of(turn);
  Runtime& target = named_runtime(turn);
  StreamModel& model = model_of(turn);
  const bool on_device = source.memory == Memory::device;
  const bool wants_copy = on_device && turn.step.is_on("copy");
  require_no_race(model.can_read(source.block, source.accessor()));
  DeviceTensor made = source;
  made.lane = Lane(turn.step.number("stream"));

  const Held offered = offer(turn);
  turn.accuse(target, "import", "stream");
  if (wants_copy) turn.blame.add_trait("copy");
  const Request request = {"receive", {stream_of(made), int64_t{wants_copy}}};
  made = with_array(turn, made, turn.attempt([&] { return target.apply(offered.get(), request); }));
  check_stream_asked_for(turn, *offered);

  if (on_device) model.lend(source.block, source.lane, made.lane);
  if (!made.floats.overlaps(source.floats)) {
    if (!on_device) throw Turn::Skip{"its copy need not be pinned"};
    // Either stream may make the copy.
    model.read(source.block, source.floats, source.lane);
    derive(turn, made);
    model.suspects_of(made.block).traits.insert("copy");
    suspect(turn, made, *turn.operand().runtime);
  } else if (wants_copy) {
    throw Violation{Kind::protocol, "copy-ignored",
                    "copy=True shares the memory instead of copying it"};
  } else if (made.floats != source.floats) {
    throw Violation{Kind::wrong_value, "wrong-values",
                    "after `lend`, the result is on the right memory but the wrong elements"};
  }
  const std::string_view exporter = turn.stage.site(*turn.operand().runtime, "export", "stream");
  const std::string_view importer = turn.stage.site(target, "import", "stream");
  make_tensor(turn, target, std::move(made));
  turn.result->heritage.links.push_back({turn.index, "stream", exporter, importer});
}

void narrow(Turn& turn) {
  const DeviceTensor& source = tensor_of(turn);
  const int64_t start = turn.step.number("start") % source.floats.count;
  const int64_t step = turn.step.number("step");
  DeviceTensor made = with_array(turn, source, perform(turn, {start, step}));
  if (made.floats != source.floats.narrowed(start, step)) throw Turn::Skip{"it gave no view"};
  make_tensor(turn, *turn.operand().runtime, std::move(made));
}

void fill(Turn& turn) {
  const DeviceTensor& tensor = tensor_of(turn);
  require_no_race(model_of(turn).can_write(tensor.block, tensor.accessor()));
  const int64_t value = fresh_value();
  perform(turn, {value});
  model_of(turn).write(tensor.block, tensor.floats, tensor.accessor(),
                       std::vector<float>(tensor.floats.count, float(value)));
}

void run_kernel(Turn& turn, float factor) {
  const DeviceTensor& source = tensor_of(turn);
  if (source.memory == Memory::pinned) throw Turn::Skip{"it is not on the GPU"};
  require_no_race(model_of(turn).can_read(source.block, source.lane));
  DeviceTensor made = with_array(turn, source, perform(turn));
  // A callback may have written to the source meanwhile, on another stream.
  const bool is_ordered = model_of(turn).can_read(source.block, source.lane);
  derive(turn, made, factor);
  require_no_race(is_ordered);
  make_tensor(turn, *turn.operand().runtime, std::move(made));
}

void transfer(Turn& turn) {
  const DeviceTensor& source = tensor_of(turn);
  require_contiguous(source);
  require_no_race(model_of(turn).can_read(source.block, source.lane));
  const bool to_host = source.memory == Memory::device;
  DeviceTensor made = with_array(turn, source, perform(turn, {int64_t{to_host}}));
  made.memory = to_host ? Memory::pinned : Memory::device;
  derive(turn, made);
  make_tensor(turn, *turn.operand().runtime, std::move(made));
}

void stall(Turn& turn) { gpu().device->stall(stream_of(tensor_of(turn))); }

void await(Turn& turn) {
  const DeviceTensor& waiter = tensor_of(turn);
  const DeviceTensor& other = tensor_of(turn, 1);
  gpu().device->wait(stream_of(waiter), stream_of(other));
  model_of(turn).wait(waiter.lane, other.lane);
}

void fetch_by_export(Turn& turn, Fetch fetch) {
  require_contiguous(tensor_of(turn));
  const Held offered = offer(turn);
  turn.blame.add_trait("to-cpu");
  const DeviceArray copy = turn.attempt([&] {
    const py::Gil gil;
    return import_array(device_support("ask_for_cpu")(offered->face({})));
  });
  if (copy.memory != Memory::pinned || copy.floats.count != std::ssize(fetch.expected)) {
    throw Turn::Skip{"it gave no copy on the CPU"};
  }
  fetch.seen = copy.floats;
  check_fetch(turn, fetch);
}

void fetch(Turn& turn) {
  const DeviceTensor& tensor = tensor_of(turn);
  DeviceRun& run = device_run(turn);
  require_no_race(run.model.can_read(tensor.block, tensor.accessor()));
  Fetch fetch = {turn.index, tensor.block, tensor.floats,
                 run.model.read(tensor.block, tensor.floats, tensor.accessor())};
  if (tensor.memory == Memory::pinned) return check_fetch(turn, fetch);
  if (turn.step.word("by") == "export") return fetch_by_export(turn, std::move(fetch));
  fetch.seen = gpu().fetched.take(tensor.floats.count);
  gpu().device->copy(stream_of(tensor), fetch.seen, tensor.floats, 1);
  run.fetches.push_back(std::move(fetch));
}

void drain(Turn& turn) {
  require_order(turn);
  if (!has_device()) throw Turn::Skip{"nothing is on the GPU"};
  // Any step so far may have queued a kernel that faults now.
  turn.blame = turn.execution.everything;
  turn.call(drain_device);
  DeviceRun& run = device_run(turn);
  run.model.drain();
  for (const Fetch& fetch : std::exchange(run.fetches, {})) check_fetch(turn, fetch);
}

}  // namespace

std::span<const StepHandler> device_steps() {
  static constexpr StepHandler kSteps[] = {
      {"allocate", allocate},
      {"lend", lend},
      {"narrow", narrow},
      {"fill", fill},
      {"duplicate", [](Turn& turn) { run_kernel(turn, 1); }},
      {"transfer", transfer},
      {"differentiate", [](Turn& turn) { run_kernel(turn, 2); }},
      {"stall", stall},
      {"await", await},
      {"fetch", fetch},
      {"drain", drain}};
  return kSteps;
}

}  // namespace tensorsan
