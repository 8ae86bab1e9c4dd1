#include "lib/Pipelines/Output.h"

#include "llvm/Support/Error.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

#include <filesystem>
#include <unistd.h>

namespace rx {
namespace {

namespace fs = llvm::sys::fs;

std::error_code writeAll(int descriptor, llvm::StringRef contents) {
  llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/false, /*unbuffered=*/true);
  stream << contents;
  std::error_code error = stream.error();
  stream.clear_error();
  return error;
}

std::error_code writeInPlace(llvm::StringRef name, llvm::StringRef contents) {
  int descriptor;
  std::error_code error = fs::openFileForWrite(name, descriptor, fs::CD_OpenExisting);
  if (error)
    return error;
  error = writeAll(descriptor, contents);
  close(descriptor);
  return error;
}

/// Where a chain of symbolic links ends, even if nothing is there yet. It must have no cycle.
std::filesystem::path followLinks(std::filesystem::path path) {
  for (std::error_code error;;) {
    std::filesystem::path next = std::filesystem::read_symlink(path, error);
    if (error)
      return path;
    path = path.parent_path() / next;
  }
}

std::error_code replace(const std::filesystem::path &path, const fs::file_status &old,
                        llvm::StringRef contents) {
  int descriptor;
  llvm::SmallString<128> partial;
  // A '%' in the folder's name would be taken for part of the pattern.
  fs::createUniquePath(".%%%%%%%%%%%%%%%%.tmp", partial, /*MakeAbsolute=*/false);
  partial = (path.parent_path() / partial.c_str()).string();
  std::error_code error = fs::openFileForWrite(partial, descriptor, fs::CD_CreateNew);
  if (error)
    return error;
  if (fs::exists(old))
    error = fs::setPermissions(descriptor, old.permissions());
  if (!error)
    error = writeAll(descriptor, contents);
  close(descriptor);
  if (!error)
    error = fs::rename(partial, path.string());
  if (error)
    unlink(partial.c_str());
  return error;
}

} // namespace

std::error_code writeOutput(llvm::StringRef name, llvm::StringRef contents) {
  llvm::outs().flush();
  if (name == "-")
    return writeAll(STDOUT_FILENO, contents);
  fs::file_status old, standard;
  if (std::error_code error = fs::status(name, old))
    return error == std::errc::no_such_file_or_directory
               ? replace(followLinks(name.str()), old, contents)
               : error;
  // As /dev/stdout, it may be a file that the shell appends to.
  if (!fs::status(STDOUT_FILENO, standard) && fs::equivalent(old, standard))
    return writeAll(STDOUT_FILENO, contents);
  return fs::is_regular_file(old) ? replace(followLinks(name.str()), old, contents)
                                  : writeInPlace(name, contents);
}

} // namespace rx
