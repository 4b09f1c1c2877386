# A wheel's libraries are built from source and linked in, so that it needs only a compiler. The
# targets have the names that Dependencies.cmake gives the system's.
include(cmake/Download.cmake)
enable_language(C)
find_package(Threads REQUIRED)

set(github https://github.com)
download(abseil FROM
  ${github}/abseil/abseil-cpp/archive/refs/tags/20220623.1.tar.gz
  91ac87d30cc6d79f9ab974c51874a704de9c2647c40f6932597329a282217ba8
  pool/main/a/abseil/abseil_20220623.1.orig.tar.gz
  abfe2897f3a30edaa74bc34365afe3c2a3cd012091a97dc7e008f7016adcd5fe)
download(CLI11 FROM
  ${github}/CLIUtils/CLI11/archive/refs/tags/v2.1.2.tar.gz
  26291377e892ba0e5b4972cdfd4a2ab3bf53af8dac1f4ea8fe0d1376b625c8cb
  pool/main/c/cli11/cli11_2.1.2+ds.orig.tar.xz
  8143d20b688e98ccce8e24562d3b68e5f47c12e896c42c7ca8553dbde5bed55d)
download(expected FROM
  ${github}/TartanLlama/expected/archive/refs/tags/v1.1.0.tar.gz
  1db357f46dd2b24447156aaf970c4c40a793ef12a8a9c2ad9e096d9801368df6
  pool/main/t/tl-expected/tl-expected_1.1.0.orig.tar.gz
  1db357f46dd2b24447156aaf970c4c40a793ef12a8a9c2ad9e096d9801368df6)
download(fmt FROM
  ${github}/fmtlib/fmt/archive/refs/tags/9.1.0.tar.gz
  5dea48d1fcddc3ec571ce2058e13910a0d4a6bab4cc09a809d8b1dd1c88ae6f2
  pool/main/f/fmtlib/fmtlib_9.1.0+ds1.orig.tar.gz
  84ce1c2d0be3a9863935137969dcec6970125caac032f82474640bfc81463583)
download(json FROM
  ${github}/nlohmann/json/archive/refs/tags/v3.11.2.tar.gz
  d69f9deb6a75e2580465c6c4c5111b89c4dc2fa94e3a85fcd2ffcd9a143d9273
  pool/main/n/nlohmann-json3/nlohmann-json3_3.11.2.orig.tar.gz
  d69f9deb6a75e2580465c6c4c5111b89c4dc2fa94e3a85fcd2ffcd9a143d9273)
download(tomlplusplus FROM
  ${github}/marzer/tomlplusplus/archive/refs/tags/v3.4.0.tar.gz
  8517f65938a4faae9ccf8ebb36631a38c1cadfb5efa85d9a72e15b9e97d25155
  pool/main/t/tomlplusplus/tomlplusplus_3.4.0+ds.orig.tar.xz
  0ae736e13a49cc8a0aa7799705cf18bd93f5f56624613e6aa554b65fe2d72768)
download(utf8proc FROM
  ${github}/JuliaStrings/utf8proc/archive/refs/tags/v2.8.0.tar.gz
  a0a60a79fe6f6d54e7d411facbfcc867a6e198608f2cd992490e46f04b1bcecc
  pool/main/u/utf8proc/utf8proc_2.8.0.orig.tar.gz
  a0a60a79fe6f6d54e7d411facbfcc867a6e198608f2cd992490e46f04b1bcecc)
download(xxhash FROM
  ${github}/Cyan4973/xxHash/archive/refs/tags/v0.8.1.tar.gz
  3bb6b7d6f30c591dd65aaaff1c8b7a5b94d81687998ca9400082c739a690436c
  pool/main/x/xxhash/xxhash_0.8.1.orig.tar.gz
  3bb6b7d6f30c591dd65aaaff1c8b7a5b94d81687998ca9400082c739a690436c)
download(zstd FROM
  ${github}/facebook/zstd/releases/download/v1.5.4/zstd-1.5.4.tar.gz
  0f470992aedad543126d06efab344dc5f3e171893810455787d38347343a4424
  pool/main/libz/libzstd/libzstd_1.5.4+dfsg2.orig.tar.xz
  8cf4bbb65e77ec348d052c8d6230eba66d435bddf64c8b5be2fcb16880c19953)

# A plugin that is built for the oldest LLDB loads in them all. Debian's file is much the smaller.
if("$ENV{UNPIN_NO_LLDB}" STREQUAL "" AND NOT LLDB_INCLUDE_DIR)
  download(lldb ONLY "*/include/lldb/*" FROM
    pool/main/l/llvm-toolchain-16/liblldb-16-dev_16.0.6-15~deb12u1_amd64.deb
    8551e660395610ab7395f311ed4f191978eb33ebe269ea12ea1de4830521f508
    ${github}/llvm/llvm-project/releases/download/llvmorg-16.0.6/llvm-project-16.0.6.src.tar.xz
    ce5e71081d17ce9e86d7cbcfa28c4b04b9300f8fb7e78422b1feb6bc52c3028e)
  file(GLOB LLDB_INCLUDE_DIR ${lldb_SOURCE}/lib/llvm-16/include ${lldb_SOURCE}/lldb/include)
endif()

# pinned_library(ALIAS INCLUDE_FOLDER [SOURCE...])
function(pinned_library alias include)
  string(MAKE_C_IDENTIFIER ${alias} target)
  if(ARGN)
    add_library(${target} STATIC ${ARGN})
    target_include_directories(${target} PRIVATE ${include})
    target_compile_options(${target} PRIVATE -w)
  else()
    add_library(${target} INTERFACE)
  endif()
  target_include_directories(${target} SYSTEM INTERFACE ${include})
  add_library(${alias} ALIAS ${target})
endfunction()

file(GLOB zstd_files ${zstd_SOURCE}/lib/common/*.c ${zstd_SOURCE}/lib/*compress/*.c)
pinned_library(CLI11::CLI11 ${CLI11_SOURCE}/include)
pinned_library(fmt::fmt ${fmt_SOURCE}/include ${fmt_SOURCE}/src/format.cc)
pinned_library(nlohmann_json::nlohmann_json ${json_SOURCE}/include)
pinned_library(PkgConfig::utf8proc ${utf8proc_SOURCE} ${utf8proc_SOURCE}/utf8proc.c)
pinned_library(PkgConfig::xxhash ${xxhash_SOURCE} ${xxhash_SOURCE}/xxhash.c)
pinned_library(PkgConfig::zstd ${zstd_SOURCE}/lib ${zstd_files})
pinned_library(tl::expected ${expected_SOURCE}/include)
target_compile_definitions(PkgConfig__zstd PRIVATE ZSTD_DISABLE_ASM)
set(TOML_INCLUDE_DIR ${tomlplusplus_SOURCE}/include)

# From GCC 13 this release lacks an include. Its warnings are not ours to mend.
set(flags_before ${CMAKE_CXX_FLAGS})
string(APPEND CMAKE_CXX_FLAGS " -w -include cstdint")
set(ABSL_PROPAGATE_CXX_STD ON)
add_subdirectory(${abseil_SOURCE} abseil EXCLUDE_FROM_ALL)
set(CMAKE_CXX_FLAGS ${flags_before})
include_directories(SYSTEM ${abseil_SOURCE})
