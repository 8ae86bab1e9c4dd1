#include "lib/CodeGen/LLVM/ObjectSymbols.h"

#include "llvm/Object/Archive.h"
#include "llvm/Object/ELFObjectFile.h"

namespace rx::codegen {

using llvm::object::SymbolRef;

static llvm::Error addSymbols(llvm::MemoryBufferRef bytes, ObjectSymbols &symbols) {
  auto file = llvm::object::ObjectFile::createObjectFile(bytes);
  if (!file)
    return file.takeError();
  auto *elf = llvm::dyn_cast<llvm::object::ELF64LEObjectFile>(file->get());
  if (!elf || elf->getArch() != llvm::Triple::x86_64)
    return llvm::createStringError("it is not for Linux on x86-64");
  bool isShared = elf->getELFFile().getHeader().e_type == llvm::ELF::ET_DYN;
  if (symbols.kind.empty())
    symbols.kind = isShared ? "shared" : "object";
  for (SymbolRef symbol : isShared ? elf->getDynamicSymbolIterators() : elf->symbols()) {
    llvm::Expected<uint32_t> flags = symbol.getFlags();
    if (!flags)
      return flags.takeError();
    if (!(*flags & SymbolRef::SF_Global) || (*flags & SymbolRef::SF_Undefined))
      continue;
    llvm::Expected<llvm::StringRef> name = symbol.getName();
    if (!name)
      return name.takeError();
    (*flags & (SymbolRef::SF_Weak | SymbolRef::SF_Common) ? symbols.weak : symbols.strong)
        .push_back(name->str());
  }
  return llvm::Error::success();
}

static llvm::Error addMembers(llvm::MemoryBufferRef bytes, ObjectSymbols &symbols) {
  symbols.kind = "archive";
  auto archive = llvm::object::Archive::create(bytes);
  if (!archive)
    return archive.takeError();
  if ((*archive)->isThin())
    return llvm::createStringError("it is a thin archive, which only names its members");
  llvm::Error listing = llvm::Error::success();
  for (const llvm::object::Archive::Child &child : (*archive)->children(listing)) {
    llvm::Expected<llvm::MemoryBufferRef> member = child.getMemoryBufferRef();
    if (llvm::Error error = member ? addSymbols(*member, symbols) : member.takeError())
      return llvm::joinErrors(std::move(error), std::move(listing));
  }
  return listing;
}

llvm::Expected<ObjectSymbols> readSymbols(llvm::StringRef bytes) {
  ObjectSymbols symbols;
  llvm::MemoryBufferRef buffer(bytes, "");
  bool isArchive = llvm::identify_magic(bytes) == llvm::file_magic::archive;
  if (llvm::Error error = isArchive ? addMembers(buffer, symbols) : addSymbols(buffer, symbols))
    return error;
  return symbols;
}

} // namespace rx::codegen
