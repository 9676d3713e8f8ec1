import { setFlagsFromString } from 'node:v8';

/**
 * Keeps the broker's size near what it holds. With a laptop's memory, V8 lets garbage grow to four times
 * that. And after one burst, such as a sweep of many topics, it takes short-lived objects for lasting ones.
 */
export function restrainHeap(): void {
  setFlagsFromString('--heap-growing-percent=50');
  setFlagsFromString('--no-allocation-site-pretenuring');
}
