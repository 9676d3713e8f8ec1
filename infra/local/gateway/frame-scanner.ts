const FINAL = 0x80;
const CONTROL = 0x08;
const MASKED = 0x80;
const LENGTH_BYTES: Readonly<Record<number, number>> = { 126: 2, 127: 8 };

/** Follows the frame headers in a client's bytes. `ws` limits whole messages, and API Gateway frames too. */
export class FrameScanner {
  /** Once a frame is too large: how many whole messages came before it. */
  messagesBeforeOversize: number | undefined;
  readonly #maxFrameBytes: number;
  #header: number[] = [];
  #skipBytes = 0;
  #messages = 0;

  constructor(maxFrameBytes: number) {
    this.#maxFrameBytes = maxFrameBytes;
  }

  push(chunk: Uint8Array): void {
    for (let at = 0; at < chunk.length && this.messagesBeforeOversize === undefined;) {
      if (this.#skipBytes > 0) {
        const skipped = Math.min(this.#skipBytes, chunk.length - at);
        this.#skipBytes -= skipped;
        at += skipped;
      } else {
        this.#header.push(chunk[at++] as number);
        this.#readHeader();
      }
    }
  }

  #readHeader(): void {
    const [first = 0, second, ...extended] = this.#header;
    if (second === undefined) return;
    const short = second & ~MASKED;
    if (extended.length < (LENGTH_BYTES[short] ?? 0)) return;
    const length = extended.length === 0 ? short : extended.reduce((sum, byte) => sum * 256 + byte);
    this.#header = [];
    this.#skipBytes = length + (second & MASKED ? 4 : 0);
    if (length > this.#maxFrameBytes) this.messagesBeforeOversize = this.#messages;
    else if (first & FINAL && !(first & CONTROL)) this.#messages++;
  }
}
