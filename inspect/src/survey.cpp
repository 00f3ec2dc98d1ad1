#include "inspect/src/survey.hpp"

#include <algorithm>
#include <map>
#include <string_view>
#include <tuple>
#include <unordered_map>

#include <fmt/format.h>

namespace tare::detail {
namespace {

using Index = Census::Index;
using memory::Holder;
using memory::Use;

constexpr std::size_t kMostNames = 4;
constexpr std::size_t kMostPaths = 8;

class Surveyor {
 public:
  Surveyor(const Census& census, const Allocator& allocator)
      : census_(census),
        ownership_(census),
        allocator_(allocator),
        findings_(ownership_.sets()),
        parts_(ownership_.sets()),
        blocks_(census.size()) {}

  std::vector<Finding> run() {
    for (Index i = census_.size(); i-- > 0;) {
      if (i >= Census::kAhead && census_.storage(i - Census::kAhead) == nullptr) census_.fetch(i - Census::kAhead);
      if (const TensorImpl* tensor = census_.tensor(i)) note_tensor(i, *tensor);
      if (const Node* node = census_.node(i)) note_node(i, *node);
    }
    for (Index i = 0; i < census_.size(); ++i) {
      if (i + 2 * Census::kAhead < census_.size() && census_.storage(i + 2 * Census::kAhead) != nullptr) {
        census_.fetch(i + 2 * Census::kAhead);
        const BlockFacts& block = blocks_[i + 2 * Census::kAhead];
        if (block.tensor != Census::kNone) __builtin_prefetch(&census_.tensor(block.tensor)->array.sizes());
        if (block.saver != Census::kNone) __builtin_prefetch(&census_.node(block.saver)->origin);
      }
      if (const Storage* storage = census_.storage(i)) note_storage(i, *storage);
    }
    std::vector<Finding> found;
    for (Index set = 1; set < findings_.size(); ++set) {
      if (findings_[set].objects == 0) continue;
      describe_owners(set);
      list_parts(set);
      found.push_back(std::move(findings_[set]));
    }
    return found;
  }

 private:
  /// What the tensors and nodes say about a storage.
  struct BlockFacts {
    Index tensor = Census::kNone;  ///< The oldest on it, which is usually the whole of it.
    Index saver = Census::kNone;
    bool is_users_input = false;  ///< The user holds it without history, so it is not the graph's doing.
    std::size_t shown = 0;        ///< Bytes in the user's tensors on it.
  };
  struct PartInProgress {
    Holder::Part part;
    Index largest;
    std::size_t largest_bytes;
  };
  using PartKey = std::tuple<int, Use, const void*, const void*>;

  Finding& finding_of(Index i) { return findings_[ownership_.set_of(i)]; }

  void count(Finding& finding, const Tracked& object) {
    ++finding.objects;
    finding.oldest = std::min(finding.oldest, object.birth());
  }

  void note_hooks(Index i) {
    census_.for_each_hook(i, [&](const Hook& hook) {
      Finding& finding = finding_of(i);
      if (!finding.hook_captures) finding.hook = hook.origin;
      finding.hook_captures = finding.hook_captures || hook.captures > 0;
    });
  }

  void note_tensor(Index i, const TensorImpl& tensor) {
    BlockFacts& block = blocks_[census_.owned_by(i)[0]];
    block.tensor = i;
    if (census_.held_by(i) == Census::HeldBy::User) {
      block.shown += tensor.array.nbytes();
      block.is_users_input = block.is_users_input || tensor.grad_fn.peek() == nullptr;
    }
    note_hooks(i);
  }

  void note_node(Index i, const Node& node) {
    for (const Node::Saved& one : node.saved) {
      if (const TensorImpl* saved = TensorImpl::peek(one.tensor))
        blocks_[census_.owned_by(saved->census_index())[0]].saver = i;
    }
    Finding& finding = finding_of(i);
    for (const Edge& edge : node.inputs) {
      if (const TensorImpl* leaf = TensorImpl::peek(edge.leaf)) {
        finding.passes =
            std::max(finding.passes, ++uses_[std::uint64_t{ownership_.set_of(i)} << 32 | leaf->census_index()]);
      }
    }
    // Under create_graph a chain may use its leaf once, and yet go through many a backward().
    if (node.origin.backward && std::exchange(finding.last_backward, node.call()) != node.call()) {
      finding.passes = std::max(finding.passes, ++finding.backwards);
    }
    note_hooks(i);
    if (node.outputs.empty() || node.outputs[0].device != allocator_.device()) return;
    count(finding, node);
    ++finding.holder.nodes;
    finding.holder.host_bytes += node.host_bytes();
    finding.passed_nodes += node.passed.load(std::memory_order_relaxed) ? 1 : 0;
    finding.guarded_elsewhere = finding.guarded_elsewhere || node.guarded_elsewhere;
  }

  void note_storage(Index i, const Storage& storage) {
    if (!storage.comes_from(allocator_)) return;
    const BlockFacts& block = blocks_[i];
    const std::size_t size = storage.allocation().size;
    Use use = storage.use();
    if (use == Use::Activation && (block.saver == Census::kNone || block.is_users_input)) use = Use::Tensor;

    Finding& finding = finding_of(i);
    count(finding, storage);
    finding.holder.bytes += size;
    finding.by_use.at(static_cast<std::size_t>(use)) += size;
    if (use == Use::Parameter && block.shown == 0) finding.indirect_model_bytes += size;
    if (use == Use::Tensor && storage.mirrors_model()) finding.mirrored_bytes += size;
    if (block.shown > 0 && block.shown <= storage.allocation().bytes / 2) {
      finding.unseen_bytes += size - block.shown;
    }
    if (block.shown > 0) finding.regrowths = std::max<std::size_t>(finding.regrowths, storage.regrowths);
    if (block.tensor != Census::kNone) add_to_part(i, use, size);
  }

  void add_to_part(Index i, Use use, std::size_t size) {
    const TensorImpl& tensor = *census_.tensor(blocks_[i].tensor);
    const bool in_module = use == Use::Parameter && tensor.label && tensor.label->role != Label::Role::None;
    const Origin& origin = use == Use::Activation ? census_.node(blocks_[i].saver)->origin
                           : in_module            ? tensor.label->model
                                                  : tensor.origin;
    auto& [part, largest, largest_bytes] =
        parts_[ownership_.set_of(i)][{origin.site.line, use, origin.site.file, origin.op}];
    if (part.count++ > 0 && part.sizes != tensor.array.sizes()) part.all_alike = false;
    part.bytes += size;
    if (size < largest_bytes) return;
    largest = i;
    if (part.all_alike && size == largest_bytes) return;
    largest_bytes = size;
    part.use = use;
    part.origin = origin;
    part.sizes = tensor.array.sizes();
    part.dtype = tensor.array.dtype();
  }

  void list_parts(Index set) {
    std::vector<PartInProgress*> order;
    for (auto& [key, part] : parts_[set]) order.push_back(&part);
    std::sort(order.begin(), order.end(), [](const auto* a, const auto* b) {
      return std::tie(b->part.bytes, a->largest) < std::tie(a->part.bytes, b->largest);
    });
    std::vector<Holder::Part>& parts = findings_[set].holder.parts;
    for (PartInProgress* one : order) {
      if (const auto& label = census_.tensor(blocks_[one->largest].tensor)->label) one->part.name = label->name;
      if (parts.size() < kMostPaths) one->part.path = path_to(one->largest);
      parts.push_back(std::move(one->part));
    }
  }

  /// The words for the step from an owner to what it owns.
  std::string_view hop(Index from, Index to) const {
    if (const Node* node = census_.node(to)) return node->name;
    const TensorImpl* tensor = census_.tensor(to);
    if (census_.keeper(from) != nullptr)
      return tensor->array.storage().use() == Use::OptimizerState ? "state" : "parameters";
    if (const TensorImpl* owner = census_.tensor(from))
      return TensorImpl::peek(owner->base) == tensor ? "base" : "grad";
    const auto& inputs = census_.node(from)->inputs;
    const auto leads_to_it = [&](const Edge& edge) { return TensorImpl::peek(edge.leaf) == tensor; };
    return std::any_of(inputs.begin(), inputs.end(), leads_to_it) ? "leaf" : "saved";
  }

  std::string path_to(Index storage) const {
    std::vector<std::string_view> hops;
    for (Index to = ownership_.parent_of(storage), from = 0;
         to != Census::kNone && (from = ownership_.parent_of(to)) != Census::kNone; to = from) {
      hops.push_back(hop(from, to));
      if (census_.node(to) != nullptr && census_.tensor(from) != nullptr) hops.emplace_back("grad_fn");
    }
    std::reverse(hops.begin(), hops.end());
    if (hops.size() <= 9) return fmt::format("{}", fmt::join(hops, " > "));
    return fmt::format("{} > ({} more) > {}", fmt::join(hops.begin(), hops.begin() + 4, " > "), hops.size() - 8,
                       fmt::join(hops.end() - 4, hops.end(), " > "));
  }

  void describe_owners(Index set) {
    const std::vector<const Group*> groups = ownership_.groups_in(set);
    Finding& finding = findings_[set];
    Holder& holder = finding.holder;
    for (std::size_t k = 1; k < groups.size(); ++k) holder.shared_with.push_back(groups[k]->origin);
    const Group& group = *groups[0];
    finding.role = group.role;
    holder.origin = group.origin;
    holder.count = group.roots.size();
    holder.device = allocator_.device();

    std::unordered_map<std::string_view, std::size_t> copies;
    // The line's temporaries may be among its tensors, so the op that it ran most often speaks for it.
    struct Repeats {
      std::size_t calls = 0;
      std::uint64_t last_call = UINT64_MAX;
    };
    std::unordered_map<const void*, Repeats> ops;
    std::uint64_t first_gradient = UINT64_MAX;
    bool is_here = false;
    for (std::size_t k = 0; k < group.roots.size(); ++k) {
      const Index root = group.roots[k];
      if (k + Census::kAhead < group.roots.size()) census_.fetch(group.roots[k + Census::kAhead]);
      const TensorImpl* tensor = census_.tensor(root);
      if (tensor == nullptr) continue;
      Repeats& repeats = ops[tensor->origin.op];
      if (std::exchange(repeats.last_call, tensor->call()) != tensor->call()) ++repeats.calls;
      if (repeats.calls >= finding.calls) {
        finding.calls = repeats.calls;
        holder.device = tensor->array.device();
        if (group.role == Group::Role::Tensors) holder.origin = tensor->origin;
      }
      const TensorImpl* grad = TensorImpl::peek(tensor->grad);
      finding.have_history = finding.have_history || tensor->grad_fn.peek() != nullptr;
      finding.gradients_have_history =
          finding.gradients_have_history || (grad != nullptr && grad->grad_fn.peek() != nullptr);
      if (grad != nullptr && grad->grad_fn.peek() != nullptr && group.role == Group::Role::Parameters)
        holder.origin = grad->origin;
      if (tensor->birth() > first_gradient) {
        ++finding.generations;
        first_gradient = UINT64_MAX;
      }
      if (grad != nullptr) first_gradient = std::min(first_gradient, grad->birth());
      is_here = is_here || tensor->array.device() == allocator_.device();
      finding.are_scalars = finding.are_scalars && tensor->array.numel() == 1;
      if (!tensor->label) continue;
      const std::string& name = tensor->label->name;
      if (tensor->label->role != Label::Role::None)
        finding.copies_of_model = std::max(finding.copies_of_model, ++copies[name]);
      if (holder.names.size() < kMostNames && std::count(holder.names.begin(), holder.names.end(), name) == 0)
        holder.names.push_back(name);
    }
    if (is_here && group.role == Group::Role::Parameters) holder.device = allocator_.device();
    finding.elsewhere = holder.device != allocator_.device();
  }

  const Census& census_;
  Ownership ownership_;
  const Allocator& allocator_;
  std::vector<Finding> findings_;  ///< By set.
  std::vector<std::map<PartKey, PartInProgress>> parts_;
  Column<BlockFacts> blocks_;
  std::unordered_map<std::uint64_t, std::size_t> uses_;  ///< By set and leaf.
};

}  // namespace

Survey survey(Device device) {
  const Allocator& allocator = allocator_of(device);
  const Census census;
  Survey result{allocator.stats(), census.births(), Surveyor(census, allocator).run()};
  std::size_t parameters = 0;
  for (const Finding& finding : result.findings) parameters += finding.bytes_of(Use::Parameter);
  for (Finding& finding : result.findings) finding.all_parameter_bytes = parameters;
  const auto weight = [](const Finding& finding) { return finding.holder.bytes + finding.holder.host_bytes; };
  std::stable_sort(result.findings.begin(), result.findings.end(),
                   [&](const Finding& a, const Finding& b) { return weight(a) > weight(b); });
  return result;
}

}  // namespace tare::detail
