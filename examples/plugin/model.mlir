!t = !relax.tensor<[n, 4], f32>

relax.func @main(%x: !t) -> !t {
  %gate = relax.sigmoid %x : !t
  %y = relax.multiply %x, %gate : !t
  relax.return %y : !t
}
