import { deferred } from '../core/async.js';

/** A response body that is written at one pace and read at another. Its reader gets every piece before any error. */
export class Relay {
  readonly pieces: string[] = [];
  readonly body: ReadableStream<Uint8Array>;
  #end: { error?: unknown } | undefined;
  #change = deferred();

  /** `onLeave` is called if the reader cancels. */
  constructor(onLeave?: () => void) {
    let read = 0;
    this.body = new ReadableStream(
      {
        pull: async (reader) => {
          while (read === this.pieces.length && !this.#end) {
            await this.#change.promise;
            this.#change = deferred();
          }
          const piece = this.pieces[read++];
          if (piece !== undefined) reader.enqueue(Buffer.from(piece));
          else if (this.#end?.error) reader.error(this.#end.error);
          else reader.close();
        },
        cancel: onLeave,
      },
      { highWaterMark: 0 },
    );
  }

  write(piece: string): void {
    this.pieces.push(piece);
    this.#change.resolve();
  }

  end(error?: unknown): void {
    this.#end = { error };
    this.#change.resolve();
  }
}
