// Modules that hold others: Sequential, ModuleList and Functional, which holds a function.
#pragma once

#include <any>

#include <torch/nn/module.h>

namespace torch {
namespace detail {

/// A module may be given as a holder, as a shared pointer, or by value.
template <class M>
auto pointer_to(M&& module) {
  using Plain = std::remove_cvref_t<M>;
  if constexpr (Holder<Plain>) {
    return module.ptr();
  } else if constexpr (std::is_base_of_v<nn::Module, Plain>) {
    return std::make_shared<Plain>(std::forward<M>(module));
  } else {
    return Plain(module);
  }
}

template <class M, class Plain = std::remove_cvref_t<M>>
concept SomeModule =
    Holder<Plain> || std::is_base_of_v<nn::Module, Plain> || std::is_convertible_v<Plain, nn::Module::Pointer>;

}  // namespace detail

namespace nn {

/// Any module that has a forward, whatever its arguments and its result.
class AnyModule {
 public:
  using Arguments = std::vector<std::any>;

  AnyModule() = default;
  template <detail::SomeModule M>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): an AnyModule is no SomeModule.
  explicit AnyModule(M&& module) : AnyModule(detail::pointer_to(std::forward<M>(module)), nullptr) {}

  template <class Result = Tensor, class... Rest>
  Result forward(detail::Input first, Rest&&... rest) const {
    return result_as<Result>(call({first.tensor, std::forward<Rest>(rest)...}, first.site));
  }
  std::any call(Arguments arguments, CallSite site) const {
    TORCH_CHECK(module_, "the AnyModule is empty; assign a module to it first");
    return call_(*module_, arguments, site);
  }

  Module::Pointer ptr() const { return module_; }
  template <class M>
  std::shared_ptr<M> ptr() const {
    TORCH_CHECK(module_->as<M>(), "the module is a ", module_->name(), "; ask for it as that type");
    return std::dynamic_pointer_cast<M>(module_);
  }
  template <class M>
  decltype(auto) get() const {
    if constexpr (detail::Holder<M>) {
      return M(ptr<typename M::ContainedType>());
    } else {
      return *ptr<M>();
    }
  }
  bool is_empty() const { return !module_; }
  AnyModule clone(const optional<Device>& device = nullopt, CallSite site = {}) const {
    AnyModule copy = *this;
    copy.module_ = module_->clone(device, site);
    return copy;
  }

  template <class T>
  static T result_as(std::any value) {
    TORCH_CHECK(std::any_cast<T>(&value),
                "a module was given, or has returned, another type than was expected of it; "
                "in a Sequential each forward must take what the one before returns");
    return std::any_cast<T>(std::move(value));
  }

 private:
  template <class Parameter>
  using Stored = std::conditional_t<std::is_same_v<Parameter, detail::Input>, Tensor, Parameter>;

  template <class M>
  AnyModule(std::shared_ptr<M> module, std::nullptr_t /*is_pointer*/) : module_(std::move(module)), call_(call_as<M>) {}

  template <class M>
  static std::any call_as(Module& module, Arguments& arguments, CallSite site) {
    M& self = dynamic_cast<M&>(module);
    if constexpr (requires { self.forward(Tensor()); }) {
      if (Tensor* x = std::any_cast<Tensor>(arguments.data()); x != nullptr && arguments.size() == 1) {
        if constexpr (std::is_base_of_v<detail::NotesItsCaller, M>) {
          return self.forward(detail::Input(*x, site));
        } else {
          return self.forward(std::move(*x));
        }
      }
    }
    if constexpr (requires { signature_of(&M::forward); }) {
      return call_with(self, arguments, decltype(signature_of(&M::forward))());
    } else {
      AT_ERROR(module.name(), " has several forwards, so a container can give it only one tensor");
    }
  }

  template <class Result, class Owner, class... Parameters>
  static std::tuple<std::remove_cvref_t<Parameters>*...> signature_of(Result (Owner::*)(Parameters...));
  template <class Result, class Owner, class... Parameters>
  static std::tuple<std::remove_cvref_t<Parameters>*...> signature_of(Result (Owner::*)(Parameters...) const);

  template <class M, class... Parameters>
  static std::any call_with(M& self, Arguments& arguments, std::tuple<Parameters*...> /*signature*/) {
    TORCH_CHECK(arguments.size() == sizeof...(Parameters), "the forward of ", self.name(), " takes ",
                sizeof...(Parameters), " arguments, but got ", arguments.size(), "; give them all");
    const auto call = [&]<std::size_t... I>(std::index_sequence<I...>) {
      std::tuple<Stored<Parameters>...> values{result_as<Stored<Parameters>>(std::move(arguments[I]))...};
      return self.forward(std::get<I>(values)...);
    };
    return call(std::index_sequence_for<Parameters...>());
  }

  Module::Pointer module_;
  std::any (*call_)(Module&, Arguments&, CallSite) = nullptr;
};

struct NamedAnyModule {
  template <detail::SomeModule M>
  NamedAnyModule(std::string key, M&& given) : name(std::move(key)), module(std::forward<M>(given)) {}

  std::string name;
  AnyModule module;
};

}  // namespace nn

namespace detail {

/// What Sequential and ModuleList share. An Element is a pointer to a module, or an AnyModule.
template <class Derived, class Element>
class ListOfModules : public nn::Cloneable<Derived> {
 public:
  using Pointer = nn::Module::Pointer;

  ListOfModules() = default;
  template <class... Modules>
  explicit ListOfModules(Modules&&... modules) requires(
      sizeof...(Modules) > 0 && !(std::is_base_of_v<ListOfModules, std::remove_cvref_t<Modules>> && ...)) {
    (push_back(std::forward<Modules>(modules)), ...);
  }

  template <class M>
  void push_back(M&& module) {
    push_back(std::to_string(size()), std::forward<M>(module));
  }
  template <SomeModule M>
  void push_back(const std::string& name, M&& module) {
    append(name, Element(pointer_to(std::forward<M>(module))));
  }
  void push_back(const std::string& name, const nn::AnyModule& module) { append(name, module); }
  template <class Container>
  void extend(const Container& modules) {
    for (const auto& module : modules) push_back(module);
  }

  std::size_t size() const { return elements_.size(); }
  bool is_empty() const { return elements_.empty(); }
  auto begin() const { return elements_.begin(); }
  auto end() const { return elements_.end(); }
  Pointer operator[](std::size_t index) const { return ptr(index); }

  template <class M = nn::Module>
  std::shared_ptr<M> ptr(std::size_t index) const {
    TORCH_CHECK(index < size(), "there is no module ", index, " among ", size(), "; they count from 0");
    const auto found = std::dynamic_pointer_cast<M>(pointer_of(elements_[index]));
    TORCH_CHECK(found, "module ", index, " is a ", pointer_of(elements_[index])->name(), "; ask for it as that type");
    return found;
  }
  template <class M>
  M& at(std::size_t index) const {
    return *ptr<M>(index);
  }

  void reset() override {}
  Pointer clone(const optional<Device>& device = nullopt, CallSite site = {}) const override {
    const auto copy = std::make_shared<Derived>();
    const std::vector<std::string> names = this->named_children().keys();
    for (std::size_t i = 0; i < size(); ++i) {
      if constexpr (std::is_same_v<Element, Pointer>) {
        copy->append(names[i], elements_[i]->clone(device, site));
      } else {
        copy->append(names[i], elements_[i].clone(device, site));
      }
    }
    return copy;
  }

 private:
  static Pointer pointer_of(const Pointer& element) { return element; }
  static Pointer pointer_of(const nn::AnyModule& element) { return element.ptr(); }

  void append(const std::string& name, const Element& element) {
    this->register_module(name, pointer_of(element));
    elements_.push_back(element);
  }

  std::vector<Element> elements_;
};

}  // namespace detail

namespace nn {

class SequentialImpl : public detail::ListOfModules<SequentialImpl, AnyModule>, public detail::NotesItsCaller {
 public:
  using ListOfModules::ListOfModules;
  SequentialImpl(std::initializer_list<NamedAnyModule> modules) {
    for (const NamedAnyModule& one : modules) push_back(one.name, one.module);
  }

  template <class Result = Tensor, class... Rest>
  Result forward(detail::Input first, Rest&&... rest) const {
    TORCH_CHECK(!is_empty(), "the Sequential is empty; push_back a module first");
    std::any value = begin()->call({first.tensor, std::forward<Rest>(rest)...}, first.site);
    for (auto module = begin() + 1; module != end(); ++module) {
      AnyModule::Arguments arguments;
      arguments.push_back(std::move(value));
      value = module->call(std::move(arguments), first.site);
    }
    return AnyModule::result_as<Result>(std::move(value));
  }

  void pretty_print(std::ostream& out) const override { out << "torch::nn::Sequential"; }
};

class Sequential : public ModuleHolder<SequentialImpl> {
 public:
  using ModuleHolder::ModuleHolder;
  Sequential() = default;
  Sequential(std::initializer_list<NamedAnyModule> modules) : ModuleHolder(std::make_shared<SequentialImpl>(modules)) {}
};

struct ModuleListImpl : detail::ListOfModules<ModuleListImpl, Module::Pointer> {
  using ListOfModules::ListOfModules;
  void pretty_print(std::ostream& out) const override { out << "torch::nn::ModuleList"; }
};
TORCH_MODULE(ModuleList);

/// Calls a function on its input, and on any further arguments that it was made with.
class FunctionalImpl : public Cloneable<FunctionalImpl>, public detail::NotesItsCaller {
 public:
  template <class Function, class... Rest>
  explicit FunctionalImpl(Function function, Rest... rest)
      : function_([=](const Tensor& x, CallSite site) mutable -> Tensor {
          // A pointer to one of tare's ops has lost its default arguments, of which the last is the line.
          if constexpr (std::is_invocable_v<Function&, Tensor, Rest&...>) {
            return function(x, rest...);
          } else {
            return function(x, rest..., site);
          }
        }) {}

  Tensor forward(detail::Input x) const { return function_(x, x.site); }
  Tensor operator()(detail::Input x) const { return forward(x); }
  void reset() override {}
  void pretty_print(std::ostream& out) const override { out << "torch::nn::Functional()"; }

 private:
  std::function<Tensor(const Tensor&, CallSite)> function_;
};
TORCH_MODULE(Functional);

}  // namespace nn
}  // namespace torch
