// Winograd's minimal filtering: y = A' ((G w G') * (B' x B)) A on each tile, where the matrices
// evaluate and interpolate polynomials at a few points and at infinity.
//
// For bytes the matrices are integers, the transformed factors fit in 16 bits, and the sums wrap in
// 32. That gives an exact multiple of the result, from which a modular inverse recovers it.
#include "lib/Optimize/Winograd.h"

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

constexpr StringLiteral inWinogradsForm = "winograd";
constexpr int64_t taps = 3, fewestChannels = 32, fewestTiles = 12;
/// The most filters times channels for each size of tile. Layers with many channels have few
/// pixels, so that reading the transformed weight costs more than the products that it saves.
constexpr int64_t mostForLargeTiles = 256 * 384, mostForSmallTiles = 512 * 768;
/// So many tiles stay in L2 between the transforms, beside the weight of so many filters times
/// channels.
constexpr int64_t shortBand = 24, mostForShortBands = 64 * 64;

/// Scales the weight's transform of bytes to integers, along each axis. Its square is 4 * 225.
constexpr int64_t byteGain = 30;
constexpr uint32_t inverseOf225 = 0x87654321;
static_assert(inverseOf225 * 225 == 1);
/// Four times a sum of so many channels fits in 32 bits.
constexpr int64_t mostByteChannels = (INT32_MAX / 4) / (taps * taps * 255 * 128);
/// The padding of a dilated image to whole tiles must leave at most this share of the products.
constexpr double mostShareOfProducts = 0.7;
constexpr int64_t mostDilationOfUnknownImage = 4;

/// `top / bottom`
struct Point {
  double top, bottom = 1;
};

SmallVector<Point> choosePoints(int64_t outputs, bool inBytes) {
  constexpr Point infinity{-1, 0};
  // At most two of these agree modulo 2, so each axis costs the sums just one bit.
  if (inBytes)
    return {{0}, {1}, {-1}, {2}, {-1, 2}, infinity};
  // These round less than the customary 1 and 2.
  if (outputs == 4)
    return {{0}, {0.625}, {-0.625}, {1.5}, {-1.5}, infinity};
  return {{0}, {1}, {-1}, infinity};
}

struct Transforms {
  Transforms(int64_t outputs, bool inBytes) : outputs(outputs), side(outputs + taps - 1) {
    SmallVector<Point> points = choosePoints(outputs, inBytes);
    output.assign(outputs, Row(side));
    for (auto [skipped, point] : llvm::enumerate(points)) {
      Row polynomial(side);
      double scale = polynomial[0] = 1;
      for (auto [index, root] : llvm::enumerate(points)) {
        if (index == skipped)
          continue;
        for (int64_t power = side - 1; power >= 0; --power)
          polynomial[power] =
              (power ? root.bottom * polynomial[power - 1] : 0) - root.top * polynomial[power];
        scale *= root.bottom * point.top - root.top * point.bottom;
      }
      input.push_back(polynomial);
      auto raised = [&, point = point](int64_t power, int64_t count) {
        return std::pow(point.top, power) * std::pow(point.bottom, count - 1 - power);
      };
      weight.emplace_back();
      for (int64_t power = 0; power < taps; ++power)
        weight.back().push_back(raised(power, taps) * (inBytes ? byteGain : 1) / scale);
      for (int64_t power = 0; power < outputs; ++power)
        output[power][skipped] = raised(power, outputs);
    }
  }

  int64_t outputs, side;
  Matrix input, weight, output;
};

/// Of the tiles along one axis. With dilation, those of the image's interleaved parts take turns.
Expr countTiles(Expr size, int64_t outputs, int64_t dilation) {
  return sym::ceilDiv(size, outputs * dilation) * dilation;
}

class TileKernel : public StencilKernel {
public:
  using StencilKernel::StencilKernel;

  /// `matrix * square * transposed matrix`, with both squares numbered row by row. Each element is
  /// read late and written early, since the registers cannot hold them all.
  void transform(const Matrix &matrix, function_ref<Value(int64_t)> read,
                 function_ref<void(int64_t, Value)> write) {
    auto width = static_cast<int64_t>(matrix.front().size()),
         height = static_cast<int64_t>(matrix.size());
    SmallVector<Values> columns(height);
    for (int64_t row = 0; row < width; ++row) {
      Values given(llvm::map_range(llvm::seq(row * width, (row + 1) * width), read));
      for (auto [column, value] : llvm::zip(columns, apply(matrix, given)))
        column.push_back(value);
    }
    for (int64_t column = 0; column < height; ++column)
      for (auto [row, value] : llvm::enumerate(apply(matrix, columns[column])))
        write(static_cast<int64_t>(row) * height + column, value);
  }

  Value number(Type type, double value) {
    return isa<FloatType>(type) ? real(value)
                                : create<arith::ConstantIntOp>(std::llround(value), type);
  }

  /// Of floats or of integers.
  Value addTerm(Value sum, Value x, Value y) {
    if (isa<FloatType>(x.getType()))
      return addProduct(sum, x, y);
    Value product = createOrFold<arith::MulIOp>(x, y);
    return sum ? create<arith::AddIOp>(sum, product) : product;
  }

private:
  /// The sum of the terms for which `counts` holds.
  Value combine(const Row &row, ArrayRef<Value> values, function_ref<bool(size_t)> counts) {
    Value sum;
    for (size_t k = row.size(); k-- > 0;)
      if (row[k] != 0 && counts(k))
        sum = addTerm(sum, values[k], number(values[k].getType(), row[k]));
    return sum ? sum : number(values.front().getType(), 0);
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
      if (isa<FloatType>(same.getType()))
        results.append(
            {create<arith::AddFOp>(same, opposite), create<arith::SubFOp>(same, opposite)});
      else
        results.append(
            {create<arith::AddIOp>(same, opposite), create<arith::SubIOp>(same, opposite)});
    }
    return results;
  }
};

class TiledConv {
public:
  /// An image of bytes has its margins already.
  TiledConv(GraphBuilder &b, FunctionAdder &adder, ConvOp conv, Value image, Value weight,
            int64_t outputs)
      : conv(conv), image(image), weight(weight), inBytes(dtypeOf(image).isInteger(8)),
        t(outputs, inBytes), b(b), adder(adder), result(tensorType(conv)),
        sumType(result.getElementType()), factorType(inBytes ? b.getI16Type() : sumType),
        dilation(conv.getDilation()), filters(dimsOf(weight)[0]), channels(dimsOf(weight)[1]) {
    ArrayRef<Expr> shape = result.getShape();
    tiles = {shape[0], countTiles(shape[1], outputs, dilation[0]),
             countTiles(shape[2], outputs, dilation[1])};
    count = sym::product(b.getContext(), tiles);
    // Each band reads all of the weight, so a larger weight gets longer bands, or just one.
    int64_t weights = filters.getValue() * channels.getValue();
    int64_t most = weights <= mostForShortBands ? shortBand : 2 * shortBand;
    std::optional<int64_t> inImage = (tiles[1] * tiles[2]).getConstant();
    bool hasBands = inImage ? *inImage >= 2 * most : weights <= 4 * mostForShortBands;
    bands = hasBands ? sym::ceilDiv(count, most) : sym::min(count, 1);
    band = hasBands ? sym::min(count, most) : count;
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
    // For bytes, floats hold all of this exactly.
    Value flat = b.reshape(b.permute(b.convert(weight, b.getF32Type()), {2, 3, 1, 0}),
                           {b.size(taps * taps), channels * filters});
    Value transformed = b.derived(MatmulOp::getOperationName(), {matrix, flat});
    return b.reshape(b.convert(transformed, factorType), {b.size(points), channels, filters});
  }

  /// Three blocks over bands of tiles. The last band repeats the last tile.
  Value convolveTiles(Value transformed) {
    TileKernel k(b.getLoc());
    Expr points = b.size(t.side * t.side);
    Value x = k.input(image), factor = k.input(transformed);
    Value y = output(k, {bands * band, b.size(t.outputs * t.outputs), filters});
    auto scratch = [&](Expr width, Type element) -> Value {
      sym::Dims shape{bands, band, points, width};
      return k.create<tir::AllocOp>(tir::BufferType::get(shape, element));
    };
    Value inputs = scratch(channels, factorType), products = scratch(filters, sumType);
    auto stage = [&](ArrayRef<Expr> domain, function_ref<void(ValueRange)> body) {
      OpBuilder::InsertionGuard guard(k);
      body(k.enter(domain));
    };
    auto numberOf = [&](ValueRange at) -> Value {
      return k.create<arith::AddIOp>(k.create<arith::MulIOp>(at[0], k.create<tir::DimOp>(band)),
                                     at[1]);
    };

    stage({bands, band, channels}, [&](ValueRange at) {
      Value rest = k.create<arith::MinSIOp>(numberOf(at), k.create<tir::DimOp>(count - 1));
      Values tile{{}, {}, {}, at[2]};
      for (int axis : {2, 1}) {
        Value extent = k.create<tir::DimOp>(tiles[axis]);
        tile[axis] = k.create<arith::RemUIOp>(rest, extent);
        tile[0] = rest = k.create<arith::DivUIOp>(rest, extent);
      }
      for (int axis : {1, 2}) {
        Value period = k.index(dilation[axis - 1]);
        tile[axis] = k.affine(k.createOrFold<arith::DivUIOp>(tile[axis], period),
                              t.outputs * dilation[axis - 1],
                              k.createOrFold<arith::RemUIOp>(tile[axis], period));
      }
      const int64_t strides[] = {1, 1}, none[] = {0, 0, 0, 0};
      Window window{strides, inBytes ? none : conv.getPadding(), dilation, true};
      SmallVector<TileKernel::Pixel> pixels = k.locateSquare(x, tile, window, t.side);
      // What lies beyond the margins has no part in any result, and integers do not round.
      auto read = [&](int64_t point) -> Value {
        auto &[indices, isInside] = pixels[point];
        return inBytes ? k.create<arith::ExtUIOp>(factorType, k.create<tir::LoadOp>(x, indices))
                       : k.readOrZero(x, indices, isInside);
      };
      k.transform(t.input, read, [&](int64_t point, Value value) {
        k.create<tir::StoreOp>(value, inputs, Values{at[0], at[1], k.index(point), at[2]});
      });
    });
    stage({bands, points, band, filters}, [&](ValueRange at) {
      auto sum = k.create<tir::ReduceOp>(ArrayRef(channels), k.number(sumType, 0));
      k.create<tir::StoreOp>(sum.getResult(0), products, Values{at[0], at[2], at[1], at[3]});
      k.setInsertionPointToStart(sum.getBody());
      Value channel = sum.getAxes()[0];
      Value lhs = k.create<tir::LoadOp>(inputs, Values{at[0], at[2], at[1], channel});
      Value rhs = k.create<tir::LoadOp>(factor, Values{at[1], channel, at[3]});
      for (Value *each : {&lhs, &rhs})
        *each = inBytes ? k.create<arith::ExtSIOp>(sumType, *each) : *each;
      k.create<tir::YieldOp>(k.addTerm(sum.getCarried()[0], lhs, rhs));
    });
    stage({bands, band, filters}, [&](ValueRange at) {
      Value tile = numberOf(at);
      auto read = [&](int64_t point) -> Value {
        return k.create<tir::LoadOp>(products, Values{at[0], at[1], k.index(point), at[2]});
      };
      k.transform(t.output, read, [&](int64_t point, Value value) {
        if (inBytes)
          value = k.create<arith::ShRSIOp>(
              k.addTerm({}, value, k.number(sumType, static_cast<int32_t>(inverseOf225))),
              k.number(sumType, 2));
        k.create<tir::StoreOp>(value, y, Values{tile, k.index(point), at[2]});
      });
    });
    return call(k, "winograd");
  }

  /// Only moves data, so that it fuses with whatever follows the convolution.
  Value untile(Value squares) {
    TileKernel k(b.getLoc());
    Value x = k.input(squares), y = k.output(result);
    ValueRange at = k.enter(result.getShape());
    Value side = k.index(t.outputs), number = at[0], point = k.index(0);
    for (int axis : {1, 2}) {
      Value period = k.index(dilation[axis - 1]);
      Value position = k.createOrFold<arith::DivUIOp>(at[axis], period);
      Value tile = k.affine(k.create<arith::DivUIOp>(position, side), dilation[axis - 1],
                            k.createOrFold<arith::RemUIOp>(at[axis], period));
      number = k.create<arith::AddIOp>(
          k.create<arith::MulIOp>(number, k.create<tir::DimOp>(tiles[axis])), tile);
      point = k.affine(point, t.outputs, k.create<arith::RemUIOp>(position, side));
    }
    Value element = k.create<tir::LoadOp>(x, Values{number, point, at[3]});
    k.create<tir::StoreOp>(element, y, at);
    return call(k, "untile");
  }

  ConvOp conv;
  const Value image, weight;
  const bool inBytes;
  const Transforms t;
  GraphBuilder &b;
  FunctionAdder &adder;
  const relax::TensorType result;
  const Type sumType, factorType;
  const ArrayRef<int64_t> dilation;
  const Expr filters, channels;
  sym::Dims tiles;
  /// Of all tiles, of their bands, and of the tiles in one.
  Expr count, bands, band;
};

bool isThreeByThree(ConvOp conv) {
  ArrayRef<Expr> weight = dimsOf(conv.getWeight());
  return weight.size() == 4 && weight[2].isConstant(taps) && weight[3].isConstant(taps) &&
         conv.getGroups() == 1;
}

bool areOnes(ArrayRef<int64_t> values) {
  return llvm::all_of(values, [](int64_t value) { return value == 1; });
}

bool hasManyChannels(ConvOp conv) {
  return llvm::all_of(dimsOf(conv.getWeight()).take_front(2),
                      [](Expr size) { return size.getConstant() >= fewestChannels; });
}

/// Whether a weight is worth transforming at each call.
bool repaysTransform(ConvOp conv) {
  constexpr double fewestPixels = 640;
  ArrayRef<Expr> shape = dimsOf(conv), weight = dimsOf(conv.getWeight());
  std::optional<int64_t> area = (shape[1] * shape[2]).getConstant();
  auto images = static_cast<double>(shape[0].getConstant().value_or(1));
  return area ? images * static_cast<double>(*area) >= fewestPixels
              : (weight[0] * weight[1]).getValue() <= 4 * mostForShortBands;
}

struct UseWinograd : GraphPattern<ConvOp> {
  using GraphPattern::GraphPattern;

  LogicalResult matchAndRewrite(ConvOp conv, PatternRewriter &rewriter) const override {
    if (!isThreeByThree(conv))
      return rewriter.notifyMatchFailure(conv, "it has groups, or no 3x3 window");
    if (!areOnes(conv.getStrides()))
      return miss(rewriter, conv, inWinogradsForm, "it has strides");
    if (!hasManyChannels(conv))
      return miss(rewriter, conv, inWinogradsForm,
                  "it has fewer than " + Twine(fewestChannels) + " channels or filters");
    if (StringRef obstacle = findStencilObstacle(conv); !obstacle.empty())
      return miss(rewriter, conv, inWinogradsForm, obstacle);
    bool isKnown = graph.getConstness().isKnownBefore(conv.getWeight(), conv);
    if (!isKnown && !repaysTransform(conv))
      return miss(rewriter, conv, inWinogradsForm,
                  "the weight is not constant, and the tiles are few");
    int64_t tile = chooseWinogradTile(conv);
    if (!tile)
      return miss(rewriter, conv, inWinogradsForm,
                  "the image has too few tiles to repay a larger weight");
    if (failed(keepChecks(rewriter, conv, graph.symbols)))
      return failure();
    GraphBuilder b(rewriter, conv, graph.symbols, inWinogradsForm);
    replaceResult(rewriter, conv,
                  TiledConv(b, graph.adder, conv, conv.getX(), conv.getWeight(), tile).run(),
                  inWinogradsForm);
    return success();
  }
};

struct Winograd : impl::WinogradBase<Winograd> {
  void runOnOperation() override { GraphRewriter(getOperation()).apply<UseWinograd>(); }
};

} // namespace

int64_t chooseWinogradTile(ConvOp conv) {
  if (!isThreeByThree(conv) || !areOnes(conv.getStrides()) || !hasManyChannels(conv))
    return 0;
  ArrayRef<Expr> weight = dimsOf(conv.getWeight()),
                 image = dimsOf(conv).drop_front(windowOf(conv).firstSpatialAxis());
  int64_t filters = weight[0].getValue(), channels = weight[1].getValue();
  ArrayRef<int64_t> dilation = conv.getDilation();
  auto suits = [&](int64_t side, int64_t mostWeights) {
    if (!image[0].getConstant() || !image[1].getConstant())
      return filters * channels <= mostWeights &&
             std::max(dilation[0], dilation[1]) <= mostDilationOfUnknownImage;
    double tiles = 1, share = 1;
    for (auto [size, step] : llvm::zip(image, dilation)) {
      if (step >= size.getValue() && step > 1)
        return false;
      auto count = static_cast<double>(countTiles(size, side, step).getValue());
      tiles *= count;
      share *= count * static_cast<double>(side + taps - 1) /
               (taps * static_cast<double>(size.getValue()));
    }
    return tiles >= fewestTiles && (areOnes(dilation) || share <= mostShareOfProducts);
  };
  return suits(4, mostForLargeTiles) ? 4 : suits(2, mostForSmallTiles) ? 2 : 0;
}

Value convolveBytesInTiles(GraphBuilder &b, FunctionAdder &adder, ConvOp conv, Value padded,
                           Value weight) {
  b.setLoc(taking(b.getLoc(), inWinogradsForm));
  return TiledConv(b, adder, conv, padded, weight, 4).run();
}

bool canTileBytes(ConvOp conv) {
  return chooseWinogradTile(conv) == 4 &&
         dimsOf(conv.getWeight())[1].getValue() <= mostByteChannels;
}

} // namespace rx
