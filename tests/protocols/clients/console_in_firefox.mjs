// The console's main flows in an ordinary Firefox, which Playwright cannot drive. tests/console/test_firefox.py runs this.
import assert from "node:assert/strict";
import puppeteer from "puppeteer-core";

const { clickAgain, program, url, key, held, start, whole, release, instead, session, agent } = JSON.parse(
  process.env.FLOWS,
);
const browser = await puppeteer.launch({ browser: "firefox", executablePath: program, timeout: 90_000 });
const page = await browser.newPage();
const faults = [];
page.on("pageerror", (error) => faults.push(String(error)));
page.on("dialog", (dialog) => dialog.accept());
page.setDefaultTimeout(60_000);

const visit = (place) => page.evaluate((hash) => void (location.hash = hash), place);

async function expectTexts(selector, texts) {
  const read = `JSON.stringify([...document.querySelectorAll(${JSON.stringify(selector)})].map((one) => one.textContent.trim()))`;
  const deadline = Date.now() + 60_000;
  while ((await page.evaluate(read)) !== JSON.stringify(texts) && Date.now() < deadline)
    await new Promise((done) => setTimeout(done, 100));
  const found = JSON.parse(await page.evaluate(read));
  assert.deepEqual(
    found,
    texts,
    `${selector} has ${found}, in: ${await page.evaluate("document.body.innerText")} ${faults}`,
  );
}

async function click(name, options) {
  const named = `normalize-space()="${name}" or @aria-label="${name}"`;
  const ready = "not(@aria-disabled) and not(@disabled) and not(ancestor::*[@inert])";
  await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
  await (await page.waitForSelector(`xpath/.//button[(${named}) and ${ready}]`)).click(options);
}

async function fill(selector, text) {
  const field = await page.waitForSelector(selector);
  await field.evaluate((one) => (one.focus(), one.select()));
  await page.keyboard.type(text);
}

try {
  await page.setViewport({ width: 1360, height: 820 });
  await page.evaluateOnNewDocument(clickAgain);
  await page.goto(url);
  await fill("input[type=password]", `${key}\n`);

  await fill(".composer textarea", `${held}\n`);
  await expectTexts(".reply .markdown", [start]);
  await page.reload();
  await expectTexts(".reply .markdown", [start]);
  await fetch(release, { method: "POST" });
  await expectTexts(".reply .markdown", [whole]);
  await click("Edit the message");
  await fill("dialog textarea", instead);
  await click("Send again");
  await expectTexts(".reply .markdown", ["Instead."]);

  await visit(session);
  await expectTexts(".tool .status", ["waiting", "waiting"]);
  await click("Approve", { count: 2 });
  await expectTexts(".tool .status", ["approved", "waiting"]);
  await click("Deny");
  await expectTexts(".tool .status", ["done", "denied"]);

  await visit(`/agents/${agent}`);
  await fill("xpath/.//textarea[@id=//label[.='Instructions']/@for]", "Be brief.");
  await click("Save");
  await page.waitForSelector("xpath/.//*[contains(@class, 'toast')][contains(., 'version 2')]");
  assert.deepEqual(faults, []);
} finally {
  await browser.close();
}
