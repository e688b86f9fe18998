/** A quick command shows none. */
const QUIET_MS = 1000;

/** One line that is rewritten on a terminal, and in a log a new line every few seconds. */
export class Progress {
  readonly #stream: NodeJS.WriteStream;
  #nextAt = Date.now() + QUIET_MS;
  #shown = false;

  constructor(stream: NodeJS.WriteStream) {
    this.#stream = stream;
  }

  show(step: string): void {
    if (Date.now() < this.#nextAt) return;
    const { isTTY } = this.#stream;
    this.#nextAt = Date.now() + (isTTY ? 100 : 5000);
    this.#shown = true;
    this.#stream.write(isTTY ? `\r${step}…\u001b[K` : `${step}…\n`);
  }

  end(): void {
    if (this.#shown && this.#stream.isTTY) this.#stream.write('\r\u001b[K');
  }
}
