import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Writable } from 'node:stream';
import { describeError } from '../../core/errors.js';
import { randomId } from '../../core/ids.js';

const MAX_BUFFERED = 1024 * 1024;

/** Writes without waiting and without dropping. What a slow reader has yet to take waits on disk, not in memory. */
export class Outlet {
  /** The code of the error after which nothing more was written. */
  fault: string | undefined;
  #written = Promise.resolve();
  /** A file with no name, so that it goes with the process however that ends. */
  #spill: number | undefined;

  constructor(private readonly stream: Writable) {
    stream.on('error', this.#fail);
  }

  write(text: string | Buffer): void {
    if (this.fault || text.length === 0) return;
    try {
      if (this.#spill === undefined && this.stream.writableLength > MAX_BUFFERED) this.#startSpill();
      if (this.#spill === undefined) this.#written = this.#send(text);
      else writeFileSync(this.#spill, text);
    } catch (error) {
      this.#fail(error);
    }
  }

  flushed(): Promise<void> {
    return this.#written;
  }

  readonly #fail = (error: unknown): void => {
    if (error) this.fault ??= describeError(error).code ?? 'an error';
  };

  #send(data: string | Uint8Array): Promise<void> {
    return new Promise((resolve) => this.stream.write(data, (error) => resolve(this.#fail(error))));
  }

  #startSpill(): void {
    const path = join(tmpdir(), randomId('rookery-output'));
    const file = openSync(path, 'ax+', 0o600);
    unlinkSync(path);
    this.#spill = file;
    this.#written = this.#written.then(() => this.#replay(file)).catch(this.#fail);
  }

  async #replay(file: number): Promise<void> {
    const chunk = Buffer.allocUnsafe(MAX_BUFFERED);
    for (let position = 0; !this.fault; ) {
      const length = readSync(file, chunk, 0, chunk.length, position);
      if (length === 0) break;
      position += length;
      await this.#send(chunk.subarray(0, length));
    }
    this.#spill = undefined;
    closeSync(file);
  }
}
