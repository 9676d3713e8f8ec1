import { functionProducer } from 'geminga/lambda';

const orders = await functionProducer({ topic: 'orders' });

export async function handler(order) {
  const { messageId } = await orders.send(JSON.stringify(order), {
    key: order.customer,
    idempotencyKey: order.id,
  });
  return { messageId };
}
