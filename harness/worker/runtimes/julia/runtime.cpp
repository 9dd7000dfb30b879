#include "worker/runtimes/julia/runtime.hpp"

#include <atomic>
#include <mutex>

#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/spin_lock.hpp"
#include "worker/transcript/transcript.hpp"

namespace tensorsan::julia {
namespace {

using Numbers = std::vector<int64_t>;

constexpr int64_t kSlotCount = 8192;
// Julia never frees what it allocates for a thread, and each one slows every collection.
constexpr int kMostThreads = 200;
constexpr const char* kTypes[] = {"float32", "float64", "uint8",     "int32",     "int64",
                                  "int8",    "int16",   "uint16",    "uint32",    "uint64",
                                  "bool",    "float16", "complex64", "complex128"};

std::string& blamed = *new std::string;

// The call that the bridge's callable is to make on this thread.
thread_local const std::function<void()>* pending = nullptr;
void run_pending() { (*pending)(); }

template <typename Pointee>
int64_t number(Pointee* pointer) {
  return reinterpret_cast<int64_t>(pointer);
}

py::Ref object_in(const Numbers& reply) {
  return py::Ref::own(reinterpret_cast<PyObject*>(reply.at(0)));
}

// Julia's roots for our handles. Emptying one is a plain store, so a drop never enters Julia.
class Slots {
 public:
  Slots() {
    const Numbers reply = call("make_slots", {kSlotCount});
    roots_ = reinterpret_cast<int64_t*>(reply.at(0));
    empty_ = reply.at(1);
    for (int64_t slot = kSlotCount; slot > 0; --slot) free_.push_back(slot);
  }

  int64_t take() {
    const std::scoped_lock locked(lock_);
    if (free_.empty()) throw std::bad_alloc();
    const int64_t slot = free_.back();
    free_.pop_back();
    return slot;
  }

  void give_back(int64_t slot) {
    const std::scoped_lock locked(lock_);
    __atomic_store_n(&roots_[slot - 1], empty_, __ATOMIC_RELAXED);
    free_.push_back(slot);
  }

 private:
  SpinLock lock_;
  int64_t* roots_;
  int64_t empty_;
  Numbers free_;
};

class JuliaRuntime : public Runtime, Collector {
 public:
  explicit JuliaRuntime(const Installation& installation) {
    const std::filesystem::path standard = installation.folder / "bridge.jl";
    call("load_bridge", {number(installation.bridge.c_str()), number(standard.c_str())});
    info.name = "julia";
    info.library = installation.bridge == standard ? "julia" : installation.bridge.stem();
    for (const char* name : kTypes) info.dtypes.push_back(find_dtype(name));
    info.abilities = {"create", "slice", "index",  "flip", "transpose", "reshape", "copy",
                      "read",   "write", "resize", "gc",   "is_bridge", "is_slow"};
    const Numbers has = call("abilities");
    if (has[0] == 0 && has[1] == 0)
      throw InputError("it defines neither from_dlpack nor to_dlpack");
    if (has[0] != 0) info.abilities.insert("from_dlpack");
    if (has[1] != 0) info.offers.insert("dlpack");
    if (has[2] != 0) callable_ = object_in(call("callable", {number(run_pending)}));
    warm_up();
  }

  Held create(const Step& step, std::string_view bytes) override {
    const DLPackType type = *step.dtype().dlpack;
    Numbers numbers = {type.code, type.bits, number(std::to_address(bytes.begin()))};
    numbers.insert(numbers.end(), step.shape.begin(), step.shape.end());
    const auto values = TensorView::compact(uintptr_t(bytes.data()), step.dtype(), step.shape);
    auto noted = transcript::Scope::call(
        info.name, "create", transcript::is_recording() ? read_contents(values) : Contents());
    return noted.gives(make("create", numbers));
  }

  Held receive(const Route&, const py::Ref& source, const Step& step) override {
    if (step.is(Op::share) && step.get<Copy>() != Copy::unspecified) {
      throw Refusal{"TypeError", "a bridge takes no `copy`"};
    }
    auto noted = transcript::Scope::call(info.name, "from_dlpack", source);
    return noted.gives(make("from_dlpack", {number(source.get())}));
  }

  Held apply(Object* subject, const Request& request) override {
    Numbers numbers = {static_cast<Array*>(subject)->slot};
    for (const Argument& argument : request.arguments) {
      const Shape* shape = std::get_if<Shape>(&argument);
      const Shape more = shape != nullptr ? *shape : Shape{std::get<int64_t>(argument)};
      numbers.insert(numbers.end(), more.begin(), more.end());
    }
    const std::string name(request.name);
    auto noted = transcript::Scope::call(info.name, name, subject, request.arguments);
    if (request.op != Op::write && request.op != Op::resize) {
      return noted.gives(make(name.c_str(), numbers));
    }
    enter(name.c_str(), numbers);
    return nullptr;
  }

  std::vector<Number> read(Object& tensor) override {
    const TensorView view = *tensor.describe();
    std::string bytes(view.count() * view.dtype->size, '\0');
    const auto noted = transcript::Scope::call(info.name, "read", &tensor);
    enter("read", {static_cast<Array&>(tensor).slot, number(bytes.data())});
    return read_contents(TensorView::compact(uintptr_t(bytes.data()), *view.dtype, view.shape))
        .values;
  }

  Collector* collector() override { return this; }

 private:
  class Array : public Object, public std::enable_shared_from_this<Array> {
   public:
    explicit Array(JuliaRuntime& runtime) : slot(runtime.slots_.take()), runtime_(runtime) {}
    ~Array() override { runtime_.slots_.give_back(slot); }

    std::optional<TensorView> describe() override {
      const Numbers reply = runtime_.enter("describe", {slot});
      const DType* dtype = find_dtype({uint8_t(reply[1]), uint8_t(reply[2])});
      const auto shape = reply.begin() + 3;
      const auto strides = shape + (reply.end() - shape) / 2;
      TensorView view = {uintptr_t(reply[0]), dtype, {shape, strides}, {strides, reply.end()}};
      for (int64_t& stride : view.strides) stride = int64_t(uint64_t(stride) * dtype->size);
      return view;
    }

    py::Ref exporter(std::string_view) override {
      const auto make_capsule = [self = shared_from_this()](const std::vector<py::Ref>& asked) {
        if (asked[1].is_true()) throw Refusal{"BufferError", "a bridge makes no copies"};
        return object_in(self->runtime_.enter("to_dlpack", {self->slot, asked[0].is_true()}));
      };
      auto noted = transcript::Scope::call("julia", "to_dlpack", this);
      return noted.gives(py::support("CpuExporter")(py::function(make_capsule)));
    }

    const int64_t slot;

   private:
    JuliaRuntime& runtime_;
  };

  void collect(bool full) override {
    is_in_use_ = true;
    const auto noted = transcript::Scope::call(info.name, "collect", int64_t{full});
    call("collect", {full});
  }
  void churn() override { call("churn"); }
  size_t survivors() override { return call("survivors").at(0); }
  bool is_in_use() const override { return is_in_use_; }
  void end_program() override {
    call("forget_survivors");
    is_in_use_ = false;
  }
  bool needs_restart() const override { return thread_count() > kMostThreads; }

  // Calls Julia as Python code would: with the GIL, and through the bridge's callable.
  Numbers enter(const char* function, const Numbers& numbers) {
    const py::Gil gil;
    is_in_use_ = true;
    if (!callable_) return call(function, numbers);
    std::optional<Numbers> reply;
    Refusal refusal = {"SystemError", "the bridge's callable did not call its function"};
    const std::function<void()> work = [&] {
      try {
        reply = call(function, numbers);
      } catch (const Refusal& refused) {
        refusal = refused;
      }
    };
    pending = &work;
    callable_();
    if (!reply) throw Refusal(refusal);
    return *reply;
  }

  Held make(const char* function, Numbers numbers) {
    auto array = std::make_shared<Array>(*this);
    numbers.insert(numbers.begin(), array->slot);
    enter(function, numbers);
    return array;
  }

  // Compiles once what every forked worker would. Nothing is let go, since a fault in that must
  // become a finding and not stop the start.
  void warm_up() {
    Step step(Op::create);
    for (const Shape& shape : {Shape{2}, Shape{2, 2}}) {
      step.shape = shape;
      try {
        const Held array = kept_.emplace_back(create(step, std::string(16, '\0')));
        array->describe();
        if (!info.offers.contains("dlpack") || !info.can("from_dlpack")) continue;
        kept_.push_back(receive(route_of(Via::dlpack), array->exporter("dlpack"), step));
      } catch (const Refusal&) {
        continue;  // Programs will meet the same refusal, and count it.
      }
    }
    churn();
    // Julia marks its whole image again after a full collection.
    for (const bool full : {true, false, false}) collect(full);
    survivors();
    end_program();
  }

  Slots slots_;
  py::Ref callable_;
  std::vector<Held> kept_;
  std::atomic<bool> is_in_use_ = false;
};

}  // namespace

std::unique_ptr<Runtime> make_runtime(const Installation& installation, LookUp look_up,
                                      std::string& version) {
  version = start(installation.executable, installation.folder / "host.jl", look_up);
  try {
    auto runtime = std::make_unique<JuliaRuntime>(installation);
    blamed = runtime->info.library;
    return runtime;
  } catch (const Refusal& refusal) {
    throw InputError(text("cannot load {}: {}", installation.bridge.string(), refusal.message));
  } catch (const InputError& error) {
    throw InputError(text("cannot load {}: {}", installation.bridge.string(), error.what()));
  }
}

const std::string& bridge_name() { return blamed; }

}  // namespace tensorsan::julia
