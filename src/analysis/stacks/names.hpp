// The parts of demangled names and paths that people read. Any text is accepted.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace memtally::analysis {

/// "int ns::f<int>(char const*) const" gives "ns::f<int>".
std::string without_signature(std::string_view function);

/// "(anonymous namespace)::Map<int, std::less<int> >::at" gives "Map<…>::at".
std::string without_template_noise(std::string_view function);

/// Whether a name that has neither signature nor template arguments is like "ns::Tensor<…>::Tensor".
bool is_constructor(std::string_view function);

/// Without blanks at either end.
std::string_view trimmed(std::string_view text);

/// `word` as a shell would need it typed.
std::string shell_word(std::string_view word);

/// The command as it would be typed.
std::string command_line(const std::vector<std::string>& command);

/// What follows the last slash.
std::string_view base_name(std::string_view path);

/// Whether `path` lies below `directory`. "/librispeech/a" does not lie below "/lib".
bool is_under(std::string_view path, std::string_view directory);

/// Whether `path` names a shared library: "libz.so" or "libz.so.1", but not "my.solver".
bool is_shared_library(std::string_view path);

/// Whether `path` names that library, in any version. "libomp.so.5" and "libomp-a34b.so" are "libomp", and
/// "libompl.so" is not.
bool is_library(std::string_view path, std::string_view name);

/// Whether `path` names CPython's executable or its library.
bool is_python(std::string_view path);

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

}  // namespace memtally::analysis
