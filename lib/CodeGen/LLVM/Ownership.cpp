#include "lib/CodeGen/LLVM/Ownership.h"

namespace rx::codegen {

Ownership::Ownership(Emitter &emitter, IRMapping &boxes, Block &block, ArrayRef<Value> inherited)
    : emitter(emitter), boxes(boxes), block(block) {
  for (Value value : inherited)
    track(value);
  for (Value value : block.getArguments())
    track(value);
}

void Ownership::track(Value value) {
  Lifetime lifetime;
  for (Operation *user : value.getUsers()) {
    Operation *ancestor = block.findAncestorOpInBlock(*user);
    if (ancestor && (!lifetime.lastUser || lifetime.lastUser->isBeforeInBlock(ancestor)))
      lifetime = {ancestor};
    lifetime.usesLeft += ancestor && ancestor == lifetime.lastUser;
  }
  lifetimes[value] = lifetime;
  if (lifetime.lastUser)
    endingAt[lifetime.lastUser].push_back(value);
  else
    release(value);
}

void Ownership::release(Value value) {
  if (std::exchange(lifetimes[value].held, false))
    emitter.callRuntime("rx_release", {}, boxes.lookup(value));
}

void Ownership::leave() {
  for (Value value : endingAt.lookup(current))
    release(value);
  for (Value result : current->getResults())
    track(result);
}

Value Ownership::take(Value value) {
  auto found = lifetimes.find(value);
  if (found == lifetimes.end() || found->second.lastUser != current || --found->second.usesLeft)
    return emitter.callPlain("rx_retain", emitter.pointerType, boxes.lookup(value));
  found->second.held = false;
  return boxes.lookup(value);
}

Values Ownership::take(ValueRange values) {
  return Values(llvm::map_range(values, [&](Value value) { return take(value); }));
}

SmallVector<Value> Ownership::takeDying() {
  SmallVector<Value> dying = endingAt.lookup(current);
  for (Value value : dying)
    lifetimes[value].held = false;
  return dying;
}

} // namespace rx::codegen
