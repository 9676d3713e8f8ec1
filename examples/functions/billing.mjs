import middy from '@middy/core';
import { decodeBatch, functionProducer } from 'geminga/lambda';

const invoices = await functionProducer({ topic: 'invoices' });

async function bill(message) {
  const { id, customer, cents } = message.json();
  if (!(cents > 0)) throw new Error(`Order ${id} has no amount`);
  // The key stores the invoice once, even if the order comes again.
  await invoices.send(JSON.stringify({ order: id, customer, cents }), { idempotencyKey: id });
  console.log(`Billed ${customer} for order ${id}`);
}

export const handler = middy()
  .use(decodeBatch())
  .handler((batch) => batch.each(bill));
