#include "extras/inspect/src/survey.hpp"

#include <algorithm>
#include <map>
#include <string_view>
#include <tuple>
#include <unordered_map>

#include <fmt/format.h>

namespace tare::detail {
namespace {

using Index = OwnershipGraph::Index;
using GraphTensor = OwnershipGraph::Tensor;
using memory::Holder;
using memory::Use;

constexpr std::size_t kMostNames = 4;
constexpr std::size_t kMostPaths = 8;

class Surveyor {
 public:
  explicit Surveyor(const OwnershipGraph& graph)
      : graph_(graph),
        ownership_(graph),
        findings_(ownership_.sets()),
        parts_(ownership_.sets()),
        blocks_(graph.blocks.size()) {}

  std::vector<Finding> run() {
    for (Index i = graph_.size(); i-- > 0;) {
      if (const auto* tensor = graph_.tensor(i)) note_tensor(i, *tensor);
      if (const auto* node = graph_.node(i)) note_node(i, *node);
    }
    for (auto hook = graph_.hooks.rbegin(); hook != graph_.hooks.rend(); ++hook) note_hook(*hook);
    for (Index i = 0; i < graph_.size(); ++i) {
      if (const auto* block = graph_.block(i)) note_block(i, *block);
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
    Index tensor = OwnershipGraph::kNone;  ///< The oldest on it, which is usually the whole of it.
    Index saver = OwnershipGraph::kNone;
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

  BlockFacts& facts_of(Index block) { return blocks_[graph_.objects[block].details]; }
  BlockFacts& facts_behind(Index tensor) { return facts_of(graph_.linked(tensor, Link::Storage)); }

  void count(Finding& finding, Index object) {
    ++finding.objects;
    finding.oldest = std::min(finding.oldest, graph_.objects[object].birth);
  }

  void note_hook(const OwnershipGraph::Hook& hook) {
    Finding& finding = finding_of(hook.owner);
    if (!finding.hook_captures) finding.hook = hook.origin;
    finding.hook_captures = finding.hook_captures || hook.captured != OwnershipGraph::kNone;
  }

  void note_tensor(Index i, const GraphTensor& tensor) {
    BlockFacts& facts = facts_behind(i);
    facts.tensor = i;
    if (graph_.held_by(i) != OwnershipGraph::HeldBy::User) return;
    facts.shown += tensor.numel * element_size(tensor.dtype);
    facts.is_users_input = facts.is_users_input || !graph_.has_history(i);
  }

  void note_node(Index i, const OwnershipGraph::Node& node) {
    Finding& finding = finding_of(i);
    for (const auto& [owned, link] : graph_.edges_of(i)) {
      if (link == Link::Saved) facts_behind(owned).saver = i;
      if (link == Link::Leaf)
        finding.passes = std::max(finding.passes, ++uses_[std::uint64_t{ownership_.set_of(i)} << 32 | owned]);
    }
    // Under create_graph a chain may use its leaf once, and yet go through many a backward().
    const std::uint64_t call = graph_.objects[i].call;
    if (node.origin.backward && std::exchange(finding.last_backward, call) != call) {
      finding.passes = std::max(finding.passes, ++finding.backwards);
    }
    if (!node.is_on_device) return;
    count(finding, i);
    ++finding.holder.nodes;
    finding.holder.host_bytes += node.host_bytes;
    finding.passed_nodes += node.has_run ? 1 : 0;
    finding.guarded_elsewhere = finding.guarded_elsewhere || node.ignores_other_threads_guard;
  }

  void note_block(Index i, const OwnershipGraph::Block& block) {
    if (block.size == 0) return;
    const BlockFacts& facts = facts_of(i);
    Use use = block.use;
    if (use == Use::Activation && (facts.saver == OwnershipGraph::kNone || facts.is_users_input)) use = Use::Tensor;

    Finding& finding = finding_of(i);
    count(finding, i);
    finding.holder.bytes += block.size;
    finding.by_use.at(static_cast<std::size_t>(use)) += block.size;
    if (use == Use::Parameter && facts.shown == 0) finding.indirect_model_bytes += block.size;
    if (use == Use::Tensor && block.is_copy_of_weights) finding.mirrored_bytes += block.size;
    if (facts.shown > 0 && facts.shown <= block.bytes / 2) finding.unseen_bytes += block.size - facts.shown;
    if (facts.shown > 0) finding.regrowths = std::max<std::size_t>(finding.regrowths, block.regrowths);
    if (facts.tensor != OwnershipGraph::kNone) add_to_part(i, use, block.size);
  }

  void add_to_part(Index i, Use use, std::size_t size) {
    const GraphTensor& tensor = *graph_.tensor(facts_of(i).tensor);
    const bool in_module = use == Use::Parameter && tensor.label && tensor.label->role != Label::Role::None;
    const Origin& origin = use == Use::Activation ? graph_.node(facts_of(i).saver)->origin
                           : in_module            ? tensor.label->model
                                                  : tensor.origin;
    auto& [part, largest, largest_bytes] =
        parts_[ownership_.set_of(i)][{origin.site.line, use, origin.site.file, origin.op}];
    const Shape sizes = graph_.shape_of(tensor);
    if (part.count++ > 0 && part.sizes != sizes) part.all_alike = false;
    part.bytes += size;
    if (size < largest_bytes) return;
    largest = i;
    if (part.all_alike && size == largest_bytes) return;
    largest_bytes = size;
    part.use = use;
    part.origin = origin;
    part.sizes = sizes;
    part.dtype = tensor.dtype;
  }

  void list_parts(Index set) {
    std::vector<PartInProgress*> order;
    for (auto& [key, part] : parts_[set]) order.push_back(&part);
    std::sort(order.begin(), order.end(), [](const auto* a, const auto* b) {
      return std::tie(b->part.bytes, a->largest) < std::tie(a->part.bytes, b->largest);
    });
    std::vector<Holder::Part>& parts = findings_[set].holder.parts;
    for (PartInProgress* one : order) {
      if (const auto& label = graph_.tensor(facts_of(one->largest).tensor)->label) one->part.name = label->name;
      if (parts.size() < kMostPaths) one->part.path = path_to(one->largest);
      parts.push_back(std::move(one->part));
    }
  }

  /// The words for the step from an owner to what it owns.
  std::string_view hop(Index from, Index to) const {
    if (const auto* node = graph_.node(to)) return node->name;
    const auto edges = graph_.edges_of(from);
    switch (std::find_if(edges.begin(), edges.end(), [&](const auto& edge) { return edge.owned == to; })->link) {
      case Link::Base: return "base";
      case Link::Grad: return "grad";
      case Link::Leaf: return "leaf";
      case Link::Parameter: return "parameters";
      case Link::State: return "state";
      default: return "saved";
    }
  }

  std::string path_to(Index storage) const {
    std::vector<std::string_view> hops;
    for (Index to = ownership_.parent_of(storage), from = 0;
         to != OwnershipGraph::kNone && (from = ownership_.parent_of(to)) != OwnershipGraph::kNone; to = from) {
      hops.push_back(hop(from, to));
      if (graph_.node(to) != nullptr && graph_.tensor(from) != nullptr) hops.emplace_back("grad_fn");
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
    holder.device = graph_.device;

    std::unordered_map<std::string_view, std::size_t> copies;
    // The line's temporaries may be among its tensors, so the op that it ran most often speaks for it.
    struct Repeats {
      std::size_t calls = 0;
      std::uint64_t last_call = UINT64_MAX;
    };
    std::unordered_map<const void*, Repeats> ops;
    std::uint64_t first_gradient = UINT64_MAX;
    bool is_here = false;
    for (const Index root : group.roots) {
      const GraphTensor* tensor = graph_.tensor(root);
      if (tensor == nullptr) continue;
      const OwnershipGraph::Object& object = graph_.objects[root];
      Repeats& repeats = ops[tensor->origin.op];
      if (std::exchange(repeats.last_call, object.call) != object.call) ++repeats.calls;
      if (repeats.calls >= finding.calls) {
        finding.calls = repeats.calls;
        holder.device = tensor->device;
        if (group.role == Group::Role::Tensors) holder.origin = tensor->origin;
      }
      const Index grad = graph_.linked(root, Link::Grad);
      finding.have_history = finding.have_history || graph_.has_history(root);
      finding.gradients_have_history = finding.gradients_have_history || graph_.has_history(grad);
      if (graph_.has_history(grad) && group.role == Group::Role::Parameters)
        holder.origin = graph_.tensor(grad)->origin;
      if (object.birth > first_gradient) {
        ++finding.generations;
        first_gradient = UINT64_MAX;
      }
      if (grad != OwnershipGraph::kNone) first_gradient = std::min(first_gradient, graph_.objects[grad].birth);
      is_here = is_here || tensor->device == graph_.device;
      finding.are_scalars = finding.are_scalars && tensor->numel == 1;
      if (!tensor->label) continue;
      const std::string& name = tensor->label->name;
      if (tensor->label->role != Label::Role::None)
        finding.copies_of_model = std::max(finding.copies_of_model, ++copies[name]);
      if (holder.names.size() < kMostNames && std::count(holder.names.begin(), holder.names.end(), name) == 0)
        holder.names.push_back(name);
    }
    if (is_here && group.role == Group::Role::Parameters) holder.device = graph_.device;
    finding.elsewhere = holder.device != graph_.device;
  }

  const OwnershipGraph& graph_;
  Ownership ownership_;
  std::vector<Finding> findings_;  ///< By set.
  std::vector<std::map<PartKey, PartInProgress>> parts_;
  std::vector<BlockFacts> blocks_;
  std::unordered_map<std::uint64_t, std::size_t> uses_;  ///< By set and leaf.
};

}  // namespace

Survey survey(const OwnershipGraph& graph) {
  Survey result{graph.stats, graph.births, Surveyor(graph).run()};
  std::size_t parameters = 0;
  for (const Finding& finding : result.findings) parameters += finding.bytes_of(Use::Parameter);
  for (Finding& finding : result.findings) {
    finding.all_parameter_bytes = parameters;
    finding.is_recomputing = graph.is_recomputing;
  }
  const auto weight = [](const Finding& finding) { return finding.holder.bytes + finding.holder.host_bytes; };
  std::stable_sort(result.findings.begin(), result.findings.end(),
                   [&](const Finding& a, const Finding& b) { return weight(a) > weight(b); });
  return result;
}

}  // namespace tare::detail
