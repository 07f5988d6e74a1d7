import js from "@eslint/js";

const globals = { console: "readonly", process: "readonly", setInterval: "readonly" };

export default [js.configs.recommended, { languageOptions: { globals } }];
