#include "holders/graph.hpp"

namespace memtally::holders {
namespace {

const python::Layout* layout_for(const wire::PythonFacts& facts) {
  const auto* layout =
      std::ranges::find(python::kLayouts, facts.minor_version, &python::Layout::minor_version);
  return layout != python::kLayouts.end() && facts.object_header == python::kHeaderBytes ? layout : nullptr;
}

}  // namespace

bool knows_python(const wire::PythonFacts& facts) { return layout_for(facts) != nullptr; }

Graph::Graph(const Scene& scene, Names& names) : scene_(scene), names_(names) {
  const python::Layout* layout = layout_for(scene.python);
  if (!layout) return;
  python_.emplace(scene, *layout, names);
  object_offsets_.resize(size());
  for (NodeId node = 0; node < size(); ++node) object_offsets_[node] = find_object(scene.nodes[node]);
}

uint8_t Graph::find_object(const Node& node) {
  if (node.flags & (Node::kBuffer | Node::kMapping)) return 0;
  // What `python -X dev` puts before each block.
  constexpr uint64_t kDebugBytes = 16, kMaxOffset = 32 + kDebugBytes;
  for (uint64_t offset = 0; offset <= kMaxOffset && offset + python::kHeaderBytes <= node.bytes;
       offset += 16) {
    const uint64_t count = scene_.memory.word(node.begin + offset);
    // An array of pointers may have a type as its second item. The top bits of a count are flags.
    if (count > UINT32_MAX && count < kAddressEnd) continue;
    const python::Type* type = python_->type_of(node.begin + offset);
    if (!type) continue;
    // Python's debug hooks end their header with this byte.
    const bool is_in_place =
        offset == type->bytes_before ||
        (offset == type->bytes_before + kDebugBytes && scene_.memory.field<uint8_t>(node.begin + 15) == 0xfd);
    const bool fits = type->shape == python::Shape::text || type->shape == python::Shape::number ||
                      offset + type->basic_bytes <= node.bytes;
    if (!is_in_place || !fits) continue;
    if (count != 0) return offset + 1;
    return node.flags & Node::kSlot || type->bytes_before != 0 ? (offset + 1) | kDead : 0;
  }
  return 0;
}

Graph::Object Graph::object_in(NodeId node) {
  const uint64_t address = scene_.nodes[node].begin + (object_offsets_[node] & ~kDead) - 1;
  const auto references = scene_.memory.field<uint32_t>(address);
  return {address, *python_->type_of(address), references, references >= uint32_t{1} << 29};
}

NameId Graph::type_of(NodeId node) {
  if (!is_object(node)) return native_types_.type_of(scene_.nodes[node]);
  const Object object = object_in(node);
  const python::Code* code = code_run_by(*python_, object.address, object.type);
  if (!code) return object.type.name;
  const auto [known, is_new] = frame_types_.try_emplace({code, object.type.name});
  if (is_new) known->second = names_.intern(names_.text(object.type.name) + " of " + code->function + "()");
  return known->second;
}

void Graph::for_each_edge(NodeId id, EdgeVisitor visit) {
  const Node node = scene_.nodes[id];
  if (is_object(id)) {
    const Object object = object_in(id);
    python::for_each_edge(*python_, object.address, object.type, node.end(), visit);
  } else if (!(node.flags & Node::kBuffer)) {
    // Python keeps its frames in mappings, and the frames that have returned stay there.
    const Evidence evidence = python_ && node.flags & Node::kMapping ? Evidence::raw : Evidence::pointer;
    scene_.memory.for_each_address(node.begin, node.end(), [&](uint64_t, uint64_t value) {
      visit({value, evidence});
    });
  }
}

std::optional<Graph::Target> Graph::target_beside(uint64_t address) const {
  // An array that is indexed from 1 is known by the place before it, and a stack that grows down by its end.
  for (const uint64_t inside : {address + 8, address - 1}) {
    if (const std::optional<NodeId> node = scene_.nodes.find(inside); node && !is_object(*node))
      return Target{*node, Evidence::interior};
  }
  return {};
}

std::optional<Graph::Target> Graph::target_of(const Edge& edge) const {
  const std::optional<NodeId> node = scene_.nodes.find(edge.address);
  if (!node) return edge.evidence == Evidence::pointer ? target_beside(edge.address) : std::nullopt;
  const uint64_t offset = edge.address - scene_.nodes[*node].begin;
  if (edge.is_part) return Target{*node, edge.evidence};
  if (!is_object(*node))
    return Target{*node, std::max(edge.evidence, offset == 0 ? Evidence::pointer : Evidence::interior)};
  // Only its own address keeps an object alive. The cycle collector's lists point just before it.
  const uint8_t entry = object_offsets_[*node];
  if (offset + 1 != (entry & ~kDead) || (entry & kDead && edge.evidence != Evidence::raw)) return {};
  return Target{*node, edge.evidence};
}

}  // namespace memtally::holders
