#include "collect/looks/copy_process.hpp"

#include <absl/container/flat_hash_set.h>
#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/descriptor.hpp"
#include "collect/process/proc_numbers.hpp"
#include "collect/rss/residency.hpp"
#include "holders/graph.hpp"
#include "holders/pymalloc.hpp"

namespace memtally::collect {
namespace {

using capture::RssPart;
using holders::kPageBytes;
using holders::Region;

bool is_buffer(const LookSource& source, const Block& block) {
  // It is not worth a look-up for each small block.
  constexpr uint64_t kMinBytes = 256;
  return block.bytes >= kMinBytes && source.buffers.has_only_numbers(block.address, block.bytes);
}

class Copier {
 public:
  Copier(const LookSource& source, holders::Scene& scene)
      : source_(source),
        scene_(scene),
        memory_(open(source.files.path("mem").c_str(), O_RDONLY | O_CLOEXEC)) {
    if (!memory_) throw std::system_error(errno, std::generic_category());
    residency_ = Residency::read(source.files);
    if (!residency_ || !read(source.addresses.python_facts, &scene.python, sizeof scene.python))
      throw std::system_error(ESRCH, std::generic_category());
  }

  std::string copy(uint64_t max_bytes) {
    add_modules();
    add_epoll_data();
    mark_blocks();
    choose_pages();
    uint64_t bytes = 0;
    for (const AddressRange& run : runs_) bytes += run.end - run.begin;
    // No copy of Python's objects is as compact as this.
    if (scene_.python.minor_version != 0 && bytes / 4 > max_bytes) throw std::bad_alloc();
    constexpr uint64_t kMaxPlainBytes = 384 << 20;
    using Form = holders::MemoryCopy::Form;
    scene_.memory = holders::MemoryCopy(bytes <= std::min(kMaxPlainBytes, max_bytes / 4) ? Form::plain
                                        : scene_.python.minor_version != 0               ? Form::packed
                                                                                         : Form::addresses);
    for (const AddressRange& run : runs_) copy_run(run);
    // A process that was killed meanwhile has nothing left to read.
    if (wire::PythonFacts again; !read(source_.addresses.python_facts, &again, sizeof again))
      throw std::system_error(ESRCH, std::generic_category());
    return problem_;
  }

 private:
  // process_vm_readv is faster, but it pins the pages, and that copies those which a fork has left shared.
  bool read(uint64_t address, void* to, size_t bytes) const {
    return pread(memory_.get(), to, bytes, static_cast<off_t>(address)) == static_cast<ssize_t>(bytes);
  }

  void add_modules() {
    std::error_code error;
    const std::string executable = std::filesystem::read_symlink(source_.files.path("exe"), error);
    absl::flat_hash_set<std::string> code_files;
    for (const Mapping& mapping : residency_->mappings()) {
      if (mapping.is_executable && mapping.is_file()) code_files.insert(mapping.name);
    }
    for (const Mapping& mapping : residency_->mappings()) {
      // A small module has several segments that begin in its file's first page.
      if (mapping.offset != 0 || code_files.erase(mapping.name) == 0) continue;
      const bool is_executable = mapping.name == executable;
      const std::string path = path_from_outside(source_.files.path("root"), mapping.name);
      const bool is_replaced = is_executable && !std::filesystem::exists(path, error);
      scene_.modules.add(mapping.name, symbols::ElfFile(is_replaced ? source_.files.path("exe") : path),
                         mapping.begin, is_executable);
    }
  }

  void add_epoll_data() {
    for (const int descriptor : list_numbers(source_.files.path("fd").c_str())) {
      std::error_code error;
      const std::string number = std::to_string(descriptor);
      if (std::filesystem::read_symlink(source_.files.path("fd/" + number), error) !=
          "anon_inode:[eventpoll]")
        continue;
      const std::string entries = base::read_file(source_.files.path("fdinfo/" + number)).value_or("");
      constexpr std::string_view kLabel = "data:";
      for (size_t at = 0; (at = entries.find(kLabel, at)) != entries.npos;)
        scene_.epoll_data.push_back(std::strtoull(&entries[at += kLabel.size()], nullptr, 16));
    }
  }

  void mark_blocks() {
    const auto mark = [&](const Block& block) {
      if (block.address + block.bytes >= holders::kAddressEnd || is_buffer(source_, block)) return;
      if (block.bytes >= Chunk::kSmallBelow) return want({block.address, block.address + block.bytes});
      for (uint64_t page = block.address / kPageBytes * kPageBytes; page < block.address + block.bytes;
           page += kPageBytes) {
        if (!std::exchange(has_blocks_.at(page), true)) want({page, page + kPageBytes});
      }
    };
    source_.known.heap.for_each_chunk([&](const Chunk& chunk) { chunk.for_each(mark); });
    source_.known.heap.for_each_loose_block(mark);
  }

  void want(AddressRange range) {
    wanted_.push_back(
        {range.begin / kPageBytes * kPageBytes, (range.end + kPageBytes - 1) / kPageBytes * kPageBytes});
  }

  void add_region(AddressRange range, Region::Kind kind) {
    scene_.regions.push_back({range.begin, range.end, kind});
    want(range);
  }

  /// Of a range that lies in one mapping.
  void add_by_owner(AddressRange range, RssPart part, const Mapping& mapping) {
    if (!mapping.is_accessible || mapping.is_shared) return;
    if (part == RssPart::stacks) add_region(range, Region::Kind::stack);
    if (part == RssPart::inherited) add_region(range, Region::Kind::inherited);
    if (part == RssPart::untracked) add_region(range, Region::Kind::other);
    // The loader protects the tables of virtual functions once it has filled them in.
    if (part == RssPart::code && (mapping.is_writable || scene_.modules.with_data_in(range.begin, range.end)))
      add_region(range, Region::Kind::static_data);
  }

  void choose_pages() {
    const std::vector<Mapping>& mappings = residency_->mappings();
    for (const OwnedRange& owner : find_owners(mappings, source_.known)) {
      for (auto mapping = std::ranges::upper_bound(mappings, owner.begin, {}, &Mapping::end);
           mapping != mappings.end() && mapping->begin < owner.end; ++mapping)
        add_by_owner({std::max(owner.begin, mapping->begin), std::min(owner.end, mapping->end)}, owner.part,
                     *mapping);
    }
    source_.known.mappings.for_each([&](const MappingTracker::Range& range) {
      if (range.is_counted()) want({range.begin, range.end});
      if (range.is_accessible && range.kind == wire::MappingKind::inner_arena)
        add_region({range.begin, range.end}, Region::Kind::other);
    });
    std::ranges::sort(scene_.regions, {}, &Region::begin);
    std::ranges::sort(wanted_, {}, &AddressRange::begin);

    // Reading a page that is not resident would make it so.
    const bool has_swap = ProcFiles(source_.files).status().value_or(MemoryStatus{}).swap_bytes != 0;
    for (const AddressRange& range : wanted_) {
      const auto add_run = [&](uint64_t begin, uint64_t end) {
        if (runs_.empty() || begin > runs_.back().end) runs_.push_back({begin, end});
        runs_.back().end = std::max(runs_.back().end, end);
      };
      // But a page in swap is needed, and only a vast range is likely to be mostly unused.
      constexpr uint64_t kVastBytes = 1 << 30;
      if (has_swap && range.end - range.begin >= kVastBytes) problem_ = "some of its memory was in swap";
      has_swap&& range.end - range.begin < kVastBytes
          ? add_run(range.begin, range.end)
          : residency_->for_each_run(range.begin, range.end, add_run);
    }
  }

  void copy_run(AddressRange run) {
    constexpr size_t kPageWords = holders::MemoryCopy::kPageWords;
    while (run.begin < run.end) {
      const ssize_t bytes =
          pread(memory_.get(), buffer_.data(), std::min(run.end - run.begin, buffer_.size() * 8),
                static_cast<off_t>(run.begin));
      if (bytes < static_cast<ssize_t>(kPageBytes)) {
        problem_ = "some of its memory could not be read";
        run.begin += kPageBytes;
        continue;
      }
      for (size_t page = 0; page < bytes / kPageBytes; ++page, run.begin += kPageBytes)
        scene_.memory.add_page(
            run.begin, std::span<const uint64_t, kPageWords>(&buffer_[page * kPageWords], kPageWords));
    }
  }

  const LookSource& source_;
  holders::Scene& scene_;
  base::Descriptor memory_;
  std::optional<Residency> residency_;
  holders::PageMap<bool> has_blocks_;
  std::vector<AddressRange> wanted_;
  std::vector<AddressRange> runs_;
  std::vector<uint64_t> buffer_ = std::vector<uint64_t>(16 << 10);  ///< It stays in the processor's cache.
  std::string problem_;
};

}  // namespace

std::string copy_process(const LookSource& source, uint64_t max_bytes, holders::Scene& scene) {
  std::string problem = Copier(source, scene).copy(max_bytes);
  if (scene.python.minor_version == 0 || holders::knows_python(scene.python)) return problem;
  return "memtally can read the objects of CPython 3.10 to 3.14 only, and not of their free-threaded builds";
}

void add_nodes(const LookSource& source, holders::Scene& scene) {
  const KnownMemory& known = source.known;
  std::vector<Block> loose, blocks;
  known.heap.for_each_loose_block([&](const Block& block) { loose.push_back(block); });
  std::ranges::sort(loose, {}, &Block::address);
  size_t count = loose.size();
  known.heap.for_each_chunk([&](const Chunk& chunk) { count += chunk.count(); });
  const bool knows_python = holders::knows_python(scene.python);
  scene.nodes.reserve(count + (knows_python ? holders::count_pymalloc_slots(scene) : 0));

  const auto add = [&](const Block& block) {
    scene.nodes.add({block.address, block.bytes, known.stats.stack_of(block.row),
                     is_buffer(source, block) ? uint8_t{holders::Node::kBuffer} : uint8_t{0}});
  };
  std::vector<bool> is_added(loose.size());
  known.heap.for_each_chunk([&](const Chunk& chunk) {
    blocks.clear();
    chunk.for_each([&](const Block& block) { blocks.push_back(block); });
    // A page's blocks must be added together.
    for (auto each = std::ranges::lower_bound(loose, chunk.base(), {}, &Block::address);
         each != loose.end() && each->address < chunk.base() + Chunk::kBytes; ++each) {
      blocks.push_back(*each);
      is_added[each - loose.begin()] = true;
    }
    if (!std::ranges::is_sorted(blocks, {}, &Block::address)) std::ranges::sort(blocks, {}, &Block::address);
    std::ranges::for_each(blocks, add);
  });
  for (size_t i = 0; i < loose.size(); ++i) {
    if (!is_added[i]) add(loose[i]);
  }
  known.mappings.for_each([&](const MappingTracker::Range& range) {
    if (range.is_counted())
      scene.nodes.add({range.begin, range.bytes(), known.stats.stack_of(range.row), holders::Node::kMapping});
  });
  known.objects.for_each([&](uint64_t address, const PythonObjects::Sample& sample) {
    scene.samples.push_back({address, known.stats.stack_of(sample.row), sample.amount.bytes});
  });
  if (knows_python) holders::add_pymalloc_slots(scene);
  scene.nodes.finish();
}

}  // namespace memtally::collect
