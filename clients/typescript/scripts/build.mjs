// Builds dist/: one ES module with no imports, and its types. The API's part is generated anew, so it is never stale.
import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";

import { build } from "esbuild";

import { operationsModule } from "./operations.mjs";
import { schemaModule } from "./schema.mjs";

const document = JSON.parse(readFileSync("../../openapi/openapi.json", "utf8"));
mkdirSync("src/generated", { recursive: true });
writeFileSync("src/generated/operations.ts", operationsModule(document));
writeFileSync("src/generated/schema.ts", await schemaModule(document));

rmSync("dist", { recursive: true, force: true });
if (spawnSync(process.execPath, ["node_modules/typescript/bin/tsc"], { stdio: "inherit" }).status !== 0)
  process.exit(1);

const licence = readFileSync("node_modules/eventsource-parser/LICENSE", "utf8");
await build({
  entryPoints: ["src/index.ts"],
  outfile: "dist/everloop-client.js",
  bundle: true,
  format: "esm",
  target: "es2022",
  footer: { js: `/*! This file includes eventsource-parser.\n\n${licence}*/` },
});
