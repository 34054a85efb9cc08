// The Makefile copies this beside the installed tools, and runs it at the root of the checkout.

import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  js.configs.recommended,
  ...typescript.configs.recommended.map((config) => ({ ...config, files: ["**/*.ts"] })),
  {
    languageOptions: { globals: { ...globals.nodeBuiltin, galeLineTable: "readonly" } },
    rules: {
      eqeqeq: "error",
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
    },
  },
  { files: ["**/*.js"], rules: { "no-unused-vars": ["error", { argsIgnorePattern: "^_" }] } },
  { files: ["nimbus/page/**"], languageOptions: { globals: globals.browser } },
];
