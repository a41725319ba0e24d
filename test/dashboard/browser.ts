import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable'];

export const executablePath =
  process.env.CHROMIUM_PATH ||
  (process.env.PATH ?? '')
    .split(delimiter)
    .flatMap((dir) => NAMES.map((name) => join(dir, name)))
    .find((file) => existsSync(file));

const MISSING = 'Chromium is not on PATH, and CHROMIUM_PATH does not name it';

/** Why the tests that need a browser are skipped, if they are. Under CI=true they never are: `launch` fails. */
export const noBrowser = executablePath || process.env.CI === 'true' ? undefined : MISSING;

export async function launch() {
  if (!executablePath) throw new Error(MISSING);
  // Playwright itself turns off first-run pages, background networking, updates and sync.
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
}
