"""Our own engine: one character to each SIMD lane. docs/engine.md has its equations."""
