// A real browser.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { TIMEOUT } from "./places.mjs";

export async function newPage(t, options) {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu"] });
  const page = await browser.newPage({ viewport: { width: 1440, height: 860 }, ...options });
  page.setDefaultTimeout(TIMEOUT);
  t.after(async () => {
    await screenshot(page, `last-${t.name.slice(0, 4)}`);
    await browser.close();
  });
  return page;
}

/** Only if SCREENSHOTS names a folder. */
export async function screenshot(page, name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
}

export async function shows(locator, hasText) {
  try {
    await locator.filter({ hasText }).first().waitFor();
  } catch {
    assert.fail(`no ${hasText} in ${JSON.stringify(await locator.allInnerTexts())}`);
  }
}
