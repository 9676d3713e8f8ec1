interface Event {
  readonly atMs: number;
  readonly order: number;
  readonly run: () => void;
}

// Lets a test runner's own timeout fire if the code under test never ends.
const EVENTS_BETWEEN_YIELDS = 50_000;
// Real time that a test's own task gets before others go on without it, since it may be waiting for them.
const PATIENCE_MS = 50;

/** Something that runs between events, and should be waiting for one whenever time moves. */
export interface Task {
  /** A test's own code, which may await anything. A handler only ever waits for an import or for crypto. */
  readonly mayBlock: boolean;
}

/** Virtual time. It moves only while someone awaits `drive`, and only when every task waits on an event. */
export class Timeline {
  nowMs: number;
  /** Invocations, frames and undelayed jobs that are under way. */
  busy = 0;
  readonly #heap: Event[] = [];
  readonly #running = new Set<Task>();
  readonly #watchers = new Set<() => void>();
  #order = 0;
  #drivers = 0;
  #pumping = false;
  #wake?: () => void;

  constructor(startMs: number) {
    this.nowMs = startMs;
  }

  after(delayMs: number, run: () => void): void {
    const heap = this.#heap;
    const event = { atMs: this.nowMs + Math.max(0, delayMs), order: this.#order++, run };
    let at = heap.length;
    while (at > 0 && earlier(event, heap[(at - 1) >> 1]!)) {
      heap[at] = heap[(at - 1) >> 1]!;
      at = (at - 1) >> 1;
    }
    heap[at] = event;
    this.#wake?.();
  }

  /** Like `after`, and counts as work under way until then. */
  soon(delayMs: number, run: () => void): void {
    this.busy++;
    this.after(delayMs, () => {
      this.busy--;
      run();
    });
  }

  running(task: Task): void {
    this.#running.add(task);
  }

  waiting(task: Task): void {
    this.#running.delete(task);
    this.#wake?.();
  }

  /** Moves time until the promise settles. */
  async drive<T>(promise: Promise<T>): Promise<T> {
    this.#drivers++;
    this.#wake?.();
    if (!this.#pumping) void this.#pump();
    try {
      return await promise;
    } finally {
      this.#drivers--;
      this.#wake?.();
    }
  }

  advance(ms: number): Promise<void> {
    return this.drive(new Promise((resolve) => this.after(ms, resolve)));
  }

  /** Moves time until the condition holds, which is tried after each event. False if it never did. */
  until(condition: () => boolean, timeoutMs: number): Promise<boolean> {
    return this.drive(
      new Promise((resolve, reject) => {
        const watch = (expired = false): void => {
          try {
            const holds = condition();
            if (!holds && !expired) return;
            resolve(holds);
          } catch (error) {
            reject(error as Error);
          }
          this.#watchers.delete(watch);
        };
        this.#watchers.add(watch);
        this.after(timeoutMs, () => this.#watchers.has(watch) && watch(true));
      }),
    );
  }

  async #pump(): Promise<void> {
    this.#pumping = true;
    await Promise.resolve();
    for (let count = 1; ; count++) {
      await (count % EVENTS_BETWEEN_YIELDS === 0 ? new Promise(setImmediate) : microtasksDrained());
      if (this.#watchers.size > 0) {
        const before = this.#watchers.size;
        for (const watch of this.#watchers) watch();
        if (this.#watchers.size < before) continue;
      }
      if (this.#drivers === 0) break;
      if (this.#running.size > 0 || this.#heap.length === 0) {
        await this.#waitInRealTime();
      } else {
        const event = this.#pop();
        this.nowMs = event.atMs;
        event.run();
      }
    }
    this.#pumping = false;
  }

  async #waitInRealTime(): Promise<void> {
    const tasks = [...this.#running];
    const othersWait = this.#drivers > tasks.length && tasks.every((task) => task.mayBlock);
    let timer: ReturnType<typeof setTimeout> | undefined;
    await new Promise<void>((resolve) => {
      this.#wake = resolve;
      if (!othersWait) return;
      timer = setTimeout(() => {
        this.#running.clear();
        resolve();
      }, PATIENCE_MS);
    });
    clearTimeout(timer);
    this.#wake = undefined;
  }

  #pop(): Event {
    const heap = this.#heap;
    const first = heap[0]!;
    const last = heap.pop()!;
    if (heap.length === 0) return first;
    let at = 0;
    for (let child = 1; child < heap.length; child = 2 * at + 1) {
      if (child + 1 < heap.length && earlier(heap[child + 1]!, heap[child]!)) child++;
      if (!earlier(heap[child]!, last)) break;
      heap[at] = heap[child]!;
      at = child;
    }
    heap[at] = last;
    return first;
  }
}

function earlier(a: Event, b: Event): boolean {
  return a.atMs < b.atMs || (a.atMs === b.atMs && a.order < b.order);
}

/** A tick queued from a microtask runs only when no microtask is left, and costs no system call. */
function microtasksDrained(): Promise<void> {
  return new Promise((resolve) => process.nextTick(resolve));
}
