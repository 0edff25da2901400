// npm runs this on `npm ci` and `npm pack` here, and when another project installs this folder.
import { execSync } from "node:child_process";
import { existsSync } from "node:fs";

// npm links a folder without installing the folder's own development packages.
if (!existsSync("node_modules/.package-lock.json")) {
  execSync("npm ci --prefix . --include=dev --ignore-scripts --no-audit --no-fund", { stdio: ["ignore", 2, 2] });
}
await import("./build.mjs");
