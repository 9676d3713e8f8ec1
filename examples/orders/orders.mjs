// An order's events share its id as their key, so one worker sees them all, in order.
import { Client } from 'geminga/client';

const PAY_WITHIN_MS = 3_000;
// Fresh names, so that each run starts clean.
const topic = `orders-${Date.now()}`;
const deadLetterTopic = `${topic}-failed`;

const client = new Client({
  url: process.env.GEMINGA_URL ?? 'http://127.0.0.1:8080',
  token: process.env.GEMINGA_TOKEN,
});

/** Stands for your database. */
const states = new Map();
// Four orders end, and one of them also leaves a dead letter.
let endingsLeft = 5;

function finish(order, outcome) {
  console.log(`${order} ${outcome}`);
  // After the acknowledgement that follows, which closing then flushes.
  if (--endingsLeft === 0) setImmediate(() => void client.close());
}

/** Stands for a payment provider. */
function charge(card, attempt) {
  if (card === 'stolen') throw new Error('the card is declined');
  if (card === 'flaky' && attempt === 0) throw new Error('the bank did not answer');
}

/** A message can come twice, so each step looks at the order's state first. */
function handle(order, event, attempt) {
  const state = states.get(order);
  if (event.type === 'placed' && state === undefined) states.set(order, 'unpaid');
  if (event.type === 'pay' && state === 'unpaid') {
    charge(event.card, attempt);
    states.set(order, 'paid');
    finish(order, 'is paid');
  }
  if (event.type === 'cancel-if-unpaid' && state === 'unpaid') {
    states.set(order, 'cancelled');
    finish(order, 'is cancelled: it was not paid in time');
  }
}

async function work(name) {
  const consumer = await client.subscribe({
    topic,
    subscription: 'fulfilment',
    type: 'Key_Shared',
    name,
    start: 'earliest',
    // An order's next event waits until this one is acknowledged, even through retries.
    strictKeyOrder: true,
    nackDelayMs: 200,
    nackBackoffMultiplier: 2,
    maxRedeliverCount: 2,
    deadLetterTopic,
  });
  for await (const message of consumer) {
    try {
      handle(message.key, message.json(), message.redeliveryCount);
      void message.ack();
    } catch (error) {
      console.log(`${message.key} failed on ${name}: ${error.message}`);
      void message.nack();
    }
  }
}

async function reportDeadLetters() {
  const consumer = await client.subscribe({
    topic: deadLetterTopic,
    subscription: 'support',
    start: 'earliest',
  });
  for await (const message of consumer) {
    void message.ack();
    finish(message.key, `has a dead letter: ${message.text()}`);
  }
}

async function shop() {
  const producer = await client.producer({ topic });
  const cards = { 'order-1': 'good', 'order-2': 'flaky', 'order-3': 'stolen', 'order-4': undefined };
  for (const [key, card] of Object.entries(cards)) {
    await producer.send(JSON.stringify({ type: 'placed' }), { key });
    if (card) await producer.send(JSON.stringify({ type: 'pay', card }), { key });
    await producer.send(JSON.stringify({ type: 'cancel-if-unpaid' }), { key, deliverAfterMs: PAY_WITHIN_MS });
  }
}

await Promise.all([work('worker-a'), work('worker-b'), reportDeadLetters(), shop()]);
