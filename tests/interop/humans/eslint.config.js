import js from "@eslint/js";
import globals from "globals";

const markupSinks = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc", "href"];

export default [
  js.configs.recommended,
  { languageOptions: { globals: globals.browser }, rules: { eqeqeq: "error", "prefer-const": "error" } },
  { files: ["*.js", "support/*.js"], ignores: ["joined.js"], languageOptions: { globals: globals.node } },
  {
    files: ["page/script/*.js"],
    languageOptions: { sourceType: "script" },
    rules: {
      // Names that cross files are checked on the joined script.
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
      "no-restricted-properties": [
        "error",
        ...markupSinks.map((property) => ({ property, message: "Text enters the page through textContent only." })),
      ],
    },
  },
];
