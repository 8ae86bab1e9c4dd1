#pragma once

namespace rx {

/// Registers the back end's passes, `relax-schedule` and `relax-compile`.
void registerCompilePipelines();

} // namespace rx
