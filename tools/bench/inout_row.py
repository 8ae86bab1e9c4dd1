"""Updating one row of a caller's buffer: its cost must not depend on the buffer's size."""

from functools import partial

import numpy as np
from timing import median_seconds

import relax_mlir as rx

STATE, ROW = "!tir.buffer<[n, 256], f32>", "!tir.buffer<[256], f32>"
exe = rx.compile(
    rx.IRModule.parse(f"""
    tir.prim_func private @add_row(%state: inout {STATE}, %row: read {ROW}, %at: i64) {{
      %i = arith.index_cast %at : i64 to index
      tir.block [%j < 256] {{
        %old = tir.load %state[%i, %j] : {STATE}
        %term = tir.load %row[%j] : {ROW}
        %new = arith.addf %old, %term : f32
        tir.store %new, %state[%i, %j] : {STATE}
      }}
      tir.return
    }}
    relax.func impure @main(%state: inout {STATE}, %row: read {ROW}, %at: i64) -> tuple<> {{
      tir.call @add_row(inout %state, read %row, %at) : {STATE}, {ROW}, i64
      %none = relax.tuple : tuple<>
      relax.return %none : tuple<>
    }}
    """)
)
row = np.ones(256, np.float32)
states = [np.full((rows, 256), 0, np.float32) for rows in (1 << 10, 1 << 20)]
small, large = median_seconds([partial(exe, state, row, 1000) for state in states])
assert all(state[1000].min() > 0 and not state[999].any() for state in states)
print("one row of an inout buffer, from Python")
print(f"1 MB {small * 1e6:.1f} us, 1 GB {large * 1e6:.1f} us: {large / small:.2f}x the time")
