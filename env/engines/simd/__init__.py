"""Our own engine: one character to each SIMD lane. See docs/reference/algorithms.md."""
