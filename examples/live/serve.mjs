// Serves the page, and publishes made-up sales for it to show. The page talks to the broker directly.
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from 'geminga/client';

const {
  GEMINGA_URL: url = 'http://127.0.0.1:8080',
  GEMINGA_TOKEN,
  GEMINGA_READ_TOKEN,
  PORT = 3000,
} = process.env;
const PRICES = { Espresso: 280, Cappuccino: 390, Tea: 250, Croissant: 320, Cheesecake: 540 };
const CITIES = ['Lisbon', 'Kraków', 'Osaka', 'Nairobi', 'São Paulo'];
const pick = (choices) => choices[Math.floor(Math.random() * choices.length)];

const sales = await new Client({ url, token: GEMINGA_TOKEN }).producer({ topic: 'sales' });

const page = await readFile(new URL('index.html', import.meta.url));
const server = createServer((request, response) => {
  if (request.url !== '/settings.json') return void response.setHeader('content-type', 'text/html').end(page);
  response
    .setHeader('content-type', 'application/json')
    .end(JSON.stringify({ url, token: GEMINGA_READ_TOKEN }));
});
server.listen(PORT, '127.0.0.1', () => console.log(`Open http://127.0.0.1:${server.address().port}`));

for (let number = 1; ; number++) {
  const item = pick(Object.keys(PRICES));
  await sales.send(JSON.stringify({ number, item, cents: PRICES[item] }), { key: pick(CITIES) });
  await sleep(400);
}
