// Paths are relative to the repository's root, where `make lint` runs ESLint.
import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["tests/**"], languageOptions: { globals: globals.node } },
  // The tour's tests pass functions to the browser.
  { files: ["src/**", "tests/tour/**"], languageOptions: { globals: globals.browser } },
];
