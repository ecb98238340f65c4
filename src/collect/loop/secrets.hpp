// Takes passwords and tokens out of command lines, which captures and their exports carry to other people.
//
//     --token=abc   --password abc   HF_TOKEN=abc   https://me:abc@host   Authorization: Bearer abc
//     --token=***   --password ***   HF_TOKEN=***   https://me:***@host   Authorization: ***
//
// A value is a secret by the name that it is given. Such names are also found inside a word, since a word may
// be a shell's command, a URL or JSON.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace memtally::collect {

class SecretMasker {
 public:
  /// Learns the secrets of an environment, such as `environ`, which a script may pass on as bare words.
  explicit SecretMasker(const char* const* variables);

  /// A long secret that has been seen once is masked from then on wherever it turns up, with a name or not.
  void mask(std::vector<std::string>& command);

 private:
  void mask_inside(std::string& text);
  void hide(std::string& text, size_t begin, size_t end);
  void remember(std::string_view secret);

  std::vector<std::string> known_;
};

}  // namespace memtally::collect
