// Winograd's minimal filtering: y = A' ((G w G') * (B' x B)) A on each tile, where the matrices
// evaluate and interpolate polynomials at a few points and at infinity.
#include "lib/Optimize/Winograd.h"

#include "lib/Analysis/Stages.h"
#include "lib/Optimize/GraphRewriter.h"
#include "lib/Optimize/Passes.h"
#include "lib/Optimize/StencilKernel.h"

namespace rx {
#define GEN_PASS_DEF_WINOGRAD
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;
using sym::Expr;
using Row = SmallVector<double>;
using Matrix = SmallVector<Row>;
using Values = SmallVector<Value>;

constexpr int64_t taps = 3, fewestChannels = 32;
/// The most filters times channels for each size of tile. Layers with many channels have few
/// pixels, so that reading the transformed weight costs more than the products that it saves.
constexpr int64_t mostForLargeTiles = 256 * 384, mostForSmallTiles = 512 * 768;
/// So many tiles stay in L2 between the transforms, beside the weight of so many filters times
/// channels.
constexpr int64_t shortBand = 24, mostForShortBands = 64 * 64;

struct Transforms {
  explicit Transforms(int64_t outputs) : outputs(outputs), side(outputs + taps - 1) {
    // These points round less than the customary 1 and 2.
    Row points = outputs == 4 ? Row{0, 0.625, -0.625, 1.5, -1.5} : Row{0, 1, -1};
    output.assign(outputs, Row(side));
    for (size_t skipped = 0; skipped <= points.size(); ++skipped) {
      bool isInfinity = skipped == points.size();
      Row polynomial(side);
      double scale = polynomial[0] = 1;
      for (auto [index, root] : llvm::enumerate(points)) {
        if (index == skipped)
          continue;
        for (int64_t power = side - 1; power >= 0; --power)
          polynomial[power] = (power ? polynomial[power - 1] : 0) - root * polynomial[power];
        scale *= isInfinity ? 1 : points[skipped] - root;
      }
      input.push_back(polynomial);
      auto raised = [&](int64_t power, int64_t count) {
        return isInfinity ? power == count - 1 : std::pow(points[skipped], power);
      };
      weight.emplace_back();
      for (int64_t power = 0; power < taps; ++power)
        weight.back().push_back(raised(power, taps) / scale);
      for (int64_t power = 0; power < outputs; ++power)
        output[power][skipped] = raised(power, outputs);
    }
  }

  int64_t outputs, side;
  Matrix input, weight, output;
};

class TileKernel : public StencilKernel {
public:
  using StencilKernel::StencilKernel;

  /// `matrix * square * transposed matrix`, with both squares row by row.
  Values transform(const Matrix &matrix, Values square) {
    size_t width = matrix.front().size();
    for (size_t rows : {width, matrix.size()}) {
      Values transposed(rows * matrix.size());
      for (size_t row = 0; row < rows; ++row)
        for (auto [column, value] :
             llvm::enumerate(apply(matrix, ArrayRef(square).slice(row * width, width))))
          transposed[column * rows + row] = value;
      square = transposed;
    }
    return square;
  }

private:
  /// The sum of the terms for which `counts` holds.
  Value combine(const Row &row, ArrayRef<Value> values, function_ref<bool(size_t)> counts) {
    Value sum;
    for (size_t k = row.size(); k-- > 0;)
      if (row[k] != 0 && counts(k))
        sum = addProduct(sum, values[k], real(row[k]));
    return sum ? sum : real(0);
  }

  Values apply(const Matrix &matrix, ArrayRef<Value> values) {
    Values results;
    while (results.size() < matrix.size()) {
      const Row &row = matrix[results.size()];
      const Row *next = &row != &matrix.back() ? &row + 1 : nullptr;
      // The rows of opposite points differ only in signs.
      if (!next || !std::equal(row.begin(), row.end(), next->begin(),
                               [](double a, double b) { return std::abs(a) == std::abs(b); })) {
        results.push_back(combine(row, values, [](size_t) { return true; }));
        continue;
      }
      Value same = combine(row, values, [&](size_t k) { return row[k] == (*next)[k]; });
      Value opposite = combine(row, values, [&](size_t k) { return row[k] != (*next)[k]; });
      results.push_back(create<arith::AddFOp>(same, opposite));
      results.push_back(create<arith::SubFOp>(same, opposite));
    }
    return results;
  }
};

class TiledConv {
public:
  TiledConv(GraphBuilder &b, FunctionAdder &adder, ConvOp conv, int64_t outputs)
      : conv(conv), t(outputs), b(b), adder(adder), result(tensorType(conv)),
        filters(dimsOf(conv.getWeight())[0]), channels(dimsOf(conv.getWeight())[1]) {
    ArrayRef<Expr> shape = result.getShape();
    tiles = {shape[0], sym::ceilDiv(shape[1], outputs), sym::ceilDiv(shape[2], outputs)};
    count = sym::product(b.getContext(), tiles);
    // Each band reads all of the weight, so a larger weight gets longer bands, or just one.
    int64_t weights = filters.getValue() * channels.getValue();
    int64_t most = weights <= mostForShortBands ? shortBand : 2 * shortBand;
    std::optional<int64_t> inImage = (tiles[1] * tiles[2]).getConstant();
    expectedBands = inImage ? *inImage / most : weights <= 4 * mostForShortBands ? 64 : 0;
    bands = expectedBands > 1 ? sym::ceilDiv(count, most) : sym::min(count, 1);
    band = expectedBands > 1 ? sym::min(count, most) : count;
  }

  Value run() { return untile(convolveTiles(transformWeight())); }

private:
  Value output(TileKernel &kernel, ArrayRef<Expr> shape) {
    return kernel.output(cast<relax::TensorType>(result.withDims(shape)));
  }
  Value call(TileKernel &kernel, StringRef name) {
    return kernel.finish(b, b.getLoc(), adder, name).getResult(0);
  }

  Value transformWeight() {
    SmallVector<float> products;
    for (const Row &down : t.weight)
      for (const Row &across : t.weight)
        for (double y : down)
          for (double x : across)
            products.push_back(static_cast<float>(y * x));
    int64_t points = t.side * t.side;
    auto type = RankedTensorType::get({points, taps * taps}, b.getF32Type());
    Value matrix =
        b.derived(ConstantOp::getOperationName(), {},
                  b.getNamedAttr("value", DenseElementsAttr::get(type, ArrayRef<float>(products))));
    Value flat = b.reshape(b.permute(conv.getWeight(), {2, 3, 1, 0}),
                           {b.size(taps * taps), channels * filters});
    return b.reshape(b.derived(MatmulOp::getOperationName(), {matrix, flat}),
                     {b.size(points), channels, filters});
  }

  /// Three blocks over bands of tiles. The last band repeats the last tile.
  Value convolveTiles(Value transformed) {
    TileKernel k(b.getLoc());
    Expr points = b.size(t.side * t.side);
    Value x = k.input(conv.getX()), weight = k.input(transformed);
    Value y = output(k, {bands * band, b.size(t.outputs * t.outputs), filters});
    auto scratch = [&](Expr width) -> Value {
      sym::Dims shape{bands, band, points, width};
      return k.create<tir::AllocOp>(tir::BufferType::get(shape, k.getF32Type()));
    };
    Value inputs = scratch(channels), products = scratch(filters);
    auto stage = [&](ArrayRef<Expr> domain, function_ref<void(ValueRange)> body) {
      OpBuilder::InsertionGuard guard(k);
      body(k.enter(domain));
    };
    auto numberOf = [&](ValueRange at) -> Value {
      return k.create<arith::AddIOp>(k.create<arith::MulIOp>(at[0], k.create<tir::DimOp>(band)),
                                     at[1]);
    };

    stage({bands, band, channels}, [&](ValueRange at) {
      if (expectedBands > 1)
        k.getBlock()->getParentOp()->setAttr(bandsAttrName, k.getI64IntegerAttr(expectedBands));
      Value rest = k.create<arith::MinSIOp>(numberOf(at), k.create<tir::DimOp>(count - 1));
      Values tile{{}, {}, {}, at[2]};
      for (int axis : {2, 1}) {
        Value extent = k.create<tir::DimOp>(tiles[axis]);
        tile[axis] = k.create<arith::RemUIOp>(rest, extent);
        tile[0] = rest = k.create<arith::DivUIOp>(rest, extent);
      }
      const int64_t strides[] = {t.outputs, t.outputs};
      Values square =
          k.readSquare(x, tile, {strides, conv.getPadding(), conv.getDilation(), true}, t.side);
      for (auto [point, value] : llvm::enumerate(k.transform(t.input, square)))
        k.create<tir::StoreOp>(value, inputs, Values{at[0], at[1], k.index(point), at[2]});
    });
    stage({bands, points, band, filters}, [&](ValueRange at) {
      auto sum = k.create<tir::ReduceOp>(ArrayRef(channels), k.real(0));
      k.create<tir::StoreOp>(sum.getResult(0), products, Values{at[0], at[2], at[1], at[3]});
      k.setInsertionPointToStart(sum.getBody());
      Value channel = sum.getAxes()[0];
      Value lhs = k.create<tir::LoadOp>(inputs, Values{at[0], at[2], at[1], channel});
      Value rhs = k.create<tir::LoadOp>(weight, Values{at[1], channel, at[3]});
      Value next = k.create<arith::AddFOp>(sum.getCarried()[0], k.create<arith::MulFOp>(lhs, rhs));
      k.create<tir::YieldOp>(next);
    });
    stage({bands, band, filters}, [&](ValueRange at) {
      Values square;
      for (int64_t point = 0; point < t.side * t.side; ++point)
        square.push_back(
            k.create<tir::LoadOp>(products, Values{at[0], at[1], k.index(point), at[2]}));
      Value tile = numberOf(at);
      for (auto [point, value] : llvm::enumerate(k.transform(t.output, square)))
        k.create<tir::StoreOp>(value, y, Values{tile, k.index(point), at[2]});
    });
    return call(k, "winograd");
  }

  /// Only moves data, so that it fuses with whatever follows the convolution.
  Value untile(Value squares) {
    TileKernel k(b.getLoc());
    Value x = k.input(squares), y = k.output(result);
    ValueRange at = k.enter(result.getShape());
    Value side = k.index(t.outputs);
    auto tile = [&](int axis) { return k.create<arith::DivUIOp>(at[axis], side); };
    auto within = [&](int axis) { return k.create<arith::RemUIOp>(at[axis], side); };
    Value row = tile(1), column = tile(2), down = within(1), across = within(2);
    Value number = at[0];
    for (auto [extent, index] : {std::pair(tiles[1], row), std::pair(tiles[2], column)})
      number = k.create<arith::AddIOp>(
          k.create<arith::MulIOp>(number, k.create<tir::DimOp>(extent)), index);
    Value element =
        k.create<tir::LoadOp>(x, Values{number, k.affine(down, t.outputs, across), at[3]});
    k.create<tir::StoreOp>(element, y, at);
    return call(k, "untile");
  }

  ConvOp conv;
  const Transforms t;
  GraphBuilder &b;
  FunctionAdder &adder;
  const relax::TensorType result;
  const Expr filters, channels;
  sym::Dims tiles;
  /// Of all tiles, of their bands, and of the tiles in one.
  Expr count, bands, band;
  int64_t expectedBands;
};

bool isThreeByThree(ConvOp conv) {
  ArrayRef<Expr> weight = dimsOf(conv.getWeight());
  return weight.size() == 4 && weight[2].isConstant(taps) && weight[3].isConstant(taps) &&
         conv.getGroups() == 1;
}

bool hasUnitSteps(ConvOp conv) {
  auto isOne = [](int64_t value) { return value == 1; };
  return llvm::all_of(conv.getStrides(), isOne) && llvm::all_of(conv.getDilation(), isOne);
}

bool hasManyChannels(ConvOp conv) {
  return llvm::all_of(dimsOf(conv.getWeight()).take_front(2),
                      [](Expr size) { return size.getConstant() >= fewestChannels; });
}

struct UseWinograd : GraphPattern<ConvOp> {
  using GraphPattern::GraphPattern;

  LogicalResult matchAndRewrite(ConvOp conv, PatternRewriter &rewriter) const override {
    constexpr StringLiteral path = "winograd";
    if (!isThreeByThree(conv))
      return rewriter.notifyMatchFailure(conv, "it has groups, or no 3x3 window");
    if (!hasUnitSteps(conv))
      return miss(rewriter, conv, path, "it has strides or dilation");
    if (!hasManyChannels(conv))
      return miss(rewriter, conv, path,
                  "it has fewer than " + Twine(fewestChannels) + " channels or filters");
    if (StringRef obstacle = findStencilObstacle(conv, graph.getConstness()); !obstacle.empty())
      return miss(rewriter, conv, path, obstacle);
    int64_t tile = chooseWinogradTile(conv);
    if (!tile)
      return miss(rewriter, conv, path, "the image has too few tiles to repay a larger weight");
    if (failed(keepChecks(rewriter, conv, graph.symbols)))
      return failure();
    GraphBuilder b(rewriter, conv, graph.symbols, path);
    replaceResult(rewriter, conv, TiledConv(b, graph.adder, conv, tile).run(), path);
    return success();
  }
};

struct Winograd : impl::WinogradBase<Winograd> {
  void runOnOperation() override { GraphRewriter(getOperation()).apply<UseWinograd>(); }
};

} // namespace

int64_t chooseWinogradTile(ConvOp conv) {
  if (!isThreeByThree(conv) || !hasUnitSteps(conv) || !hasManyChannels(conv))
    return 0;
  ArrayRef<Expr> weight = dimsOf(conv.getWeight()),
                 image = dimsOf(conv).drop_front(windowOf(conv).firstSpatialAxis());
  int64_t filters = weight[0].getValue(), channels = weight[1].getValue();
  auto hasTiles = [&](int64_t side, int64_t count) {
    Expr tiles = sym::ceilDiv(image[0], side) * sym::ceilDiv(image[1], side);
    return tiles.getConstant() ? std::optional(tiles.getValue() >= count) : std::nullopt;
  };
  if (hasTiles(4, 12).value_or(filters * channels <= mostForLargeTiles))
    return 4;
  return hasTiles(2, 12).value_or(filters * channels <= mostForSmallTiles) ? 2 : 0;
}

} // namespace rx
