// Kernels as functions of tensors. A buffer stands for its latest tensor, which a store replaces,
// and which loops and branches carry.
#include "lib/Analysis/Combiner.h"
#include "lib/CodeGen/Linalg/Passes.h"
#include "lib/CodeGen/Linalg/TensorBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace rx::upstream {

using sym::Expr;

namespace {

ArrayRef<Expr> shapeOf(Value buffer) { return cast<tir::BufferType>(buffer.getType()).getShape(); }

/// The buffers from outside `op` that it writes.
SmallVector<Value> writtenBy(Operation *op) {
  SetVector<Value> roots;
  op->walk([&](tir::StoreOp store) {
    Value root = tir::rootBuffer(store.getBuffer());
    if (!op->isAncestor(root.getParentBlock()->getParentOp()))
      roots.insert(root);
  });
  return roots.takeVector();
}

/// One loop of a `linalg.generic`. Without a variable, it has one iteration.
struct Loop {
  Value variable;
  Expr extent;
};

class KernelInliner {
public:
  explicit KernelInliner(TensorBuilder &b) : b(b) {}

  /// Returns what the block yields.
  Values emitBlock(Block &block, ValueRange arguments) {
    values.map(block.getArguments(), arguments);
    for (Operation &op : block.without_terminator())
      emit(&op);
    return lookup(block.getTerminator()->getOperands());
  }

  Values lookup(ValueRange originals) {
    return Values(llvm::map_range(originals, [&](Value value) { return values.lookup(value); }));
  }

private:
  using Body = function_ref<Values(ValueRange)>;

  void emit(Operation *op) {
    b.setLoc(op->getLoc());
    Values results =
        TypeSwitch<Operation *, Values>(op)
            .Case<tir::BlockOp, tir::ForOp, scf::IfOp, scf::WhileOp>(
                [&](auto typed) { return emitRegions(typed); })
            .Case([&](tir::ReduceOp reduce) {
              return emitNest(reduce, reduce.getDomain(), {}, lookup(reduce.getInits()));
            })
            .Case([&](tir::DimOp dim) { return Values{b.evaluate(dim.getExpr())}; })
            .Case([&](sym::ValueOp value) {
              return Values{b.adapt(b.evaluate(value.getType().getExpr()), b.getI64Type())};
            })
            .Case([&](tir::SignlessOp cast) { return lookup(cast.getSource()); })
            .Case([&](tir::AllocOp alloc) {
              auto make = alloc.getZeroed() ? &TensorBuilder::zeros : &TensorBuilder::empty;
              return Values{(b.*make)(shapeOf(alloc), alloc.getType().getElementType())};
            })
            .Case([&](tir::LoadOp load) {
              auto [root, indices] = locate(load.getBuffer(), lookup(load.getIndices()));
              return Values{b.create<tensor::ExtractOp>(values.lookup(root), indices)};
            })
            .Case([&](tir::StoreOp store) {
              auto [root, indices] = locate(store.getBuffer(), lookup(store.getIndices()));
              values.map(root, b.create<tensor::InsertOp>(values.lookup(store.getValue()),
                                                          values.lookup(root), indices));
              return Values();
            })
            .Case<tir::ViewOp, tir::AssertOp, tir::PrefetchOp, sym::CheckOp>(
                [](auto) { return Values(); })
            .Default([&](Operation *) { return Values(b.clone(*op, values)->getResults()); });
    values.map(op->getResults(), results);
  }

  /// An element of a view, as one of the buffer behind it.
  std::pair<Value, Values> locate(Value buffer, Values indices) {
    if (!buffer.getDefiningOp<tir::ViewOp>())
      return {buffer, indices};
    Value flat = b.index(0);
    for (auto [index, size] : llvm::zip(indices, shapeOf(buffer)))
      flat = b.createOrFold<arith::AddIOp>(b.createOrFold<arith::MulIOp>(flat, b.evaluate(size)),
                                           index);
    while (auto view = buffer.getDefiningOp<tir::ViewOp>()) {
      if (view.getOffset())
        flat = b.create<arith::AddIOp>(flat, values.lookup(view.getOffset()));
      buffer = view.getSource();
    }
    indices.resize(shapeOf(buffer).size());
    for (auto [index, size] : llvm::reverse(llvm::zip(indices, shapeOf(buffer)))) {
      Value length = b.evaluate(sym::max(size, 1));
      index = b.createOrFold<arith::RemUIOp>(flat, length);
      flat = b.createOrFold<arith::DivUIOp>(flat, length);
    }
    return {buffer, indices};
  }

  Values with(ValueRange own, ValueRange written) {
    Values all(own);
    all.append(lookup(written));
    return all;
  }

  /// Undoes `with`: the written buffers take the last values, and the others are returned.
  Values without(ValueRange all, ValueRange written) {
    values.map(written, all.take_back(written.size()));
    return all.drop_back(written.size());
  }

  Values emitLoop(Operation *op, Value extent, ValueRange inits, Body body) {
    Values written = writtenBy(op);
    auto loop = b.create<scf::ForOp>(b.index(0), extent, b.index(1), with(inits, written),
                                     [](OpBuilder &, Location, Value, ValueRange) {});
    b.setInsertionPointToStart(loop.getBody());
    b.create<scf::YieldOp>(with(body(without(loop.getBody()->getArguments(), written)), written));
    b.setInsertionPointAfter(loop);
    return without(loop.getResults(), written);
  }

  Values emitNest(Operation *op, ArrayRef<Expr> extents, Values indices, ValueRange carried) {
    if (extents.empty()) {
      llvm::append_range(indices, carried);
      return emitBlock(op->getRegion(0).front(), indices);
    }
    return emitLoop(op, b.evaluate(extents.front()), carried, [&](ValueRange arguments) {
      indices.push_back(arguments.front());
      return emitNest(op, extents.drop_front(), indices, arguments.drop_front());
    });
  }

  Values emitRegions(tir::ForOp loop) {
    return emitLoop(loop, values.lookup(loop.getExtent()), lookup(loop.getInits()),
                    [&](ValueRange arguments) { return emitBlock(*loop.getBody(), arguments); });
  }

  Values emitRegions(scf::IfOp op) {
    Values written = writtenBy(op), before = lookup(written);
    SmallVector<Type> types(op.getResultTypes());
    llvm::append_range(types, ValueRange(before).getTypes());
    auto branch = b.create<scf::IfOp>(types, values.lookup(op.getCondition()), true, true);
    for (auto [from, to] : llvm::zip(op->getRegions(), branch->getRegions())) {
      values.map(written, before);
      b.setInsertionPointToStart(&to.front());
      b.create<scf::YieldOp>(with(from.empty() ? Values() : emitBlock(from.front(), {}), written));
    }
    b.setInsertionPointAfter(branch);
    return without(branch.getResults(), written);
  }

  Values emitRegions(scf::WhileOp op) {
    Values written = writtenBy(op);
    SmallVector<Type> types(op.getResultTypes());
    for (Value tensor : lookup(written))
      types.push_back(tensor.getType());
    auto loop =
        b.create<scf::WhileOp>(types, with(lookup(op.getInits()), written), nullptr, nullptr);
    b.setInsertionPointToStart(loop.getBeforeBody());
    Values tested = emitBlock(*op.getBeforeBody(), without(loop.getBeforeArguments(), written));
    b.create<scf::ConditionOp>(tested.front(), with(ValueRange(tested).drop_front(), written));
    b.setInsertionPointToStart(loop.getAfterBody());
    b.create<scf::YieldOp>(
        with(emitBlock(*op.getAfterBody(), without(loop.getAfterArguments(), written)), written));
    b.setInsertionPointAfter(loop);
    return without(loop.getResults(), written);
  }

  /// The loops over what a block writes, if it only fills buffers, all at the same point.
  static std::optional<SmallVector<Loop>> findLoops(tir::BlockOp block) {
    auto stores = llvm::to_vector(block.getOps<tir::StoreOp>());
    Values written = writtenBy(block);
    WalkResult other = block.walk([&](Operation *op) {
      auto load = dyn_cast<tir::LoadOp>(op);
      auto store = dyn_cast<tir::StoreOp>(op);
      return WalkResult(
          failure(isa<tir::AllocOp>(op) ||
                  (load && llvm::is_contained(written, tir::rootBuffer(load.getBuffer()))) ||
                  (store && (store->getParentOp() != block ||
                             !llvm::is_contained(written, store.getBuffer()) ||
                             shapeOf(store.getBuffer()) != shapeOf(stores[0].getBuffer()) ||
                             !llvm::equal(store.getIndices(), stores[0].getIndices())))));
    });
    if (other.wasInterrupted() || stores.empty() || stores.size() != written.size())
      return std::nullopt;
    SmallVector<Loop> loops;
    for (auto [index, size] : llvm::zip(stores[0].getIndices(), shapeOf(stores[0].getBuffer()))) {
      auto axis = dyn_cast<BlockArgument>(index);
      bool isAxis = axis && axis.getOwner() == block.getBody();
      if (isAxis ? block.getDomain()[axis.getArgNumber()] != size ||
                       llvm::count(stores[0].getIndices(), index) > 1
                 : !size.isConstant(1) || !matchPattern(index, m_Zero()))
        return std::nullopt;
      loops.push_back({isAxis ? index : Value(), size});
    }
    for (auto [axis, extent] : llvm::zip(block.getAxes(), block.getDomain()))
      if (!extent.isConstant(1) && !llvm::is_contained(stores[0].getIndices(), axis))
        return std::nullopt;
    return loops;
  }

  /// Null unless the load runs through its buffer along the loops.
  AffineMap mapOf(tir::LoadOp load, ArrayRef<Loop> loops) {
    if (load.getBuffer().getDefiningOp<tir::ViewOp>())
      return {};
    SmallVector<AffineExpr> results;
    for (auto [index, size] : llvm::zip(load.getIndices(), shapeOf(load.getBuffer()))) {
      const Loop *loop =
          llvm::find_if(loops, [index = index](Loop x) { return x.variable == index; });
      if (loop != loops.end() && loop->extent == size)
        results.push_back(b.getAffineDimExpr(loop - loops.begin()));
      else if (size.isConstant(1))
        results.push_back(b.getAffineConstantExpr(0));
      else
        return {};
    }
    return AffineMap::get(loops.size(), 0, results, b.getContext());
  }

  /// The ops directly in `scopes` that the values need, in order. It stops at those in `stored`.
  SmallVector<Operation *> findNeeded(ArrayRef<Block *> scopes, ValueRange wanted,
                                      SetVector<Value> &fetched) {
    SetVector<Value> needed(wanted.begin(), wanted.end());
    DenseSet<Operation *> ops;
    for (size_t next = 0; next < needed.size(); ++next) {
      Operation *op = needed[next].getDefiningOp();
      if (stored.contains(needed[next]))
        fetched.insert(needed[next]);
      else if (op && llvm::is_contained(scopes, op->getBlock()) && ops.insert(op).second)
        op->walk(
            [&](Operation *inner) { needed.insert(inner->operand_begin(), inner->operand_end()); });
    }
    SmallVector<Operation *> ordered;
    for (Block *scope : scopes)
      for (Operation &op : *scope)
        if (ops.contains(&op))
          ordered.push_back(&op);
    return ordered;
  }

  /// Computes `wanted` at each point of a block. With `reduce`, they are its next carried values,
  /// and the loops end with its own.
  Values emitGeneric(tir::BlockOp block, ArrayRef<Loop> loops, tir::ReduceOp reduce,
                     ValueRange wanted, ValueRange outputs) {
    SmallVector<Block *, 2> scopes{block.getBody()};
    if (reduce)
      scopes.push_back(reduce.getBody());
    SetVector<Value> fetched;
    SmallVector<Operation *> ops = findNeeded(scopes, wanted, fetched);
    size_t spatial = loops.size() - (reduce ? reduce.getAxes().size() : 0);
    AffineMap identity = b.getMultiDimIdentityMap(loops.size());
    AffineMap point =
        AffineMap::get(loops.size(), 0, identity.getResults().take_front(spatial), b.getContext());

    Values inputs, meanings = fetched.takeVector();
    SmallVector<AffineMap> maps(meanings.size(), point);
    for (Value value : meanings)
      inputs.push_back(stored.lookup(value));
    llvm::erase_if(ops, [&](Operation *op) {
      auto load = dyn_cast<tir::LoadOp>(op);
      AffineMap map = load ? mapOf(load, loops) : AffineMap();
      if (map) {
        inputs.push_back(values.lookup(load.getBuffer()));
        meanings.push_back(load);
        maps.push_back(map);
      }
      return static_cast<bool>(map);
    });
    // The extent of a loop has to be the size of an operand.
    for (unsigned position = spatial; position < loops.size(); ++position) {
      if (llvm::any_of(maps, [&](AffineMap map) { return map.isFunctionOfDim(position); }))
        continue;
      inputs.push_back(b.empty(sym::max(loops[position].extent, 0), b.getF32Type()));
      maps.push_back(identity.getSubMap(position));
    }
    maps.append(outputs.size(), point);
    SmallVector<utils::IteratorType> kinds(spatial, utils::IteratorType::parallel);
    kinds.resize(loops.size(), utils::IteratorType::reduction);

    b.setLoc(block.getLoc());
    auto generic = b.create<linalg::GenericOp>(outputs.getTypes(), inputs, outputs, maps, kinds,
                                               [](OpBuilder &, Location, ValueRange) {});
    Block *body = generic.getBody();
    b.setInsertionPointToStart(body);
    values.map(meanings, body->getArguments());
    for (Value axis : block.getAxes())
      values.map(axis, b.index(0));
    for (auto [position, loop] : llvm::enumerate(loops))
      if (loop.variable)
        values.map(loop.variable, b.create<linalg::IndexOp>(position));
    if (reduce)
      values.map(reduce.getCarried(), body->getArguments().take_back(outputs.size()));
    for (Operation *op : ops)
      emit(op);
    b.create<linalg::YieldOp>(lookup(wanted));
    b.setInsertionPointAfter(generic);
    return generic.getResults();
  }

  Values emitRegions(tir::BlockOp block) {
    std::optional<SmallVector<Loop>> loops = findLoops(block);
    if (!loops)
      return emitNest(block, block.getDomain(), {}, {});
    sym::Dims shape(llvm::map_range(*loops, [](Loop loop) { return loop.extent; }));
    for (auto reduce : block.getOps<tir::ReduceOp>()) {
      if (!isPlain(reduce))
        continue;
      Value start = b.empty(shape, reduce.getResult(0).getType());
      Values inits = emitGeneric(block, *loops, nullptr, reduce.getInits(), start);
      SmallVector<Loop> all = *loops;
      for (auto [axis, extent] : llvm::zip(reduce.getAxes(), reduce.getDomain()))
        all.push_back({axis, extent});
      ValueRange next = reduce.getBody()->getTerminator()->getOperands();
      stored.map(reduce.getResult(0), emitGeneric(block, all, reduce, next, inits).front());
    }
    Values buffers, elements;
    for (auto store : block.getOps<tir::StoreOp>())
      buffers.push_back(store.getBuffer()), elements.push_back(store.getValue());
    bool isStored = elements.size() == 1 && stored.contains(elements[0]);
    values.map(buffers, isStored ? Values{stored.lookup(elements[0])}
                                 : emitGeneric(block, *loops, nullptr, elements, lookup(buffers)));
    return {};
  }

  /// Linalg's reductions may be taken in any order.
  static bool isPlain(tir::ReduceOp reduce) {
    return reduce.getNumResults() == 1 && findCombiner(reduce, 0);
  }

  TensorBuilder &b;
  IRMapping values;
  /// For the result of a reduction, the tensor that has it at each point of its block.
  IRMapping stored;
};

} // namespace

void inlineKernel(TensorBuilder &b, tir::PrimFuncOp kernel, MutableArrayRef<Value> arguments) {
  kernel.getBody().walk([&](Operation *op) {
    auto isVector = llvm::IsaPred<VectorType>;
    if (llvm::any_of(op->getOperandTypes(), isVector) ||
        llvm::any_of(op->getResultTypes(), isVector))
      b.refuse(op, "the vectors of a scheduled kernel");
    else if (isa<tir::CallOp>(op) ||
             (!isa<scf::IfOp, scf::WhileOp, scf::YieldOp, scf::ConditionOp>(op) &&
              !isa<tir::TIRDialect, sym::SymDialect, arith::ArithDialect, math::MathDialect>(
                  op->getDialect())))
      b.refuse(op, "'" + op->getName().getStringRef() + "' in a kernel");
    else if (op->getNumRegions() &&
             llvm::any_of(op->getResultTypes(), llvm::IsaPred<tir::BufferType>))
      b.refuse(op, "a loop or a branch that gives a buffer");
  });
  if (b.hasRefused)
    return;
  KernelInliner inliner(b);
  inliner.emitBlock(kernel.front(), arguments);
  llvm::copy(inliner.lookup(kernel.getArguments()), arguments.begin());
}

RankedTensorType tensorTypeOf(ArrayRef<Expr> dims, Type element) {
  auto sizes = llvm::map_to_vector(dims, [](Expr dim) {
    return dim.getConstant() ? std::max<int64_t>(dim.getValue(), 0) : ShapedType::kDynamic;
  });
  return RankedTensorType::get(sizes, tir::computeType(element));
}

Value TensorBuilder::evaluate(Expr expr) {
  if (expr.getConstant())
    return index(expr.getValue());
  if (expr.isSymbol())
    return symbols.at(expr);
  sym::ExprKind kind = expr.getKind();
  bool hasNumber = kind == sym::ExprKind::Sum || kind == sym::ExprKind::Product;
  Value result = hasNumber ? index(expr.getValue()) : evaluate(expr.getOperands().front());
  for (Expr operand : expr.getOperands().drop_front(!hasNumber)) {
    Value next = evaluate(operand);
    if (kind == sym::ExprKind::Sum) {
      result = createOrFold<arith::AddIOp>(next, result);
    } else if (kind == sym::ExprKind::Product) {
      result = createOrFold<arith::MulIOp>(next, result);
    } else if (kind == sym::ExprKind::Min) {
      result = create<arith::MinSIOp>(result, next);
    } else if (kind == sym::ExprKind::Max) {
      result = create<arith::MaxSIOp>(result, next);
    } else if (kind == sym::ExprKind::Broadcast) {
      Value isEmpty = create<arith::CmpIOp>(arith::CmpIPredicate::sle,
                                            create<arith::MinSIOp>(result, next), index(0));
      result = create<arith::SelectOp>(isEmpty, index(0), create<arith::MaxSIOp>(result, next));
    } else {
      // A size divided by zero is zero.
      Value isZero = createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, next, index(0));
      Value divisor = createOrFold<arith::SelectOp>(isZero, index(1), next);
      result = createOrFold<arith::SelectOp>(isZero, index(0),
                                             create<arith::FloorDivSIOp>(result, divisor));
    }
  }
  return result;
}

Value TensorBuilder::adapt(Value value, Type type) {
  if (value.getType() == type)
    return value;
  return isa<RankedTensorType>(type) ? Value(create<tensor::CastOp>(type, value))
                                     : createOrFold<arith::IndexCastOp>(type, value);
}

Values TensorBuilder::adapt(ValueRange values, TypeRange types) {
  Values adapted;
  for (auto [value, type] : llvm::zip(values, types))
    adapted.push_back(adapt(value, type));
  return adapted;
}

Value TensorBuilder::empty(ArrayRef<Expr> dims, Type element) {
  Values sizes;
  for (Expr dim : dims)
    if (!dim.getConstant())
      sizes.push_back(evaluate(dim));
  return create<tensor::EmptyOp>(tensorTypeOf(dims, element), sizes);
}

Value TensorBuilder::zeros(ArrayRef<Expr> dims, Type element) {
  Value zero = create<arith::ConstantOp>(getZeroAttr(tir::computeType(element)));
  return create<linalg::FillOp>(zero, empty(dims, element)).getResult(0);
}

void TensorBuilder::refuse(Operation *op, const Twine &what) {
  if (!std::exchange(hasRefused, true))
    mlir::emitError(op->getLoc()) << "linalg on tensors cannot express " << what;
}

void registerDialects(DialectRegistry &registry) {
  registry.insert<func::FuncDialect, linalg::LinalgDialect, tensor::TensorDialect>();
}

} // namespace rx::upstream
