/** The checker. It reads only the clients' history, and imports nothing of the broker's. */
import type { History, Violation } from '../history.ts';
import { checkStarts, debts } from './debts.ts';
import { checkDeliveries } from './deliveries.ts';
import { assembleLogs, checkLogs } from './logs.ts';
import { checkOrder } from './order.ts';

export function check(history: History): Violation[] {
  const logs = assembleLogs(history);
  return [
    ...checkLogs(history, logs),
    ...checkStarts(history, logs),
    ...checkOrder(history, logs),
    ...checkDeliveries(history, logs),
    ...debts(history, logs),
  ];
}

export function allHasArrived(history: History): boolean {
  return debts(history, assembleLogs(history)).next().done === true;
}
