#include "lib/Rewrite/Notes.h"

namespace rx {
namespace {

/// In the metadata of a fused location around the origin: each path, with a reason or a unit.
constexpr StringLiteral notesKey = "relax.notes";

DictionaryAttr notesAt(Location location) {
  auto fused = dyn_cast<FusedLocWith<DictionaryAttr>>(location);
  return fused ? fused.getMetadata().getAs<DictionaryAttr>(notesKey) : nullptr;
}

Location withNote(Location location, const Twine &path, Attribute outcome) {
  Builder builder(location.getContext());
  Location origin = relax::originOf(location);
  NamedAttrList notes;
  if (DictionaryAttr earlier = notesAt(origin)) {
    notes = earlier;
    origin = cast<FusedLoc>(origin).getLocations().front();
  }
  notes.set(path.str(), outcome);
  NamedAttribute metadata = builder.getNamedAttr(notesKey, builder.getDictionaryAttr(notes));
  Location noted = FusedLoc::get(builder.getContext(), origin, builder.getDictionaryAttr(metadata));
  StringAttr name = relax::valueNameOf(location);
  return name ? NameLoc::get(name, noted) : noted;
}

} // namespace

Location taking(Location location, const Twine &path) {
  return withNote(location, path, UnitAttr::get(location.getContext()));
}

void noteTaken(Operation *op, const Twine &path) { op->setLoc(taking(op->getLoc(), path)); }

void noteMissed(Operation *op, const Twine &path, const Twine &why) {
  op->setLoc(withNote(op->getLoc(), path, StringAttr::get(op->getContext(), why)));
}

LogicalResult miss(RewriterBase &rewriter, Operation *op, const Twine &path, const Twine &why) {
  noteMissed(op, path, why);
  return rewriter.notifyMatchFailure(op, why);
}

SmallVector<Note> collectNotes(ArrayRef<Operation *> roots) {
  SetVector<Attribute> found;
  for (Operation *root : roots)
    root->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (DictionaryAttr notes = notesAt(relax::originOf(op->getLoc())))
        found.insert(notes);
    });
  SmallVector<Note> notes;
  for (Attribute each : found)
    for (NamedAttribute entry : cast<DictionaryAttr>(each))
      if (Note note{entry.getName(), dyn_cast<StringAttr>(entry.getValue())};
          !llvm::is_contained(notes, note))
        notes.push_back(note);
  SmallVector<Note> all = notes;
  llvm::erase_if(notes, [&](Note note) {
    return note.whyNot && llvm::is_contained(all, Note{note.path, nullptr});
  });
  return notes;
}

void warnOfNoChange(ModuleOp module, StringRef precision, StringRef fallback) {
  SetVector<StringRef> reasons;
  for (Note note : collectNotes({module}))
    if (note.whyNot && note.path.getValue() == precision)
      reasons.insert(note.whyNot);
  emitWarning(UnknownLoc::get(module.getContext()))
      << "precision '" << precision
      << "' changed nothing: " << (reasons.empty() ? fallback.str() : llvm::join(reasons, "; "));
}

} // namespace rx
