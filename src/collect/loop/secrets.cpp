#include "collect/loop/secrets.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <optional>
#include <utility>

namespace memtally::collect {
namespace {

constexpr std::string_view kMask = "***";
// A shorter secret could be an ordinary word of another command, such as "postgres".
constexpr size_t kMinKnownSecretBytes = 16;
constexpr size_t kMaxKnownSecrets = 64;

constexpr std::string_view kSecretWords =
    "secret apikey authtoken accesstoken secretkey authorization cookie passin passout requirepass "
    "masterauth "
    "sshpass storepass keypass";
// "token" is a secret unless the word before it is one of these, and "key" and "pass" only if it is.
constexpr std::string_view kModelTokens =
    "eos bos eot eod eog pad unk mask sep cls stop start end begin special image video audio placeholder "
    "initializer blank delimiter prefix suffix first last next new per max min num n";
constexpr std::string_view kSecretKeys =
    "api access secret private auth license licence encryption master account app client signing wandb "
    "openai";
constexpr std::string_view kSecretPasses = "db database user admin proxy smtp redis mysql key auth";
// These begin a switch, as in --no-password, whose next word is not its value.
constexpr std::string_view kSwitchWords = "no ask prompt use skip";

bool is_among(std::string_view word, std::string_view list) {
  for (size_t begin = 0, end = 0; begin < list.size(); begin = end + 1) {
    end = std::min(list.find(' ', begin), list.size());
    if (list.substr(begin, end - begin) == word) return true;
  }
  return false;
}

bool is_name_character(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.'; }
bool is_quote(char c) { return c == '"' || c == '\''; }

size_t end_of_name(std::string_view text, size_t at) {
  while (at < text.size() && is_name_character(text[at])) ++at;
  return at;
}

size_t first_of(std::string_view text, std::string_view characters, size_t from) {
  return std::min(text.find_first_of(characters, from), text.size());
}

size_t first_not_of(std::string_view text, std::string_view characters, size_t from) {
  return std::min(text.find_first_not_of(characters, from), text.size());
}

/// "--hub.accessToken" gives hub, access and token.
std::vector<std::string> words_of_name(std::string_view name) {
  std::vector<std::string> words;
  char previous = '-';
  for (const char c : name) {
    if (absl::ascii_isalnum(c)) {
      if (!absl::ascii_isalnum(previous) || (absl::ascii_islower(previous) && absl::ascii_isupper(c)))
        words.emplace_back();
      words.back() += absl::ascii_tolower(c);
    }
    previous = c;
  }
  return words;
}

/// The last word decides, so --token-file, --max-tokens and --tokenizer name no secret.
bool names_secret(std::string_view name) {
  const std::vector<std::string> words = words_of_name(name);
  if (words.empty() || (name.starts_with('-') && is_among(words.front(), kSwitchWords))) return false;
  const std::string& last = words.back();
  const std::string before = words.size() > 1 ? words[words.size() - 2] : "";
  const bool is_variable = words.size() > 1 && std::ranges::none_of(name, absl::ascii_islower);
  if (last == "token") return !is_among(before, kModelTokens);
  if (last == "key") return is_variable || is_among(before, kSecretKeys);
  if (last == "pass" || last == "pwd")
    return is_variable || name == "--pass" || is_among(before, kSecretPasses);
  return last.ends_with("password") || last.ends_with("passwd") || last.ends_with("passphrase") ||
         is_among(last, kSecretWords);
}

/// The tokens of Hugging Face, GitHub, GitLab, OpenAI and Anthropic say what they are.
bool looks_like_token(std::string_view word) {
  constexpr size_t kMinRandomBytes = 20;
  for (const std::string_view prefix : {"hf_", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "sk-"}) {
    if (word.starts_with(prefix) && word.size() >= prefix.size() + kMinRandomBytes) {
      // A file such as hf_Llama_checkpoint_converter.py has no long run of letters and digits.
      return std::search_n(word.begin(), word.end(), kMinRandomBytes, true,
                           [](char c, bool) { return absl::ascii_isalnum(c); }) != word.end();
    }
  }
  return false;
}

size_t closing_quote(std::string_view text, char quote, size_t at) {
  while (at < text.size() && text[at] != quote) at += text[at] == '\\' && quote == '"' ? 2 : 1;
  return std::min(at, text.size());
}

/// Where a shell would end the word, or where the quotation that it lies in ends.
size_t end_of_shell_word(std::string_view text, size_t begin) {
  constexpr std::string_view kEnds = " \t\n;&|)";
  size_t at = begin;
  while (at < text.size() && kEnds.find(text[at]) == kEnds.npos) {
    if (text[at] == '\\') {
      // A command inside a command has its quotes escaped.
      const bool opens = at == begin && text.substr(at).starts_with("\\\"");
      at = (opens ? std::min(text.find("\\\"", at + 2), text.size()) : at) + 2;
    } else if (!is_quote(text[at])) {
      ++at;
    } else if (at > begin && first_of(text, " \t\n;&|),]}", at) == at + 1) {
      break;
    } else {
      at = closing_quote(text, text[at], at + 1) + 1;
      if (first_of(text, ",]}", at) == at) break;
    }
  }
  return std::min(at, text.size());
}

using TextRange = std::pair<size_t, size_t>;

/// The value that the name from `begin` to `end` is given, if it is given one.
std::optional<TextRange> value_after(std::string_view text, size_t begin, size_t end) {
  const bool is_option = text[begin] == '-';
  const char quote = begin > 0 && is_quote(text[begin - 1]) ? text[begin - 1] : '\0';
  // "name": "value" and '--name', 'value'
  const size_t after = first_not_of(text, "\\\"'", end);
  const bool is_quoted = after > end;
  if (after == text.size()) return {};
  const char sign = text[after];
  if (sign == '=' || sign == ':') {
    const size_t value = sign == ':' ? first_not_of(text, " ", after + 1) : after + 1;
    if (quote && !is_quoted) return TextRange{value, closing_quote(text, quote, value)};
    // A header's value has spaces in it.
    if (sign == ':' && !is_quoted) return TextRange{value, first_of(text, "\"'\n", value + 1)};
    return TextRange{value, end_of_shell_word(text, value)};
  }
  size_t value = first_not_of(text, is_quoted ? ", \t" : " \t", after);
  if (text.substr(value).starts_with("\\\n")) value = first_not_of(text, " \t", value + 2);
  if (!is_option || value == after || text.substr(value).starts_with("--")) return {};
  return TextRange{value, end_of_shell_word(text, value)};
}

/// In "user:password", as curl takes it. The ids in `docker --user 1000:1000` are left.
std::optional<TextRange> password_of_login(std::string_view text, size_t begin, size_t end) {
  const size_t colon = text.find(':', begin);
  if (colon >= end || first_not_of(text, "0123456789", colon + 1) >= end) return {};
  if (text.substr(colon).starts_with("://")) return {};
  return TextRange{colon + 1, end - (is_quote(text[begin]) && text[end - 1] == text[begin] ? 1 : 0)};
}

bool takes_login(std::string_view option) { return is_among(option, "-u --user --proxy-user --auth"); }

/// The secret that the name from `begin` to `end` leads to, or is.
std::optional<TextRange> secret_at(std::string_view text, size_t begin, size_t end) {
  const std::string_view name = text.substr(begin, end - begin);
  if (text.substr(end).starts_with("://")) {
    const size_t host = end + 3;
    const size_t at = text.substr(0, first_of(text, "/ \t\n\"", host)).rfind('@');
    const size_t colon = text.find(':', host);
    return at != text.npos && colon < at ? std::optional(TextRange{colon + 1, at}) : std::nullopt;
  }
  if (looks_like_token(name)) return TextRange{begin, end};
  if (takes_login(name)) {
    const auto login = value_after(text, begin, end);
    return login ? password_of_login(text, login->first, login->second) : std::nullopt;
  }
  return names_secret(name) ? value_after(text, begin, end) : std::nullopt;
}

bool is_secret_option(std::string_view word) {
  return word.starts_with('-') && end_of_name(word, 0) == word.size() && names_secret(word);
}

/// Where the value begins in NAME=VALUE, if that name is a secret's.
std::optional<size_t> assigned_secret(std::string_view word) {
  const size_t end = end_of_name(word, 0);
  if (word.substr(end).starts_with('=') && names_secret(word.substr(0, end))) return end + 1;
  return {};
}

}  // namespace

SecretMasker::SecretMasker(const char* const* variables) {
  for (; *variables != nullptr; ++variables) {
    const std::string_view variable = *variables;
    if (const auto value = assigned_secret(variable)) remember(variable.substr(*value));
  }
}

void SecretMasker::remember(std::string_view secret) {
  if (secret.size() >= 2 && is_quote(secret.front()) && secret.back() == secret.front())
    secret = secret.substr(1, secret.size() - 2);
  // The path of a key's file is no secret, and is likely to be in other commands.
  if (secret.size() < kMinKnownSecretBytes || secret.starts_with('/')) return;
  if (known_.size() < kMaxKnownSecrets && std::ranges::count(known_, secret) == 0)
    known_.emplace_back(secret);
}

void SecretMasker::hide(std::string& text, size_t begin, size_t end) {
  if (begin >= end) return;
  remember(std::string_view(text).substr(begin, end - begin));
  text.replace(begin, end - begin, kMask);
}

void SecretMasker::mask_inside(std::string& text) {
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = end_of_name(text, begin);
    const auto secret = end > begin ? secret_at(text, begin, end) : std::nullopt;
    if (secret) hide(text, secret->first, secret->second);
    begin = secret ? std::max(secret->first, begin + 1) : std::max(end, begin + 1);
  }
}

void SecretMasker::mask(std::vector<std::string>& command) {
  std::string_view previous;
  for (std::string& word : command) {
    // After `sh -c` or `bash -lc`, a value ends where the shell would end it, and not with the word.
    const bool is_script = previous.starts_with('-') && previous.ends_with('c') && previous.size() <= 4;
    if (is_secret_option(previous) && !word.starts_with("--")) {
      hide(word, 0, word.size());
    } else if (const auto value = assigned_secret(word); value && !is_script) {
      hide(word, *value, word.size());
    } else if (const auto password =
                   takes_login(previous) ? password_of_login(word, 0, word.size()) : std::nullopt) {
      hide(word, password->first, password->second);
    } else {
      mask_inside(word);
    }
    previous = word;
  }
  for (std::string& word : command) {
    for (const std::string& secret : known_) absl::StrReplaceAll({{secret, std::string(kMask)}}, &word);
  }
}

}  // namespace memtally::collect
