// The usual walk: by cached rules, and only as far as the stack differs from the last one.
#include <ucontext.h>

#include <algorithm>

#include "unwind/code.hpp"
#include "unwind/readable.hpp"
#include "unwind/rule_cache.hpp"
#include "unwind/walker.hpp"

#ifdef MEMTALLY_OWN_UNWINDER

namespace memtally::unwind {
namespace {

// Meeting a frame whose callers turn out to have changed costs two mispredicted branches, or about five
// steps. While that is frequent, a walk takes its first steps without looking for the last stack.
constexpr uint32_t kMaxBlindSteps = 8;
constexpr uint32_t kCalmWalksPerStep = 64;

/// Nothing unless `bytes` is a positive number of words that fits in so many bits.
std::optional<uint32_t> words_of(int64_t bytes, int bits) {
  if (bytes <= 0 || bytes % kWord != 0 || bytes / kWord >> bits) return {};
  return bytes / kWord;
}

Rule rule_of(const Row& row) {
  using Kind = Column::Kind;
  const Column& cfa = row.cfa;
  const Column& fp = row.registers[kFramePointer];
  const Column& ip = row.return_address();
  const bool keeps_fp = fp.kind == Kind::unchanged || fp.kind == Kind::undefined;
  const bool is_plain =
      cfa.kind == Kind::register_plus && (cfa.reg == kStackPointer || cfa.reg == kFramePointer);
  const Rule::Kind kind = cfa.reg == kStackPointer ? Rule::from_sp : Rule::from_fp;
  if (ip.kind == Kind::undefined) return {Rule::outermost};

#ifdef __aarch64__
  const auto cfa_words = words_of(cfa.offset, 13);
  const auto return_words = ip.kind == Kind::at_cfa_plus ? words_of(-int64_t{ip.offset}, 13) : std::nullopt;
  std::optional<uint32_t> fp_below_return;
  if (keeps_fp) fp_below_return = 0;
  if (fp.kind == Kind::at_cfa_plus) fp_below_return = words_of(int64_t{ip.offset} - fp.offset, 2);
  if (row.is_signal_frame || !is_plain || !cfa_words || !return_words || !fp_below_return)
    return {Rule::general};
  return {kind, *fp_below_return, *return_words, *cfa_words};
#else
  if (row.is_signal_frame) return {Rule::signal};
  if (ip != Column{Kind::at_cfa_plus, 0, -kWord}) return {Rule::general};
  if (cfa.kind == Kind::at_register_plus && cfa.reg == kFramePointer &&
      fp == Column{Kind::at_register_plus, kFramePointer, 0}) {
    const auto below = words_of(-int64_t{cfa.offset}, 20);
    return below ? Rule{Rule::realigned, 0, *below} : Rule{Rule::general};
  }
  const auto cfa_words = words_of(cfa.offset, 20);
  std::optional<uint32_t> fp_words;
  if (keeps_fp) fp_words = 0;
  if (fp.kind == Kind::at_cfa_plus) fp_words = words_of(-int64_t{fp.offset}, 8);
  return is_plain && cfa_words && fp_words ? Rule{kind, *fp_words, *cfa_words} : Rule{Rule::general};
#endif
}

[[gnu::noinline]] Rule decode_rule(uintptr_t ip) {
  const Code code = find_code(ip);
  // These are not cached, since nothing would say when a module takes their place.
  if (code.kind == Code::Kind::none) return {Rule::not_code};
  if (code.kind == Code::Kind::generated) return {Rule::outermost};
  if (code.kind == Code::Kind::signal_return) return {Rule::general};
  const Rule rule = code.kind == Code::Kind::described ? rule_of(code.row) : Rule{Rule::outermost};
  rule_cache.insert(ip, rule);
  return rule;
}

[[gnu::always_inline]] inline Rule rule_at(uintptr_t ip) {
  const Rule rule = rule_cache.find(ip);
  return rule.kind != Rule::unknown ? rule : decode_rule(ip);
}

/// Takes single steps. Hand-written assembly can have wrong unwind tables, so every address that they lead to
/// is checked against the part of the stack that is known to be readable.
class Stepper {
 public:
  Stepper(uintptr_t& readable_begin, uintptr_t& readable_end) : begin_(readable_begin), end_(readable_end) {}

  /// `sp` is on the stack that is running, which may be a fiber's or the alternate one for signals.
  void enter(uintptr_t sp) {
    if (sp - begin_ >= end_ - begin_) [[unlikely]]
      move_to(sp);
  }

  /// Turns a frame's registers into its caller's. False if there is none.
  [[gnu::always_inline]] bool step(Registers& at, Rule rule) {
    if (rule.kind > Rule::from_fp) [[unlikely]] {
      Registers copy = at;
      const bool stepped = step_irregularly(copy, rule);
      at = copy;
      return stepped;
    }
    const uintptr_t cfa = (rule.kind == Rule::from_sp ? at.sp : at.fp) + uintptr_t{rule.cfa_words} * kWord;
    const uintptr_t saved_ip = cfa - uintptr_t{rule.return_words()} * kWord;
    const uintptr_t lowest = std::min(cfa - uintptr_t{rule.fp_words()} * kWord, saved_ip);
    if (cfa <= at.sp || !can_read(lowest, cfa)) [[unlikely]]
      return false;
    // Selecting between two loaded values avoids a branch that no predictor could learn.
    const uintptr_t loaded_fp = load_word(lowest);
    at = {plain_address(load_word(saved_ip)), cfa, rule.fp_words() ? loaded_fp : at.fp};
    return at.ip != 0;
  }

  /// The index of the first of `frames`, from the innermost, whose caller has changed; 0 if none has.
  /// Each load is safe because the ones before it have shown that its frame is still there.
  [[gnu::always_inline]] size_t first_change(const Frame* frames, const Link* links, size_t innermost) {
    for (size_t i = innermost; i > 0; --i) {
      const Frame& outer = frames[i - 1];
      if (links[i].is_irregular) [[unlikely]] {
        if (!steps_to(frames[i], outer, links[i - 1])) return i;
      } else if (plain_address(load_word(outer.sp - uintptr_t{links[i].return_words} * kWord)) != outer.ip ||
                 (links[i].saved_fp_words &&
                  load_word(outer.sp - uintptr_t{links[i].saved_fp_words} * kWord) != outer.fp)) {
        return i;
      }
    }
    return 0;
  }

 private:
  [[gnu::always_inline]] bool can_read(uintptr_t from, uintptr_t to) {
    return from >= begin_ && from < to && (to <= end_ || extend_to(to));
  }

  [[gnu::noinline]] bool extend_to(uintptr_t address) {
    const uintptr_t end = (address + kSmallestPage - 1) & -kSmallestPage;
    if (!is_readable(end_, end)) return false;
    end_ = end;
    return true;
  }

  [[gnu::noinline]] void move_to(uintptr_t sp) {
    constexpr uintptr_t kLargestGrowth = 16 * kSmallestPage;
    const uintptr_t page = sp & -kSmallestPage;
    const bool grew = begin_ - page <= kLargestGrowth && is_readable(page, begin_);
    if (!grew) end_ = page;
    begin_ = page;
  }

  [[gnu::noinline]] bool step_irregularly([[maybe_unused]] Registers& at, [[maybe_unused]] Rule rule) {
#ifdef __x86_64__
    if (rule.kind == Rule::realigned) {
      const uintptr_t slot = at.fp - uintptr_t{rule.cfa_words} * kWord;
      if (!can_read(slot, at.fp + kWord)) return false;
      const uintptr_t cfa = load_word(slot);
      if (cfa <= at.sp || !can_read(cfa - kWord, cfa)) return false;
      at = {load_word(cfa - kWord), cfa, load_word(at.fp)};
      return at.ip != 0;
    }
    const uintptr_t saved = at.sp + offsetof(ucontext_t, uc_mcontext.gregs);
    if (rule.kind != Rule::signal || !can_read(saved, saved + sizeof(gregset_t))) return false;
    at = {load_word(saved + REG_RIP * kWord) + 1, load_word(saved + REG_RSP * kWord),
          load_word(saved + REG_RBP * kWord)};
    enter(at.sp);
    return true;
#else
    return false;
#endif
  }

  [[gnu::noinline]] bool steps_to(const Frame& frame, const Frame& outer, Link outer_link) {
    Registers at = frame;
    enter(at.sp);
    return step(at, rule_at(at.ip)) && at.ip == outer.ip && at.sp == outer.sp &&
           (!outer_link.needs_fp || at.fp == outer.fp);
  }

  uintptr_t& begin_;
  uintptr_t& end_;
};

}  // namespace

Registers skip_to(const Registers& from, uintptr_t return_address) {
  constexpr int kMaxSkipped = 16;
  // These are frames of the library's own compiled code, whose tables need no checking.
  uintptr_t begin = from.sp;
  uintptr_t end = UINTPTR_MAX;
  Stepper stepper(begin, end);
  Registers at = from;
  for (int i = 0; i < kMaxSkipped && at.ip != return_address; ++i) {
    if (!stepper.step(at, rule_at(at.ip))) break;
  }
  return at.ip == return_address ? at : from;
}

void Walker::walk(const Registers& innermost) {
  const uint32_t generation = current_generation();
  // The previous stack's frames that this walk may still meet are those below this index.
  size_t candidates = is_reusable_ && generation == generation_ ? depth_ : 0;
  generation_ = generation;
  is_truncated_ = false;

  Stepper stepper(readable_begin_, readable_end_);
  Registers at{innermost.ip, innermost.sp, innermost.fp};
  stepper.enter(at.sp);
  size_t first_new = kMaxFrames;
  size_t kept = 0;
  const size_t blind_steps = restless_ / kCalmWalksPerStep;
  bool was_misled = false;
  for (;;) {
    const bool may_meet = kMaxFrames - first_new >= blind_steps;
    while (may_meet && candidates > 0 && frames_[candidates - 1].sp < at.sp) --candidates;
    if (may_meet && candidates > 0) {
      const Frame& old = frames_[candidates - 1];
      if (old.sp == at.sp && old.ip == at.ip && (!links_[candidates - 1].needs_fp || old.fp == at.fp)) {
        const size_t changed = stepper.first_change(frames_.data(), links_.data(), candidates - 1);
        if (changed == 0) {
          kept = candidates;
          break;
        }
        candidates = changed;
        was_misled = true;
        stepper.enter(at.sp);
      }
    }
    if (first_new == 0) [[unlikely]] {
      is_truncated_ = true;
      break;
    }
    const Rule rule = rule_at(at.ip);
    if (rule.kind >= Rule::general) [[unlikely]] {
      if (rule.kind == Rule::not_code) break;
      return walk_generally(innermost);
    }
    Frame& frame = frames_[--first_new];
    candidates = std::min(candidates, first_new);
    // `hash` holds the rule until the frame's index is known.
    frame.ip = at.ip, frame.sp = at.sp, frame.fp = at.fp, frame.hash = std::bit_cast<uint32_t>(rule);
    if (!stepper.step(at, rule)) break;
  }

  restless_ = was_misled ? std::min(restless_ + kCalmWalksPerStep, kMaxBlindSteps * kCalmWalksPerStep)
                         : restless_ - (restless_ > 0);
  reused_ = kept;
  uint64_t hash = kept ? frames_[kept - 1].hash : seed();
  bool needs_fp = kept && links_[kept - 1].needs_fp;
  for (size_t i = first_new; i < kMaxFrames; ++i) {
    // Field by field: a Frame put together on the stack and copied whole would stall on its own stores.
    const Frame& walked = frames_[i];
    const auto rule = std::bit_cast<Rule>(static_cast<uint32_t>(walked.hash));
    Frame& frame = frames_[kept];
    frame.ip = walked.ip, frame.sp = walked.sp, frame.fp = walked.fp;
    frame.hash = hash = extend_hash(hash, frame.ip);
    const auto saved_fp_words = static_cast<Rule::Distance>(rule.fp_words() * needs_fp);
    const bool uses_fp = rule.kind == Rule::from_fp || rule.kind == Rule::realigned;
    needs_fp = uses_fp | (needs_fp & (rule.fp_words() == 0));
    links_[kept] = {saved_fp_words, needs_fp, rule.kind > Rule::from_fp};
#ifdef __aarch64__
    links_[kept].return_words = rule.return_words();
#endif
    ++kept;
  }
  depth_ = kept;
  is_reusable_ = !is_truncated_ && kept > 0;
}

}  // namespace memtally::unwind

#endif
