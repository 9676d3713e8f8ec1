import { existsSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import { chromium } from 'playwright-core';

const OFFLINE = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
];

function findChromium() {
  const folders = process.env.PATH!.split(delimiter);
  const path = folders.map((folder) => resolve(folder, process.env.CHROMIUM ?? 'chromium')).find(existsSync);
  if (!path) throw new Error('Chromium is missing. Run .ci/install/chromium.sh, or set CHROMIUM.');
  return path;
}

export const launchChromium = () => chromium.launch({ executablePath: findChromium(), args: OFFLINE });
