#include "collect/rss/residency.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <span>

#include "base/descriptor.hpp"

namespace memtally::collect {
namespace {

// The kernel's interface, from linux/fs.h, which older distributions' headers lack.
struct ScanRegion {
  uint64_t begin, end, categories;
};
struct ScanRequest {
  uint64_t size, flags, begin, end, walk_end, regions, region_count, max_pages;
  uint64_t inverted, required, any_of, returned;
};
constexpr auto kPagemapScan = _IOWR('f', 16, ScanRequest);
constexpr uint64_t kScanFile = 1 << 2;
constexpr uint64_t kScanPresent = 1 << 3;
constexpr uint64_t kScanZeroPage = 1 << 5;

constexpr uint64_t kEntryPresent = uint64_t{1} << 63;
constexpr uint64_t kEntryExclusive = uint64_t{1} << 56;
constexpr uint64_t kEntryFileOrExclusive = uint64_t{1} << 61 | kEntryExclusive;

/// Visits the runs of resident pages, in order, that are in none of the `excluded` categories.
bool scan_resident(int pagemap, uint64_t begin, uint64_t end, uint64_t excluded, auto visit) {
  std::vector<ScanRegion> regions(1024);
  excluded |= kScanZeroPage;
  ScanRequest request{.size = sizeof request,
                      .begin = begin,
                      .end = end,
                      .regions = reinterpret_cast<uintptr_t>(regions.data()),
                      .region_count = regions.size(),
                      .inverted = excluded,
                      .required = kScanPresent | excluded,
                      .returned = kScanPresent};
  while (request.begin < request.end) {
    const int count = ioctl(pagemap, kPagemapScan, &request);
    if (count < 0 || request.walk_end <= request.begin) return false;
    for (const ScanRegion& region : std::span(regions).first(count)) {
      // Some kernels give a walk_end that lies before the last regions, which then come again.
      if (region.end <= begin) continue;
      visit(std::max(region.begin, begin), region.end);
      begin = region.end;
    }
    request.begin = request.walk_end;
  }
  return true;
}

}  // namespace

std::optional<Residency> Residency::read(const ProcFiles& files, Method first) {
  const base::Descriptor pagemap(
      first == Method::coarse ? -1 : open(files.path("pagemap").c_str(), O_RDONLY | O_CLOEXEC));
  for (Method method = first;; method = static_cast<Method>(static_cast<int>(method) + 1)) {
    if (!pagemap) method = Method::coarse;
    Residency found;
    found.method_ = method;
    found.mappings_ = files.mappings(method != Method::scan);
    // The kernel counts neither of these in RSS.
    std::erase_if(found.mappings_, [](const Mapping& mapping) {
      return mapping.name == "[vsyscall]" || mapping.name.starts_with("/anon_hugepage");
    });
    if (found.mappings_.empty()) return {};

    const auto read_mapping = [&](const Mapping& mapping) {
      return found.read_pages(pagemap.get(), mapping);
    };
    if (method == Method::scan && found.scan(pagemap.get())) return found;
    if (method == Method::pagemap && std::ranges::all_of(found.mappings_, read_mapping)) return found;
    if (method == Method::coarse) {
      for (const Mapping& mapping : found.mappings_) found.add(mapping.begin, mapping.end, mapping.rss_bytes);
      return found;
    }
  }
}

Residency Residency::read_exclusive(const ProcFiles& files, std::span<const AddressRange> ranges) {
  const std::optional<Residency> resident = read(files);
  const base::Descriptor pagemap(open(files.path("pagemap").c_str(), O_RDONLY | O_CLOEXEC));
  Residency found;
  if (!resident || resident->method() == Method::coarse) return found;
  const uint64_t page = page_bytes();
  std::vector<uint64_t> entries(8192);
  for (const AddressRange& range : ranges) {
    for (uint64_t begin = range.begin, end = 0; begin < range.end; begin = end) {
      end = std::min(range.end, begin + entries.size() * page);
      if (resident->resident_bytes(begin, end) == 0) continue;
      const ssize_t bytes = pread(pagemap.get(), entries.data(), (end - begin) / page * 8,
                                  static_cast<off_t>(begin / page * 8));
      for (uint64_t address = begin;
           const uint64_t entry : std::span(entries).first(std::max<ssize_t>(bytes, 0) / 8)) {
        if ((entry & kEntryPresent) && (entry & kEntryExclusive)) found.add(address, address + page, page);
        address += page;
      }
    }
  }
  return found;
}

bool Residency::scan(int pagemap) {
  const auto add_run = [&](uint64_t begin, uint64_t end) { add(begin, end, end - begin); };
  if (!scan_resident(pagemap, mappings_.front().begin, mappings_.back().end, 0, add_run)) return false;
  // Every library has a small private mapping that is writable. Scanning all of those again would be slow.
  constexpr uint64_t kMinCopyableBytes = 256 << 10;
  for (Mapping& mapping : mappings_) {
    if (!mapping.is_file() || !mapping.is_writable || mapping.is_shared ||
        resident_bytes(mapping.begin, mapping.end) < kMinCopyableBytes)
      continue;
    scan_resident(pagemap, mapping.begin, mapping.end, kScanFile,
                  [&](uint64_t begin, uint64_t end) { mapping.copied_bytes += end - begin; });
  }
  return !runs_.empty();
}

bool Residency::read_pages(int pagemap, const Mapping& mapping) {
  const uint64_t page = page_bytes();
  if (mapping.rss_bytes == 0 || mapping.rss_bytes == mapping.end - mapping.begin) {
    add(mapping.begin, mapping.end, mapping.rss_bytes);
    return true;
  }
  // An anonymous page that is not this process's alone is either shared since a fork, or the zero page. Only
  // the mapping's resident size tells how many are the first.
  struct Stretch {
    uint64_t begin, end;
    bool is_certain;
  };
  std::vector<Stretch> stretches;
  uint64_t certain = 0;
  uint64_t doubtful = 0;
  // A read costs 5 ns a page, even for absent ones. After this many, the rest counts as evenly resident.
  constexpr uint64_t kMaxEmptyBytes = uint64_t{16} << 30;
  uint64_t empty = 0;
  std::vector<uint64_t> entries(std::min<uint64_t>(8192, (mapping.end - mapping.begin) / page));
  uint64_t address = mapping.begin;
  while (address < mapping.end && certain < mapping.rss_bytes && empty < kMaxEmptyBytes) {
    const size_t wanted = std::min<uint64_t>(entries.size(), (mapping.end - address) / page);
    const ssize_t bytes = pread(pagemap, entries.data(), wanted * 8, static_cast<off_t>(address / page * 8));
    if (bytes <= 0) return false;
    for (const uint64_t entry : std::span(entries).first(bytes / 8)) {
      address += page;
      const bool is_certain = entry & kEntryFileOrExclusive;
      (!(entry & kEntryPresent) ? empty : is_certain ? certain : doubtful) += page;
      if (!(entry & kEntryPresent)) continue;
      if (stretches.empty() || stretches.back().end != address - page ||
          stretches.back().is_certain != is_certain) {
        stretches.push_back({address - page, address, is_certain});
      }
      stretches.back().end = address;
    }
  }

  const uint64_t unfound = mapping.rss_bytes - std::min(mapping.rss_bytes, certain);
  const double share =
      doubtful ? std::min(1.0, static_cast<double>(unfound) / static_cast<double>(doubtful)) : 0;
  for (const auto [begin, end, is_certain] : stretches) {
    add(begin, end,
        is_certain ? end - begin : static_cast<uint64_t>(static_cast<double>(end - begin) * share));
  }
  if (unfound > doubtful) add(address, mapping.end, unfound - doubtful);
  return true;
}

void Residency::add(uint64_t begin, uint64_t end, uint64_t resident_bytes) {
  if (begin >= end || resident_bytes == 0) return;
  if (!runs_.empty() && runs_.back().end == begin && resident_bytes == end - begin &&
      runs_.back().resident_bytes == begin - runs_.back().begin) {
    runs_.back().end = end;
    runs_.back().resident_bytes += resident_bytes;
    return;
  }
  const uint64_t before = runs_.empty() ? 0 : runs_.back().bytes_before + runs_.back().resident_bytes;
  runs_.push_back({begin, end, std::min(resident_bytes, end - begin), before});
}

uint64_t Residency::bytes_below(uint64_t address) const {
  const auto after = std::ranges::upper_bound(runs_, address, {}, &Run::begin);
  if (after == runs_.begin()) return 0;
  const Run& run = *std::prev(after);
  const uint64_t length = run.end - run.begin;
  const uint64_t covered = std::min(address - run.begin, length);
  if (run.resident_bytes == length) return run.bytes_before + covered;
  const double share = static_cast<double>(covered) / static_cast<double>(length);
  return run.bytes_before + static_cast<uint64_t>(static_cast<double>(run.resident_bytes) * share);
}

}  // namespace memtally::collect
