#include "report/export/trace_packets.hpp"

#include <algorithm>
#include <protozero/pbf_writer.hpp>

#include "report/printable.hpp"

namespace memtally::report {
namespace {

using protozero::pbf_writer;

// Field numbers and enumerators, message by message.
// clang-format off
namespace trace { enum : uint32_t { packet = 1 }; }
namespace trace_packet { enum : uint32_t { timestamp = 8, sequence_id = 10, track_event, track_descriptor = 60 }; }
namespace track_descriptor { enum : uint32_t { uuid = 1, name, process, parent_uuid = 5, counter = 8 }; }
namespace process_descriptor { enum : uint32_t { pid = 1, cmdline, process_name = 6 }; }
namespace counter_descriptor { enum : uint32_t { unit = 3, unit_name = 6 }; }
namespace counter_unit { enum : uint32_t { unspecified, size_bytes = 3 }; }
namespace track_event {
enum : uint32_t { debug_annotations = 4, type = 9, track_uuid = 11, name = 23, double_counter_value = 44 };
}
namespace event_type { enum : uint32_t { slice_begin = 1, slice_end, instant, counter }; }
namespace debug_annotation { enum : uint32_t { uint_value = 3, name = 10 }; }
// clang-format on

}  // namespace

void TracePackets::packet(auto fill) {
  std::string bytes;
  {
    pbf_writer file(bytes);
    pbf_writer message(file, trace::packet);
    message.add_uint32(trace_packet::sequence_id, 1);
    fill(message);
  }
  out_ << bytes;
}

TracePackets::Track TracePackets::describe(Track parent, std::string_view name, auto fill) {
  packet([&](pbf_writer& message) {
    pbf_writer track(message, trace_packet::track_descriptor);
    track.add_uint64(track_descriptor::uuid, ++tracks_);
    track.add_string(track_descriptor::name, printable(name));
    if (parent != Track::none) track.add_uint64(track_descriptor::parent_uuid, static_cast<uint64_t>(parent));
    fill(track);
  });
  return static_cast<Track>(tracks_);
}

void TracePackets::event(Track track, uint64_t time_ns, uint32_t type, auto fill) {
  packet([&](pbf_writer& message) {
    message.add_uint64(trace_packet::timestamp, time_ns);
    pbf_writer event(message, trace_packet::track_event);
    event.add_uint32(track_event::type, type);
    event.add_uint64(track_event::track_uuid, static_cast<uint64_t>(track));
    fill(event);
  });
}

TracePackets::Track TracePackets::process_track(int32_t pid, std::string_view name,
                                                const std::vector<std::string>& command) {
  return describe(Track::none, name, [&](pbf_writer& track) {
    pbf_writer process(track, track_descriptor::process);
    process.add_int32(process_descriptor::pid, pid);
    process.add_string(process_descriptor::process_name, printable(name));
    for (const std::string& word : command) process.add_string(process_descriptor::cmdline, printable(word));
  });
}

TracePackets::Track TracePackets::track(Track parent, std::string_view name) {
  return describe(parent, name, [](pbf_writer&) {});
}

TracePackets::Track TracePackets::counter_track(Track parent, std::string_view name, std::string_view units) {
  return describe(parent, name, [&](pbf_writer& track) {
    // protozero would leave an empty message out, so the unit is always there.
    pbf_writer counter(track, track_descriptor::counter);
    const bool is_size = units == "bytes";
    counter.add_uint32(counter_descriptor::unit,
                       is_size ? counter_unit::size_bytes : counter_unit::unspecified);
    if (!is_size && !units.empty()) counter.add_string(counter_descriptor::unit_name, printable(units));
  });
}

void TracePackets::instant(Track track, uint64_t time_ns, std::string_view name) {
  event(track, time_ns, event_type::instant,
        [&](pbf_writer& message) { message.add_string(track_event::name, printable(name)); });
}

void TracePackets::counter(Track track, uint64_t time_ns, double value) {
  event(track, time_ns, event_type::counter,
        [&](pbf_writer& message) { message.add_double(track_event::double_counter_value, value); });
}

void TracePackets::slices(Track parent, std::string_view name, std::vector<Slice> slices, bool nest) {
  struct Lane {
    Track track;
    std::vector<uint64_t> open_ends;  ///< Outermost first.
  };
  const auto close_until = [&](Lane& lane, uint64_t time_ns) {
    for (auto& ends = lane.open_ends; !ends.empty() && ends.back() <= time_ns; ends.pop_back()) {
      event(lane.track, ends.back(), event_type::slice_end, [](pbf_writer&) {});
    }
  };
  std::vector<Lane> lanes;
  std::ranges::stable_sort(slices, {},
                           [](const Slice& each) { return std::pair(each.begin_ns, ~each.end_ns); });
  for (const Slice& slice : slices) {
    auto lane = lanes.begin();
    for (; lane != lanes.end(); ++lane) {
      close_until(*lane, slice.begin_ns);
      if (lane->open_ends.empty() || (nest && slice.end_ns <= lane->open_ends.back())) break;
    }
    if (lane == lanes.end()) lane = lanes.insert(lane, {track(parent, name)});
    lane->open_ends.push_back(std::max(slice.begin_ns, slice.end_ns));
    event(lane->track, slice.begin_ns, event_type::slice_begin, [&](pbf_writer& message) {
      message.add_string(track_event::name, printable(slice.name));
      if (slice.bytes == 0) return;
      pbf_writer argument(message, track_event::debug_annotations);
      argument.add_string(debug_annotation::name, "bytes");
      argument.add_uint64(debug_annotation::uint_value, slice.bytes);
    });
  }
  for (Lane& lane : lanes) close_until(lane, UINT64_MAX);
}

}  // namespace memtally::report
