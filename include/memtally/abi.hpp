// Stops a program from linking with a library whose standard types are laid out differently from its own.
//
// The linker notices such a difference only where a standard type is part of a function's name. It cannot see
// the std::string inside a BufferInfo, nor the std::vector that a function returns. So in a build that does
// not have libstdc++'s default layout, those types and functions bear an ABI tag, which becomes part of their
// symbols. A library that was built in the same way has those symbols. With any other, the linker says:
//
//     undefined reference to `...BufferInfo[abi:memtally_was_not_built_with_GLIBCXX_DEBUG] const&)'
//
// What has no tag works in every build. None of this is part of the API.
#pragma once

#include <version>

// MEMTALLY_ABI_STD is for what holds a std::function or a std::shared_ptr, or returns a std::string_view.
// MEMTALLY_ABI_STRING is for what holds a std::string, and MEMTALLY_ABI_CONTAINER for a std::vector or a
// std::map. Each covers the ones before it.
#if defined(_LIBCPP_VERSION)
#define MEMTALLY_ABI_STD [[gnu::abi_tag("memtally_was_not_built_with_libcxx")]]
#else
#define MEMTALLY_ABI_STD
#endif

#if defined(_GLIBCXX_USE_CXX11_ABI) && !_GLIBCXX_USE_CXX11_ABI
#define MEMTALLY_ABI_STRING [[gnu::abi_tag("memtally_was_not_built_with_GLIBCXX_USE_CXX11_ABI_0")]]
#else
#define MEMTALLY_ABI_STRING MEMTALLY_ABI_STD
#endif

#if defined(__GLIBCXX__) && defined(_GLIBCXX_DEBUG)
#define MEMTALLY_ABI_CONTAINER [[gnu::abi_tag("memtally_was_not_built_with_GLIBCXX_DEBUG")]]
#else
#define MEMTALLY_ABI_CONTAINER MEMTALLY_ABI_STRING
#endif
