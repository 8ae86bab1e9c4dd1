// What generated code knows of stopping a call.
#pragma once

/// The place in an `RxContext` of a byte that any thread may set. A loop that finds it set fails.
enum { RX_STOP_OFFSET = 16 };
