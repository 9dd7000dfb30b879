#include <dlfcn.h>
#include <tensorsan/library.h>

#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "worker/protocols/dlpack/producer.hpp"
#include "worker/runtimes/runtimes.hpp"
#include "worker/transcript/transcript.hpp"

namespace tensorsan {
namespace {

// Calls the library without the GIL, as its header promises; null means that it refused.
template <typename Function, typename Input>
auto* call_or_refuse(Function* function, Input input) {
  const py::WithoutGil unlocked;
  auto* result = function == nullptr ? nullptr : function(input);
  if (result == nullptr) throw Refusal{"BufferError", "the library returned NULL"};
  return result;
}

class PluginTensor : public Object {
 public:
  PluginTensor(const TensorsanLibrary& library, void* owned) : tensor(owned), library_(library) {}
  ~PluginTensor() override {
    const py::WithoutGil unlocked;
    library_.release(tensor);
  }

  std::optional<TensorView> describe() override {
    const auto in_transcript = transcript::native("inspect", this);
    if (!view_) view_ = locate_by_exports([&] { return make_export(); });
    return view_;
  }

  py::Ref exporter(std::string_view) override {
    auto call = transcript::Scope::call(library_.name, "to_dlpack", this);
    // Exported now, where the library's switch points count; Python callables have none.
    py::Ref capsule = make_capsule(make_export());
    return call.gives(py::support("VersionedExporter")(capsule));
  }

  void* const tensor;

 private:
  ManagedTensor make_export() const { return {call_or_refuse(library_.to_dlpack, tensor), true}; }

  const TensorsanLibrary& library_;
  std::optional<TensorView> view_;
};

class PluginRuntime : public Runtime {
 public:
  explicit PluginRuntime(const TensorsanLibrary& library) : library_(library) {
    info.name = info.library = library.name;
    for (const DType& dtype : all_dtypes()) {
      if (dtype.dlpack) info.dtypes.push_back(&dtype);
    }
    if (library.to_dlpack != nullptr) info.offers.insert("dlpack");
    if (library.from_dlpack != nullptr) info.abilities.insert("from_dlpack");
    if (library.create != nullptr) info.abilities.insert("create");
    if (library.read != nullptr && library.to_dlpack != nullptr) info.abilities.insert("read");
    info.abilities.insert("plugin");
    describes_freely = false;
  }

  Held create(const Step& step, std::string_view bytes) override {
    const auto view = TensorView::compact(uintptr_t(bytes.data()), step.dtype(), step.shape);
    const ImportedTensor values(export_view(view, nullptr, {}));
    auto call = transcript::Scope::call(
        info.name, "create", view, transcript::is_recording() ? read_contents(view) : Contents());
    return call.gives(hold(call_or_refuse(library_.create, &values.managed.tensor())));
  }

  Held receive(const Route&, const py::Ref& source, const Step& step) override {
    const Copy copy = step.is(Op::share) ? step.get<Copy>() : Copy::unspecified;
    auto call = transcript::Scope::call(info.name, "from_dlpack", source);
    const py::Ref capsule = py::support("export")(source, "current", py::tristate(copy));
    const auto offered = peek_capsule(capsule.get());
    if (!offered || !offered->is_versioned) throw Refusal{"BufferError", "not a versioned export"};
    return call.gives(
        hold(call_or_refuse(library_.from_dlpack, &take_capsule(capsule).versioned())));
  }

  Held apply(Object*, const Request& request) override {
    throw Refusal{"NotImplementedError", std::string(request.name)};
  }

  std::vector<Number> read(Object& tensor) override {
    const auto view = tensor.describe();
    if (!view) throw Refusal{"BufferError", "its size is unknown"};
    const auto call = transcript::Scope::call(info.name, "read", &tensor);
    std::string bytes(view->count() * view->dtype->size, '\0');
    const py::WithoutGil unlocked;
    if (library_.read(static_cast<PluginTensor&>(tensor).tensor, bytes.data(), bytes.size()) != 0) {
      throw Refusal{"BufferError", "the library would not read it"};
    }
    return read_contents(TensorView::compact(uintptr_t(bytes.data()), *view->dtype, view->shape))
        .values;
  }

 private:
  Held hold(void* tensor) { return std::make_shared<PluginTensor>(library_, tensor); }

  const TensorsanLibrary& library_;
};

}  // namespace

std::unique_ptr<Runtime> make_plugin_runtime(const std::string& path) {
  void* loaded = dlopen(path.c_str(), RTLD_NOW);
  if (loaded == nullptr) throw InputError(text("cannot load {}", dlerror()));
  auto* entry = reinterpret_cast<decltype(&tensorsan_library)>(dlsym(loaded, "tensorsan_library"));
  const TensorsanLibrary* library = entry == nullptr ? nullptr : entry();
  if (library == nullptr) {
    throw InputError(text("{} does not define tensorsan_library() of tensorsan/library.h", path));
  }
  if (library->version != TENSORSAN_LIBRARY_VERSION) {
    throw InputError(text("{} is for version {} of tensorsan/library.h, not {}", path,
                          library->version, TENSORSAN_LIBRARY_VERSION));
  }
  if (library->name == nullptr || library->release == nullptr ||
      (library->create == nullptr && library->from_dlpack == nullptr)) {
    throw InputError(text("{} needs a name, `release`, and `create` or `from_dlpack`", path));
  }
  return std::make_unique<PluginRuntime>(*library);
}

}  // namespace tensorsan
