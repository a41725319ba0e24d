// One HTTP exchange on node:http, which costs a fraction of `fetch` in CPU and in memory held while waiting.
import type { ClientRequest, IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import { constants, createBrotliDecompress, createUnzip } from 'node:zlib';
import type { Route } from './route.js';
import { hasLine, joinLine, lacksSocket } from './sockets.js';

/** Reads a response's body. If a method throws, the exchange ends with that error. */
export interface BodyReader<Result> {
  /** Returns true when it needs no more. */
  read(text: string): boolean;
  /** `dropped` says that the connection broke, where otherwise the body ended or was no longer needed. */
  end(dropped: boolean): Result;
}

export interface Posting<Result> {
  /** ASCII. Called for each sending, so that no body stays in memory while the model thinks. */
  body(): string;
  reader(response: IncomingMessage): BodyReader<Result>;
  /** The error for a connection that failed before any response. `sent` says that the server may have the request. */
  failure(error: NodeJS.ErrnoException, sent: boolean): Error;
  /** The request has begun, or ceased, to wait for a socket. */
  queued?(isQueued: boolean): void;
}

/** A kept connection that the server had closed fails within a round trip. A later failure may have been billed. */
const STALE_MS = 1000;
/**
 * How long to wait for a response to end after the reader has finished with it, so that its connection can be used
 * again.
 */
const LINGER_MS = 1000;
/** A request fails after queueing for a socket this many times, since other requests cannot be what is holding them all. */
const MAX_TURNS = 10;

function decompress(response: IncomingMessage): Readable {
  const encoding = response.headers['content-encoding'];
  if (!encoding || !/^(br|(x-)?gzip|deflate)$/i.test(encoding)) return response;
  // A truncated body is decompressed as far as it goes, and the reader decides whether the reply is complete.
  const inflater = /br/i.test(encoding)
    ? createBrotliDecompress({ finishFlush: constants.BROTLI_OPERATION_FLUSH })
    : createUnzip({ finishFlush: constants.Z_SYNC_FLUSH });
  response.on('error', () => inflater.end());
  return response.pipe(inflater);
}

/** Rejects with the signal's reason as soon as it aborts, and hangs up. */
export function post<Result>(route: Route, posting: Posting<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    let request: ClientRequest | undefined;
    let body: Readable | undefined;
    let settled = false;
    let turns = 0;
    let leaveLine: (() => void) | undefined;

    function settle(): void {
      settled = true;
      signal.removeEventListener('abort', abort);
    }

    function fail(error: unknown): void {
      if (settled) return;
      settle();
      leaveLine?.();
      request?.destroy();
      body?.destroy();
      reject(error);
    }

    function abort(): void {
      fail(signal.reason);
    }

    function receive(response: IncomingMessage): void {
      const reader = posting.reader(response);
      const end = (dropped: boolean) => {
        if (settled) return;
        try {
          resolve(reader.end(dropped));
          settle();
        } catch (error) {
          fail(error);
        }
      };
      body = decompress(response).setEncoding('utf8');
      body.on('end', () => end(!response.complete));
      body.on('error', () => end(true));
      body.on('data', (text: string) => {
        try {
          if (settled || !reader.read(text)) return;
        } catch (error) {
          return fail(error);
        }
        end(false);
        if (response.complete) return;
        const linger = setTimeout(() => response.destroy(), LINGER_MS).unref();
        response.once('close', () => clearTimeout(linger));
      });
    }

    function send(agent: Route['pooled']): void {
      const sentAt = performance.now();
      const text = posting.body();
      const headers = [...route.headers, 'content-length', String(text.length)];
      const sending = route.request({ ...route.options, headers, agent }, receive);
      request = sending;
      sending.on('error', (error: NodeJS.ErrnoException) => {
        // Once there is a response, its own events say how it ended.
        if (settled || body) return;
        if (lacksSocket(error) && turns++ < MAX_TURNS) return queue();
        const dropped = error.code === 'ECONNRESET' || error.code === 'EPIPE';
        if (dropped && sending.reusedSocket && performance.now() - sentAt < STALE_MS) return send(route.fresh);
        fail(posting.failure(error, error.syscall === 'read' || /hang up/.test(error.message)));
      });
      sending.end(text, 'latin1');
    }

    function start(): void {
      try {
        send(route.pooled);
      } catch (error) {
        fail(error);
      }
    }

    function queue(): void {
      posting.queued?.(true);
      leaveLine = joinLine(() => {
        posting.queued?.(false);
        start();
      });
    }

    if (signal.aborted) return abort();
    signal.addEventListener('abort', abort);
    if (hasLine()) queue();
    else start();
  });
}
