#pragma once

#if __cplusplus < 202002L
#error "Rillet's headers need C++20. docs/embedding.md shows how a C++17 project uses Rillet."
#endif

/// Marks what the shared library exports. Every other symbol is hidden.
#define RILLET_API __attribute__((visibility("default")))
